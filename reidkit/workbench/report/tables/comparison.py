"""A table to read: our scores below quoted ones, with their differences."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import isnan, nan
from typing import Any

from reidkit.experiment.variant import in_words
from reidkit.workbench.report.printed import Printed, QuotedRow, Variant
from reidkit.workbench.report.provenance import provenance_of

from .grid import Block, Grid
from .layout import Layout, Names, Row, cited, is_one_row, word_columns
from .quoted import Quoted, quoted_table
from .result import (
    TESTING,
    Result,
    conditions_in_words,
    grouped,
    marked,
    metric_name,
    precision_notes,
    signed,
)
from .scores import OUTSIDE, Scores
from .statistics import results
from .table import Table

_NOTHING_QUOTED = Printed(title="Measured scores", metrics=["R1", "R10", "mAP", "mINP"])
_WIDE = 8  # with more columns of scores than this, standard deviations go on a line of their own


def compare(scores: Scores, item: Quoted | None = None, *, ticks: Names = ()) -> Table:
    """Makes a table of scores, below the quoted rows of a paper's table or of your own file.

    Scores go under a quoted heading only if they follow its protocol, on its data set or on generated
    people in that set's layout. A quoted score is subtracted only from a row that has its name and is
    that very variant, measured under the same conditions. Otherwise a note says why not.

    Args:
        scores: What `rk.evaluate` returns, a dict from labels to results of `rk.score`, or a list of both.
        item: The rows to quote: a paper's table such as "lpgat/table3", a CSV file or a DataFrame.
        ticks: Components and settings that get a column each, such as `["flip_test", "rerank"]`. A dict
            also gives each one's heading.

    Returns:
        A table that shows itself in a notebook. It has `.frame` and `.save(stem)`.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        runs = rk.train({"AGW": rk.presets.agw(data, "smoke")})
        print(rk.compare(rk.evaluate(runs, "all-single"), "lpgat/table1"))
    """
    found = results(scores)
    printed = _NOTHING_QUOTED if item is None else quoted_table(item, found)
    mark_misnamed(found, printed)
    metrics = {metric: metric_name(metric) for metric in printed.metrics}
    layout = Layout(printed.headings, metrics, *word_columns(ticks, found, printed))
    stubs = printed.stub, "Source"
    grids = _own_grids([result for result in found if result.benchmark not in layout.headings], layout, stubs)
    notes = _notes(found, layout)
    if item is None:
        return Table(printed.title, layout.frame([], found), grids, notes, provenance_of(found))

    reasons = {result: "; ".join(why_not_comparable(result, printed)) for result in found}
    differences = dict.fromkeys(product(found, metrics), nan)
    for result, metric in differences:
        if not reasons[result]:
            quoted = printed.named[result.label].number((result.benchmark, metric))
            differences[result, metric] = result.statistics(metric)["mean"] - quoted
    lines = []
    for row in printed.rows:
        cells = [row.cells.get(place, "") for place in layout.places]
        lines.append([cited(row.label, row), "quoted", *layout.quoted_words(row), *cells])
    blocks = [Block(printed.source, lines)]
    for alike in _blocks([result for result in found if result.benchmark in layout.headings]):
        blocks.append(_measured_block(alike, layout))
        blocks += _difference_blocks(alike, layout, differences)
    frame = layout.frame(printed.rows, found)
    is_measured = frame["source"] == "measured"
    frame.loc[is_measured, "difference"] = list(differences.values())
    frame.loc[is_measured, "why_not"] = [reasons[result] for result, _ in differences]
    notes += _reason_notes(reasons) + printed.notes
    return Table(printed.title, frame, [layout.grid(stubs, blocks), *grids], notes, provenance_of(found))


def _blocks(found: Sequence[Result]) -> list[list[Result]]:
    """Sorts results into blocks. A block has one scale, and one kind of data for each data set."""
    blocks: dict[object, list[Result]] = defaultdict(list)
    earlier: Counter[object] = Counter()
    for alike in grouped(found, "conditions"):
        first = alike[0]
        kind = first.scale, first.data == first.dataset
        blocks[kind, earlier[kind, first.dataset]] += alike
        earlier[kind, first.dataset] += 1
    return list(blocks.values())


def _rows(found: Sequence[Result], layout: Layout) -> list[Row]:
    """Sorts a block's results into rows, each in the order of the columns."""
    rows: list[Row] = []
    for alike in grouped(found, "label", "variant", "flip_test", "rerank", "imported", "other_code"):
        first = len(rows)
        for result in sorted(alike, key=lambda result: list(layout.headings).index(result.benchmark)):
            for row in rows[first:]:
                if all(is_one_row(result, other) for other in row):
                    row.append(result)
                    break
            else:
                rows.append([result])
    return rows


def _own_grids(found: Sequence[Result], layout: Layout, stubs: Sequence[str]) -> list[Grid]:
    """Lays out the results that no quoted heading fits. Blocks with the same protocols share a grid."""
    grids: dict[object, Grid] = {}
    for alike in grouped(found, "conditions"):
        headings: dict = {result.benchmark: (result.protocol,) for result in alike}
        protocols = tuple(headings.values())
        # The block's own heading names a lone protocol.
        own = replace(layout, headings=headings if len(headings) > 1 else dict.fromkeys(headings, ()))
        grids.setdefault(protocols, own.grid(stubs, [])).blocks.append(_measured_block(alike, own))
    return list(grids.values())


