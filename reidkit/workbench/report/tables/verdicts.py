"""Whether the papers' claims hold in our runs."""

from collections import defaultdict
from collections.abc import Sequence
from math import floor, nan, sqrt

import pandas as pd
from scipy.special import nctdtr, ndtri, stdtrit

from reidkit.errors import ReidkitError
from reidkit.workbench.data.facts import SETS, WARD_SETS
from reidkit.workbench.report.printed.claims import Claim, claims
from reidkit.workbench.report.provenance import provenance_of

from .ablation import RISK, Gain, Pair, gain_between, interval_in_words, side_of_zero
from .comparison import other_conditions
from .grid import Block, Grid
from .result import (
    Result,
    counted,
    grouped,
    metric_name,
    precision_notes,
    signed,
    subject,
)
from .scores import Scores, read_scores
from .statistics import pooled
from .table import Table

POWER = 0.8
NOT_RUN = "not run"
THE_PAPER = "the paper"
_VERDICTS = {1: "supported", -1: "contradicted", 0: "cannot tell"}
_HEADINGS = ("Claim", "From", "To", "Printed", "Measured", "Interval", "Seeds", "Needed", "Verdict", "Remarks")
_COLUMNS = (
    *("claim", "where", "from", "to", "metric", "printed_gain", "gain", "low", "high", "verdict", "verdict_on"),
    *("seeds", "seeds_needed", "comparisons", "confidence", "remarks", "splits_scored", "splits"),
)
_COUNTS = ("seeds", "seeds_needed", "comparisons", "splits_scored", "splits")


def verdicts(scores: Scores, chosen: Sequence[Claim] | None = None, metric: str = "mAP") -> Table:
    """Says of each claim in the two papers whether these scores support it.

    A claim's two variants are found by their preset and changes, whatever they are labelled. The
    intervals are paired by seed and hold all at once (Bonferroni), so more claims make each one wider.

    Args:
        scores: What `rk.evaluate` returns for the runs of `rk.report.claim_rows`.
        chosen: The claims to test, from `rk.report.claims`. By default, all that have scores.
        metric: The metric that decides.

    Returns:
        A table with a row for every claim: supported, contradicted, cannot tell or not run.
        `rk.report.plots.forest` draws it.

    Example:
        chosen = rk.report.claims("lpgat/table3/c3l")
        rows = rk.report.claim_rows(chosen, {"sysu": rk.load_data("sysu", scale="smoke")}, "smoke")
        scores = rk.evaluate(rk.train(rk.repeat(rows, [0, 1])), "all-single")
        print(rk.report.verdicts(scores, chosen).title)
    """
    chosen = claims() if chosen is None else chosen
    if not all(isinstance(claim, Claim) for claim in chosen):
        raise ReidkitError(f'Expected claims such as rk.report.claims("lpgat/table3") returns. Found {chosen!r:.60}.')
    rows = [row for row in read_scores(scores) if not row.imported]
    for row in rows:
        row.label = row.method
    found = pooled(rows)
    pairs = {claim.name: _pairs(claim, found) for claim in chosen}
    # One substitute for two data sets is one comparison.
    tested = dict.fromkeys(pair for of_claim in pairs.values() for pair in of_claim)
    records = []
    for claim in claims():
        stated: Gain = {"claim": claim.name, "where": claim.where, "from": claim.before, "to": claim.after}
        stated |= {"metric": metric, "printed_gain": claim.printed_gain(metric)}
        judged = [_judged(claim, *pair, metric, len(tested)) for pair in pairs.get(claim.name, [])]
        for record in judged or [{"verdict": NOT_RUN, "verdict_on": "", "remarks": ""}]:
            records.append(dict.fromkeys(_COLUMNS, nan) | record | stated)
    frame = pd.DataFrame(records).astype(dict.fromkeys(_COUNTS, "Int64"))
    subjects = list(dict.fromkeys(filter(None, frame["verdict_on"])))
    title = f"The papers' claims, in {metric_name(metric)}"
    if subjects:
        title += f": verdicts on {' and '.join(subjects)}"
    used = [result for pair in tested for result in pair]
    notes = _notes(frame, len(tested), subjects) + precision_notes(used)
    return Table(title, frame, [_grid(records)], notes, provenance_of(used))


def seeds_needed(gain: float, deviation: float, risk: float) -> float:
    """Returns the fewest seeds whose paired interval lies above zero 4 times in 5.

    The differences between paired runs are taken to be normal, with this mean and standard deviation.
    """
    if not (gain > 0 and deviation > 1e-9):
        return nan
    effect = gain / deviation
    # Start from the count for a known deviation, which is never too large.
    seeds = max(2, floor(((ndtri(1 - risk / 2) + ndtri(POWER)) / effect) ** 2))
    while nctdtr(seeds - 1, effect * sqrt(seeds), stdtrit(seeds - 1, 1 - risk / 2)) > 1 - POWER:
        seeds += 1
    return seeds


