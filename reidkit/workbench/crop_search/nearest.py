"""Ranking a gallery that is never in memory at once: each chunk is merged into the best matches so far."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn
from tqdm import tqdm

from reidkit.errors import ReidkitError
from reidkit.metrics import unit_rows
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.embedding import embed_in_chunks

from .pairs import Pairs


class Nearest(NamedTuple):
    """The best matches of Q queries."""

    matches: np.ndarray  # (Q, k) positions in the gallery, the most similar first
    similarities: np.ndarray  # (Q, k)
    of_pairs: np.ndarray  # (P,) the similarity of each labelled pair


def unit_features(run: Run, network: nn.Module, paths: list[Path], infrared: bool) -> Iterator[np.ndarray]:
    """Yields the features (n, D) of the images at unit length, a chunk at a time."""
    done = 0
    progress = tqdm(paths, "Embedding", unit="image", leave=False, delay=5, mininterval=5)
    for features in embed_in_chunks(run, network, progress, [infrared], run.testing.flip_test):
        usable = np.isfinite(features).all(axis=1) & features.any(axis=1)
        if not usable.all():
            path = paths[done + usable.argmin()]
            raise ReidkitError(f"Run {run.key} gives zero or non-finite features for {path}. Use another run.")
        yield unit_rows(features, np.arange(len(features)))
        done += len(features)


def rank(queries: np.ndarray, gallery: Iterable[np.ndarray], top: int, pairs: Pairs, within: bool = False) -> Nearest:
    """Finds the `top` nearest rows of the gallery's chunks (n, D) to unit `queries` (Q, D).

    Ties keep their order.

    `within` says that the queries are the gallery, and keeps each from finding itself.
    """
    best = np.empty((len(queries), 0), np.float32)
    where = np.empty(best.shape, int)
    of_pairs = np.full(len(pairs.same), np.nan, np.float32)
    start = 0
    for features in gallery:
        similarity = (queries @ features.T).clip(-1, 1)
        columns = start + np.arange(len(features))
        here = np.isin(pairs.match, columns)
        of_pairs[here] = similarity[pairs.query[here], pairs.match[here] - start]
        if within:
            similarity[columns, columns - start] = -np.inf
        best = np.hstack([best, similarity])
        where = np.hstack([where, np.broadcast_to(columns, similarity.shape)])
        order = np.argsort(-best, axis=1, kind="stable")[:, :top]
        best = np.take_along_axis(best, order, 1)
        where = np.take_along_axis(where, order, 1)
        start += len(features)
    return Nearest(where, best, of_pairs)
