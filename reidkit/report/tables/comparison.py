"""Our scores beside a paper's printed table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reidkit.report.printed import Column, Printed, number, printed_table
from reidkit.report.tables.grid import Block, Grid
from reidkit.report.tables.statistics import Result, results
from reidkit.report.tables.table import Table
from reidkit.report.tables.wording import metric_name, provenance, signed

_OWN_METRICS = ("R1", "R10", "mAP", "mINP")
_WIDE = 8  # with more columns of scores than this, spreads go on a line of their own
_FIRST = ["source", "label", "protocol", "metric", "value", "seed_sd", "split_sd", "gallery_sd"]
_COUNTS = ("runs", "seeds", "splits_scored", "splits", "trials", "collapsed")

Row = dict[int, Result]  # a label's results, by the position of their benchmark among the columns


def compare(scores: pd.DataFrame, item: str | None = None) -> Table:
    """The scores of `rk.evaluate` as a table, below the printed rows of `item` (such as "lpgat/table3") if given.

    Scores go under the paper's headings only if they follow that heading's protocol, on its data set or on generated
    people in that set's layout. All others get headings of their own. A row named like a printed one is subtracted
    from it only where `_comparable` holds.
    """
    found = results(scores)
    if item is None:
        records = [_measured(result, metric) for result in found for metric in _OWN_METRICS]
        return Table("Measured scores", _tidy(records), _own_grids(found, "Method", _OWN_METRICS), _notes(found))
    printed = printed_table(item)
    placed = {result: place for result in found if (place := _place(result, printed)) is not None}
    differences = {result: _differences(result, printed.columns[place], printed) for result, place in placed.items()}
    blocks = [_quoted_block(printed)]
    for rows in _blocks(placed):
        blocks.append(_measured_block(rows, len(printed.columns), printed.metrics))
        blocks += _difference_blocks(rows, printed, differences)
    grid = _grid(printed.stub, [column.heading for column in printed.columns], printed.metrics, blocks)
    others = _own_grids([result for result in found if result not in placed], printed.stub, printed.metrics)
    records = _quoted_records(printed) + [
        _measured(result, metric) | {"difference": differences.get(result, {}).get(metric, np.nan)}
        for result in found
        for metric in printed.metrics
    ]
    notes = _notes(found)
    if not all(_comparable(result, printed.columns[placed[result]]) if result in placed else False for result in found):
        notes.append(
            "A measured score can be set against a quoted one only at paper scale, on the paper's own data set "
            "and protocol, with every split and no switches."
        )
    return Table(printed.title, _tidy(records), [grid, *others], [*notes, *printed.notes])


def _place(result: Result, printed: Printed) -> int | None:
    for place, column in enumerate(printed.columns):
        own_layout = result.dataset == column.dataset == result.data.removeprefix("generated-")
        if own_layout and result.protocol == column.protocol:
            return place
    return None


def _comparable(result: Result, column: Column) -> bool:
    """Paper scale, the paper's own real data for training and testing, every split, and no switches."""
    real = result.data == column.dataset and result.trained_on == (column.trained_on or column.dataset)
    return real and result.scale == "paper" and len(result.splits) == result.all_splits and not result.switches


def _differences(result: Result, column: Column, printed: Printed) -> dict[str, float]:
    """Measured minus quoted, for each metric that has both."""
    label = printed.counterpart(result.label)
    if label is None or not _comparable(result, column):
        return {}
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
    rows: dict[tuple[str, str], Row] = {}
    for result, place in placed.items():
        rows.setdefault((result.label, result.switches), {})[place] = result
    return [dict(sorted(row.items())) for row in rows.values()]


def _grid(stub: str, headings: Sequence[Sequence[str]], metrics: Sequence[str], blocks: list[Block]) -> Grid:
    numbers = [(*heading, metric_name(metric)) for heading in headings for metric in metrics]
    return Grid([(stub,), ("Source",), *numbers], [False, False, *[True] * len(numbers)], blocks)


