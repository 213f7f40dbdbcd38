"""A table to read: our scores below quoted ones, with their differences."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import isnan, nan
from typing import Any

from reidkit.workbench.report.printed import Printed
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.report.tables.grid import Block, Grid
from reidkit.workbench.report.tables.layout import Layout, Names, Row, cited, is_one_row, word_columns
from reidkit.workbench.report.tables.matching import mark_misnamed, why_not_comparable
from reidkit.workbench.report.tables.quoted import Quoted, quoted_table
from reidkit.workbench.report.tables.result import Result, grouped, marked
from reidkit.workbench.report.tables.scores import Scores
from reidkit.workbench.report.tables.statistics import results
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.wording import conditions_in_words, metric_name, precision_notes, signed

_NOTHING_QUOTED = Printed(title="Measured scores", metrics=["R1", "R10", "mAP", "mINP"])
_WIDE = 8  # with more columns of scores than this, standard deviations go on a line of their own


def compare(scores: Scores, item: Quoted | None = None, *, ticks: Names = ()) -> Table:
    """Make a table of scores, below the quoted rows of a paper's table or of your own file.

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
    blocks = [_quoted_block(printed, layout)]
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
    """Sort results into blocks. A block has one scale, and one kind of data for each data set."""
    blocks: dict[object, list[Result]] = defaultdict(list)
    earlier: Counter[object] = Counter()
    for alike in grouped(found, "conditions"):
        first = alike[0]
        kind = first.scale, first.data == first.dataset
        blocks[kind, earlier[kind, first.dataset]] += alike
        earlier[kind, first.dataset] += 1
    return list(blocks.values())


def _rows(found: Sequence[Result], layout: Layout) -> list[Row]:
    """Sort a block's results into rows, each in the order of the columns."""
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
    """Lay out the results that no quoted heading fits. Blocks with the same protocols share a grid."""
    grids: dict[object, Grid] = {}
    for alike in grouped(found, "conditions"):
        headings: dict = {result.benchmark: (result.protocol,) for result in alike}
        protocols = tuple(headings.values())
        # The block's own heading names a lone protocol.
        own = replace(layout, headings=headings if len(headings) > 1 else dict.fromkeys(headings, ()))
        grids.setdefault(protocols, own.grid(stubs, [])).blocks.append(_measured_block(alike, own))
    return list(grids.values())


def _quoted_block(printed: Printed, layout: Layout) -> Block:
    """Write a line for each quoted row, as it was printed."""
    lines = []
    for row in printed.rows:
        cells = [row.cells.get(place, "") for place in layout.places]
        lines.append([cited(row.label, row), "quoted", *layout.quoted_words(row), *cells])
    return Block(printed.source, lines)


def _difference_blocks(found: Sequence[Result], layout: Layout, differences: Mapping[Any, float]) -> list[Block]:
    """Return a block with a line for each row that has a difference, or no block."""
    lines = []
    for row in _rows(found, layout):
        results_on = {result.benchmark: result for result in row}
        cells = [signed(differences.get((results_on.get(on), metric), nan)) for on, metric in layout.places]
        if any(cells):
            lines.append([row[0].label, "difference", *("" for _ in layout.ticks), *cells])
    return [Block("Measured minus quoted, in points.", lines)] if lines else []


def _measured_block(found: Sequence[Result], layout: Layout) -> Block:
    """Write a line for each row: its label and marks, its runs, and its scores."""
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
    """Explain the numbers and the marks that the table has."""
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
    """Give each set of reasons once, with the rows that it holds for unless it holds for all."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for result, why in reasons.items():
        names[why][result.name] = None
    if len(names) == 1:
        return [f"No measured row is compared with a quoted one: {why}." for why in names if why]
    return [f"Not comparable, {', '.join(rows)}: {why}." for why, rows in names.items() if why]
