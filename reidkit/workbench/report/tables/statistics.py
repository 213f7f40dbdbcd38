"""Means and spreads of scores. Seeds, data splits and gallery draws are three kinds of noise, and are kept apart."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import Testing
from reidkit.experiment.variant import in_words
from reidkit.workbench.report.printed import printed_changes
from reidkit.workbench.report.provenance import Provenance, sources_of_rows
from reidkit.workbench.report.sweeps import setting_label
from reidkit.workbench.report.tables.scores import CONDITIONS, FLAGS, INCOMPLETE, OUTSIDE, Scores, score_frame
from reidkit.workbench.runs.score_rows import METRICS

IDENTITY = ["label", "protocol", *CONDITIONS, "method", "experiment", "changes", *FLAGS]
_SPLITS = ["train_split", "split"]
_PLACE = ["seed", *_SPLITS]


@dataclass(frozen=True, eq=False)
class Result:
    """True repeats of one experiment, scored in one way: the only scores that are ever averaged."""

    label: str
    protocol: str
    dataset: str
    data: str
    trained_on: str
    scale: str
    draw: str
    method: str
    experiment: str
    changes: dict[str, Any]  # what differs from the preset
    flip_test: bool
    rerank: bool
    imported: bool
    other_code: bool
    settings: dict[str, Any]  # those that all of its runs share
    scores: pd.DataFrame  # a row for each run and test split; every seed has the same splits
    remarks: tuple[str, ...] = ()  # what sets it apart from, or ties it to, the results beside it

    @property
    def conditions(self) -> tuple[str, ...]:
        """What two results must share to stand in one block of a table."""
        return tuple(getattr(self, name) for name in CONDITIONS)

    @property
    def benchmark(self) -> tuple[str, str]:
        """The set and protocol under whose heading it may stand."""
        data = self.data.removeprefix(INCOMPLETE)
        return self.dataset if data == f"generated-{self.dataset}" else data, self.protocol

    @property
    def provenance(self) -> Provenance:
        return Provenance(tuple(sources_of_rows(self.scores.to_dict("records"))))

    @property
    def splits(self) -> list[int]:
        """The test set's splits that were scored."""
        return sorted(set(self.scores["split"]))

    @property
    def train_splits(self) -> list[int]:
        return sorted(set(self.scores["train_split"]))

    @property
    def split_pairs(self) -> list[tuple[int, int]]:
        """Each (training split, test split) that was scored."""
        return sorted(set(zip(self.scores["train_split"], self.scores["split"], strict=True)))

    @property
    def all_splits(self) -> int:
        """How many splits the test set has."""
        return int(self.scores["splits"].iloc[0])

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each model, however many test splits it was scored on."""
        return self.scores.drop_duplicates(["seed", "train_split"])

    @property
    def precisions(self) -> list[str]:
        return sorted(set(self.scores["precision"]))

    @property
    def switches(self) -> str:
        return in_words(self.changes)

    @property
    def name(self) -> str:
        """The label, with whatever a reader must know before trusting its numbers."""
        return self.label + "".join(f" [{mark}]" for mark in self.marks())

    def marks(self, shown: Sequence[str] = ()) -> list[str]:
        """All that the label does not say already, as a printed row's name or a sweep's value, nor is `shown`."""
        said = printed_changes(self.method, self.label, self.changes)
        unsaid = {
            name: value
            for name, value in self.changes.items()
            if name not in (*said, *shown) and f", {setting_label(name, value)}, " not in f", {self.label}, "
        }
        collapsed = int(self.runs["collapsed"].sum())
        marks = [in_words(unsaid), "imported" * self.imported, "other code" * self.other_code, *self.remarks]
        marks.append(f"collapsed in {collapsed} of {counted(len(self.runs), 'run')}" if collapsed else "")
        return [mark for mark in marks if mark]

    @property
    def extent(self) -> str:
        """Such as "1 run", "6 runs (3 seeds, 2 of 10 splits)" or "2 runs (2 training splits)"."""
        seeds = self.scores["seed"].nunique()
        parts = [counted(seeds, "seed")] if seeds > 1 else []
        crossed = self.trained_on not in ("", self.data) or any(train != test for train, test in self.split_pairs)
        if crossed and self.train_splits != [1]:
            first, *others = self.train_splits
            parts.append(f"{len(others) + 1} training splits" if others else f"training split {first}")
        if self.all_splits > 1:
            parts.append(f"{len(self.splits)} of {self.all_splits} {'test ' * crossed}splits")
        return counted(len(self.runs), "run") + (f" ({', '.join(parts)})" if parts else "")

    def by_seed(self, metric: str) -> pd.Series:
        """Each seed's mean over its splits."""
        return self._grid(metric).mean(axis=1, skipna=False)

    def statistics(self, metric: str) -> dict[str, float]:
        """The mean and three sample standard deviations, each NaN where there is nothing to spread over.

        Seed spread is between the seeds' means. Split spread is taken within each seed and gallery spread
        within each run, and their variances are then averaged.
        """
        seeds = self.by_seed(metric)
        gallery = self.scores.get(f"{metric}_gallery_sd", pd.Series([np.nan])).astype(float)
        return {
            "mean": float(seeds.mean(skipna=False)),
            "seed_sd": float(seeds.std(skipna=False)),
            "split_sd": float(np.sqrt(self._grid(metric).var(axis=1, skipna=False).mean(skipna=False))),
            "gallery_sd": float(np.sqrt((gallery**2).mean(skipna=False))),
        }

    def record(self) -> dict[str, Any]:
        """What was measured and by which runs, as the columns of a tidy table."""
        return {name: self.scores[name].iloc[0] for name in IDENTITY} | {
            "switches": self.switches,
            "remarks": "; ".join(self.remarks),
            "precision": " ".join(self.precisions),
            "runs": len(self.runs),
            "seeds": self.scores["seed"].nunique(),
            "train_splits": len(self.train_splits),
            "splits_scored": len(self.splits),
            "splits": self.all_splits,
            "trials": int(self.scores["trials"].iloc[0]),
            "collapsed": int(self.runs["collapsed"].sum()),
            "run_keys": " ".join(self.runs["run"]).strip(),
        }

    def same_variant(self, other: "Result") -> bool:
        """Whether one row may hold both. An experiment's digest is comparable only within one training set."""
        facts = ("label", "method", "changes", *FLAGS, *(["experiment"] if self.trained_on == other.trained_on else []))
        return all(getattr(self, name) == getattr(other, name) for name in facts)

    def shared_runs(self, other: "Result") -> set[str]:
        """The runs whose scores here and in `other` are one measurement."""
        ways = [
            (r.protocol, r.conditions, r.flip_test, r.rerank, [r.settings.get(name) for name in Testing.model_fields])
            for r in (self, other)
        ]
        if ways[0] != ways[1] or self.method == OUTSIDE:
            return set()
        ours, theirs = (set(zip(r.scores["run"], r.scores["split"], strict=True)) for r in (self, other))
        return {run for run, _ in ours & theirs}

    def _grid(self, metric: str) -> pd.DataFrame:
        """(seeds, pairs of training and test split)."""
        if metric not in METRICS or metric not in self.scores:
            raise unknown("metric", metric, set(METRICS) & set(self.scores))
        return self.scores.pivot(index="seed", columns=_SPLITS, values=metric)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def results(scores: Scores) -> list[Result]:
    """Sort scores into results, in order of appearance. A score counts once, however often it is listed."""
    found = []
    for identity, given in score_frame(scores).groupby(IDENTITY, sort=False):
        facts = dict(zip(IDENTITY, identity, strict=True))
        facts |= {"changes": json.loads(facts["changes"])} | {name: bool(facts[name]) for name in FLAGS}
        rows = _distinct(given)
        # One seed in two precisions is not two repeats.
        apart = rows.groupby(_PLACE)["precision"].nunique().max() > 1
        for precision, part in rows.groupby("precision", sort=False) if apart else [("", rows)]:
            remarks = (precision,) if precision else ()
            found.append(Result(**facts, settings=_shared(part), scores=part.sort_values(_PLACE), remarks=remarks))
            _check_balance(found[-1])
    return [replace(result, remarks=(*result.remarks, *_relations(result, found))) for result in found]


