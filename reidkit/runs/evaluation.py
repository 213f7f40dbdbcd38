"""Scoring finished runs, one tidy row for each run and protocol."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reidkit.data import Dataset, picture_digests
from reidkit.data.facts import CUSTOM
from reidkit.errors import ReidkitError
from reidkit.experiment.variant import in_words, values_of
from reidkit.runs.embedding import embed
from reidkit.runs.rebuilding import unproven
from reidkit.runs.run import Run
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
    """The set to score `run` on, unless the run trained on some of its test people or pictures."""
    if data is None:
        if run.experiment is None:
            raise ReidkitError(f"Run {run.key} was opened by its key, so name its test set: data=rk.load_data(...).")
        data = run.experiment.data
    if not isinstance(data, Dataset):
        raise ReidkitError(f"Expected data= to be one set from rk.load_data. Found {data!r:.80}.")
    record, same_people = run.record, data.population == run.record["population"]
    where = f"{data.label}, split {data.split}, so its score there would be inflated"
    origin = f"It was trained on {record['data']}, split {record['split']}."
    if (
        "stand_in" in record
        and data.name == record["data"]
        and (data.label, data.split) != (record["stand_in"], record["split"])
    ):
        raise ReidkitError(
            f"Run {run.key} was imported with a stand-in for {data.name}, so it may have seen the test people of "
            f"{data.label}, split {data.split}. Import it again with the set and split that it was trained on."
        )
    if same_people and len(seen := np.intersect1d(data.test.person, record["training_people"])):
        advice = " If these are other people of the same names, rename them in one file." * (data.name == CUSTOM)
        raise ReidkitError(f"Run {run.key} trained on {len(seen)} of the test people of {where}. {origin}{advice}")
    if (data.label, data.split) != (record["data"], record["split"]):  # its own set was checked as it was loaded
        known = run.training_pictures or set(picture_digests(run.experiment.data.train) if run.experiment else ())
        if copies := sum(digest in known for digest in picture_digests(data.test)):
            raise ReidkitError(f"Run {run.key} trained on {copies:,} of the test pictures of {where}. {origin}")
    return data


def context(run: Run, data: Dataset) -> dict[str, Any]:
    """What a table must know about a score."""
    experiment, record = run.experiment, run.record
    changes = experiment.changes if experiment else record["changes"]
    settings = values_of(experiment.description) if experiment else record["values"]
    other_code = run.other_code or unproven(run)
    return {
        "run": run.key,
        "method": experiment.method if experiment else record["method"],
        "experiment": record["experiment"],
        "dataset": data.name,
        "data": data.label,
        "trained_on": experiment.data.label if experiment and "stand_in" not in record else record["data"],
        "scale": experiment.scale if experiment else record["scale"],
        "seed": run.seed,
        "train_split": record["split"],
        "split": data.split,
        "splits": len(data.splits),
        "precision": record["precision"],
        "flip_test": run.testing.flip_test,
        "rerank": run.testing.rerank,
        "imported": record["imported"],
        "other_code": other_code,
        "collapsed": record["collapsed"],
        "changes": json.dumps(changes),
        "settings": json.dumps(settings),
        "switches": ", ".join(filter(None, [in_words(changes), "other code" * other_code])),
    }


def with_changed_settings(scores: pd.DataFrame) -> pd.DataFrame:
    """Adds a column for each setting that any row changes, unless its name is taken."""
    changes, settings = (scores[name].map(json.loads) for name in ("changes", "settings"))
    names = dict.fromkeys(name for row in changes for name in row if name not in scores)
    values = {
        name: [(own | changed).get(name) for own, changed in zip(settings, changes, strict=True)] for name in names
    }
    return scores.assign(**values)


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
        dataset, testing = scored_set(run, data), run.testing
        names = [protocols] if isinstance(protocols, str) else protocols or dataset.protocols
        trials = [trials_of(dataset, name, draw, permutations) for name in names]
        features = embed(run, dataset.test, testing.flip_test)
        conditions = context(run, dataset)
        for protocol in trials:
            scores = score_protocol(features, dataset.test, protocol, rerank=testing.rerank, rank_by=testing.rank_by)
            by_trial = pd.DataFrame(scores["per_trial"])
            rows.append(
                {"label": label, "protocol": scores["protocol"]}
                | {name: scores[name] for name in METRICS}
                | conditions
                | {name: scores[name] for name in ("draw", "trials", "scored", "dropped")}
                | {f"{name}_gallery_sd": by_trial[name].std() for name in ("R1", "mAP")}
                | {"cmc": scores["cmc"]}
            )
    return with_changed_settings(pd.DataFrame(rows))
