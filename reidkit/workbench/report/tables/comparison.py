"""Our scores beside quoted ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reidkit.workbench.report.printed import Printed, number
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.report.tables.grid import Block, Grid
from reidkit.workbench.report.tables.matching import is_misnamed, other_conditions, other_variant
from reidkit.workbench.report.tables.quoted import Quoted, quoted_table
from reidkit.workbench.report.tables.scores import Scores
from reidkit.workbench.report.tables.statistics import Result, results
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.ticks import Names, tick, tick_headings, tick_of
from reidkit.workbench.report.tables.wording import metric_name, precision_notes, provenance, signed

_OWN_METRICS = ("R1", "R10", "mAP", "mINP")
_WIDE = 8  # with more columns of scores than this, spreads go on a line of their own
_FIRST = ["source", "label", "protocol", "metric", "value", "seed_sd", "split_sd", "gallery_sd"]
_COUNTS = ("runs", "seeds", "train_splits", "splits_scored", "splits", "trials", "collapsed")

Row = dict[int, Result]  # a variant's results, by the position of their benchmark among the columns


def compare(scores: Scores, item: Quoted | None = None, *, ticks: Names = ()) -> Table:
    """Scores as a table, below the rows of `item` if given: a paper's ("lpgat/table3"), or a CSV file or DataFrame.

    Scores go under the quoted headings only if they follow that heading's protocol, on its data set or on generated
    people in that set's layout. All others get headings of their own. A row named like a quoted one is subtracted
    from it only if it is that very variant, under the same conditions. `ticks`, such as ["flip_test", "rerank"],
    get columns of their own in place of marks.
    """
    found = results(scores)
    headings = tick_headings(ticks, found)
    if item is None:
        grids = _Layout("Method", _OWN_METRICS, headings, found).own_grids(found)
        records = [measured_record(result, metric) for result in found for metric in _OWN_METRICS]
        return Table("Measured scores", tidy(records), grids, _notes(found, headings), provenance_of(found))
    printed = quoted_table(item, [result.benchmark for result in found])
    found = [
        replace(result, remarks=("not the quoted variant", *result.remarks)) if is_misnamed(result, printed) else result
        for result in found
    ]
    layout, benchmarks = _Layout(printed.stub, printed.metrics, headings, found), [c.benchmark for c in printed.columns]
    placed = {result: benchmarks.index(result.benchmark) for result in found if result.benchmark in benchmarks}
    reasons = {result: _reasons(result, placed.get(result), printed) for result in found}
    differences = {result: _differences(result, at, printed) for result, at in placed.items() if not reasons[result]}
    blocks = [layout.quoted_block(printed)]
    for rows in _blocks(placed):
        blocks.append(layout.measured_block(rows, len(benchmarks)))
        blocks += layout.difference_blocks(rows, len(benchmarks), differences)
    grid = layout.grid([column.heading for column in printed.columns], blocks)
    others = layout.own_grids([result for result in found if result not in placed])
    records = quoted_records(printed) + [
        measured_record(result, metric)
        | {"difference": differences.get(result, {}).get(metric, np.nan), "why_not": "; ".join(reasons[result])}
        for result in found
        for metric in printed.metrics
    ]
    notes = [*_notes(found, headings), *_reason_notes(reasons), *printed.notes]
    return Table(printed.title, tidy(records), [grid, *others], notes, provenance_of(found))


def _reasons(result: Result, place: int | None, printed: Printed) -> list[str]:
    """Why it is not set against a quoted row. None, if it is."""
    if place is None:
        return [f"no quoted column is for {result.data}, {result.protocol}", *other_variant(result, printed)]
    return [*other_conditions(result, printed.columns[place]), *other_variant(result, printed)]


def _reason_notes(reasons: Mapping[Result, Sequence[str]]) -> list[str]:
    """First the reasons that hold for every measured row, then each row's own."""
    first, *others = reasons.values()
    common = [reason for reason in first if all(reason in theirs for theirs in others)]
    labels: dict[str, dict[str, None]] = {}
    for result, why in reasons.items():
        if own := "; ".join(reason for reason in why if reason not in common):
            labels.setdefault(own, {})[result.name] = None
    notes = [f"No measured row is set against a quoted one: {'; '.join(common)}."] if common else []
    return notes + [f"Not comparable, {', '.join(names)}: {why}." for why, names in labels.items()]


def _differences(result: Result, place: int, printed: Printed) -> dict[str, float]:
    """Measured minus quoted, for each metric that has both."""
    label, column = str(printed.counterpart(result.label)), printed.columns[place]
    quoted = {metric: number(printed.cell(label, column, metric)) for metric in printed.metrics}
    return {metric: result.statistics(metric)["mean"] - value for metric, value in quoted.items() if np.isfinite(value)}


def _blocks(placed: Mapping[Result, int]) -> list[list[Row]]:
    """Sort results into blocks of rows. A block has one scale, and one data label and draw for each data set."""
    blocks: list[list[Result]] = []
    for result in placed:
        block = next((block for block in blocks if all(_may_share_block(result, other) for other in block)), None)
        if block is None:
            blocks.append(block := [])
        block.append(result)
    return [_rows({result: placed[result] for result in block}) for block in blocks]


def _may_share_block(one: Result, other: Result) -> bool:
    alike = one.scale == other.scale and (one.data == one.dataset) == (other.data == other.dataset)
    return one.conditions == other.conditions or (alike and one.dataset != other.dataset)


