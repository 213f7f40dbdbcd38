"""A contact sheet of queries and their matches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidkit.errors import ReidkitError
from reidkit.workbench.report.style import HEAT, INK, MUTED, RIGHT, WRONG, panels, plain

# The sheet's unit is a picture's width. Pictures are twice as tall, with a caption underneath.
_COLUMN, _ROW, _QUERY_GAP, _INCHES = 1.16, 2.72, 0.3, 0.72


def match_sheet(
    pixels: Sequence[Sequence[np.ndarray] | np.ndarray] | np.ndarray,
    captions: Sequence[Sequence[str]],
    correct: Sequence[Sequence[bool | None]] | None = None,
    heat: Sequence[Any] | np.ndarray | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A contact sheet. Every argument is indexed [row][column], and column 0 is the row's query.

    pixels: uint8 pictures (H, W, 3). Rows may differ in length.
    captions: up to two lines of about twelve characters under each picture.
    correct: True gives a tick and a solid frame, False a cross and a dashed one, None (as for the query) neither.
    heat: maps (h, w) of any size and range, laid over the pictures. None leaves a picture as it is.
    """
    shape = [len(row) for row in pixels]
    if not shape or min(shape) == 0:
        raise ReidkitError("A match sheet needs at least one row, and a query picture in each.")
    for name, given in (("captions", captions), ("correct", correct), ("heat", heat)):
        if given is not None and (found := [len(row) for row in given]) != shape:
            raise ReidkitError(f"`{name}` needs one entry per picture, in rows of {shape}, but has rows of {found}.")
    size = sheet_inches(len(shape), max(shape))
    figure, (ax,) = panels(ax, 1, size)
    for column in range(max(shape)):
        heading = f"Rank {column}" if column else "Query"
        ax.text(_left(column) + 0.5, -0.12, heading, ha="center", fontsize=8, fontweight="normal" if column else "bold")
    for row, pictures in enumerate(pixels):
        for column, picture in enumerate(pictures):
            left, top = _left(column), row * _ROW
            extent = (left, left + 1, top + 2, top)
            ax.imshow(picture, extent=extent)
            if heat is not None and heat[row][column] is not None:
                ax.imshow(heat[row][column], extent=extent, cmap=HEAT, alpha=0.5, interpolation="bilinear")
            ax.text(left + 0.5, top + 2.09, plain(captions[row][column]), ha="center", va="top", fontsize=7, color=INK)
            _frame(ax, left, top, None if correct is None else correct[row][column])
    ax.set(xlim=(-0.08, size[0] / _INCHES - 0.08), ylim=(size[1] / _INCHES - 0.4, -0.4))
    ax.set_axis_off()
    return figure


def sheet_inches(rows: int, columns: int) -> tuple[float, float]:
    return (columns * _COLUMN + _QUERY_GAP) * _INCHES, (rows * _ROW + 0.4) * _INCHES


def _left(column: int) -> float:
    return column * _COLUMN + (_QUERY_GAP if column else 0)


def _frame(ax: Axes, left: float, top: float, correct: bool | None) -> None:
    if correct is None:
        ax.add_patch(Rectangle((left, top), 1, 2, fill=False, edgecolor=MUTED, linewidth=0.6))
        return
    colour, dashes, sign = (RIGHT, "-", "✓") if correct else (WRONG, "--", "✗")
    ax.add_patch(Rectangle((left, top), 1, 2, fill=False, edgecolor=colour, linewidth=2.2, linestyle=dashes))
    badge = {"boxstyle": "square,pad=0.15", "facecolor": colour, "linewidth": 0}
    ax.text(left + 0.04, top + 0.04, sign, va="top", color="white", fontsize=9, fontweight="bold", bbox=badge)
