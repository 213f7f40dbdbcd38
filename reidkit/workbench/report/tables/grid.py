"""A table's text, laid out but not yet in any format."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Self

YES, NO = "✓", "×"


class Latex(str):
    """Text that goes into LaTeX as it stands, such as `Latex(r"$\\mathcal{L}_{id}$")`. All other text is escaped."""


class Styled(str):
    """Plain text, with another way to write it in LaTeX. HTML and Markdown can make it bold."""

    latex: str
    bold: bool

    def __new__(cls, text: str, latex: str = "", bold: bool = False) -> Self:
        styled = super().__new__(cls, text)
        styled.latex, styled.bold = latex, bold
        return styled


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
    centred: range = range(0)  # the positions of tick columns

    def header_rows(self) -> Iterator[list[tuple[str, int]]]:
        """Each row of the header as (text, columns spanned). Short headings sink to the bottom."""
        depth = max(map(len, self.columns))
        padded = [("",) * (depth - len(column)) + column for column in self.columns]
        for level in range(1, depth):
            yield [(path[-1], len(list(same))) for path, same in groupby(column[:level] for column in padded)]
        yield [(column[-1], 1) for column in padded]
