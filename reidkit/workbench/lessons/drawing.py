"""Fixed layouts, which sliders redraw quickly, and the parts of diagrams. One unit is one inch, and y points up."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import PlaceHolderLayoutEngine
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from numpy.typing import ArrayLike

from reidkit.workbench.report.style import INK, MUTED, Picture
from reidkit.workbench.synthetic.cameras import Camera, Framing, photograph
from reidkit.workbench.synthetic.people import invent_person

Point = tuple[float, float]


def _blank(width: float, height: float) -> Figure:
    fixed = PlaceHolderLayoutEngine(False, False)  # layout="none" would revert to the style's after the first save
    return Picture(figsize=(width, height), layout=fixed)


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """A blank figure whose axes run from (0, 0) to (width, height)."""
    figure = _blank(width, height)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    ax.set_axis_off()
    return figure, ax


def strip(*widths: float, height: float = 2.5, gap: float = 0.3, left: float = 0.3) -> tuple[Figure, list[Axes]]:
    """Axes side by side, with room for a heading of two lines."""
    lefts = np.cumsum([left, *(width + gap for width in widths)])
    across, tall = lefts[-1], height + 1.05
    figure, places = _blank(across, tall), zip(lefts, widths, strict=False)
    return figure, [figure.add_axes((x / across, 0.5 / tall, width / across, height / tall)) for x, width in places]


def heading(ax: Axes, title: str, caption: str = "") -> None:
    ax.set_title(title, y=1, fontsize=10)
    ax.text(0.5, -0.05, caption, transform=ax.transAxes, ha="center", va="top", fontsize=9, color=MUTED)


def pedestrian(
    ax: Axes, at: Point, height: float, infrared: bool, who: int = 2, framing: Framing = "whole", night: bool = False
) -> None:
    """A crop of one of the kit's drawn people, twice as high as wide."""
    camera = Camera("lesson", "near-infrared" if infrared else "visible", night=night)
    picture = photograph(invent_person("lesson", who), camera, f"{who} {framing} {night}", framing, "front")
    (x, y), half = at, height / 2
    extent = x - half / 2, x + half / 2, y - half, y + half
    ax.imshow(picture, extent=extent, aspect="auto", interpolation="lanczos", zorder=3)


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
