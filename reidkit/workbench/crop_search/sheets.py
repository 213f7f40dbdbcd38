"""The contact sheet: the first queries beside their first matches, a page at a time."""

from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib import font_manager

from reidkit.workbench.crop_search.nearest import Nearest
from reidkit.workbench.crop_search.out_folder import PAGES, SHEETS
from reidkit.workbench.data import prepare
from reidkit.workbench.data.crops import Crops
from reidkit.workbench.report.plots import match_sheet
from reidkit.workbench.report.style import MUTED, plain

ROWS, RANKS = 8, 10  # on one page
THUMBNAIL = (128, 64)
LETTERS = 13  # in a caption's line


def sheet_pages(queries: Crops, gallery: Crops, nearest: Nearest, cut: float | None, source: str) -> dict[str, bytes]:
    """PNG files by name. Matches at or under the threshold `cut` are faded. `source` says which run ranked them."""
    pages, shown = {}, min(len(queries), ROWS * PAGES)
    for name, first in zip(SHEETS, range(0, shown, ROWS), strict=False):
        rows = range(first, min(first + ROWS, shown))
        pictures, captions = zip(*(_row(queries, gallery, nearest, row, cut) for row in rows), strict=True)
        figure = match_sheet(pictures, captions)
        note = [source, f"Queries {first + 1} to {rows.stop} of {len(queries):,}. matches.csv has them all."]
        note += [] if cut is None else [f"Faded: not above the threshold, {cut:.4f}."]
        figure.text(0.01, 0, plain("\n".join(note)), va="top", fontsize=8, color=MUTED)
        figure.savefig(content := BytesIO(), format="png", dpi=110, bbox_inches="tight", facecolor="white")
        pages[name] = content.getvalue()
    return pages


def _row(
    queries: Crops, gallery: Crops, nearest: Nearest, row: int, cut: float | None
) -> tuple[list[np.ndarray], list[str]]:
    query, similarities = queries.paths[row], nearest.similarities[row, :RANKS]
    answer = "no match" if cut is not None and similarities[0] <= cut else ""
    pictures, captions = [prepare(query, THUMBNAIL)], [f"{short_name(queries, query)}\n{answer}"]
    for match, similarity in zip(nearest.matches[row], similarities, strict=False):
        picture = prepare(gallery.paths[match], THUMBNAIL)
        pictures.append(picture // 3 + 170 if cut is not None and similarity <= cut else picture)
        captions.append(f"{short_name(gallery, gallery.paths[match])}\n{similarity:.3f}")
    return pictures, captions


def short_name(crops: Crops, path: Path) -> str:
    """The end of the name, without its extension, and with "?" for each letter that the font lacks."""
    name = crops.name(path.with_suffix(""))
    name = name if len(name) <= LETTERS else f"…{name[1 - LETTERS :]}"
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return "".join(letter if letter.isprintable() and font.get_char_index(ord(letter)) else "?" for letter in name)
