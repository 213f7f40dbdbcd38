"""From features to scores, by each data set's own rules. The features may come from any code."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reidkit.errors import ReidkitError, unknown
from reidkit.metrics import Outcomes, cosine_chunks, rank_queries, reranked_distances, tie_safe_type, unit_rows
from reidkit.workbench.data import Dataset, Images, is_own_set, load_data
from reidkit.workbench.data.facts import CUSTOM, PROTOCOLS, STANDARD
from reidkit.workbench.data.naming import parse_paths
from reidkit.workbench.scoring.completeness import departure
from reidkit.workbench.scoring.own_paths import named_images
from reidkit.workbench.scoring.protocols import Protocol, build_protocol, check_test_part

Scores = dict[str, Any]
RANK_BY = ("cosine", "dot")
DOT_RANGE = (1e-15, 1e15)  # of a row's largest value, for its dot products to fit float32


def score(
    features: ArrayLike,
    paths: Iterable[Any],
    dataset: str | Path | Dataset,
    protocol: str | None = None,
    draw: str = "community",
    permutations: str | os.PathLike[str] | None = None,
    rerank: bool = False,
    rank_by: str = "cosine",
) -> Scores:
    """Score (N, D) features of a set's test images, ranked by "cosine" or "dot" product. Row i shows `paths[i]`.

    `dataset` is a benchmark's name, whose paths supply every label, or an own set's file, or a loaded set. `protocol`
    may be left out where there is a standard one. To the result of `score_protocol` this adds `data`, the set's
    label; `complete`, true only if the images have the set's counts; and `note`, which otherwise says how they differ.
    """
    if not isinstance(dataset, Dataset) and is_own_set(str(dataset)):
        dataset = load_data(dataset)
    if isinstance(dataset, Dataset):
        check_test_part(dataset)
        name, label, images, whole = dataset.rules, dataset.label, named_images(dataset, paths), len(dataset.test)
    else:
        name, label, images, whole = str(dataset), str(dataset), parse_paths(str(dataset), paths), 0
    features = _checked(features, images)
    if len(features) > 1 and (features.min(axis=0) == features.max(axis=0)).all():
        raise ReidkitError("Every image has the same features, so nothing can be ranked. Has the model collapsed?")
    if protocol is None and len(PROTOCOLS.get(name, ())) > 1:
        raise ReidkitError(f"Name one of the protocols of {name}: {', '.join(PROTOCOLS[name])}.")
    rules = build_protocol(name, images, protocol or STANDARD, draw, permutations)
    note = ""
    if name == CUSTOM and len(images) < whole:
        note = f"Not the whole of {label}: these are {len(images):,} of its {whole:,} test images."
    elif name != CUSTOM and (difference := departure(rules)):
        note = f"Not the {name} benchmark: {difference}. Do not compare these scores with published ones."
    return {
        "data": label,
        "complete": not note,
        "note": note,
        **score_protocol(features, images, rules, rerank, rank_by),
    }


def score_protocol(
    features: ArrayLike, images: Images, protocol: Protocol, rerank: bool = False, rank_by: str = "cosine"
) -> Scores:
    """Percentages averaged over the protocol's trials, with what was scored. Row i of `features` shows image i.

    Re-ranking is defined on features of unit length, so it always starts from the cosine.
    """
    features = _checked(features, images)
    if rank_by not in RANK_BY:
        raise unknown("rank_by", rank_by, RANK_BY)
    dropped = protocol.dropped()
    if dropped == len(protocol.queries):
        raise ReidkitError(
            f"None of the {dropped:,} queries can be scored: each needs a gallery image of the same person that the "
            f"{protocol.name} protocol keeps, such as one from another camera. Check the people and cameras."
        )
    trials = _reranked(features, protocol) if rerank else _plain(features, protocol, rank_by)
    per_trial = [outcomes.percentages() for outcomes in trials]
    return {
        **{metric: np.mean([trial[metric] for trial in per_trial], axis=0).tolist() for metric in per_trial[0]},
        "dataset": protocol.dataset,
        "protocol": protocol.name,
        "draw": protocol.draw,
        "trials": len(per_trial),
        "scored": len(protocol.queries) - dropped,
        "dropped": dropped,
        "rerank": bool(rerank),
        "rank_by": "cosine" if rerank else rank_by,
        "per_trial": per_trial,
    }


def _compared(
    features: np.ndarray, queries: np.ndarray, gallery: np.ndarray, rank_by: str
) -> tuple[np.ndarray, np.ndarray]:
    """The features of these rows, (Q, D) and (G, D), in the form whose dot products are the similarities."""
    dtype = tie_safe_type(features, gallery)
    if rank_by == "cosine":
        return unit_rows(features, queries, dtype), unit_rows(features, gallery, dtype)
    if rank_by != "dot":
        raise unknown("rank_by", rank_by, RANK_BY)
    largest = np.maximum(features.max(axis=1).astype(float), -features.min(axis=1).astype(float))
    if largest.min() < DOT_RANGE[0] or largest.max() > DOT_RANGE[1]:
        raise ReidkitError(
            f"Features of sizes {largest.min():.3g} to {largest.max():.3g} have dot products that do not fit float32. "
            "Scale them all by one number, or rank by cosine."
        )
    return features[queries].astype(dtype, copy=False), features[gallery].astype(dtype, copy=False)


def _plain(features: np.ndarray, protocol: Protocol, rank_by: str) -> list[Outcomes]:
    """The trials share one matrix product and one ranking, of every image that any of them draws."""
    drawn = protocol.candidates[np.isin(protocol.candidates, protocol.galleries)]
    in_trial = np.stack([np.isin(drawn, gallery) for gallery in protocol.galleries], axis=1)
    similarities = cosine_chunks(*_compared(features, protocol.queries, drawn, rank_by))
    return _outcomes(similarities, protocol, drawn, in_trial)


def _reranked(features: np.ndarray, protocol: Protocol) -> list[Outcomes]:
    """Each trial is re-ranked on its own, so that it sees no image outside its gallery."""
    trials = []
    for gallery in protocol.galleries:
        distances = reranked_distances(*_compared(features, protocol.queries, gallery, "cosine"))
        trials += _outcomes(((chunk, -distance) for chunk, distance in distances), protocol, gallery)
    return trials


def _outcomes(
    similarities: Iterable[tuple[slice, np.ndarray]],
    protocol: Protocol,
    gallery: np.ndarray,
    in_trial: np.ndarray | None = None,
) -> list[Outcomes]:
    """Rank each chunk of the protocol's queries, and join the chunks trial by trial."""
    person = protocol.images.person
    by_chunk = []
    for chunk, similarity in similarities:
        queries = protocol.queries[chunk]
        rules = protocol.removed(queries, gallery), protocol.cmc_by_identity
        by_chunk.append(rank_queries(similarity, person[queries], person[gallery], *rules, in_trial))
    return [Outcomes.join(chunks) for chunks in zip(*by_chunk, strict=True)]


