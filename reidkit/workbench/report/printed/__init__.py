"""The papers' tables as printed, misprints included: one TOML file each.

Under `[variants]`, a file says what each row that reidkit can train is: a preset (`method`), the
components that it goes `without`, and its other `changes`, under the names that `vary` takes.
"""

import re
import tomllib
from functools import cache, cached_property
from itertools import product
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from reidkit.errors import check_known

FOLDER = Path(__file__).parent
ITEMS = sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.toml"))

Benchmark = tuple[str, str]  # a data set and a protocol
Place = tuple[Benchmark, str]  # a benchmark and a metric, which make one column of scores


class Variant(NamedTuple):
    """A preset and what differs from it, as in the scores' columns of the same names."""

    method: str
    changes: dict[str, Any]

    def is_part_of(self, other: "Variant") -> bool:
        """Returns whether `other` has this preset and all of these changes."""
        return self.method == other.method and self.changes.items() <= other.changes.items()


class QuotedRow(BaseModel):
    """One method's scores, as someone else reported them."""

    label: str  # as printed, such as "AGW [46]" or "Ours"
    name: str  # as another paper would call it, such as "AGW" or "LPGAT"
    cells: dict[Place, str] = {}  # a row may stop short, as in print
    variant: Variant | None = None
    details: dict[str, Any] = {}  # such as its `cite`, `flip_test` or venue

    def number(self, place: Place) -> float:
        """Returns a cell's value: NaN for a dash, a gap, or a misprint that is no number."""
        cell = self.cells.get(place, "")
        return float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else nan


class Printed(BaseModel):
    """A table of quoted scores."""

    title: str = "Quoted and measured scores"
    source: str = "Quoted from the paper, as printed."
    stub: str = "Method"  # the heading over the labels
    metrics: list[str] = []
    headings: dict[Benchmark, tuple[str, ...]] = {}
    trained_on: dict[Benchmark, str] = {}  # empty where it is the benchmark's own set
    rows: list[QuotedRow] = []
    aliases: dict[str, str] = {}  # from other names of a row to its label
    notes: list[str] = []

    @cached_property
    def named(self) -> dict[str, QuotedRow]:
        """The rows by every name: the label with or without its reference number, an alias or a preset."""
        names = {row.variant.method: row for row in self.rows if row.variant and not row.variant.changes}
        names |= {_unnumbered(row.label): row for row in self.rows}
        names |= {row.label: row for row in self.rows}
        return names | {alias: names[label] for alias, label in self.aliases.items()}


@cache
def printed_table(item: str) -> Printed:
    """Returns the table that `item` names, such as "lpgat/table3"."""
    check_known("table", item, among=ITEMS)
    fields = tomllib.loads((FOLDER / f"{item}.toml").read_text(encoding="utf-8"))
    columns = {(column["dataset"], column["protocol"]): column for column in fields["columns"]}
    rows = {}
    for line in fields.pop("rows").splitlines():
        label, cells = map(str.strip, line.split("|"))
        rows[label] = QuotedRow(
            label=label,
            name=_unnumbered(label).replace("Ours", fields.get("ours", "Ours")),
            cells=dict(zip(product(columns, fields["metrics"]), cells.split(), strict=False)),
            details=fields.get("details", {}).get(label, {}),
        )
    for label, variant in fields["variants"].items():
        removed = dict.fromkeys(variant.get("without", []))
        rows[label].variant = Variant(variant["method"], removed | variant.get("changes", {}))
    return Printed(
        **fields,
        rows=list(rows.values()),
        headings={benchmark: column["heading"] for benchmark, column in columns.items()},
        trained_on={benchmark: column.get("trained_on", "") for benchmark, column in columns.items()},
    )


def printed_variant(label: str, measured: Variant) -> Variant | None:
    """Returns the variant that `label` names in any of the papers, if `measured` has all of it."""
    for item in ITEMS:
        row = printed_table(item).named.get(label)
        if row and row.variant and row.variant.is_part_of(measured):
            return row.variant
    return None


def _unnumbered(label: str) -> str:
    """Removes a reference number such as [46]."""
    return re.sub(r" \[\d+\]", "", label)
