"""The rows of the DataFrame that `rk.evaluate` returns."""

import json
import operator
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from reidkit.experiment.variant import in_words

from .formats import Record
from .run import Run

METRICS = ("R1", "R3", "R5", "R10", "R20", "mAP", "mINP")


def table_row(label: Any, run: Run, note: Record) -> Record:
    """Returns the stored score `note` of a run, with all that a table must know about it."""
    row = run.row
    record = run.record
    scores = note["scores"]
    switches = [in_words(row.changes), "other code" if note["other_code"] else ""]
    found = {
        "label": label,
        **{name: scores[name] for name in ("protocol", *METRICS)},
        "run": run.key,
        "method": row.method,
        "experiment": record["experiment"],
        "dataset": note["dataset"],
        "data": note["data"],
        "trained_on": row.trained_on,
        "scale": row.scale,
        "seed": run.seed,
        "train_split": record["split"],
        "split": note["split"],
        "splits": note["splits"],
        "precision": record["precision"],
        "flip_test": run.testing.flip_test,
        "rerank": run.testing.rerank,
        "imported": record["imported"],
        "other_code": note["other_code"],
        "collapsed": record["collapsed"],
        "changes": json.dumps(row.changes),
        "settings": json.dumps(row.settings),
        "components": json.dumps(_components(record["settings"])),
        "switches": ", ".join(filter(None, switches)),
        **{name: scores[name] for name in ("draw", "trials", "scored", "dropped")},
        **gallery_deviations(scores["per_trial"]),
        "cmc": scores["cmc"],
    }
    if record["ancestors"]:
        found["parent"] = record["ancestors"][0]["key"]
    return found


def _components(settings: Record) -> list[str]:
    """Returns the names of the losses, modules and augmentations that took part in a run."""
    ordered = settings.get("modules", []) + settings.get("augmentations", [])
    replaced = settings.keys() & {"optimiser", "schedule"}
    return sorted([*settings["losses"], *(entry["piece"] for entry in ordered), *replaced])


def variance(values: Sequence[float]) -> float:
    """Returns the sample variance, which is NaN for fewer than two values or if any is NaN."""
    return float(np.var(values, ddof=1)) if len(values) > 1 else nan


def gallery_deviations(trials: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Returns the standard deviations of rank-1 and mAP between the sampled galleries."""
    return {f"{metric}_gallery_sd": variance([trial[metric] for trial in trials]) ** 0.5 for metric in ("R1", "mAP")}


def with_changed_settings(scores: pd.DataFrame) -> pd.DataFrame:
    """Adds a column for each setting that any row changes, unless its name is taken."""
    changes = scores["changes"].map(json.loads)
    values = scores["settings"].map(json.loads).combine(changes, operator.or_)
    names = dict.fromkeys(name for row in changes for name in row if name not in scores)
    return scores.assign(**{name: [row.get(name) for row in values] for name in names})
