"""The one builder of table rows: which columns a table has, and what each row puts in them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import nan
from typing import Any, NamedTuple

import pandas as pd

from reidkit.errors import ReidkitError, check_known
from reidkit.workbench.report.printed import Benchmark, Place, Printed, QuotedRow
from reidkit.workbench.report.sweeps import shown

from .escaping import Styled, extended
from .grid import Block, Grid
from .result import TESTING, Result
from .scores import OUTSIDE

Names = str | Sequence[str] | Mapping[str, str]  # a dict also gives each name the text to show for it
Row = list[Result]  # one variant's results, each on another benchmark

_TICKS = {True: Styled("✓", r"\checkmark"), False: Styled("×", r"$\times$")}
_FIRST = ["source", "label", "protocol", "metric", "value", "seed_sd", "split_sd", "gallery_sd"]
_COUNTS = ("runs", "seeds", "train_splits", "splits_scored", "splits", "trials", "collapsed")


class Cell(NamedTuple):
    """A score in a table. It is NaN where the row has none."""

    mean: float = nan
    seed_sd: float = nan
    collapsed: int = 0


@dataclass(frozen=True)
class Layout:
    """A table's columns after the names. Each mapping goes from a name to the text of its heading."""

    headings: Mapping[Benchmark, tuple[str, ...]]
    metrics: Mapping[str, str]
    ticks: Mapping[str, str]
    details: Sequence[str]  # the ticks that only quoted rows have, such as a venue

    @property
    def places(self) -> list[Place]:
        """The benchmark and metric of each column of scores."""
        return list(product(self.headings, self.metrics))

    def grid(self, stubs: Sequence[str], blocks: list[Block]) -> Grid:
        """Puts blocks of rows under the header, which begins with the headings `stubs`."""
        words = [(text,) for text in (*stubs, *self.ticks.values())]
        numbers = [(*self.headings[benchmark], self.metrics[metric]) for benchmark, metric in self.places]
        sides = "l" * len(stubs) + "c" * len(self.ticks) + "r" * len(numbers)
        return Grid([*words, *numbers], list(sides), blocks)

    def quoted_words(self, row: QuotedRow) -> list[str]:
        """Returns a quoted row's ticks."""
        return [_word(row.details.get(name, "")) for name in self.ticks]

    def measured_words(self, row: Row) -> list[str]:
        """Returns a measured row's ticks. Results that disagree show both values."""
        words = []
        for name in self.ticks:
            values = list(dict.fromkeys(self._tick(result, name) for result in row))
            words.append(values[0] if len(values) == 1 else "/".join(values))
        return words

    def _tick(self, result: Result, name: str) -> str:
        """Says whether a result has a component or switch, or gives its value of a setting."""
        if result.method == OUTSIDE or name in self.details:  # nobody knows, unless the user said
            return _word(result.settings.get(name, ""))
        if name in TESTING:
            return _word(getattr(result, name))
        return _word(name in result.rows[0].components or result.settings.get(name, False))

    def measured_cells(self, row: Row) -> list[Cell]:
        """Returns a measured row's score in each column."""
        cells = {}
        for result, metric in product(row, self.metrics):
            found = result.statistics(metric)
            cells[result.benchmark, metric] = Cell(found["mean"], found["seed_sd"], result.collapsed)
        return [cells.get(place, Cell()) for place in self.places]

    def frame(self, quoted: Iterable[QuotedRow], measured: Iterable[Result]) -> pd.DataFrame:
        """Returns the table with one number on each row. The measured ones come last, result by result."""
        records = []
        for row, place in product(quoted, self.places):
            (dataset, protocol), metric = place
            if row.cells.get(place, "-") != "-":
                record = {"source": "quoted", "label": row.label, "dataset": dataset, "protocol": protocol}
                record |= {"metric": metric, "printed": row.cells[place]}
                records.append(row.details | record | {"value": row.number(place)})
        for result, metric in product(measured, self.metrics):
            found = result.statistics(metric)
            ticks = {name: self._tick(result, name) for name in self.ticks}
            score = {"source": "measured", "metric": metric, "value": found.pop("mean"), **found}
            records.append(ticks | result.record | score)
        frame = pd.DataFrame(records).astype(dict.fromkeys(_COUNTS, "Int64"), errors="ignore")
        return frame[[*_FIRST, *frame.columns.drop(_FIRST)]]


def word_columns(ticks: Names, found: Sequence[Result], quoted: Printed) -> tuple[dict[str, str], list[str]]:
    """Returns a layout's ticks and details: those asked for, and every column of the quoted rows."""
    known = set(TESTING)
    for result in found:
        known.update(result.changes, result.rows[0].settings, result.rows[0].components)
    known |= {name.removesuffix("_weight") for name in known}
    headings = chosen("component or setting", ticks, {name: name for name in known} | TESTING)
    names = (name for row in quoted.rows for name in row.details if name not in ("cite", "preset"))
    given = {name: TESTING.get(name, name) for name in names if name not in headings}
    return given | headings, [name for name in given if name not in TESTING]


def chosen(kind: str, names: Names, usual: Mapping[str, str]) -> dict[str, str]:
    """Returns the text for each of `names`: the user's if they are a dict, or else the `usual` one."""
    given = [names] if isinstance(names, str) else names
    if not isinstance(given, Mapping | list | tuple):
        raise ReidkitError(f"Expected a list of names, or a dict from names to text, for each {kind}. Found {names!r}.")
    texts = {}
    for name in given:
        check_known(kind, str(name), among=usual)
        text = given[name] if isinstance(given, Mapping) else usual[str(name)]
        texts[str(name)] = text if isinstance(text, str) else str(text)
    return texts


def cited(name: str, row: QuotedRow) -> str:
    """Adds a quoted row's citation to its name, if it has one."""
    key = row.details.get("cite")
    return extended(name, Styled(f" [{key}]", rf"~\cite{{{key}}}")) if key else name


def is_one_row(first: Result, second: Result) -> bool:
    """Returns whether two results of one variant may share a row.

    An experiment's digest is comparable only within one training set.
    """
    is_comparable = first.trained_on == second.trained_on
    return first.benchmark != second.benchmark and (first.experiment == second.experiment or not is_comparable)


def _word(value: Any) -> str:
    """Writes True and False as a tick and a cross."""
    return _TICKS[value] if isinstance(value, bool) else shown(value)
