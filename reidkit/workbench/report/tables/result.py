"""The true repeats of one experiment, with their mean and the words that describe them."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from math import isnan, nan, sqrt
from operator import attrgetter
from statistics import fmean
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError, check_known
from reidkit.experiment.variant import in_words
from reidkit.workbench.data import images
from reidkit.workbench.data.facts import SETS, set_facts
from reidkit.workbench.report.printed import Benchmark, Variant, printed_variant
from reidkit.workbench.report.provenance import Provenance, source_of_row
from reidkit.workbench.report.sweeps import setting_label
from reidkit.workbench.runs.score_rows import METRICS, variance

from .scores import OUTSIDE, Measured, Score

MEASURED = [one.name for one in fields(Measured)]
CONDITIONS = ["dataset", "data", "trained_on", "scale", "draw"]
TESTING = {"flip_test": "Mirror", "rerank": "Re-rank"}  # switches at test time, and their headings
_PROTOCOLS = {
    "all-single": "All search, single-shot",
    "all-multi": "All search, multi-shot",
    "indoor-single": "Indoor search, single-shot",
    "indoor-multi": "Indoor search, multi-shot",
}


def grouped(items: Iterable[images.Item], *names: str) -> list[list[images.Item]]:
    """Groups the items whose attributes of these names agree, in order of appearance."""
    key = attrgetter(*names)
    return list(images.grouped(items, lambda item: repr(key(item))).values())  # repr, since a dict cannot be a key


def counted(count: int, noun: str) -> str:
    """Returns "1 run" or "2 runs"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


@dataclass(eq=False)
class Result(Measured):
    """True repeats of one experiment, scored in one way: the only scores that are ever averaged."""

    rows: list[Score]  # sorted by seed and split; every seed has the same splits
    remarks: list[str] = field(default_factory=list)  # how it relates to the rows beside it

    def distinct(self, *names: str) -> list[Any]:
        """Returns the sorted values that its rows have for one field, or for a tuple of fields."""
        return sorted(set(map(attrgetter(*names), self.rows)))

    @cached_property
    def provenance(self) -> Provenance:
        """Where it came from."""
        extent = {"partial_splits": self.partial_splits}
        return Provenance(tuple(source_of_row(vars(row) | extent) for row in self.runs))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that all of its runs share."""
        first = self.rows[0].settings
        return {name: first[name] for name in first if all(row.settings.get(name) == first[name] for row in self.rows)}

    @cached_property
    def runs(self) -> list[Score]:
        """A row for each model, however many test splits it was scored on."""
        return [rows[0] for rows in grouped(self.rows, "repeat", "train_split")]

    @property
    def conditions(self) -> tuple[str, ...]:
        """What two results must share to stand in one block of a table."""
        return attrgetter(*CONDITIONS)(self)

    @property
    def benchmark(self) -> Benchmark:
        """The set and protocol under whose heading it may stand."""
        is_known = self.dataset in SETS and not set_facts(self.data).held_out
        return self.dataset if is_known else self.data, self.protocol

    @property
    def variant(self) -> Variant:
        """Its preset, and what differs from it."""
        return Variant(self.method, self.changes)

    @property
    def splits(self) -> list[int]:
        """The test splits that were scored."""
        return self.distinct("split")

    @property
    def train_splits(self) -> list[int]:
        """The splits that its models were trained on."""
        return self.distinct("train_split")

    @property
    def all_splits(self) -> int:
        """How many splits the test set has."""
        return self.rows[0].splits

    @property
    def partial_splits(self) -> bool:
        """Whether some of the test splits were not scored."""
        return len(self.splits) < self.all_splits

    @property
    def collapsed(self) -> int:
        """How many of its runs collapsed."""
        return sum(run.collapsed for run in self.runs)

    @property
    def doubts(self) -> list[str]:
        """What a reader must know before trusting its numbers. Every table prints these."""
        holds = {
            "imported": self.imported,
            "other code": self.other_code,
            **dict.fromkeys(self.remarks, True),
            f"collapsed in {self.collapsed} of {counted(len(self.runs), 'run')}": self.collapsed,
        }
        return [words for words in holds if holds[words]]

    def marks(self, ticked: Iterable[str] = ()) -> list[str]:
        """Returns its doubts, after the settings that neither its label nor the columns `ticked` state.

        The name of a printed row states that row's settings, and a label such as "tau = 0.1" states one.
        """
        printed = printed_variant(self.label, self.variant)
        stated = {*ticked, *(printed.changes if printed else ())}
        # A preset may test with flip averaging, which its name tells a reader and no other label does.
        testing = {} if printed else {name: True for name in TESTING if getattr(self, name)}
        unstated = {
            name: value
            for name, value in (self.changes | testing).items()
            if name not in stated and f", {setting_label(name, value)}, " not in f", {self.label}, "
        }
        return [in_words(unstated), *self.doubts] if unstated else self.doubts

    @property
    def name(self) -> str:
        """The label, with its marks in square brackets."""
        return marked(self.label, self.marks())

    @property
    def extent(self) -> str:
        """Such as "1 run", "6 runs (3 seeds, 2 of 10 splits)" or "2 runs (2 training splits)"."""
        first, *others = self.train_splits
        crossed = self.trained_on not in ("", self.data) or any(row.train_split != row.split for row in self.rows)
        holds = {
            f"{len(self.seeds)} seeds": len(self.seeds) > 1,
            f"{len(others) + 1} training splits": crossed and others,
            f"training split {first}": crossed and not others and first != 1,
            f"{len(self.splits)} of {self.all_splits} {'test splits' if crossed else 'splits'}": self.all_splits > 1,
        }
        parts = ", ".join(words for words in holds if holds[words])
        runs = counted(len(self.runs), "run")
        return f"{runs} ({parts})" if parts else runs

    def by_seed(self, metric: str) -> pd.Series:
        """Returns each seed's mean over its splits."""
        return pd.Series(map(fmean, self._grid(metric)), self.distinct("repeat"))

    def statistics(self, metric: str) -> dict[str, float]:
        """Returns the mean and three sample standard deviations, each NaN where there is only one value.

        `seed_sd` is between the seeds' means. `split_sd` is taken within each seed and `gallery_sd`
        within each run, and their variances are then averaged.
        """
        grid = self._grid(metric)
        means = [fmean(splits) for splits in grid]
        return {
            "mean": fmean(means),
            "seed_sd": sqrt(variance(means)),
            "split_sd": sqrt(fmean(map(variance, grid))),
            "gallery_sd": sqrt(fmean(getattr(row, f"{metric}_gallery_sd", nan) ** 2 for row in self.rows)),
        }

    @cached_property
    def record(self) -> dict[str, Any]:
        """What was measured and by which runs, as the columns of a tidy table."""
        return {name: getattr(self, name) for name in MEASURED} | {
            "changes": json.dumps(self.changes, ensure_ascii=False),
            "switches": in_words(self.changes),
            "remarks": "; ".join(self.remarks),
            "caveat": self.provenance.caveat,
            "incomplete": self.rows[0].incomplete,
            "precision": " ".join(self.distinct("precision")),
            "runs": len(self.runs),
            "seeds": len(self.seeds),
            "train_splits": len(self.train_splits),
            "splits_scored": len(self.splits),
            "splits": self.all_splits,
            "partial_splits": self.partial_splits,
            "trials": self.rows[0].trials,
            "collapsed": self.collapsed,
            "run_keys": " ".join(run.run for run in self.runs).strip(),
        }

    @cached_property
    def seeds(self) -> list[list[Score]]:
        """Its rows, seed by seed."""
        return grouped(self.rows, "repeat")

    def _grid(self, metric: str) -> list[list[float]]:
        """Returns the scores as (seeds, pairs of training split and test split)."""
        check_known("metric", metric, among=METRICS)
        if all(isnan(getattr(row, metric)) for row in self.rows):
            raise ReidkitError(f"The {metric} of {self.label!r} is missing. Keep every column of rk.evaluate.")
        return [[getattr(row, metric) for row in rows] for rows in self.seeds]


