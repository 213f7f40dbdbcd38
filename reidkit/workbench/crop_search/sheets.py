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

ROWS = 8  # on one page
RANKS = 10
THUMBNAIL = (128, 64)
LETTERS = 13  # in a caption's line


def sheet_pages(queries: Crops, gallery: Crops, nearest: Nearest, cut: float | None, source: str) -> dict[str, bytes]:
    """Draws PNG files, by name.

    Matches at or under the threshold `cut` are faded. `source` names the run.
    """
    pages = {}
    shown = min(len(queries), ROWS * PAGES)
    for name, first in zip(SHEETS, range(0, shown, ROWS), strict=False):
        rows = range(first, min(first + ROWS, shown))
        images, captions = zip(*(_row(queries, gallery, nearest, row, cut) for row in rows), strict=True)
        figure = match_sheet(images, captions)
        note = f"{source}\nQueries {first + 1} to {rows.stop} of {len(queries):,}. matches.csv has them all."
        if cut is not None:
            note += f"\nFaded: not above the threshold, {cut:.4f}."
        figure.text(0.01, 0, plain(note), va="top", fontsize=8, color=MUTED)
        content = BytesIO()
        figure.savefig(content, format="png", dpi=110, bbox_inches="tight", facecolor="white")
        pages[name] = content.getvalue()
    return pages


def _row(
    queries: Crops, gallery: Crops, nearest: Nearest, row: int, cut: float | None
) -> tuple[list[np.ndarray], list[str]]:
    """Returns the thumbnails and the captions of one query and its matches."""
    query = queries.paths[row]
    similarities = nearest.similarities[row, :RANKS]
    threshold = -np.inf if cut is None else cut
    images = [prepare(query, THUMBNAIL)]
    captions = [short_name(queries, query) + ("\n" if similarities[0] > threshold else "\nno match")]
    for match, similarity in zip(nearest.matches[row], similarities, strict=False):
        image = prepare(gallery.paths[match], THUMBNAIL)
        images.append(image if similarity > threshold else image // 3 + 170)
        captions.append(f"{short_name(gallery, gallery.paths[match])}\n{similarity:.3f}")
    return images, captions


def short_name(crops: Crops, path: Path) -> str:
    """Returns the end of the name, without its extension, and with "?" for each letter that the font lacks."""
    name = crops.name(path.with_suffix(""))
    if len(name) > LETTERS:
        name = f"…{name[1 - LETTERS :]}"
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return "".join(letter if letter.isprintable() and font.get_char_index(ord(letter)) else "?" for letter in name)
