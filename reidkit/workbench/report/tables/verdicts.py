"""Whether the papers' claims hold in our runs."""

from collections.abc import Sequence
from math import floor
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import nctdtr, ndtri, stdtrit

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.report.printed import ITEMS, Variant, printed_table
from reidkit.workbench.report.printed.claims import Claim, claims
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.report.tables.ablation import RISK, gain_between, interval_in_words
from reidkit.workbench.report.tables.grid import Block, Grid
from reidkit.workbench.report.tables.matching import other_conditions
from reidkit.workbench.report.tables.scores import OUTSIDE, Scores, score_frame
from reidkit.workbench.report.tables.statistics import Result, counted, results
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.wording import metric_name, precision_notes, signed
from reidkit.workbench.runs.score_rows import METRICS

POWER = 0.8
NOT_RUN, THE_PAPER = "not run", "the paper"
VERDICTS = ("supported", "contradicted", "cannot tell", NOT_RUN)
_HEADINGS = ("Claim", "From", "To", "Printed", "Measured", "Interval", "Seeds", "Needed", "Verdict", "Remarks")
_FIRST = ["claim", "where", "from", "to", "metric", "printed_gain", "gain", "low", "high", "verdict", "verdict_on"]
_NEXT = ["seeds", "seeds_needed", "comparisons", "confidence", "remarks"]

Pair = tuple[Result, Result]


def verdicts(scores: Scores, chosen: Sequence[Claim] | None = None, metric: str = "mAP") -> Table:
    """Every claim, with the measured gain and a verdict for those `chosen` whose two variants are in `scores`.

    Variants are found by their method and changes, whatever they are labelled. The intervals are paired by seed and
    hold all at once (Bonferroni), so the more claims are tested, the wider each is.
    """
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    if chosen is not None and not all(isinstance(claim, Claim) for claim in chosen):
        raise ReidkitError(f'Expected claims such as rk.report.claims("lpgat/table3") returns. Found {chosen!r:.60}.')
    frame = score_frame(scores)
    found = [result for result in results(frame.assign(label=frame["method"])) if not result.imported]
    pairs = {claim.name: _pairs(claim, found) if chosen is None or claim in chosen else [] for claim in claims()}
    tested = {pair for each in pairs.values() for pair in each}  # one stand-in for two sets is one comparison
    risk = RISK / max(len(tested), 1)
    records = []
    for claim in claims():
        printed = {"claim": claim.name, "where": claim.where, "from": claim.before, "to": claim.after, "metric": metric}
        stated = printed | {"printed_gain": claim.printed_gains.get(metric, np.nan)}
        judged = [_judged(claim, *pair, metric, risk) | {"comparisons": len(tested)} for pair in pairs[claim.name]]
        records += [each | stated for each in judged or [{"verdict": NOT_RUN, "verdict_on": "", "remarks": ""}]]
    table = pd.DataFrame(records)
    table = table.reindex(columns=list(dict.fromkeys([*_FIRST, *_NEXT, *table])))
    counts = ("seeds", "seeds_needed", "comparisons", "splits_scored", "splits")
    table = table.astype({name: "Int64" for name in counts if name in table})
    subjects = list(dict.fromkeys(filter(None, table["verdict_on"])))
    title = f"The papers' claims, in {metric_name(metric)}" + f": verdicts on {' and '.join(subjects)}" * bool(subjects)
    notes = _notes(table, len(tested), subjects) + precision_notes([result for pair in tested for result in pair])
    return Table(title, table, [_grid(table)], notes, provenance_of(list(pairs.values())))


def seeds_needed(gain: float, spread: float, risk: float) -> float:
    """The fewest seeds whose paired interval lies above zero 4 times in 5, if differences are N(gain, spread²)."""
    if not (gain > 0 and spread > 1e-9):
        return np.nan
    effect = gain / spread
    seeds = max(2, floor(((ndtri(1 - risk / 2) + ndtri(POWER)) / effect) ** 2))  # with a known spread; never more
    while nctdtr(seeds - 1, effect * np.sqrt(seeds), stdtrit(seeds - 1, 1 - risk / 2)) > 1 - POWER:
        seeds += 1
    return seeds


