"""From features to scores, by each data set's own rules. The features may come from any code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reidkit.errors import ReidkitError, check_known
from reidkit.metrics import Outcomes, cosine_chunks, rank_queries, reranked_distances, tie_safe_type, unit_rows
from reidkit.workbench.data import Dataset, Images, is_own_set, load_data
from reidkit.workbench.data.facts import CUSTOM, PROTOCOLS, SETS, STANDARD, WARD_SETS
from reidkit.workbench.data.paths import PathIndex, as_text
from reidkit.workbench.data.readers import parse_paths, path_ending

from .protocols import Protocol, build_protocol, check_test_part

Scores = dict[str, Any]
RANK_BY = ("cosine", "dot")
DOT_RANGE = (1e-15, 1e15)  # of a row's largest value, for its dot products to fit float32
_OTHER_QUERIES = {"partial_body_images", "partial_ilids_probe_nocrop"}


def score(
    features: ArrayLike,
    paths: Iterable,
    dataset: str | Path | Dataset,
    protocol: str | None = None,
    draw: str = "community",
    permutations: str | Path | None = None,
    rerank: bool = False,
    rank_by: str = "cosine",
) -> Scores:
    """Scores the features of a set's test images, which may come from any code, by the set's own rules.

    Args:
        features: An array (N, D), with one row for each test image. Queries and gallery go
            together, in any order.
        paths: The N paths. Row i of `features` shows the image `paths[i]`.
        dataset: A benchmark's name, whose paths then supply every label, or an own set's path, or a
            loaded set.
        protocol: The protocol's name. It may be left out where the set has a standard one.
        draw: How SYSU-MM01's galleries are sampled: "community" or "official".
        permutations: For the official draw, the path of rand_perm_cam.mat, or "download".
        rerank: Whether to apply k-reciprocal re-ranking.
        rank_by: The similarity: "cosine" or "dot".

    Returns:
        What `rk.scoring.score_protocol` returns, with three more keys. `data` is the set's label.
        `complete` is true only if the images have the set's counts, and otherwise `note` says how
        they differ.

    Example:
        import numpy as np

        data = rk.load_data("sysu", scale="smoke")
        features = np.random.default_rng(0).normal(size=(len(data.test), 16))
        print(rk.score(features, data.test.paths, "sysu", "all-single")["mAP"])
    """
    if not isinstance(dataset, Dataset) and is_own_set(str(dataset)):
        dataset = load_data(dataset)
    note = ""
    if isinstance(dataset, Dataset):
        name = dataset.rules
        label = dataset.label
        images = _named_images(dataset, paths)
        if name == CUSTOM and len(images) < len(dataset.test):
            note = f"Not the whole of {label}: these are {len(images):,} of its {len(dataset.test):,} test images."
    else:
        name = label = str(dataset)
        images = parse_paths(name, paths)
    features = _checked(features, images)
    if len(features) > 1 and (features.min(axis=0) == features.max(axis=0)).all():
        raise ReidkitError("Every image has the same features, so nothing can be ranked. Has the model collapsed?")
    if protocol is None and len(PROTOCOLS.get(name, ())) > 1:
        raise ReidkitError(f"Name one of the protocols of {name}: {', '.join(PROTOCOLS[name])}.")
    rules = build_protocol(name, images, protocol or STANDARD, draw, permutations)
    difference = "" if name == CUSTOM else departure(rules)
    if difference:
        note = f"Not the {name} benchmark: {difference}. Do not compare these scores with published ones."
    scores = score_protocol(features, images, rules, rerank, rank_by)
    return {"data": label, "complete": not note, "note": note, **scores}


def _named_images(dataset: Dataset, paths: Iterable) -> Images:
    """Returns the set's test images in the order in which `paths` names them."""
    check_test_part(dataset)
    listed = [*dataset.test.paths.tolist(), *dataset.train.paths.tolist()]
    index = PathIndex(dataset.test.root, listed)
    named: dict[int, str] = {}
    for path in as_text(paths):
        fitting = index.find(path, moved=True)
        if len(fitting) != 1:
            raise ReidkitError(
                f"{path!r} names {len(fitting) or 'none'} of the images of {dataset.label}. "
                f"Write each path as the set does, such as {listed[0]!r}."
            )
        row = fitting[0]
        if row >= len(dataset.test):
            raise ReidkitError(f"Expected only test images, but {path!r} is for training. Leave those out.")
        if row in named:
            raise ReidkitError(f"Expected each image once, but {named[row]!r} and {path!r} are the same image.")
        named[row] = path
    return dataset.test[list(named)]


