"""Pooling scores. Seeds, data splits and gallery samples are three kinds of noise, and stay apart."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError
from reidkit.workbench.runs.score_rows import METRICS

from .result import MEASURED, Result, grouped
from .scores import Score, Scores, listed, read_scores

_PLACE = ("repeat", "train_split", "split")
_ROUNDING = 0.005  # by how much two copies of one score may differ


def summarise(scores: Scores, metrics: Sequence[str] = ("R1", "mAP")) -> pd.DataFrame:
    """Averages scores over seeds, splits and gallery samples, keeping different experiments apart.

    Args:
        scores: What `rk.evaluate` returns, a dict from labels to results of `rk.score`, or a list of both.
        metrics: The metrics to report, from R1, R3, R5, R10, R20, mAP and mINP.

    Returns:
        A row for each label, experiment, protocol and data set. The columns for R1 are the mean `R1` and
        the standard deviations `R1_seed_sd`, `R1_split_sd` and `R1_gallery_sd`. The other columns give
        the data, the scale, the changed settings, a `caveat`, the counts and the keys of the runs.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        runs = rk.train(rk.repeat({"AGW": rk.presets.agw(data, "smoke")}, [0, 1]))
        summary = rk.summarise(rk.evaluate(runs, "all-single"))
        print(summary[["label", "mAP", "mAP_seed_sd"]])
    """
    rows = []
    for result in results(scores):
        row: dict[str, Any] = {"label": result.label, "protocol": result.protocol}
        for metric in listed(metrics):
            deviations = result.statistics(metric)
            row[metric] = deviations.pop("mean")
            row |= {f"{metric}_{kind}": value for kind, value in deviations.items()}
        rows.append(row | result.record)
    return pd.DataFrame(rows)


def results(scores: Scores) -> list[Result]:
    """Sorts the user's scores into results, in order of appearance."""
    return pooled(read_scores(scores))


def pooled(scores: Iterable[Score]) -> list[Result]:
    """Pools true repeats. A score counts once, however often it is listed."""
    found = []
    for listed_rows in grouped(scores, *MEASURED):
        facts = {name: getattr(listed_rows[0], name) for name in MEASURED}
        _number_repeats(listed_rows)
        rows = [_one_of(copies) for copies in grouped(listed_rows, "run", *_PLACE)]
        rows.sort(key=attrgetter(*_PLACE))
        if len(grouped(rows, *_PLACE)) == len(grouped(rows, "precision", *_PLACE)):
            found.append(Result(**facts, rows=rows))
        else:  # one seed in two precisions is not two repeats
            found += [Result(**facts, rows=part, remarks=[part[0].precision]) for part in grouped(rows, "precision")]
    for result in found:
        _check_repeats(result)
    _tell_apart(found)
    _note_shared_runs(found)
    return found


def _number_repeats(rows: list[Score]) -> None:
    """Counts runs of one seed as separate repeats if they were fine-tuned from different seeds."""
    for alike in grouped(rows, "seed", "train_split"):
        parents = sorted({row.parent for row in alike})
        for row in alike:
            row.repeat = row.seed, parents.index(row.parent)


def _one_of(copies: list[Score]) -> Score:
    """Returns the first of several listings of one score, which must agree."""
    first, *others = copies
    if any(abs(getattr(first, name) - getattr(other, name)) > _ROUNDING for other in others for name in METRICS):
        raise ReidkitError(
            f"{first.label!r} has two different scores for one run, split and protocol. "
            "Keep one, or give each its own label."
        )
    return first


def _check_repeats(result: Result) -> None:
    """Refuses rows that are not one model for each seed and split."""
    for rows in grouped(result.rows, "repeat", "train_split"):
        keys = sorted({row.run for row in rows})
        if len(keys) > 1:
            raise ReidkitError(
                f"{result.label!r} names different runs with the same seed and split ({', '.join(keys)}). "
                "They are not repeats, and perhaps trained on different images. Give each its own label."
            )
    if len(set(map(splits_in_words, result.seeds))) > 1:
        found = "; ".join(f"seed {rows[0].seed} has {splits_in_words(rows)}" for rows in result.seeds)
        raise ReidkitError(
            f"The seeds of {result.label!r} cover different splits ({found}), so their means cannot be "
            "compared. Train and score the missing runs, or keep only the splits that every seed has."
        )


def _tell_apart(found: Sequence[Result]) -> None:
    """Adds a remark to different experiments that would otherwise read alike."""
    for alike in grouped(found, "label", "trained_on", "scale", "changes", "imported", "other_code"):
        if len(grouped(alike, "method", "experiment")) > 1:
            for result in alike:
                result.remarks.append(f"{result.method} experiment {result.experiment[:8]}")


def _note_shared_runs(found: Sequence[Result]) -> None:
    """Adds a remark to each result that repeats a measurement of an earlier one."""
    first_shown: dict[object, Result] = {}
    for result in found:
        owners = [first_shown.setdefault(row.measurement, result) for row in result.rows]
        shared = [owner for owner in owners if owner is not result]
        if shared:
            is_same = owners.count(shared[0]) == len(result.rows) == len(shared[0].rows)
            result.remarks.append(f"{'the same runs as' if is_same else 'shares runs with'} {shared[0].label}")


def splits_in_words(rows: Iterable[Score]) -> str:
    """Returns "[1, 2]", or "[1, 1→2]" if a model of training split 1 was also scored on test split 2."""
    pairs = sorted({(row.train_split, row.split) for row in rows})
    return f"[{', '.join(str(test) if train == test else f'{train}→{test}' for train, test in pairs)}]"
