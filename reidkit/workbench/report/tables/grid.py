"""A table's text, laid out in a grid, and that grid as HTML, Markdown or LaTeX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from .escaping import html, latex, markdown

_RULE = "1px solid #999"
_TABLE_STYLE = (
    "border-collapse:collapse;table-layout:auto;margin:0 0 8px;font-size:12px;"
    f"font-variant-numeric:tabular-nums;border-top:{_RULE};border-bottom:{_RULE}"
)
_HEADING_STYLE = "padding:4px 5px;text-align:left;font-style:italic;background:#8882"
_HTML_SIDES = {"l": "left", "c": "center", "r": "right;white-space:nowrap"}
_MARKDOWN_SIDES = {"l": ":---", "c": ":---:", "r": "---:"}
_FITTED = r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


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
        """Yields each row of the header but the lowest, as (text, number of columns spanned)."""
        depth = max(map(len, self.columns))
        padded = [("",) * (depth - len(column)) + column for column in self.columns]
        for level in range(1, depth):
            paths = (column[:level] for column in padded)
            yield [(path[-1], len(list(same))) for path, same in groupby(paths)]

    @property
    def lowest_row(self) -> list[str]:
        """The heading just above each column."""
        return [column[-1] for column in self.columns]


def html_grid(grid: Grid) -> str:
    """Returns one grid as a table that scrolls sideways if it must."""

    def cells(tag: str, texts: Sequence[str]) -> str:
        """Returns the cells of one row."""
        return "".join(
            f'<{tag} style="padding:2px 5px;text-align:{_HTML_SIDES[side]}">{html(text)}</{tag}>'
            for text, side in zip(texts, grid.sides, strict=True)
        )

    lines = [f'<div style="overflow-x:auto"><table style="{_TABLE_STYLE}"><thead>']
    for spans in grid.spanning_rows():
        lines.append("<tr>")
        for text, span in spans:
            heading = f'<div style="border-bottom:{_RULE}">{html(text)}</div>' if text else ""
            lines.append(f'<th colspan="{span}" style="padding:2px 5px;text-align:center">{heading}</th>')
        lines.append("</tr>")
    lines.append(f"<tr>{cells('th', grid.lowest_row)}</tr></thead>")
    for block in grid.blocks:
        lines.append(f'<tbody style="border-top:{_RULE}">')
        if block.heading:
            heading = html(block.heading)
            lines.append(f'<tr><td colspan="{len(grid.sides)}" style="{_HEADING_STYLE}">{heading}</td></tr>')
        style = ' style="background:#0072B222"' if block.emphasised else ""
        lines += [f"<tr{style}>{cells('td', row)}</tr>" for row in block.rows]
        lines.append("</tbody>")
    return "\n".join([*lines, "</table></div>"])


def markdown_grid(grid: Grid) -> Iterator[str]:
    """Yields one grid's paragraphs. Markdown has no spanning cells, so each block is a table of its own."""
    header = [", ".join(map(markdown, filter(None, column))) for column in grid.columns]
    rule = [_MARKDOWN_SIDES[side] for side in grid.sides]
    for block in grid.blocks:
        if block.heading:
            yield f"*{markdown(block.heading)}*"
        rows: list = [header, rule, *(map(markdown, row) for row in block.rows)]
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def latex_grid(grid: Grid) -> list[str]:
    """Returns the lines of one grid, scaled to fit the text."""
    lines = [_FITTED, rf"\begin{{tabular}}{{{''.join(grid.sides)}}}", r"\toprule"]
    for spans in grid.spanning_rows():
        lines.append(" & ".join(rf"\multicolumn{{{span}}}{{c}}{{{latex(text)}}}" for text, span in spans) + r" \\")
        first = 1
        for text, span in spans:
            if text:
                lines.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
            first += span
    lines.append(" & ".join(map(latex, grid.lowest_row)) + r" \\")
    for block in grid.blocks:
        lines.append(r"\midrule")
        # A line for each sentence, so that a long heading does not stretch the last column.
        for sentence in block.heading.replace(". ", ".\n").splitlines():
            lines.append(rf"\multicolumn{{{len(grid.sides)}}}{{l}}{{\emph{{{latex(sentence)}}}}} \\")
        lines += [" & ".join(map(latex, row)) + r" \\" for row in block.rows]
    return [*lines, r"\bottomrule", r"\end{tabular}}\par\smallskip"]
