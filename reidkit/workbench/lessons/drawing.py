"""Fixed layouts, which sliders redraw quickly. One unit is one inch, and y points up."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import PlaceHolderLayoutEngine
from matplotlib.text import Text

from reidkit.workbench.report.style import INK, MUTED, Picture

Point = tuple[float, float]


def _blank(width: float, height: float) -> Figure:
    """Makes a figure whose axes stay where they are put."""
    # With layout="none", the figure would take the style's automatic layout after its first save.
    return Picture(figsize=(width, height), layout=PlaceHolderLayoutEngine(False, False))


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """Makes a blank figure whose axes run from (0, 0) to (width, height)."""
    figure = _blank(width, height)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    ax.set_axis_off()
    return figure, ax


def strip(*widths: float, height: float = 2.5, gap: float = 0.3, left: float = 0.3) -> tuple[Figure, list[Axes]]:
    """Makes axes of these widths side by side, with room above them for a heading of two lines."""
    across = left + sum(widths) + gap * len(widths)
    tall = height + 1.05
    figure = _blank(across, tall)
    for width in widths:
        figure.add_axes((left / across, 0.5 / tall, width / across, height / tall))
        left += width + gap
    return figure, figure.axes


def heading(ax: Axes, title: str, caption: str = "") -> None:
    """Writes a title above the axes and a caption below them."""
    ax.set_title(title, y=1, fontsize=10)
    ax.text(0.5, -0.05, caption, transform=ax.transAxes, ha="center", va="top", fontsize=9, color=MUTED)


def label(ax: Axes, at: Point, text: str, **style: Any) -> Text:
    """Writes text centred on `at`."""
    usual: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9.5, "color": INK, "zorder": 4}
    return ax.text(*at, text, **usual | style)
