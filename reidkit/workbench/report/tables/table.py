"""A table that shows itself in a notebook and saves itself as CSV, Markdown and LaTeX."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype, is_float, is_integer_dtype, is_scalar

from reidkit.errors import ReidkitError
from reidkit.workbench.files import write_text
from reidkit.workbench.report.provenance import Provenance, provenance_of

from .escaping import html, latex, markdown, one_line, spreadsheet
from .grid import Block, Grid, html_grid, latex_grid, markdown_grid

_NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
# The commands that a table defines for itself when it uses them.
_DEFINITIONS = {
    r"\checkmark": r"\providecommand{\checkmark}{$\surd$}% amssymb has a better one",
    r"\anycharacter": (
        r"\providecommand{\anycharacter}[2]{\ifnum0\ifdefined\Umathchar1\fi\ifdefined\CJKchar1\fi"
        r"\ifcsname u8:\detokenize{#1}\endcsname1\fi>0 #1\else{[}U+#2]\fi}"
        "% A character that the document cannot typeset shows its number. Use XeLaTeX or LuaLaTeX for it."
    ),
}


@dataclass(frozen=True, eq=False)
class Table:
    """A table in every format. Each `to_` method takes a `note`, which is added under the table.

    Attributes:
        title: The caption.
        frame: The numbers at full precision, as they go into the CSV file.
        grids: The same numbers, rounded and laid out for reading.
        notes: The sentences under the table.
        provenance: Where the numbers came from. It is None for a table of a plain DataFrame.
        label: Its label in LaTeX.
        wide: Whether it spans both columns of a page in LaTeX.
        for_journal: Whether its notes are comments in LaTeX.
    """

    title: str
    frame: pd.DataFrame
    grids: Sequence[Grid]
    notes: Sequence[str] = ()
    provenance: Provenance | None = None
    label: str = ""
    wide: bool = False
    for_journal: bool = False

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> Self:
        """Makes a table of any DataFrame.

        Args:
            frame: The cells. The index becomes the first column, unless it merely numbers the rows.
            title: The caption.
            notes: Sentences to put under the table.
        """
        if not isinstance(frame, pd.DataFrame) or frame.columns.empty:
            raise ReidkitError(f"Expected a DataFrame with at least one column, but got {frame!r:.80}.")
        if any(frame.index.names) or not is_integer_dtype(frame.index):
            frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
        columns = [_headings(column) for column in frame.columns]
        sides = ["r" if is_any_real_numeric_dtype(kind) else "l" for kind in frame.dtypes]
        rows = [list(map(_text, row)) for row in frame.itertuples(index=False)]
        flat = frame.set_axis([", ".join(column) for column in columns], axis=1).reset_index(drop=True)
        return cls(title, flat, [Grid(columns, sides, [Block("", rows)])], notes, provenance_of(flat))

    def to_csv(self, note: str = "") -> str:
        """Returns `frame` as CSV, with the note in a column called made_with."""
        frame = self.frame.map(spreadsheet).rename(columns=spreadsheet)
        if note:
            frame.insert(len(frame.columns), "made_with", spreadsheet(note), allow_duplicates=True)
        return frame.to_csv(index=False, lineterminator="\n")

    def to_markdown(self, note: str = "") -> str:
        """Returns the table as Markdown."""
        parts = [f"### {markdown(self.title)}"]
        for grid in self.grids:
            parts += markdown_grid(grid)
        parts += map(markdown, self._all_notes(note))
        return "\n\n".join(parts) + "\n"

    def to_latex(self, note: str = "") -> str:
        """Returns the table as a LaTeX float, which needs the packages booktabs and graphicx."""
        lines = [r"\centering\small", rf"\caption{{{latex(self.title)}}}"]
        if self.label:
            lines.append(rf"\label{{{self.label}}}")
        for grid in self.grids:
            lines += latex_grid(grid)
        for text in self._all_notes(note):
            lines.append(f"% {one_line(text)}" if self.for_journal else rf"\raggedright\scriptsize {latex(text)}\par")
        body = "\n".join(lines)
        name = "table*" if self.wide else "table"
        definitions = [_DEFINITIONS[command] for command in _DEFINITIONS if command in body]
        return "\n".join([_NEEDS, rf"\begin{{{name}}}[tbp]", *definitions, body, rf"\end{{{name}}}", ""])

    def to_html(self, note: str = "") -> str:
        """Returns the table as HTML."""
        # Jupyter and Colab look for mathematics in HTML output, except under these classes.
        lines = [f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html(self.title)}</strong></p>']
        lines += map(html_grid, self.grids)
        for text in self._all_notes(note):
            lines.append(f'<p style="font-size:85%;margin:2px 0;max-width:64em">{html(text)}</p>')
        return "\n".join([*lines, "</div>"])

    def save(self, stem: str | Path, note: str = "") -> list[Path]:
        """Writes the table as CSV, Markdown and LaTeX.

        Args:
            stem: The path of the files, without an extension.
            note: A sentence to add to each.

        Returns:
            The paths of the three files.
        """
        files = {
            Path(f"{stem}.csv"): self.to_csv(note),
            Path(f"{stem}.md"): self.to_markdown(note),
            Path(f"{stem}.tex"): self.to_latex(note),
        }
        for path, text in files.items():
            write_text(path, text)
        return list(files)

    def _all_notes(self, note: str) -> list[str]:
        """Returns the table's notes, the caveats that `note` does not repeat, and `note`."""
        known = self.provenance or Provenance()
        caveats = [sentence for sentence in known.departures + known.doubts if sentence not in note]
        return [text for text in (*self.notes, " ".join(caveats), note) if text]

    _repr_html_ = to_html

    def __repr__(self) -> str:
        """Returns Markdown that can be printed, even to a file in one of Windows' code pages."""
        encoding = sys.stdout.encoding or "utf-8"
        return self.to_markdown().replace("−", "-").encode(encoding, "backslashreplace").decode(encoding)


def _headings(column: object) -> tuple[str, ...]:
    """Returns the headings of a DataFrame's column, outermost first."""
    levels = column if isinstance(column, tuple) else [column]
    return tuple(str(level) for level in levels if level != "") or ("",)


def _text(value: Any) -> str:
    """Writes a cell. A number has two decimals, or three significant figures if it is too small."""
    if is_scalar(value) and pd.isna(value):
        return ""
    if is_float(value):
        return f"{value:.3g}" if 0 < abs(value) < 0.1 else f"{value:.2f}"
    return str(value)