def _rows(placed: Mapping[Result, int]) -> list[Row]:
    rows: list[Row] = []
    for result, place in placed.items():
        row = next((row for row in rows if place not in row and all(map(result.same_variant, row.values()))), None)
        if row is None:
            rows.append(row := {})
        row[place] = result
    return [dict(sorted(row.items())) for row in rows]


@dataclass(frozen=True)
class _Layout:
    """The columns that all grids of one table share."""

    stub: str
    metrics: Sequence[str]
    ticks: Mapping[str, str]
    found: Sequence[Result]

    def grid(self, headings: Sequence[Sequence[str]], blocks: list[Block]) -> Grid:
        words = [(self.stub,), ("Source",), *((heading,) for heading in self.ticks.values())]
        numbers = [(*heading, metric_name(metric)) for heading in headings for metric in self.metrics]
        return Grid([*words, *numbers], [False] * len(words) + [True] * len(numbers), blocks, range(2, len(words)))

    def own_grids(self, found: Sequence[Result]) -> list[Grid]:
        """A block for each condition, under the names of its own protocols. The block's heading names a lone one."""
        blocks: dict[tuple[str, ...], list[Block]] = {}
        for conditions in dict.fromkeys(result.conditions for result in found):
            alike = [result for result in found if result.conditions == conditions]
            protocols = tuple(dict.fromkeys(result.protocol for result in alike))
            rows = _rows({result: protocols.index(result.protocol) for result in alike})
            blocks.setdefault(protocols, []).append(self.measured_block(rows, len(protocols)))
        return [self.grid([[name] for name in names] if names[1:] else [[]], alike) for names, alike in blocks.items()]

    def quoted_block(self, printed: Printed) -> Block:
        width, lines = len(printed.columns) * len(printed.metrics), []
        for label, cells in printed.rows.items():
            ticks = [tick_of(printed.details.get(label, {}).get(name, "")) for name in self.ticks]
            lines.append([label, "quoted", *ticks, *cells, *[""] * (width - len(cells))])
        return Block(printed.source, lines)

    def measured_block(self, rows: Sequence[Row], places: int) -> Block:
        lines = []
        for row in rows:
            first = next(iter(row.values()))
            marks = dict.fromkeys(mark for result in row.values() for mark in result.marks(list(self.ticks)))
            name = first.label + "".join(f" [{mark}]" for mark in marks)
            start = [name, f"measured, {_extent(row)}", *(tick(first, piece, self.found) for piece in self.ticks)]
            cells = [_score(row.get(place), metric) for place in range(places) for metric in self.metrics]
            if len(cells) > _WIDE and any(spread for _, spread in cells):
                lines += [
                    [*start, *(mean for mean, _ in cells)],
                    [*[""] * len(start), *(spread for _, spread in cells)],
                ]
            else:
                lines.append([*start, *(" ".join(cell).strip() for cell in cells)])
        return Block(provenance([result for row in rows for result in row.values()]), lines, emphasised=True)

    def difference_blocks(
        self, rows: Sequence[Row], places: int, differences: Mapping[Result, Mapping[str, float]]
    ) -> list[Block]:
        lines = []
        for row in rows:
            gaps = [differences.get(row[place], {}) if place in row else {} for place in range(places)]
            if any(gaps):
                cells = [signed(gap[metric]) if metric in gap else "" for gap in gaps for metric in self.metrics]
                lines.append([next(iter(row.values())).label, "difference", *[""] * len(self.ticks), *cells])
        return [Block("Measured minus quoted, in points.", lines)] if lines else []


def _extent(row: Row) -> str:
    """The runs behind a row. Where they differ along it, those of each benchmark in turn."""
    extents = [result.extent for result in row.values()]
    return extents[0] if len(set(extents)) == 1 else " / ".join(extents)


def _score(result: Result | None, metric: str) -> tuple[str, str]:
    """The mean, and its spread between seeds if there are several."""
    if result is None:
        return "", ""
    statistics = result.statistics(metric)
    return f"{statistics['mean']:.2f}", "" if np.isnan(statistics["seed_sd"]) else f"± {statistics['seed_sd']:.2f}"


def _notes(found: Sequence[Result], ticks: Mapping[str, str]) -> list[str]:
    notes = ["Scores are percentages."]
    if any(result.scores["seed"].nunique() > 1 for result in found):
        notes[0] += " ± is the standard deviation between seeds, each seed averaged over its splits and galleries."
    else:
        notes[0] += " Each measured row has one seed, so its spread between seeds is unknown."
    if any(result.marks(list(ticks)) for result in found):
        notes.append("Square brackets after a measured row say what its label does not, such as changes to its preset.")
    if any(result.scores["collapsed"].any() for result in found):
        notes.append("A collapsed run's features lost their spread in training. It is included in its row's mean.")
    return notes + precision_notes(found)


def measured_record(result: Result, metric: str) -> dict[str, Any]:
    spreads = result.statistics(metric)
    return {"source": "measured", "metric": metric, "value": spreads.pop("mean")} | spreads | result.record()


def quoted_records(printed: Printed) -> list[dict[str, Any]]:
    return [
        {"source": "quoted", "label": label, "protocol": column.protocol, "metric": metric, "value": number(cell)}
        | {"printed": cell, "dataset": column.dataset}
        for label in printed.rows
        for column in printed.columns
        for metric in printed.metrics
        if (cell := printed.cell(label, column, metric)) not in ("", "-")
    ]


def tidy(records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """One row a number."""
    frame = pd.DataFrame(records).astype(dict.fromkeys(_COUNTS, "Int64"))
    return frame[[*_FIRST, *frame.columns.drop(_FIRST)]]
