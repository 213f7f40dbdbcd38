"""What a search returns: a summary, the table of matches, and contact sheets of the first queries' first matches."""

import re
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import font_manager

from reidkit.workbench.data import prepare
from reidkit.workbench.data.crops import Crops
from reidkit.workbench.data.facts import set_facts
from reidkit.workbench.data.findings import some
from reidkit.workbench.data.folders import printable
from reidkit.workbench.report.plots import match_sheet
from reidkit.workbench.report.style import MUTED, plain
from reidkit.workbench.report.tables.escaping import spreadsheet
from reidkit.workbench.runs import Run

from .nearest import Nearest
from .out_folder import PAGES, RECORD, SHEETS
from .threshold import Threshold

ROWS = 8  # on one page
RANKS = 10
THUMBNAIL = (128, 64)
LETTERS = 13  # in a caption's line


@dataclass(frozen=True, eq=False)
class SearchResult:
    """What `rk.search` found. Printing it gives a summary."""

    matches: pd.DataFrame  # query, rank, match, similarity and, given a threshold, answer
    csv: Path
    sheets: list[Path]
    threshold: Threshold | None
    ignored: list[str]  # what the folders hold besides images, each with the reason
    gallery_size: int
    run: Run

    @property
    def unmatched(self) -> list[str]:
        """The queries with nothing above the threshold. Empty if none was set."""
        best = self.matches[self.matches["rank"] == 1]
        return [] if self.threshold is None else best.loc[best["answer"] == "no match", "query"].tolist()

    def __repr__(self) -> str:
        queries = self.matches["query"].nunique()
        ranks = self.matches["rank"].max()
        lines = [f"Queries: {queries:,}. Gallery images: {self.gallery_size:,}. {provenance(self.run)}"]
        if set_facts(self.run.record["data"]).generated:
            lines.append("This run has seen only drawn people, so expect poor rankings of photographs.")
        if self.run.record["collapsed"]:
            lines.append("This run's features collapsed in training, so its rankings mean little.")
        if self.threshold is None:
            lines.append("No threshold was set, so every query has a rank 1, even if its person is not in the gallery.")
        else:
            lines.append(self.threshold.explanation(self.gallery_size))
            names = f": {some([repr(name) for name in self.unmatched])}" if self.unmatched else ""
            lines.append(f"No match for {len(self.unmatched):,} of {queries:,} queries{names}.")
        if self.ignored:
            lines.append(f"Not searched: {some(self.ignored)}. {RECORD} lists them all.")
        shown = min(queries, ROWS * len(self.sheets))
        lines.append(
            f"Matches: {printable(self.csv)}\n"
            f"Contact sheet, beside it: {', '.join(sheet.name for sheet in self.sheets)} "
            f"(the first {shown} of {queries:,} queries, to rank {min(ranks, RANKS)})"
        )
        return "\n".join(lines)


def provenance(run: Run) -> str:
    """Says which run made the ranking."""
    return f"Run {run.key}: {run.record['method']} trained on {run.record['data']}, {run.record['scale']} scale."


def match_table(queries: Crops, gallery: Crops, nearest: Nearest, cut: float | None) -> pd.DataFrame:
    """Returns a row for each query and rank. With a threshold `cut`, each row has an answer too."""
    count, top = nearest.matches.shape
    table = pd.DataFrame(
        {
            "query": np.repeat(np.array(queries.names, object), top),
            "rank": np.tile(np.arange(1, top + 1), count),
            "match": np.array(gallery.names, object)[nearest.matches.ravel()],
            "similarity": nearest.similarities.ravel(),
        }
    )
    return table if cut is None else table.assign(answer=np.where(table["similarity"] > cut, "match", "no match"))


def as_csv(table: pd.DataFrame) -> bytes:
    """Writes the table as CSV. Excel needs a byte-order mark to read UTF-8, so text that is not ASCII gets one."""
    names = {column: table[column].map(_as_text) for column in ("query", "match")}
    text = table.assign(**names).to_csv(index=False, float_format="%.6f", lineterminator="\r\n")
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_text(name: str) -> object:
    """Keeps a spreadsheet from taking a name for a formula or, like 007 and 3/12, for a number or a date."""
    return f"'{name}" if re.fullmatch(r"\d[\d.,:/eE%-]*", name) else spreadsheet(name)


def sheet_pages(queries: Crops, gallery: Crops, nearest: Nearest, cut: float | None, source: str) -> dict[str, bytes]:
    """Draws PNG files, by name.

    Matches at or under the threshold `cut` are faded. `source` names the run.
    """
    pages = {}
    threshold = -np.inf if cut is None else cut
    shown = min(len(queries), ROWS * PAGES)
    for name, first in zip(SHEETS, range(0, shown, ROWS), strict=False):
        rows = range(first, min(first + ROWS, shown))
        images = []
        captions = []
        for row in rows:
            query = queries.paths[row]
            similarities = nearest.similarities[row, :RANKS]
            images.append([prepare(query, THUMBNAIL)])
            captions.append([short_name(queries, query) + ("\n" if similarities[0] > threshold else "\nno match")])
            for match, similarity in zip(nearest.matches[row], similarities, strict=False):
                image = prepare(gallery.paths[match], THUMBNAIL)
                images[-1].append(image if similarity > threshold else image // 3 + 170)
                captions[-1].append(f"{short_name(gallery, gallery.paths[match])}\n{similarity:.3f}")
        figure = match_sheet(images, captions)
        note = f"{source}\nQueries {first + 1} to {rows.stop} of {len(queries):,}. matches.csv has them all."
        if cut is not None:
            note += f"\nFaded: not above the threshold, {cut:.4f}."
        figure.text(0.01, 0, plain(note), va="top", fontsize=8, color=MUTED)
        content = BytesIO()
        figure.savefig(content, format="png", dpi=110, bbox_inches="tight", facecolor="white")
        pages[name] = content.getvalue()
    return pages


def short_name(crops: Crops, path: Path) -> str:
    """Returns the end of the name, without its extension, and with "?" for each letter that the font lacks."""
    name = crops.name(path.with_suffix(""))
    if len(name) > LETTERS:
        name = f"…{name[1 - LETTERS :]}"
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return "".join(letter if letter.isprintable() and font.get_char_index(ord(letter)) else "?" for letter in name)