def _difference_blocks(found: Sequence[Result], layout: Layout, differences: Mapping[Any, float]) -> list[Block]:
    """Returns a block with a line for each row that has a difference, or no block."""
    lines = []
    for row in _rows(found, layout):
        results_on = {result.benchmark: result for result in row}
        cells = [signed(differences.get((results_on.get(on), metric), nan)) for on, metric in layout.places]
        if any(cells):
            lines.append([row[0].label, "difference", *("" for _ in layout.ticks), *cells])
    return [Block("Measured minus quoted, in points.", lines)] if lines else []


def _measured_block(found: Sequence[Result], layout: Layout) -> Block:
    """Writes a line for each row: its label and marks, its runs, and its scores."""
    lines = []
    for row in _rows(found, layout):
        marks = [mark for result in row for mark in result.marks(layout.ticks)]
        extents = [result.extent for result in row]
        extent = extents[0] if len(set(extents)) == 1 else " / ".join(extents)
        start = [marked(row[0].label, marks), f"measured, {extent}", *layout.measured_words(row)]
        cells = layout.measured_cells(row)
        means = ["" if isnan(cell.mean) else f"{cell.mean:.2f}" for cell in cells]
        deviations = ["" if isnan(cell.seed_sd) else f"± {cell.seed_sd:.2f}" for cell in cells]
        if len(cells) > _WIDE and any(deviations):
            lines.append(start + means)
            lines.append(["" for _ in start] + deviations)
        else:
            lines.append(start + [" ".join(pair).strip() for pair in zip(means, deviations, strict=True)])
    return Block(conditions_in_words(found), lines, emphasised=True)


def _notes(found: Sequence[Result], layout: Layout) -> list[str]:
    """Explains the numbers and the marks that the table has."""
    if any(len(result.seeds) > 1 for result in found):
        seeds = "± is the standard deviation between seeds, each seed averaged over its splits and galleries."
    else:
        seeds = "Each measured row has one seed, so its standard deviation between seeds is unknown."
    notes = [f"Scores are percentages. {seeds}"]
    if any(result.marks(layout.ticks) for result in found):
        notes.append("Square brackets after a measured row say what its label does not, such as changes to its preset.")
    if any(result.collapsed for result in found):
        notes.append("A collapsed run's features became nearly equal in training. It is included in its row's mean.")
    return notes + precision_notes(found)


def _reason_notes(reasons: Mapping[Result, str]) -> list[str]:
    """Gives each set of reasons once, with the rows that it holds for unless it holds for all."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for result, why in reasons.items():
        names[why][result.name] = None
    if len(names) == 1:
        return [f"No measured row is compared with a quoted one: {why}." for why in names if why]
    return [f"Not comparable, {', '.join(rows)}: {why}." for why, rows in names.items() if why]


def why_not_comparable(result: Result, printed: Printed) -> list[str]:
    """Returns the reasons why no quoted score may be subtracted from a result.

    Under other conditions the variant does not matter, so it is not discussed row by row.
    """
    dataset, protocol = result.benchmark
    if dataset not in dict(list(printed.headings)):
        return [f"no quoted column is for {result.data}"]
    if result.benchmark not in printed.headings:
        return [f"no quoted column is for {result.data}, {protocol}"]
    conditions = other_conditions(result, dataset, printed.trained_on[result.benchmark])
    return conditions or _other_variant(result, printed.named.get(result.label))


def other_conditions(result: Result, dataset: str, trained_on: str = "") -> list[str]:
    """Returns how a result's data, scale, splits and code depart from those of a score on `dataset`."""
    training = trained_on or dataset
    is_own_set = result.trained_on == result.data
    is_crossed = is_own_set and any(row.train_split != row.split for row in result.rows)
    if result.data != dataset:
        return [f"scored on {result.data}, not {dataset}"]
    holds = {
        f"trained on {result.trained_on}, not {training}": result.trained_on not in ("", training),
        f"{result.scale} scale": result.scale not in ("", "paper"),
        f"{len(result.splits)} of {result.all_splits} splits": result.partial_splits,
        "scored on splits that it was not trained for": is_crossed,
        "trained elsewhere, by an unknown recipe": result.imported or result.method == OUTSIDE,
        "trained by other code": result.other_code,
    }
    return [words for words in holds if holds[words]]


def _other_variant(result: Result, row: QuotedRow | None) -> list[str]:
    """Returns how a result departs from the quoted row that its label names."""
    if row is None:
        return ["named like no quoted row"]
    if row.variant is None:
        return [f"the quoted {row.label} is no variant of a preset"]
    for name in TESTING:
        if name in row.details and row.details[name] != getattr(result, name):
            return [f"the quoted row has {in_words({name: row.details[name]})}"]
    if result.variant != row.variant:
        return [f"it is {_described(result.variant)}, and the quoted row is {_described(row.variant)}"]
    return []


def mark_misnamed(found: list[Result], printed: Printed) -> None:
    """Adds a remark to each result that is named like a quoted variant and lacks part of it."""
    for result in found:
        row = printed.named.get(result.label)
        if row and row.variant and result.method != OUTSIDE and not row.variant.is_part_of(result.variant):
            result.remarks.insert(0, "not the quoted variant")


def _described(variant: Variant) -> str:
    """Puts a variant into words."""
    return f"{variant.method} with {in_words(variant.changes)}" if variant.changes else f"plain {variant.method}"