def _distinct(rows: pd.DataFrame) -> pd.DataFrame:
    scored = rows.groupby(["run", *_PLACE])[[name for name in METRICS if name in rows]]
    if (scored.max() - scored.min()).max(axis=None) > 0.005:
        raise ReidkitError(
            f"{rows['label'].iloc[0]!r} has two different scores for one run, split and protocol. "
            "Keep one, or give each its own label."
        )
    return rows.drop_duplicates(["run", *_PLACE])


def _shared(rows: pd.DataFrame) -> dict[str, Any]:
    first, *others = map(json.loads, rows["settings"].unique())
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def _relations(result: Result, found: Sequence[Result]) -> Iterator[str]:
    """Tells apart the experiments that would read alike, and owns up to runs that an earlier row showed."""
    namesakes = [
        r for r in found if (r.label, r.trained_on, r.scale) == (result.label, result.trained_on, result.scale)
    ]
    if any(other.method != result.method for other in namesakes):
        yield result.method
    variant = result.method, result.changes, result.imported, result.other_code
    if len({r.experiment for r in namesakes if (r.method, r.changes, r.imported, r.other_code) == variant}) > 1:
        yield f"experiment {result.experiment[:8]}"
    for earlier in found[: found.index(result)]:
        if shared := result.shared_runs(earlier):
            same = len(shared) == len(result.runs) == len(earlier.runs)
            yield f"{'the same runs as' if same else 'shares runs with'} {earlier.label}"
            break


