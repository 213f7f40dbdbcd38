"""A table's text, laid out but not yet in any format."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Block:
    """Rows under a common heading, which may be empty."""

    heading: str
    rows: list[list[str]]
    emphasised: bool = False  # true of measured rows


@dataclass(frozen=True)
class Grid:
    """Blocks of rows under one header."""

    columns: list[tuple[str, ...]]  # each column's headings, outermost first
    sides: list[str]  # each column's alignment: "l", "c" or "r"
    blocks: list[Block]

    def spanning_rows(self) -> Iterator[list[tuple[str, int]]]:
        """Yield each row of the header but the lowest, as (text, number of columns spanned)."""
        depth = max(map(len, self.columns))
        padded = [("",) * (depth - len(column)) + column for column in self.columns]
        for level in range(1, depth):
            paths = (column[:level] for column in padded)
            yield [(path[-1], len(list(same))) for path, same in groupby(paths)]

    @property
    def lowest_row(self) -> list[str]:
        """The heading just above each column."""
        return [column[-1] for column in self.columns]