def score_protocol(
    features: ArrayLike, images: Images, protocol: Protocol, rerank: bool = False, rank_by: str = "cosine"
) -> Scores:
    """Scores features under a protocol.

    Args:
        features: An array (N, D). Row i shows image i.
        images: The N test images from which the protocol was built.
        protocol: From `rk.scoring.trials_of` or `rk.scoring.build_protocol`.
        rerank: Whether to apply k-reciprocal re-ranking, which always starts from the cosine.
        rank_by: The similarity: "cosine" or "dot".

    Returns:
        The percentages R1, R3, R5, R10, R20, mAP, mINP and `cmc`, averaged over the protocol's
        trials, with `per_trial`, the numbers of queries `scored` and `dropped`, and the conditions.
    """
    features = _checked(features, images)
    check_known("rank_by", rank_by, among=RANK_BY)
    dropped = protocol.dropped()
    if dropped == len(protocol.queries):
        raise ReidkitError(
            f"None of the {dropped:,} queries can be scored: each needs a gallery image of the same person that the "
            f"{protocol.name} protocol keeps, such as one from another camera. Check the people and cameras."
        )
    trials = _reranked(features, protocol) if rerank else rank_trials(features, protocol, rank_by)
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
    """Returns the features of these rows, (Q, D) and (G, D), in the form whose dot products are the similarities."""
    dtype = tie_safe_type(features, gallery)
    if rank_by == "cosine":
        return unit_rows(features, queries, dtype), unit_rows(features, gallery, dtype)
    largest = np.maximum(features.max(axis=1).astype(float), -features.min(axis=1).astype(float))
    if largest.min() < DOT_RANGE[0] or largest.max() > DOT_RANGE[1]:
        raise ReidkitError(
            f"Features of sizes {largest.min():.3g} to {largest.max():.3g} have dot products that do not fit float32. "
            "Scale them all by one number, or rank by cosine."
        )
    return features[queries].astype(dtype, copy=False), features[gallery].astype(dtype, copy=False)


def rank_trials(features: np.ndarray, protocol: Protocol, rank_by: str) -> list[Outcomes]:
    """Ranks every trial.

    They share one matrix product and one ranking, of all the images that any of them draws.
    """
    drawn = protocol.candidates[np.isin(protocol.candidates, protocol.galleries)]
    in_trial = np.stack([np.isin(drawn, gallery) for gallery in protocol.galleries], axis=1)
    similarities = cosine_chunks(*_compared(features, protocol.queries, drawn, rank_by))
    return _outcomes(similarities, protocol, drawn, in_trial)


def _reranked(features: np.ndarray, protocol: Protocol) -> list[Outcomes]:
    """Re-ranks each trial on its own, so that it sees no image outside its gallery."""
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
    """Ranks each chunk of the protocol's queries, and joins the chunks trial by trial."""
    person = protocol.images.person
    by_chunk = []
    for chunk, similarity in similarities:
        queries = protocol.queries[chunk]
        removed = protocol.removed(queries, gallery)
        by_chunk.append(
            rank_queries(similarity, person[queries], person[gallery], removed, protocol.cmc_by_identity, in_trial)
        )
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
    """Returns one query's nearest gallery rows and their similarities, in the order that is scored."""
    query = np.array([query_row])
    gallery = protocol.galleries[trial]
    gallery = gallery[~protocol.removed(query, gallery)[0]]
    similarity = next(cosine_chunks(*_compared(features, query, gallery, rank_by)))[1][0]
    order = np.lexsort((images.person[gallery] == images.person[query_row], -similarity))[:top]
    return gallery[order], similarity[order]


def read_features(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Reads the arrays `features` and `paths` of an .npz file. Nothing is unpickled."""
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
    """Returns the features as an array (N, D) in which every row has a direction."""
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
    # Without a copy of the whole array.
    is_finite = np.isfinite(array.min(axis=1)) & np.isfinite(array.max(axis=1))
    faults = {"hold NaN or infinity": ~is_finite, "are all zero": ~array.any(axis=1)}
    for fault, rows in faults.items():
        if rows.any():
            raise ReidkitError(
                f"The features of {rows.sum():,} of {len(rows):,} images {fault}, first those of "
                f"{images.paths[rows][0]}. They have no direction to compare: check the model that made them."
            )
    return array


def departure(protocol: Protocol) -> str:
    """Says how the protocol's images differ from the benchmark's, or returns "".

    A certain mistake is refused.
    """
    name = protocol.dataset
    images = protocol.images
    folders = np.array([path_ending(name, path).groupdict().get("folder", "") for path in images.paths.tolist()])
    training = np.count_nonzero(folders == "bounding_box_train")
    if training:
        raise ReidkitError(f"Expected only test images, but {training:,} are in bounding_box_train. Leave those out.")
    people = len(images.people)
    if people in SETS[name].everyone:
        wanted = "one split's test people, from that split's own model" if name == "regdb" else "the test people"
        raise ReidkitError(
            f"These are all {people} people of {name}, the training people included. Give only the images of {wanted}."
        )
    query_folders = np.unique(folders[protocol.queries]).tolist()
    if len(query_folders) > 1:
        raise ReidkitError(f"Expected one folder of queries, but found {' and '.join(query_folders)}. Keep one.")

    found = len(protocol.queries), len(images[protocol.queries].people), len(protocol.candidates)
    expected = SETS[name].sizes[protocol.name]
    if found != expected:
        return f"it has {_describe(*expected)}, and these paths give {_describe(*found)}"
    if query_folders[0] in _OTHER_QUERIES:
        return f"its queries are not those in {query_folders[0]}"
    if name in WARD_SETS and (images.person % 2).any():
        return "its test people are the even-numbered ones"
    return ""


def _describe(queries: int, people: int, gallery: int) -> str:
    """Puts the sizes of a protocol into words."""
    return f"{queries:,} queries of {people:,} people against {gallery:,} images"
