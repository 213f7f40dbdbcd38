"""A title, grids and notes as HTML, Markdown or LaTeX."""

from collections.abc import Sequence
from html import escape

from reidkit.workbench.report.tables.escaping import html, latex, latex_comment, markdown
from reidkit.workbench.report.tables.grid import Grid

# Jupyter and Colab look for mathematics in HTML output, except under these classes.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
_CELL = "padding:2px 5px"
_RULE = "1px solid #999"
_NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
_FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def to_html(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    parts = [f'<div class="{_NO_MATHEMATICS}"><p><strong>{escape(title)}</strong></p>', *map(_html_grid, grids)]
    parts += [f'<p style="font-size:85%;margin:2px 0;max-width:64em">{escape(note)}</p>' for note in notes]
    return "\n".join([*parts, "</div>"])


def _sides(grid: Grid, left: str, centre: str, right: str) -> list[str]:
    return [centre if n in grid.centred else right if numeric else left for n, numeric in enumerate(grid.numeric)]


def _html_grid(grid: Grid) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        sides = _sides(grid, "left", "center", "right;white-space:nowrap")
        pairs = zip(texts, sides, strict=True)
        return "".join(f'<{tag} style="{_CELL};text-align:{side}">{html(text)}</{tag}>' for text, side in pairs)

    look = "border-collapse:collapse;table-layout:auto;margin:0 0 8px;font-size:12px;font-variant-numeric:tabular-nums"
    lines = [f'<div style="overflow-x:auto"><table style="{look};border-top:{_RULE};border-bottom:{_RULE}"><thead>']
    *upper, lowest = grid.header_rows()
    for row in upper:
        style = f"{_CELL};text-align:center"
        spans = (f'<th colspan="{span}" style="{style}">{_underlined(text)}</th>' for text, span in row)
        lines.append(f"<tr>{''.join(spans)}</tr>")
    lines.append(f"<tr>{cells('th', [text for text, _ in lowest])}</tr></thead>")
    for block in grid.blocks:
        lines.append(f'<tbody style="border-top:{_RULE}">')
        if block.heading:
            style = "padding:4px 5px;text-align:left;font-style:italic;background:#8882"
            lines.append(f'<tr><td colspan="{len(grid.columns)}" style="{style}">{escape(block.heading)}</td></tr>')
        look = ' style="background:#0072B222"' if block.emphasised else ""
        lines += [*(f"<tr{look}>{cells('td', row)}</tr>" for row in block.rows), "</tbody>"]
    return "\n".join([*lines, "</table></div>"])


def _underlined(text: str) -> str:
    return f'<div style="border-bottom:{_RULE}">{escape(text)}</div>' if text else ""


def to_markdown(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    """Markdown has no spanning cells, so each block is a table of its own, under its heading."""
    parts = [f"### {markdown(title)}"]
    for grid in grids:
        header = [markdown(", ".join(filter(None, column))) for column in grid.columns]
        rule = _sides(grid, ":---", ":---:", "---:")
        for block in grid.blocks:
            rows = [header, rule, *([markdown(text) for text in row] for row in block.rows)]
            parts += [f"*{markdown(block.heading)}*"] if block.heading else []
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join([*parts, *map(markdown, notes)]) + "\n"


def to_latex(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    """A `table` float. A grid wider than the text is scaled down to fit."""
    lines = [_NEEDS, r"\begin{table}[htbp]", r"\centering\footnotesize"]
    lines.append(rf"\caption{{{latex(title)}}}")
    for grid in grids:
        lines += [_FITTED, *_tabular(grid), r"}\par\medskip"]
    lines += [r"\raggedright\scriptsize", *(rf"{latex(note)}\par" for note in notes)]
    return "\n".join([*lines, r"\end{table}", ""])


def to_journal(caption: str, label: str, grid: Grid, comments: Sequence[str], wide: bool) -> str:
    """A float with nothing in it but its caption and its grid."""
    float_name = "table*" if wide else "table"
    lines = [_NEEDS, *map(latex_comment, comments), rf"\begin{{{float_name}}}[t]", r"\centering\small"]
    lines += [rf"\caption{{{latex(caption)}}}", *([rf"\label{{{label}}}"] if label else []), r"\smallskip"]
    lines += [r"\providecommand{\checkmark}{$\surd$}% amssymb has a better one"] if grid.centred else []
    return "\n".join([*lines, _FITTED, *_tabular(grid), "}", rf"\end{{{float_name}}}", ""])


def _tabular(grid: Grid) -> list[str]:
    lines = [rf"\begin{{tabular}}{{{''.join(_sides(grid, 'l', 'c', 'r'))}}}", r"\toprule"]
    *upper, lowest = grid.header_rows()
    for row in upper:
        lines.append(" & ".join(rf"\multicolumn{{{span}}}{{c}}{{{latex(text)}}}" for text, span in row) + r" \\")
        last = 0
        for text, span in row:
            last += span
            lines += [rf"\cmidrule(lr){{{last - span + 1}-{last}}}"] if text else []
    lines.append(" & ".join(latex(text) for text, _ in lowest) + r" \\")
    for block in grid.blocks:
        lines.append(r"\midrule")
        # A line for each sentence, so that a long heading does not stretch the last column.
        for sentence in filter(None, block.heading.replace(". ", ".\n").split("\n")):
            lines.append(rf"\multicolumn{{{len(grid.columns)}}}{{l}}{{\emph{{{latex(sentence)}}}}} \\")
        lines += [" & ".join(map(latex, row)) + r" \\" for row in block.rows]
    return [*lines, r"\bottomrule", r"\end{tabular}%"]
