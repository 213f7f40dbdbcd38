"""Nearest a gallery that is never in memory at once: a chunk is embedded, merged into the best so far, and dropped."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn
from tqdm import tqdm

from reidkit.errors import ReidkitError
from reidkit.metrics import unit_rows
from reidkit.workbench.crop_search.pairs import Pairs
from reidkit.workbench.data import prepare
from reidkit.workbench.runs import Run
from reidkit.workbench.scoring.embedding import embed_pixels

CHUNK = 256  # pictures


class Nearest(NamedTuple):
    matches: np.ndarray  # (Q, k) positions in the gallery, the most similar first
    similarities: np.ndarray  # (Q, k)
    of_pairs: np.ndarray  # (P,) the similarity of each labelled pair


def embedded_chunks(run: Run, network: nn.Module, paths: list[Path], infrared: bool) -> Iterator[np.ndarray]:
    """Unit features (at most CHUNK, D), made as those of the run's own test images are."""
    red_only = infrared and run.record["simulated_infrared"]
    flip = run.testing.flip_test
    with tqdm(desc="Embedding", total=len(paths), unit="picture", leave=False, delay=5, mininterval=5) as bar:
        for start in range(0, len(paths), CHUNK):
            chunk = paths[start : start + CHUNK]
            pixels = np.stack([prepare(path, run.image_size, red_only) for path in chunk])
            features = embed_pixels(network, pixels, np.full(len(chunk), infrared), flip)
            for row in np.flatnonzero(~np.isfinite(features).all(axis=1) | ~features.any(axis=1)):
                raise ReidkitError(f"Run {run.key} gives zero or non-finite features for {chunk[row]}. Use another.")
            yield unit_rows(features, np.arange(len(chunk)))
            bar.update(len(chunk))


def rank(
    queries: np.ndarray, gallery: Iterable[np.ndarray], top: int, pairs: Pairs | None = None, within: bool = False
) -> Nearest:
    """The `top` nearest of the gallery's chunks (n, D) to unit `queries` (Q, D). Ties keep the gallery's order.

    `within` says that the queries are the gallery, and keeps each from finding itself.
    """
    best, where = np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), int)
    of_pairs, start = np.full(0 if pairs is None else len(pairs.same), np.nan, np.float32), 0
    for features in gallery:
        similarity, columns = (queries @ features.T).clip(-1, 1), start + np.arange(len(features))
        if pairs is not None:
            here = (pairs.match >= start) & (pairs.match <= columns[-1])
            of_pairs[here] = similarity[pairs.query[here], pairs.match[here] - start]
        if within:
            similarity[columns, columns - start] = -np.inf
        best, where = np.hstack([best, similarity]), np.hstack([where, np.broadcast_to(columns, similarity.shape)])
        order = np.argsort(-best, axis=1, kind="stable")[:, :top]
        best, where = np.take_along_axis(best, order, 1), np.take_along_axis(where, order, 1)
        start += len(features)
    return Nearest(where, best, of_pairs)