def ranked_matches(
    features: np.ndarray,
    images: Images,
    protocol: Protocol,
    query_row: int,
    trial: int = 0,
    top: int = 10,
    rank_by: str = "cosine",
) -> tuple[np.ndarray, np.ndarray]:
    """One query's nearest gallery rows and their similarities, in the order that is scored."""
    query, gallery = np.array([query_row]), protocol.galleries[trial]
    gallery = gallery[~protocol.removed(query, gallery)[0]]
    similarity = next(cosine_chunks(*_compared(features, query, gallery, rank_by)))[1][0]
    order = np.lexsort((images.person[gallery] == images.person[query_row], -similarity))[:top]
    return gallery[order], similarity[order]


def read_features(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """The arrays `features` and `paths` of an .npz file. Nothing is unpickled."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return np.asarray(arrays["features"]), np.asarray(arrays["paths"])
    except Exception as error:  # a damaged archive raises errors of many kinds
        raise ReidkitError(
            f"Expected {path} to be an .npz file with the arrays `features` (numbers) and `paths` (text, not "
            f"Python objects), but reading it failed: {error}. "
            "Write it with np.savez(file, features=features, paths=[str(path) for path in paths])."
        ) from error


def _checked(features: ArrayLike, images: Images) -> np.ndarray:
    try:
        array = np.asarray(features)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ReidkitError(
            f"Expected features as one array of numbers: {error}. For a tensor, pass features.detach().float().cpu()."
        ) from error
    if array.dtype.kind not in "fiu" or array.ndim != 2 or len(array) != len(images) or not array.size:
        raise ReidkitError(
            f"Expected real features of shape ({len(images)}, D), one row for each path, "
            f"but found {array.dtype} of shape {array.shape}."
        )
    lowest, highest = array.min(axis=1), array.max(axis=1)
    faults = {"hold NaN or infinity": ~(np.isfinite(lowest) & np.isfinite(highest)), "are all zero": ~array.any(axis=1)}
    for fault, rows in faults.items():
        if rows.any():
            raise ReidkitError(
                f"The features of {rows.sum():,} of {len(rows):,} images {fault}, first those of "
                f"{images.paths[rows][0]}. They have no direction to compare: check the model that made them."
            )
    return array
