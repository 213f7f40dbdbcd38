"""A title, grids and notes as HTML, Markdown or LaTeX."""

from collections.abc import Sequence

from reidkit.workbench.report.tables.escaping import html, latex, markdown, one_line
from reidkit.workbench.report.tables.grid import Grid

_RULE = "1px solid #999"
_TABLE_STYLE = (
    "border-collapse:collapse;table-layout:auto;margin:0 0 8px;font-size:12px;"
    f"font-variant-numeric:tabular-nums;border-top:{_RULE};border-bottom:{_RULE}"
)
_HEADING_STYLE = "padding:4px 5px;text-align:left;font-style:italic;background:#8882"
_HTML_SIDES = {"l": "left", "c": "center", "r": "right;white-space:nowrap"}
_MARKDOWN_SIDES = {"l": ":---", "c": ":---:", "r": "---:"}
_NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
_FITTED = r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
# The commands that a table defines for itself when it uses them.
_DEFINITIONS = {
    r"\checkmark": r"\providecommand{\checkmark}{$\surd$}% amssymb has a better one",
    r"\anycharacter": (
        r"\providecommand{\anycharacter}[2]{\ifnum0\ifdefined\Umathchar1\fi\ifdefined\CJKchar1\fi"
        r"\ifcsname u8:\detokenize{#1}\endcsname1\fi>0 #1\else{[}U+#2]\fi}"
        "% A character that the document cannot typeset shows its number. Use XeLaTeX or LuaLaTeX for it."
    ),
}


def to_html(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    """Return a `div` with the title, a table for each grid, and the notes."""
    # Jupyter and Colab look for mathematics in HTML output, except under these classes.
    lines = [f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html(title)}</strong></p>']
    lines += map(_html_grid, grids)
    lines += [f'<p style="font-size:85%;margin:2px 0;max-width:64em">{html(note)}</p>' for note in notes]
    return "\n".join([*lines, "</div>"])


def _html_grid(grid: Grid) -> str:
    """Return one grid as a table that scrolls sideways if it must."""

    def cells(tag: str, texts: Sequence[str]) -> str:
        """Return the cells of one row."""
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


def to_markdown(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    """Return Markdown. It has no spanning cells, so each block is a table of its own."""
    parts = [f"### {markdown(title)}"]
    for grid in grids:
        header = [", ".join(map(markdown, filter(None, column))) for column in grid.columns]
        rule = [_MARKDOWN_SIDES[side] for side in grid.sides]
        for block in grid.blocks:
            if block.heading:
                parts.append(f"*{markdown(block.heading)}*")
            rows = [header, rule, *(list(map(markdown, row)) for row in block.rows)]
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join([*parts, *map(markdown, notes)]) + "\n"


def to_latex(title: str, grids: Sequence[Grid], notes: Sequence[str], label: str, wide: bool, for_journal: bool) -> str:
    """Return a float. For a journal, the notes are comments, and only the caption and grid are typeset."""
    lines = [r"\centering\small", rf"\caption{{{latex(title)}}}"]
    if label:
        lines.append(rf"\label{{{label}}}")
    for grid in grids:
        lines += _tabular(grid)
    for note in notes:
        lines.append(f"% {one_line(note)}" if for_journal else rf"\raggedright\scriptsize {latex(note)}\par")
    body = "\n".join(lines)
    name = "table*" if wide else "table"
    definitions = [_DEFINITIONS[command] for command in _DEFINITIONS if command in body]
    return "\n".join([_NEEDS, rf"\begin{{{name}}}[tbp]", *definitions, body, rf"\end{{{name}}}", ""])


def _tabular(grid: Grid) -> list[str]:
    """Return the lines of one grid, scaled to fit the text."""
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
