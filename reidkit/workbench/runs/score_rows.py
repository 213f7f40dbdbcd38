"""The rows of the DataFrame that `rk.evaluate` returns."""

import json
from typing import Any

import pandas as pd

from reidkit.experiment.variant import in_words
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.stored_scores import Scored

METRICS = ("R1", "R3", "R5", "R10", "R20", "mAP", "mINP")


def table_row(label: Any, run: Run, note: Scored) -> dict[str, Any]:
    """A score, and what a table must know about it."""
    row, record, scores = run.row, run.record, note["scores"]
    spreads = pd.DataFrame(scores["per_trial"]).std()
    return {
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
        "switches": ", ".join(filter(None, [in_words(row.changes), "other code" * note["other_code"]])),
        **{name: scores[name] for name in ("draw", "trials", "scored", "dropped")},
        **{f"{name}_gallery_sd": spreads[name] for name in ("R1", "mAP")},
        "cmc": scores["cmc"],
        **({"parent": record["ancestors"][0]["key"]} if record["ancestors"] else {}),
    }


def with_changed_settings(scores: pd.DataFrame) -> pd.DataFrame:
    """Adds a column for each setting that any row changes, unless its name is taken."""
    changes, settings = (scores[name].map(json.loads) for name in ("changes", "settings"))
    names = dict.fromkeys(name for row in changes for name in row if name not in scores)
    values = {
        name: [(own | changed).get(name) for own, changed in zip(settings, changes, strict=True)] for name in names
    }
    return scores.assign(**values)
