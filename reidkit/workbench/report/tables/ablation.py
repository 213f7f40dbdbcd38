"""Whether each step of an ablation gains more than the noise between seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.report.tables.grid import Block, Grid
from reidkit.workbench.report.tables.scores import CONDITIONS, Scores
from reidkit.workbench.report.tables.statistics import Result, listed, results, splits_in_words
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.wording import metric_name, precision_notes, provenance, signed

RISK = 0.05  # how often an interval may miss
_COLUMNS = ("From", "To", "Metric", "Seeds", "Gain", "95% interval", "Reading")
_NOTES = (
    "A gain is the mean over seeds of the second row's score minus the first's, in points, with a paired t interval. "
    "Splits are averaged within a seed first.",
    "The interval covers the noise between seeds on this test set, and nothing else. Where a step has no effect, "
    "one interval in twenty still misses zero. A gain inside the noise may be real: more seeds narrow the interval.",
)


def gains(scores: Scores, steps: Sequence[tuple[str, str]], metrics: Sequence[str] = ("R1", "mAP")) -> Table:
    """A 95% interval for each step (from label, to label), pairing the runs that have the same seed."""
    found, metrics = results(scores), listed(metrics)
    if not isinstance(steps, list | tuple) or {len(s) if isinstance(s, list | tuple) else 0 for s in steps} != {2}:
        raise ReidkitError(f"Expected steps such as [('B', 'B + GAT')], but got {steps!r}.")
    blocks: dict[tuple[str, ...], list[tuple[Result, Result]]] = {}
    for first, second in steps:
        for before, after in _pairs(found, str(first), str(second)):
            blocks.setdefault((after.protocol, *after.conditions), []).append((before, after))
    records, shown = [], []
    for pairs in blocks.values():
        rows = []
        for before, after in pairs:
            for metric in metrics:
                records.append(_read(gain_between(before, after, metric)))
                names = [before.name, after.name] if metric == metrics[0] else ["", ""]
                rows.append([*names, *_cells(records[-1])])
        shown.append(Block(provenance([after for _, after in pairs]), rows))
    grid = Grid([(name,) for name in _COLUMNS], [name in _COLUMNS[3:6] for name in _COLUMNS], shown)
    paired = [result for pairs in blocks.values() for pair in pairs for result in pair]
    return Table(
        "The gain of each step",
        pd.DataFrame(records),
        [grid],
        [*_NOTES, *precision_notes(paired)],
        provenance_of(paired),
    )


def paired_interval(differences: np.ndarray, risk: float = RISK) -> tuple[float, float]:
    """Student's interval for the mean of n differences: mean ± t(1 - risk / 2, n - 1) s / √n.

    There is none (NaN) if n is 1 or all are equal: rank-1 moves in steps of one query, so seeds can tie by chance.
    """
    count = len(differences)
    if np.ptp(differences) < 1e-9:
        return np.nan, np.nan
    half = stdtrit(count - 1, 1 - risk / 2) * differences.std(ddof=1) / np.sqrt(count)
    return float(differences.mean() - half), float(differences.mean() + half)


def _pairs(found: Sequence[Result], first: str, second: str) -> list[tuple[Result, Result]]:
    labels = {result.label for result in found}
    for label in {first, second} - labels:
        raise unknown("row", label, labels)
    pairs = [
        (before, after)
        for before in found
        for after in found
        if (before.label, after.label) == (first, second)
        and (before.protocol, before.conditions) == (after.protocol, after.conditions)
    ]
    if not pairs:
        raise ReidkitError(
            f"{first!r} and {second!r} were never scored on the same data, scale, protocol and draw, "
            "so neither can be subtracted from the other. Evaluate them together."
        )
    return pairs


def gain_between(before: Result, after: Result, metric: str, risk: float = RISK) -> dict[str, Any]:
    """The mean of the differences between runs of one seed, with its interval. `reading` has any cautions."""
    if before.split_pairs != after.split_pairs:
        raise ReidkitError(
            f"{before.label!r} has splits {splits_in_words(before.split_pairs)} but {after.label!r} has "
            f"{splits_in_words(after.split_pairs)}. Keep the same ones for both."
        )
    starts, ends = before.by_seed(metric), after.by_seed(metric)
    seeds = starts.index.intersection(ends.index)
    if seeds.empty:
        raise ReidkitError(
            f"{before.label!r} has seeds {starts.index.tolist()} but {after.label!r} has {ends.index.tolist()}, "
            "so no runs can be paired. Train both with the same seeds, as rk.repeat does."
        )
    differences = (ends[seeds] - starts[seeds]).to_numpy()
    if not np.isfinite(differences).all():
        raise ReidkitError(f"A {metric} score of {before.label!r} or {after.label!r} is missing. Evaluate them again.")
    low, high = paired_interval(differences, risk)
    paired = [result.runs[result.runs["seed"].isin(seeds)] for result in (before, after)]
    keys = [" ".join(rows["run"]) for rows in paired]
    cautions = []
    if {*paired[0]["run"], *paired[1]["run"]} <= before.shared_runs(after):
        cautions.append("the same runs")
    elif np.isnan(low):
        cautions.append("one seed cannot tell" if len(seeds) == 1 else "the seeds tie, so the noise is unknown")
    if any(rows["collapsed"].any() for rows in paired):
        cautions.append("includes a collapsed run")
    if unpaired := starts.index.symmetric_difference(ends.index).tolist():
        cautions.append(f"unpaired seeds {unpaired} left out")
    return (
        {"from": before.label, "to": after.label, "protocol": after.protocol, "metric": metric}
        | {
            "gain": differences.mean(),
            "low": low,
            "high": high,
            "seeds": len(seeds),
            "gain_sd": pd.Series(differences).std(),
        }
        | {"reading": "; ".join(cautions)}
        | {name: getattr(after, name) for name in CONDITIONS}
        | {"splits_scored": len(after.splits), "splits": after.all_splits}
        | {"from_switches": before.switches, "to_switches": after.switches, "from_runs": keys[0], "to_runs": keys[1]}
    )


def _read(gain: dict[str, Any]) -> dict[str, Any]:
    low, high = gain["low"], gain["high"]
    reading = "a gain beyond the noise" if low > 0 else "a loss beyond the noise" if high < 0 else "inside the noise"
    return gain | {"reading": "; ".join(filter(None, [reading if np.isfinite(low) else "", gain["reading"]]))}


def interval_in_words(gain: Mapping[str, Any]) -> str:
    return f"{signed(gain['low'])} to {signed(gain['high'])}" if np.isfinite(gain["low"]) else "none"


def _cells(gain: Mapping[str, Any]) -> list[str]:
    interval = interval_in_words(gain)
    splits = f" ({gain['splits_scored']} of {gain['splits']} splits)" if gain["splits"] > 1 else ""
    return [metric_name(gain["metric"]), f"{gain['seeds']}{splits}", signed(gain["gain"]), interval, gain["reading"]]
