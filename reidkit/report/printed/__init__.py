"""The papers' tables as printed, misprints included: one TOML file each."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from reidkit.errors import unknown

_FOLDER = Path(__file__).parent
ITEMS = tuple(sorted(f"{path.parent.name}/{path.stem}" for path in _FOLDER.glob("*/*.toml")))


@dataclass(frozen=True)
class Column:
    """One benchmark, which takes a column for each of the table's metrics."""

    heading: list[str]
    dataset: str
    protocol: str
    trained_on: str = ""  # only where it is not `dataset`


@dataclass(frozen=True)
class Printed:
    title: str
    stub: str  # the heading over the labels
    metrics: list[str]
    columns: list[Column]
    rows: dict[str, list[str]]  # label -> a cell per column and metric; a row may stop short, as in print
    aliases: dict[str, str] = field(default_factory=dict)  # other names for a row
    notes: list[str] = field(default_factory=list)

    def cell(self, label: str, column: Column, metric: str) -> str:
        """The text printed there, or "" where the row stops short."""
        position = self.columns.index(column) * len(self.metrics) + self.metrics.index(metric)
        return "".join(self.rows[label][position : position + 1])

    def counterpart(self, label: str) -> str | None:
        """The printed row that `label` names, with or without its citation number."""
        names = {re.sub(r" \[\d+\]", "", row): row for row in self.rows} | {row: row for row in self.rows}
        return (names | self.aliases).get(label)


def printed_table(item: str) -> Printed:
    """The table that `item` names, such as "lpgat/table3"."""
    if item not in ITEMS:
        raise unknown("table", item, ITEMS)
    fields = tomllib.loads((_FOLDER / f"{item}.toml").read_text(encoding="utf-8"))
    lines = (line.split("|") for line in fields["rows"].splitlines())
    fields["rows"] = {label.strip(): cells.split() for label, cells in lines}
    fields["columns"] = [Column(**column) for column in fields["columns"]]
    return Printed(**fields)


def number(cell: str) -> float:
    """A cell's value: NaN for a dash, a gap, or a misprint that is no number."""
    return float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else float("nan")
