"""Whether each step of an ablation gains more than the noise between seeds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from reidkit.errors import ReidkitError, unknown
from reidkit.report.tables.grid import Block, Grid
from reidkit.report.tables.statistics import CONDITIONS, Result, results
from reidkit.report.tables.table import Table
from reidkit.report.tables.wording import metric_name, provenance, signed

_COLUMNS = ("From", "To", "Metric", "Seeds", "Gain", "95% interval", "Reading")
_NOTES = (
    "A gain is the mean over seeds of the second row's score minus the first's, in points, with a paired t interval. "
    "Splits are averaged within a seed first.",
    "The interval covers the noise between seeds on this test set, and nothing else. Where a step has no effect, "
    "one interval in twenty still misses zero. A gain inside the noise may be real: more seeds narrow the interval.",
)


def gains(scores: pd.DataFrame, steps: Sequence[tuple[str, str]], metrics: Sequence[str] = ("R1", "mAP")) -> Table:
    """A 95% interval for each step (from label, to label), pairing the runs that have the same seed."""
    found = results(scores)
    if not steps or any(isinstance(step, str) or len(step) != 2 for step in steps):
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
                records.append(_gain(before, after, metric))
                names = [before.name, after.name] if metric == metrics[0] else ["", ""]
                rows.append([*names, *_cells(records[-1])])
        shown.append(Block(provenance([after for _, after in pairs]), rows))
    grid = Grid([(name,) for name in _COLUMNS], [name in _COLUMNS[3:6] for name in _COLUMNS], shown)
    return Table("The gain of each step", pd.DataFrame(records), [grid], _NOTES)


def paired_interval(differences: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean of n differences: mean ± t(0.975, n - 1) s / √n.

    There is none (NaN) if n is 1 or all are equal: rank-1 moves in steps of one query, so seeds can tie by chance.
    """
    count = len(differences)
    if np.ptp(differences) < 1e-9:
        return np.nan, np.nan
    half = stdtrit(count - 1, 0.975) * differences.std(ddof=1) / np.sqrt(count)
    return float(differences.mean() - half), float(differences.mean() + half)


def _pairs(found: Sequence[Result], first: str, second: str) -> Iterator[tuple[Result, Result]]:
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
    for before, after in pairs:
        if before.splits != after.splits:
            raise ReidkitError(
                f"{first!r} has splits {before.splits} but {second!r} has {after.splits}. Keep the same ones for both."
            )
        yield before, after


def _gain(before: Result, after: Result, metric: str) -> dict[str, Any]:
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
    low, high = paired_interval(differences)
    paired = [result.scores[result.scores["seed"].isin(seeds)] for result in (before, after)]
    keys = [" ".join(rows["run"]) for rows in paired]
    identical = keys[0] == keys[1] and before.switches == after.switches  # flipping and re-ranking rescore one run
    reading = "the same runs" if identical else _reading(low, high, len(seeds))
    if any(rows["collapsed"].any() for rows in paired):
        reading += "; includes a collapsed run"
    if unpaired := starts.index.symmetric_difference(ends.index).tolist():
        reading += f"; unpaired seeds {unpaired} left out"
    return (
        {"from": before.label, "to": after.label, "protocol": after.protocol, "metric": metric}
        | {"gain": differences.mean(), "low": low, "high": high, "seeds": len(seeds), "reading": reading}
        | {name: getattr(after, name) for name in CONDITIONS}
        | {"splits_scored": len(after.splits), "splits": after.all_splits}
        | {"from_switches": before.switches, "to_switches": after.switches, "from_runs": keys[0], "to_runs": keys[1]}
    )


def _reading(low: float, high: float, seeds: int) -> str:
    if seeds == 1:
        return "one seed cannot tell"
    if np.isnan(low):
        return "the seeds tie, so the noise is unknown"
    if low > 0:
        return "a gain beyond the noise"
    return "a loss beyond the noise" if high < 0 else "inside the noise"


def _cells(gain: Mapping[str, Any]) -> list[str]:
    interval = f"{signed(gain['low'])} to {signed(gain['high'])}" if np.isfinite(gain["low"]) else "none"
    splits = f" ({gain['splits_scored']} of {gain['splits']} splits)" if gain["splits"] > 1 else ""
    return [metric_name(gain["metric"]), f"{gain['seeds']}{splits}", signed(gain["gain"]), interval, gain["reading"]]
