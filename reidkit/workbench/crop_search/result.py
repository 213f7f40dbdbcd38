"""What a search returns, and the table of matches."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from reidkit.workbench.crop_search import sheets
from reidkit.workbench.crop_search.nearest import Nearest
from reidkit.workbench.crop_search.out_folder import RECORD
from reidkit.workbench.crop_search.threshold import Threshold
from reidkit.workbench.data.crops import Crops
from reidkit.workbench.data.findings import some
from reidkit.workbench.data.folders import printable
from reidkit.workbench.report.tables.escaping import spreadsheet
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.set_facts import set_facts


@dataclass(frozen=True, eq=False, repr=False)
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
        shown = min(queries, sheets.ROWS * len(self.sheets))
        lines.append(
            f"Matches: {printable(self.csv)}\n"
            f"Contact sheet, beside it: {', '.join(sheet.name for sheet in self.sheets)} "
            f"(the first {shown} of {queries:,} queries, to rank {min(ranks, sheets.RANKS)})"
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
