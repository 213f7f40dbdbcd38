"""Boxes, arrows and labels for diagrams. One unit is one inch, and y points up."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import PlaceHolderLayoutEngine
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from numpy.typing import ArrayLike

from reidkit.report.style import INK, MUTED, Picture

Point = tuple[float, float]


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """A blank figure whose axes run from (0, 0) to (width, height)."""
    fixed = PlaceHolderLayoutEngine(False, False)  # layout="none" would revert to the style's after the first save
    figure = Picture(figsize=(width, height), layout=fixed)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    ax.set_axis_off()
    return figure, ax


def tint(colour: str, strength: float = 0.15) -> tuple[float, float, float]:
    """`colour` mixed with white."""
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return red, green, blue


def label(ax: Axes, at: Point, text: str, **style: Any) -> None:
    """Text centred on `at`."""
    look: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9.5, "color": INK, "zorder": 4}
    ax.text(*at, text, **look | style)


def dots(ax: Axes, points: ArrayLike, **style: Any) -> None:
    """Markers at one point (2,) or at several (N, 2)."""
    x, y = np.asarray(points).T
    ax.scatter(x, y, **style)


def box(ax: Axes, centre: Point, size: Point, text: str = "", colour: str = MUTED, **style: Any) -> None:
    """A rounded, tinted box. `style` goes to the patch, as in linestyle="--" or fill=False."""
    corner = (centre[0] - size[0] / 2, centre[1] - size[1] / 2)
    look: dict[str, Any] = {"facecolor": tint(colour), "edgecolor": colour, "linewidth": 1.2, "zorder": 2} | style
    ax.add_patch(FancyBboxPatch(corner, *size, boxstyle="round,pad=0,rounding_size=0.06", **look))
    label(ax, centre, text)


def arrow(ax: Axes, *points: Point, colour: str = MUTED, **style: Any) -> None:
    """Straight segments through `points`, with a head on the last."""
    for start, end in pairwise(points):
        look: dict[str, Any] = {
            "arrowstyle": "-|>" if end == points[-1] else "-",
            "linewidth": 1.2,
            "zorder": 3,
        } | style
        ax.add_patch(FancyArrowPatch(start, end, color=colour, mutation_scale=11, shrinkA=0, shrinkB=0, **look))
