"""A table that shows itself in a notebook and saves itself as CSV, Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pandas.api.types import is_bool_dtype, is_float, is_numeric_dtype, is_scalar

from reidkit.errors import ReidkitError
from reidkit.workbench.files import write_text
from reidkit.workbench.report.provenance import Provenance, provenance_of
from reidkit.workbench.report.tables import formats
from reidkit.workbench.report.tables.escaping import spreadsheet
from reidkit.workbench.report.tables.grid import Block, Grid


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    title: str
    frame: pd.DataFrame  # the numbers at full precision, as they go into the CSV file
    grids: Sequence[Grid]  # the same, rounded and laid out for reading
    notes: Sequence[str] = ()
    provenance: Provenance | None = None

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> Self:
        """A table of any DataFrame. Its index becomes the first column, unless it merely numbers the rows."""
        if not isinstance(frame, pd.DataFrame) or frame.columns.empty:
            raise ReidkitError(f"Expected a DataFrame with at least one column, but got {frame!r:.80}.")
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
        columns = [tuple(filter(None, map(str, c if isinstance(c, tuple) else (c,)))) or ("",) for c in frame.columns]
        numeric = [is_numeric_dtype(kind) and not is_bool_dtype(kind) for kind in frame.dtypes]
        rows = [[_text(value) for value in row] for row in frame.itertuples(index=False)]
        flat = frame.set_axis([", ".join(column) for column in columns], axis=1).reset_index(drop=True)
        return cls(title, flat, [Grid(columns, numeric, [Block("", rows)])], notes, provenance_of(frame))

    def to_csv(self, note: str = "") -> str:
        frame = self.frame.map(spreadsheet).rename(columns=spreadsheet)
        if note:
            frame.insert(len(frame.columns), "made_with", spreadsheet(note), allow_duplicates=True)
        return frame.to_csv(index=False, lineterminator="\n")

    def to_markdown(self, note: str = "") -> str:
        return formats.to_markdown(self.title, self.grids, self._notes(note))

    def to_latex(self, note: str = "") -> str:
        return formats.to_latex(self.title, self.grids, self._notes(note))

    def to_html(self, note: str = "") -> str:
        return formats.to_html(self.title, self.grids, self._notes(note))

    def save(self, stem: str | Path, note: str = "") -> list[Path]:
        """Write `stem`.csv, `stem`.md and `stem`.tex, each carrying `note`, which names the data and scale."""
        texts = {"csv": self.to_csv(note), "md": self.to_markdown(note), "tex": self.to_latex(note)}
        files = {Path(f"{stem}.{suffix}"): text for suffix, text in texts.items()}
        for path, text in files.items():
            write_text(path, text)
        return list(files)

    def _notes(self, note: str) -> list[str]:
        return [*self.notes, note] if note else list(self.notes)

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return self.to_markdown()


def _text(value: Any) -> str:
    """Two decimals, or three significant figures for a number too small for that."""
    if is_scalar(value) and pd.isna(value):
        return ""
    if is_float(value):
        return f"{value:.3g}" if 0 < abs(value) < 0.1 else f"{value:.2f}"
    return str(value)