def _check_balance(result: Result) -> None:
    rows = result.scores
    models = rows.drop_duplicates("run")
    twins = models[models.duplicated(["seed", "train_split"], keep=False)]
    if len(twins):
        raise ReidkitError(
            f"{result.label!r} names different runs with the same seed and split ({', '.join(twins['run'][:2])}). "
            "They are not repeats, and perhaps trained on different images: give each its own label."
        )
    if len(rows) != rows["seed"].nunique() * len(result.split_pairs):
        found = "; ".join(
            f"seed {seed} has {splits_in_words(part[_SPLITS].to_numpy().tolist())}"
            for seed, part in rows.groupby("seed")
        )
        raise ReidkitError(
            f"The seeds of {result.label!r} cover different splits ({found}), so their means cannot be compared. "
            "Train and score the missing runs, or keep only the splits that every seed has."
        )


def splits_in_words(pairs: Sequence[Sequence[int]]) -> str:
    """Such as "[1, 2]", or "[1, 1→2]" where a model of training split 1 was also scored on test split 2."""
    return f"[{', '.join(str(test) if train == test else f'{train}→{test}' for train, test in pairs)}]"


def summarise(scores: Scores, metrics: Sequence[str] = ("R1", "mAP")) -> pd.DataFrame:
    """One row per label, experiment, protocol and condition, with each metric's mean and its three spreads.

    The columns for R1 are `R1`, `R1_seed_sd`, `R1_split_sd` and `R1_gallery_sd`. Then come the data, scale, draw,
    variant, counts and run keys.
    """
    rows = []
    for result in results(scores):
        row: dict[str, Any] = {"label": result.label, "protocol": result.protocol}
        for metric in listed(metrics):
            spreads = result.statistics(metric)
            row |= {metric: spreads.pop("mean")} | {f"{metric}_{kind}": value for kind, value in spreads.items()}
        rows.append(row | result.record())
    return pd.DataFrame(rows)


def listed(names: str | Sequence[str]) -> list[str]:
    """One name counts as a list of one."""
    return [names] if isinstance(names, str) else list(names)
