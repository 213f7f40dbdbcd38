"""The papers' tables as printed, misprints included: one TOML file each.

Under `[variants]`, a file says what each row that reidkit can train is: a preset (`method`), the pieces that it goes
`without`, and its other `changes`, under the names that `vary` takes.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from reidkit.errors import unknown

FOLDER = Path(__file__).parent
ITEMS = tuple(sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.toml")))


@dataclass(frozen=True)
class Column:
    """One benchmark, which takes a column for each of the table's metrics."""

    heading: list[str]
    dataset: str
    protocol: str
    trained_on: str = ""  # only where it is not `dataset`

    @property
    def benchmark(self) -> tuple[str, str]:
        return self.dataset, self.protocol


@dataclass(frozen=True)
class Variant:
    """A preset and what differs from it, as in the scores' columns of the same names."""

    method: str
    changes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, method: str, without: Sequence[str] = (), changes: Mapping[str, Any] | None = None) -> Self:
        return cls(method, {**dict.fromkeys(without), **(changes or {})})


@dataclass(frozen=True)
class Printed:
    title: str
    stub: str  # the heading over the labels
    metrics: list[str]
    columns: list[Column]
    rows: dict[str, list[str]]  # label -> a cell per column and metric; a row may stop short, as in print
    aliases: dict[str, str] = field(default_factory=dict)  # other names for a row
    notes: list[str] = field(default_factory=list)
    variants: dict[str, Variant] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)  # label -> its `cite`, `flip_test`, venue...
    source: str = "Quoted from the paper, as printed."

    def cell(self, label: str, column: Column, metric: str) -> str:
        """The text printed there, or "" where the row stops short."""
        position = self.columns.index(column) * len(self.metrics) + self.metrics.index(metric)
        return "".join(self.rows[label][position : position + 1])

    def counterpart(self, label: str) -> str | None:
        """The printed row that `label` names: with or without its citation number, or by its plain preset."""
        presets = {variant.method: row for row, variant in self.variants.items() if not variant.changes}
        names = {re.sub(r" \[\d+\]", "", row): row for row in self.rows} | {row: row for row in self.rows}
        return (presets | names | self.aliases).get(label)


@cache
def printed_table(item: str) -> Printed:
    """The table that `item` names, such as "lpgat/table3"."""
    if item not in ITEMS:
        raise unknown("table", item, ITEMS)
    fields = tomllib.loads((FOLDER / f"{item}.toml").read_text(encoding="utf-8"))
    lines = (line.split("|") for line in fields["rows"].splitlines())
    fields["rows"] = {label.strip(): cells.split() for label, cells in lines}
    fields["columns"] = [Column(**column) for column in fields["columns"]]
    fields["variants"] = {label: Variant.of(**variant) for label, variant in fields.get("variants", {}).items()}
    return Printed(**fields)


def printed_changes(method: str, label: str, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """The changes that `label` stands for, if it names a printed variant of `method` and `changes` has them all."""
    for printed in map(printed_table, ITEMS):
        variant = printed.variants.get(printed.counterpart(label) or "")
        if variant and variant.method == method and variant.changes.items() <= changes.items():
            return variant.changes
    return {}


def number(cell: str) -> float:
    """A cell's value: NaN for a dash, a gap, or a misprint that is no number."""
    return float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else float("nan")
