"""Scoring finished runs, one tidy row for each run and protocol."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reidkit.data import Dataset
from reidkit.data.dataset import CUSTOM
from reidkit.errors import ReidkitError
from reidkit.experiment.recipe import Testing
from reidkit.runs import Run
from reidkit.runs.embedding import embed, network_changed
from reidkit.scoring import trials_of
from reidkit.scoring.scores import score_protocol

Runs = Run | Sequence[Run] | Mapping[str, Run | Sequence[Run]]
METRICS = ("R1", "R3", "R5", "R10", "R20", "mAP", "mINP")


def labelled_runs(runs: Runs) -> list[tuple[str, Run]]:
    if isinstance(runs, Run):
        runs = [runs]
    groups = runs.items() if isinstance(runs, Mapping) else [(None, runs)]
    pairs: list[tuple[Any, Any]] = [
        (label, run) for label, group in groups for run in (group if isinstance(group, list | tuple) else [group])
    ]
    if not pairs or not all(isinstance(run, Run) for _, run in pairs):
        raise ReidkitError(f"Expected the runs that rk.train or rk.open_run returns. Found {runs!r:.120}.")
    return [(run.record["method"] if label is None else label, run) for label, run in pairs]


def scored_set(run: Run, data: Dataset | None) -> Dataset:
    """The set to score `run` on, unless the run trained on some of its test people."""
    if data is None:
        if run.experiment is None:
            raise ReidkitError(f"Run {run.key} was opened by its key, so name its test set: data=rk.load_data(...).")
        data = run.experiment.data
    seen = np.intersect1d(data.test.person, run.record["training_people"])
    if len(seen) and data.population == run.record["population"]:
        raise ReidkitError(
            f"Run {run.key} trained on {len(seen)} of the test people of {data.label}, split {data.split}, so its "
            f"score there would be inflated. It was trained on {run.record['data']}, split {run.record['split']}."
            + (" If these are other people of the same names, rename them in one file." if data.name == CUSTOM else "")
        )
    return data


def context(run: Run, data: Dataset) -> dict[str, Any]:
    """What a table must say about a score."""
    experiment, record = run.experiment, run.record
    switches = [
        experiment.switches if experiment else record["switches"],
        "other code" * (run.other_code or network_changed(run)),
    ]
    return {
        "run": run.key,
        "dataset": data.name,
        "data": data.label,
        "trained_on": experiment.data.label if experiment else record["data"],
        "scale": experiment.scale if experiment else record["scale"],
        "seed": run.seed,
        "split": data.split,
        "splits": len(data.splits),
        "switches": ", ".join(filter(None, switches)),
        "collapsed": record["collapsed"],
    }


def evaluate(
    runs: Runs,
    protocols: str | Sequence[str] | None = None,
    *,
    data: Dataset | None = None,
    draw: str = "community",
    permutations: str | Path | None = None,
) -> pd.DataFrame:
    """Scores in percent, from each run's last epoch, on `protocols` (default: all) of `data` (default: its own set)."""
    rows = []
    for label, run in labelled_runs(runs):
        dataset, testing = scored_set(run, data), run.experiment.testing if run.experiment else Testing()
        names = [protocols] if isinstance(protocols, str) else protocols or dataset.protocols
        trials = [trials_of(dataset, name, draw, permutations) for name in names]
        features = embed(run, dataset.test, testing.flip_test)
        conditions = context(run, dataset)
        for protocol in trials:
            scores = score_protocol(features, dataset.test, protocol, rerank=testing.rerank)
            by_trial = pd.DataFrame(scores["per_trial"])
            rows.append(
                {"label": label, "protocol": scores["protocol"]}
                | {name: scores[name] for name in METRICS}
                | conditions
                | {name: scores[name] for name in ("draw", "trials", "scored", "dropped")}
                | {f"{name}_gallery_sd": by_trial[name].std() for name in ("R1", "mAP")}
                | {"cmc": scores["cmc"]}
            )
    return pd.DataFrame(rows)