def _pairs(claim: Claim, found: Sequence[Result]) -> list[Pair]:
    """A pair for each condition under which both variants were scored, on the claim's set or on a stand-in."""
    papers_sets = {column.dataset for item in ITEMS for column in printed_table(item).columns}
    fitting = [r for r in found if r.method != OUTSIDE and (r.dataset == claim.dataset or r.dataset not in papers_sets)]
    pairs = []
    for conditions in dict.fromkeys(result.conditions for result in fitting):
        alike = [r for r in fitting if r.conditions == conditions and Variant(r.method, r.changes) in claim.variants]
        protocols = [result.protocol for result in alike]
        stands_in = protocols and alike[0].benchmark[0] != claim.dataset and claim.column.protocol not in protocols
        alike = [
            result for result in alike if result.protocol == (protocols[0] if stands_in else claim.column.protocol)
        ]
        sides = [[r for r in alike if Variant(r.method, r.changes) == variant] for variant in claim.variants]
        for label, side in zip((claim.before, claim.after), sides, strict=True):
            if len(side) > 1:
                raise ReidkitError(
                    f"{' and '.join(r.name for r in side)} could each be {label}. Keep the scores of one."
                )
        pairs += list(zip(*sides, strict=False))
    return pairs


def _judged(claim: Claim, before: Result, after: Result, metric: str, risk: float) -> dict[str, Any]:
    gain = gain_between(before, after, metric, risk)
    printed = claim.printed_gains.get(metric, np.nan)
    departures = [*other_conditions(before, claim.column), *other_conditions(after, claim.column)]
    subject = f"{after.data} at {after.scale} scale" + f", trained on {after.trained_on}" * (
        after.trained_on != after.data
    )
    subject += f", {len(after.splits)} of {after.all_splits} splits" * (len(after.splits) < after.all_splits)
    subject += ", by other code" * (before.other_code or after.other_code)
    remarks = [gain.pop("reading"), "less than printed" if gain["high"] < printed else ""]
    return gain | {
        "verdict": "supported" if gain["low"] > 0 else "contradicted" if gain["high"] < 0 else "cannot tell",
        "verdict_on": subject if departures else THE_PAPER,
        "seeds_needed": seeds_needed(printed, gain["gain_sd"], risk),
        "confidence": 1 - risk,
        "remarks": "; ".join(filter(None, remarks)),
    }


def _grid(table: pd.DataFrame) -> Grid:
    """A block for each of the papers' tables, and then one for all that was not run."""
    lines: dict[str, list[list[str]]] = {}
    for row in sorted(table.to_dict("records"), key=lambda row: row["verdict"] == NOT_RUN):
        run = row["verdict"] != NOT_RUN
        names = [row["claim"].split("/", 2)[-1] if run else row["claim"], row["from"], row["to"]]
        gains = [signed(row[name]) if pd.notna(row[name]) else "" for name in ("printed_gain", "gain")]
        counts = [f"{row[name]:,}" if pd.notna(row[name]) else "" for name in ("seeds", "seeds_needed")]
        line = [*names, *gains, interval_in_words(row) if run else "", *counts, row["verdict"], row["remarks"]]
        lines.setdefault(f"{row['where']}: verdicts on {row['verdict_on']}." if run else "Not run.", []).append(line)
    blocks = [Block(heading, rows) for heading, rows in lines.items()]
    return Grid([(name,) for name in _HEADINGS], [name in _HEADINGS[3:8] for name in _HEADINGS], blocks)


def _notes(table: pd.DataFrame, comparisons: int, subjects: Sequence[str]) -> list[str]:
    tally = table["verdict"].value_counts()
    notes = [f"{counted(len(table), 'claim')}: {', '.join(f'{tally[v]} {v}' for v in VERDICTS if v in tally)}."]
    if others := [subject for subject in subjects if subject != THE_PAPER]:
        notes.append(
            f"A verdict on {' or '.join(others)} is not a verdict on the paper. That takes paper scale, the paper's "
            "own data set and every split."
        )
    if comparisons:
        notes += [
            f"A gain is the second row's score minus the first's, in points, paired by seed. With "
            f"{counted(comparisons, 'comparison')}, each interval is a {100 * (1 - RISK / comparisons):.4g}% one, so "
            "that all hold together at least 19 times in 20. A claim is supported if its interval is above zero, and "
            "contradicted if it is below. The intervals cover the noise between seeds, and nothing else.",
            "Needed is how many seeds would support a gain of the printed size four times in five, given the noise "
            "seen here. From few seeds it is rough. A figure's claim has no printed gain, and so no such count.",
        ]
    return notes
