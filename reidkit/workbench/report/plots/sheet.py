"""A contact sheet of queries and their matches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidkit.errors import ReidkitError
from reidkit.workbench.report.style import HEAT, INK, MUTED, RIGHT, WRONG, panels, plain

# The sheet's unit is an image's width. An image is two units tall, and has a caption under it.
_INCHES = 0.72
_COLUMN = 1.16
_ROW = 2.72
_QUERY_GAP = 0.3


def match_sheet(
    pixels: Sequence[Sequence[np.ndarray] | np.ndarray] | np.ndarray,
    captions: Sequence[Sequence[str]],
    correct: Sequence[Sequence[bool | None]] | None = None,
    heat: Sequence[Any] | np.ndarray | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draws your own images as rows of matches. Each argument is indexed [row][column], and column 0 is the query.

    Args:
        pixels: uint8 images (H, W, 3). Rows may differ in length.
        captions: Up to two lines of about twelve characters under each image.
        correct: True gives a tick and a solid frame, False a cross and a dashed frame, and None neither.
        heat: Maps (h, w) of any size and range, which are laid over the images. None leaves an image as it is.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The figure.
    """
    lengths = [len(row) for row in pixels]
    if not lengths or min(lengths) == 0:
        raise ReidkitError("A match sheet needs at least one row, and a query image in each.")
    for name, given in {"captions": captions, "correct": correct, "heat": heat}.items():
        found = lengths if given is None else [len(row) for row in given]
        if found != lengths:
            raise ReidkitError(f"`{name}` needs one entry per image, in rows of {lengths}, but has rows of {found}.")
    width, height = sheet_inches(len(lengths), max(lengths))
    figure, (ax,) = panels(ax, 1, (width, height))
    lefts = [0, *(_QUERY_GAP + column * _COLUMN for column in range(1, max(lengths)))]
    ax.text(0.5, -0.12, "Query", ha="center", fontsize=8, fontweight="bold")
    for rank, left in enumerate(lefts[1:], start=1):
        ax.text(left + 0.5, -0.12, f"Rank {rank}", ha="center", fontsize=8)
    for row, images in enumerate(pixels):
        top = row * _ROW
        for column, image in enumerate(images):
            left = lefts[column]
            extent = (left, left + 1, top + 2, top)
            ax.imshow(image, extent=extent)
            if heat is not None and heat[row][column] is not None:
                ax.imshow(heat[row][column], extent=extent, cmap=HEAT, alpha=0.5, interpolation="bilinear")
            ax.text(left + 0.5, top + 2.09, plain(captions[row][column]), ha="center", va="top", fontsize=7, color=INK)
            _frame(ax, left, top, None if correct is None else correct[row][column])
    ax.set(xlim=(-0.08, width / _INCHES - 0.08), ylim=(height / _INCHES - 0.4, -0.4))
    ax.set_axis_off()
    return figure


def sheet_inches(rows: int, columns: int) -> tuple[float, float]:
    """Returns the width and height of a sheet."""
    return (columns * _COLUMN + _QUERY_GAP) * _INCHES, (rows * _ROW + 0.4) * _INCHES


def _frame(ax: Axes, left: float, top: float, correct: bool | None) -> None:
    """Frames one image, and marks it with a tick or a cross if it is known to be right or wrong."""
    if correct is None:
        ax.add_patch(Rectangle((left, top), 1, 2, fill=False, edgecolor=MUTED, linewidth=0.6))
        return
    colour, dashes, sign = (RIGHT, "-", "✓") if correct else (WRONG, "--", "✗")
    ax.add_patch(Rectangle((left, top), 1, 2, fill=False, edgecolor=colour, linewidth=2.2, linestyle=dashes))
    badge = {"boxstyle": "square,pad=0.15", "facecolor": colour, "linewidth": 0}
    ax.text(left + 0.04, top + 0.04, sign, va="top", color="white", fontsize=9, fontweight="bold", bbox=badge)