def _own_grids(found: Sequence[Result], stub: str, metrics: Sequence[str]) -> list[Grid]:
    """A block for each condition, under the names of its own protocols. The block's heading names a lone one."""
    blocks: dict[tuple[str, ...], list[Block]] = {}
    for conditions in dict.fromkeys(result.conditions for result in found):
        alike = [result for result in found if result.conditions == conditions]
        protocols = tuple(dict.fromkeys(result.protocol for result in alike))
        rows = _rows({result: protocols.index(result.protocol) for result in alike})
        blocks.setdefault(protocols, []).append(_measured_block(rows, len(protocols), metrics))
    return [
        _grid(stub, [[name] for name in names] if len(names) > 1 else [[]], metrics, alike)
        for names, alike in blocks.items()
    ]


def _quoted_block(printed: Printed) -> Block:
    width = len(printed.columns) * len(printed.metrics)
    rows = [[label, "quoted", *cells, *[""] * (width - len(cells))] for label, cells in printed.rows.items()]
    return Block("Quoted from the paper, as printed.", rows)


def _measured_block(rows: Sequence[Row], places: int, metrics: Sequence[str]) -> Block:
    lines = []
    for row in rows:
        worst = max(row.values(), key=lambda result: result.scores["collapsed"].sum())
        cells = [_score(row.get(place), metric) for place in range(places) for metric in metrics]
        start = [worst.name, f"measured, {_extent(row)}"]
        if len(cells) > _WIDE and any(spread for _, spread in cells):
            lines += [[*start, *(mean for mean, _ in cells)], ["", "", *(spread for _, spread in cells)]]
        else:
            lines.append([*start, *(" ".join(cell).strip() for cell in cells)])
    return Block(provenance([result for row in rows for result in row.values()]), lines, emphasised=True)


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


def _difference_blocks(
    rows: Sequence[Row], printed: Printed, differences: Mapping[Result, Mapping[str, float]]
) -> list[Block]:
    lines = []
    for row in rows:
        gaps = [differences[row[place]] if place in row else {} for place in range(len(printed.columns))]
        if any(gaps):
            cells = [signed(gap[metric]) if metric in gap else "" for gap in gaps for metric in printed.metrics]
            lines.append([next(iter(row.values())).label, "difference", *cells])
    return [Block("Measured minus quoted, in points.", lines)] if lines else []


def _notes(found: Sequence[Result]) -> list[str]:
    notes = ["Scores are percentages."]
    if any(result.scores["seed"].nunique() > 1 for result in found):
        notes[0] += " ± is the standard deviation between seeds, each seed averaged over its splits and galleries."
    else:
        notes[0] += " Each measured row has one seed, so its spread between seeds is unknown."
    if any(result.switches for result in found):
        notes.append("Square brackets after a measured row name its switches: departures from the preset's recipe.")
    if any(result.scores["collapsed"].any() for result in found):
        notes.append("A collapsed run's features lost their spread in training. It is included in its row's mean.")
    return notes


def _measured(result: Result, metric: str) -> dict[str, Any]:
    spreads = result.statistics(metric)
    return {"source": "measured", "metric": metric, "value": spreads.pop("mean")} | spreads | result.record()


def _quoted_records(printed: Printed) -> list[dict[str, Any]]:
    return [
        {"source": "quoted", "label": label, "protocol": column.protocol, "metric": metric, "value": number(cell)}
        | {"printed": cell, "dataset": column.dataset}
        for label in printed.rows
        for column in printed.columns
        for metric in printed.metrics
        if (cell := printed.cell(label, column, metric)) not in ("", "-")
    ]


def _tidy(records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """One row a number."""
    frame = pd.DataFrame(records).astype(dict.fromkeys(_COUNTS, "Int64"))
    return frame[[*_FIRST, *frame.columns.drop(_FIRST)]]
