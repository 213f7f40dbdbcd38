"""The people, boxes and arrows of which the diagrams are made."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from reidkit.workbench.lessons.drawing import Point, label
from reidkit.workbench.report.style import MUTED
from reidkit.workbench.synthetic.cameras import Camera, Framing, photograph
from reidkit.workbench.synthetic.people import invent_person


def pedestrian(
    ax: Axes, at: Point, height: float, infrared: bool, who: int = 2, framing: Framing = "whole", night: bool = False
) -> None:
    """Draws a crop of one generated person, centred on `at` and twice as high as it is wide."""
    camera = Camera("lesson", "near-infrared" if infrared else "visible", night=night)
    image = photograph(invent_person("lesson", who), camera, f"{who} {framing} {night}", framing, "front")
    x, y = at
    extent = x - height / 4, x + height / 4, y - height / 2, y + height / 2
    ax.imshow(image, extent=extent, aspect="auto", interpolation="lanczos", zorder=3)


def tint(colour: str, strength: float = 0.15) -> np.ndarray:
    """Mixes a colour with white, and returns its red, green and blue."""
    return 1 - strength * (1 - np.array(to_rgb(colour)))


def box(ax: Axes, centre: Point, size: Point, text: str = "", colour: str = MUTED, **style: Any) -> None:
    """Draws a rounded, tinted box. `style` goes to the patch, as in linestyle="--" or fill=False."""
    corner = (centre[0] - size[0] / 2, centre[1] - size[1] / 2)
    usual: dict[str, Any] = {"facecolor": tint(colour), "edgecolor": colour, "linewidth": 1.2, "zorder": 2}
    ax.add_patch(FancyBboxPatch(corner, *size, boxstyle="round,pad=0,rounding_size=0.06", **usual | style))
    label(ax, centre, text)


def arrow(ax: Axes, *points: Point, colour: str = MUTED, **style: Any) -> None:
    """Draws straight segments through `points`, with an arrowhead on the last segment."""
    for start, end in pairwise(points):
        head = "-|>" if end == points[-1] else "-"
        usual: dict[str, Any] = {"arrowstyle": head, "linewidth": 1.2, "zorder": 3, "mutation_scale": 11}
        ax.add_patch(FancyArrowPatch(start, end, color=colour, shrinkA=0, shrinkB=0, **usual | style))


def dots(ax: Axes, points: np.ndarray, **style: Any) -> None:
    """Draws markers at one point (2,) or at several (N, 2)."""
    ax.scatter(*points.T, **style)
