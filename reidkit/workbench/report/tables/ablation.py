"""Whether each step of an ablation gains more than the noise between seeds."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import isnan, nan, sqrt
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from reidkit.errors import ReidkitError, check_known
from reidkit.workbench.report.provenance import Provenance, provenance_of

from .grid import Block, Grid
from .result import (
    CONDITIONS,
    Result,
    conditions_in_words,
    grouped,
    metric_name,
    precision_notes,
    signed,
)
from .scores import Scores, listed
from .statistics import results, splits_in_words
from .table import Table

Pair = tuple[Result, Result]
Gain = dict[str, Any]  # one row of a table of gains

RISK = 0.05  # how often an interval may miss
_HEADINGS = ("From", "To", "Metric", "Seeds", "Gain", "95% interval", "Interpretation")
_READINGS = {1: "a gain beyond the noise", -1: "a loss beyond the noise", 0: "inside the noise"}
_NOTES = [
    "A gain is the mean over seeds of the second row's score minus the first's, in points, with a paired "
    "t interval. Splits are averaged within a seed first.",
    "The interval covers the noise between seeds on this test set, and nothing else. Where a step has no "
    "effect, one interval in twenty still misses zero. A gain inside the noise may be real: more seeds "
    "narrow the interval.",
]


def gains(scores: Scores, steps: Sequence[tuple[str, str]], metrics: Sequence[str] = ("R1", "mAP")) -> Table:
    """Measures what each step of an ablation gains, by pairing the runs that have the same seed.

    Args:
        scores: What `rk.evaluate` returns, a dict from labels to results of `rk.score`, or a list of both.
        steps: Pairs of labels, such as `[("B", "B + C3L")]`. A gain is the second score minus the first.
        metrics: The metrics to report.

    Returns:
        A table with each gain and its 95% interval by Student's t. An interval needs at least two seeds.

    Example:
        full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
        runs = rk.train(rk.repeat({"Without": full.without("c3l"), "With": full}, [0, 1]))
        print(rk.report.gains(rk.evaluate(runs, "all-single"), [("Without", "With")]))
    """
    found = results(scores)
    if not all(len(listed(step)) == 2 for step in listed(steps)):
        raise ReidkitError(f"Expected steps such as [('B', 'B + GAT')], but got {steps!r}.")
    groups = defaultdict(list)
    for first, second in steps:
        for before, after in _pairs(found, str(first), str(second)):
            groups[after.protocol, after.conditions].append((before, after))
    records = []
    blocks = []
    for pairs in groups.values():
        lines = []
        for before, after in pairs:
            names = [before.name, after.name]
            for metric in listed(metrics):
                gain = gain_between(before, after, metric)
                if not isnan(gain["low"]):
                    gain["reading"] = "; ".join(filter(None, [_READINGS[side_of_zero(gain)], gain["reading"]]))
                records.append(gain)
                seeds = str(gain["seeds"])
                if after.all_splits > 1:
                    seeds += f" ({len(after.splits)} of {after.all_splits} splits)"
                measured = [seeds, signed(gain["gain"]), interval_in_words(gain), gain["reading"]]
                lines.append([*names, metric_name(metric), *measured])
                names = ["", ""]
        blocks.append(Block(conditions_in_words([after for _, after in pairs]), lines))
    grid = Grid([(name,) for name in _HEADINGS], list("lllrrrl"), blocks)
    paired = [result for pairs in groups.values() for pair in pairs for result in pair]
    notes = _NOTES + precision_notes(paired)
    return Table("The gain of each step", pd.DataFrame(records), [grid], notes, provenance_of(paired))


def _pairs(found: Sequence[Result], first: str, second: str) -> list[Pair]:
    """Pairs the results of two labels that were scored under the same conditions."""
    labels = {alike[0].label: alike for alike in grouped(found, "label")}
    check_known("row", first, second, among=labels)
    pairs = [
        (before, after)
        for before, after in product(labels[first], labels[second])
        if before.protocol == after.protocol and before.conditions == after.conditions
    ]
    if not pairs:
        raise ReidkitError(
            f"{first!r} and {second!r} were never scored on the same data, scale, protocol and draw, "
            "so neither can be subtracted from the other. Evaluate them together."
        )
    return pairs


def gain_between(before: Result, after: Result, metric: str, risk: float = RISK) -> Gain:
    """Returns the mean difference between runs of one seed, with any cautions under "reading".

    Its interval is mean ± t(1 - risk / 2, n - 1) s / √n. There is none if all n differences are equal:
    rank-1 moves in steps of one query, so seeds can tie by chance.
    """
    if splits_in_words(before.rows) != splits_in_words(after.rows):
        raise ReidkitError(
            f"{before.label!r} has splits {splits_in_words(before.rows)} but {after.label!r} has "
            f"{splits_in_words(after.rows)}. Keep the same ones for both."
        )
    starts = before.by_seed(metric)
    ends = after.by_seed(metric)
    seeds = starts.index.intersection(ends.index)
    if seeds.empty:
        raise ReidkitError(
            f"{before.label!r} has seeds {before.distinct('seed')} but {after.label!r} has {after.distinct('seed')}, "
            "so no runs can be paired. Train both with the same seeds, as rk.repeat does."
        )
    differences = ends[seeds] - starts[seeds]
    if differences.hasnans:
        raise ReidkitError(f"A {metric} score of {before.label!r} or {after.label!r} is missing. Evaluate them again.")
    gain = differences.mean()
    deviation = differences.std()
    half = nan
    if deviation > 1e-9:
        half = stdtrit(len(seeds) - 1, 1 - risk / 2) * deviation / sqrt(len(seeds))

    first_runs = [run for run in before.runs if run.repeat in seeds]
    second_runs = [run for run in after.runs if run.repeat in seeds]
    unpaired = [seed for seed, _ in starts.index.symmetric_difference(ends.index)]
    cautions = []
    if [run.measurement for run in first_runs] == [run.measurement for run in second_runs]:
        cautions.append("the same runs")
    elif isnan(half):
        cautions.append("one seed cannot tell" if len(seeds) == 1 else "the seeds tie, so the noise is unknown")
    if any(run.collapsed for run in first_runs + second_runs):
        cautions.append("includes a collapsed run")
    if unpaired:
        cautions.append(f"unpaired seeds {unpaired} left out")
    return {
        "from": before.label,
        "to": after.label,
        "protocol": after.protocol,
        "metric": metric,
        "gain": gain,
        "low": gain - half,
        "high": gain + half,
        "seeds": len(seeds),
        "gain_sd": deviation,
        "reading": "; ".join(cautions),
        **{name: after.record[name] for name in (*CONDITIONS, "splits_scored", "splits")},
        "caveat": Provenance(before.provenance.sources + after.provenance.sources).caveat,
        "from_switches": before.record["switches"],
        "to_switches": after.record["switches"],
        "from_runs": " ".join(run.run for run in first_runs),
        "to_runs": " ".join(run.run for run in second_runs),
    }


def side_of_zero(gain: Gain) -> int:
    """Returns 1 if a gain's interval lies above zero, -1 if it lies below, and otherwise 0."""
    if gain["low"] > 0:
        return 1
    return -1 if gain["high"] < 0 else 0


def interval_in_words(gain: Gain) -> str:
    """Writes a gain's interval, as in "−0.20 to +1.30"."""
    return "none" if isnan(gain["low"]) else f"{signed(gain['low'])} to {signed(gain['high'])}"
