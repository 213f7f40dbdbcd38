"""A table's text, laid out but not yet in any format."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Block:
    """Rows under a common heading, which may be empty."""

    heading: str
    rows: list[list[str]]
    emphasised: bool = False


@dataclass(frozen=True)
class Grid:
    columns: list[tuple[str, ...]]  # each column's headings, outermost first
    numeric: list[bool]  # which columns align right
    blocks: list[Block]

    def header_rows(self) -> Iterator[list[tuple[str, int]]]:
        """Each row of the header as (text, columns spanned). Short headings sink to the bottom."""
        depth = max(map(len, self.columns))
        padded = [("",) * (depth - len(column)) + column for column in self.columns]
        for level in range(1, depth):
            yield [(path[-1], len(list(same))) for path, same in groupby(column[:level] for column in padded)]
        yield [(column[-1], 1) for column in padded]
