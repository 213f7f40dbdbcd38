"""Means and spreads of scores. Seeds, data splits and gallery draws are three kinds of noise, and are kept apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reidkit.errors import ReidkitError, unknown
from reidkit.runs.evaluation import METRICS

CONDITIONS = ["dataset", "data", "trained_on", "scale", "draw"]
IDENTITY = ["label", "protocol", *CONDITIONS, "switches"]
_PER_RUN = ["run", "seed", "split", "splits", "trials", "collapsed"]


@dataclass(frozen=True, eq=False)
class Result:
    """Runs that differ in seed and split alone, scored in one way: the only scores that are ever averaged."""

    label: str
    protocol: str
    dataset: str
    data: str
    trained_on: str
    scale: str
    draw: str
    switches: str
    scores: pd.DataFrame  # one row a run; every seed has the same splits

    @property
    def conditions(self) -> tuple[str, ...]:
        """What two results must share to stand in one block of a table."""
        return tuple(getattr(self, name) for name in CONDITIONS)

    @property
    def splits(self) -> list[int]:
        return sorted(set(self.scores["split"]))

    @property
    def all_splits(self) -> int:
        """How many splits the benchmark has."""
        return int(self.scores["splits"].iloc[0])

    @property
    def name(self) -> str:
        """The label, with whatever a reader must know before trusting its numbers."""
        collapsed = int(self.scores["collapsed"].sum())
        marks = [self.switches, f"collapsed in {collapsed} of {counted(len(self.scores), 'run')}" if collapsed else ""]
        return self.label + "".join(f" [{mark}]" for mark in marks if mark)

    @property
    def extent(self) -> str:
        """Such as "1 run" or "6 runs (3 seeds, 2 of 10 splits)"."""
        seeds = self.scores["seed"].nunique()
        parts = [counted(seeds, "seed")] if seeds > 1 else []
        if self.all_splits > 1:
            parts.append(f"{len(self.splits)} of {self.all_splits} splits")
        return counted(len(self.scores), "run") + (f" ({', '.join(parts)})" if parts else "")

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
        return {name: getattr(self, name) for name in IDENTITY} | {
            "runs": len(self.scores),
            "seeds": self.scores["seed"].nunique(),
            "splits_scored": len(self.splits),
            "splits": self.all_splits,
            "trials": int(self.scores["trials"].iloc[0]),
            "collapsed": int(self.scores["collapsed"].sum()),
            "run_keys": " ".join(self.scores["run"]),
        }

    def _grid(self, metric: str) -> pd.DataFrame:
        """(seeds, splits)."""
        if metric not in METRICS or metric not in self.scores:
            raise unknown("metric", metric, set(METRICS) & set(self.scores))
        return self.scores.pivot(index="seed", columns="split", values=metric).astype(float)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def results(scores: pd.DataFrame) -> list[Result]:
    """Sort the rows of `rk.evaluate` into results, in order of appearance. A run counts once in each."""
    if not isinstance(scores, pd.DataFrame):
        raise ReidkitError(f"Expected the DataFrame that rk.evaluate(runs) returns, but got a {type(scores).__name__}.")
    if missing := [name for name in (*IDENTITY, *_PER_RUN) if name not in scores]:
        raise ReidkitError(
            f"The scores lack the columns {', '.join(missing)}. Pass all that rk.evaluate(runs) returns."
        )
    if scores.empty:
        raise ReidkitError("The scores have no rows. Check any filter that you applied to them.")
    # A CSV file gives back "" as NaN, which grouping would drop.
    texts = {name: scores[name].astype("string").fillna("").astype(str) for name in (*IDENTITY, "run")}
    distinct = scores.assign(**texts).drop_duplicates([*IDENTITY, "run"]).reset_index(drop=True)
    found = []
    for identity, rows in distinct.groupby(IDENTITY, sort=False):
        found.append(Result(**dict(zip(IDENTITY, identity, strict=True)), scores=rows.sort_values(["seed", "split"])))
        _check_balance(found[-1])
    return found


def _check_balance(result: Result) -> None:
    rows = result.scores
    twins = rows[rows.duplicated(["seed", "split"], keep=False)]
    if len(twins):
        raise ReidkitError(
            f"{result.label!r} names different runs with the same seed and split ({', '.join(twins['run'][:2])}). "
            "They are different experiments, not repeats: give each its own label."
        )
    if len(rows) != rows["seed"].nunique() * len(result.splits):
        found = "; ".join(f"seed {seed} has {part['split'].tolist()}" for seed, part in rows.groupby("seed"))
        raise ReidkitError(
            f"The seeds of {result.label!r} cover different splits ({found}), so their means cannot be compared. "
            "Train the missing runs, or keep only the splits that every seed has."
        )


def summarise(scores: pd.DataFrame, metrics: Sequence[str] = ("R1", "mAP")) -> pd.DataFrame:
    """One row per label, protocol and condition, with each metric's mean and its three spreads.

    The columns for R1 are `R1`, `R1_seed_sd`, `R1_split_sd` and `R1_gallery_sd`. Then come the data, scale, draw,
    switches, counts and run keys. Rows that differ in data, scale, draw or switches stay apart.
    """
    rows = []
    for result in results(scores):
        row: dict[str, Any] = {"label": result.label, "protocol": result.protocol}
        for metric in metrics:
            spreads = result.statistics(metric)
            row |= {metric: spreads.pop("mean")} | {f"{metric}_{kind}": value for kind, value in spreads.items()}
        rows.append(row | result.record())
    return pd.DataFrame(rows)