def _pairs(claim: Claim, found: Sequence[Result]) -> list[Pair]:
    """Returns a pair for each condition under which both of a claim's variants were scored.

    A set that neither paper used can substitute for the claim's own.
    """
    others = SETS.keys() - {claim.dataset, "llcm", *WARD_SETS}
    fitting = [result for result in found if result.variant in claim.variants and result.dataset not in others]
    pairs: list[Pair] = []
    for alike in grouped(fitting, "conditions"):
        protocols = [result.protocol for result in alike]
        is_substitute = alike[0].benchmark[0] != claim.dataset
        protocol = protocols[0] if is_substitute and claim.protocol not in protocols else claim.protocol
        sides = []
        for label, variant in zip((claim.before, claim.after), claim.variants, strict=True):
            side = [result for result in alike if result.variant == variant and result.protocol == protocol]
            if len(side) > 1:
                names = " and ".join(result.name for result in side)
                raise ReidkitError(f"{names} could each be {label}. Keep the scores of one.")
            sides.append(side)
        pairs += zip(*sides, strict=False)
    return pairs


def _judged(claim: Claim, before: Result, after: Result, metric: str, comparisons: int) -> Gain:
    """Returns a measured gain, with its verdict and what that is a verdict on."""
    risk = RISK / comparisons
    gain = gain_between(before, after, metric, risk)
    printed = claim.printed_gain(metric)
    verdict_on = THE_PAPER
    if other_conditions(before, claim.dataset) or other_conditions(after, claim.dataset):
        verdict_on = subject(after)
    if before.other_code or after.other_code:
        verdict_on += ", by other code"
    remarks = [gain.pop("reading"), "less than printed" if gain["high"] < printed else ""]
    return gain | {
        "verdict": _VERDICTS[side_of_zero(gain)],
        "verdict_on": verdict_on,
        "seeds_needed": seeds_needed(printed, gain["gain_sd"], risk),
        "comparisons": comparisons,
        "confidence": 1 - risk,
        "remarks": "; ".join(filter(None, remarks)),
    }


def _grid(records: list[Gain]) -> Grid:
    """Makes a block for each of the papers' tables, and then one for all that was not run."""
    lines = defaultdict(list)
    for record in sorted(records, key=lambda record: record["verdict"] == NOT_RUN):
        claimed = [record["from"], record["to"], signed(record["printed_gain"])]
        if record["verdict"] == NOT_RUN:
            lines["Not run."].append([record["claim"], *claimed, "", "", "", "", NOT_RUN, ""])
            continue
        needed = "" if pd.isna(record["seeds_needed"]) else f"{record['seeds_needed']:,}"
        measured = [signed(record["gain"]), interval_in_words(record), str(record["seeds"]), needed]
        line = [record["claim"].split("/", 2)[-1], *claimed, *measured, record["verdict"], record["remarks"]]
        lines[f"{record['where']}: verdicts on {record['verdict_on']}."].append(line)
    blocks = [Block(heading, rows) for heading, rows in lines.items()]
    return Grid([(name,) for name in _HEADINGS], list("lllrrrrrll"), blocks)


def _notes(frame: pd.DataFrame, comparisons: int, subjects: Sequence[str]) -> list[str]:
    """Counts the verdicts, and explains the columns."""
    tally = frame["verdict"].value_counts()
    counts = [f"{tally[verdict]} {verdict}" for verdict in (*_VERDICTS.values(), NOT_RUN) if verdict in tally]
    notes = [f"{counted(len(frame), 'claim')}: {', '.join(counts)}."]
    others = [words for words in subjects if words != THE_PAPER]
    if others:
        notes.append(
            f"A verdict on {' or '.join(others)} is not a verdict on the paper. That takes paper scale, the "
            "paper's own data set and every split."
        )
    if comparisons:
        notes += [
            "A gain is the second row's score minus the first's, in points, paired by seed. With "
            f"{counted(comparisons, 'comparison')}, each interval is a {100 * (1 - RISK / comparisons):.4g}% one, "
            "so that all hold together at least 19 times in 20. A claim is supported if its interval is above "
            "zero, and contradicted if it is below. The intervals cover the noise between seeds, and nothing else.",
            "Needed is how many seeds would support a gain of the printed size four times in five, given the "
            "noise seen here. From few seeds it is rough. A figure's claim has no printed gain, and so no such count.",
        ]
    return notes