def marked(label: str, marks: Iterable[str]) -> str:
    """Puts each mark once in square brackets after a label."""
    return label + "".join(f" [{mark}]" for mark in dict.fromkeys(marks))


def metric_name(metric: str) -> str:
    """Returns a metric's heading, such as "R-1" for "R1"."""
    return metric.replace("R", "R-")


def signed(value: float) -> str:
    """Writes a difference with its sign and two decimals, or nothing for NaN."""
    return "" if isnan(value) else f"{value:+z.2f}".replace("-", "−")


def benchmark_headings(benchmarks: Collection[Benchmark]) -> dict[Benchmark, tuple[str, ...]]:
    """Returns the set's title over the protocol's name, each only where it tells the columns apart."""
    if len(benchmarks) == 1:
        return dict.fromkeys(benchmarks, ())
    has_several_sets = len(dict(benchmarks)) > 1
    headings: dict[Benchmark, tuple[str, ...]] = {}
    for dataset, protocol in benchmarks:
        title = SETS[dataset].title if dataset in SETS else dataset
        name = _PROTOCOLS.get(protocol, protocol.replace("-", " ").capitalize())
        headings[dataset, protocol] = (title, name) if has_several_sets else (name,)
    return headings


def precision_notes(found: Iterable[Result]) -> list[str]:
    """Returns a note that names the rows whose seeds ran in different precisions, if there are any."""
    mixed = dict.fromkeys(
        f"{result.label} ({' and '.join(result.distinct('precision'))})"
        for result in found
        if len(result.distinct("precision")) > 1
    )
    return [f"Seeds that ran in different precisions are pooled: {', '.join(mixed)}."] if mixed else []


def subject(result: Result, with_splits: bool = True) -> str:
    """Says what a result was measured on, as in "regdb at short scale, 2 of 10 splits"."""
    words = f"{result.data} at {result.scale} scale" if result.scale else result.data
    if result.trained_on not in ("", result.data):
        words += f", trained on {result.trained_on}"
    if with_splits and result.partial_splits:
        words += f", {len(result.splits)} of {result.all_splits} splits"
    return words


def conditions_in_words(found: Sequence[Result]) -> str:
    """Gives the data, scale, protocols and gallery samples of results, in a sentence for each set."""
    sentences = []
    for alike in grouped(found, "conditions"):
        first = alike[0]
        protocols = dict.fromkeys(result.protocol for result in alike)
        details = ", ".join(protocols) + (" protocols" if len(protocols) > 1 else " protocol")
        if first.draw != "fixed":
            trials = dict.fromkeys(str(row.trials) for result in alike for row in result.rows)
            details += f"; {first.draw} draw of {' or '.join(trials)} galleries"
        verb = "Features made elsewhere, scored" if first.method == OUTSIDE else "Measured"
        sentences.append(f"{verb} on {subject(first, with_splits=False)} ({details}).")
    return " ".join(sentences)
