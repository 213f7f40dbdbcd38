"""One look for every figure.

The colours are Okabe and Ito's, which colour-blind readers can tell apart. Marks also differ in shape or dashes.
"""

from collections.abc import Sequence
from io import BytesIO
from math import ceil
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P")
DASHES = ("-", "--", "-.", ":")
VISIBLE = "#0072B2"
INFRARED = "#E69F00"
RIGHT = "#009E73"
WRONG = "#D55E00"
INK = "#222222"
MUTED = "#666666"
HEAT = "magma"

Panels = Axes | Sequence[Axes] | np.ndarray | None

_ON_TOP_OF_SEABORN: dict[str, Any] = {
    "axes.edgecolor": MUTED,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.figsize": (6, 3.6),
    "grid.color": "#E8E8E8",
    "image.cmap": "viridis",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "patch.edgecolor": INK,  # seaborn's white would hide the arrows of diagrams
    "patch.force_edgecolor": False,
    "pdf.fonttype": 42,
}


def use_style() -> None:
    """Gives every later matplotlib figure reidkit's seaborn theme. `rk.Notebook` calls this for you."""
    import seaborn as sns  # slow to import, and tables do without it

    sns.set_theme("paper", "whitegrid", PALETTE, "DejaVu Sans", font_scale=1.05, rc=_ON_TOP_OF_SEABORN)


def plain(text: object) -> str:
    """Escapes text, so that matplotlib draws it as it stands and not as mathematics."""
    return str(text).replace("$", r"\$")


def shortened(name: str) -> str:
    """Cuts the middle out of a name of more than 12 characters. Names often differ only at one end."""
    return name if len(name) <= 12 else f"{name[:5]}…{name[-6:]}"


def with_journal_text(ax: Axes, text: str, for_journal: str) -> str:
    """Returns `text`, escaped, and records the shorter words that replace it in the figure's copy for a journal."""
    vars(ax.figure.figure).setdefault("journal_texts", {})[plain(text)] = plain(for_journal)
    return plain(text)


def distinguishing(descriptions: Sequence[Sequence[str]]) -> list[list[str]]:
    """Keeps, of each line's list of facts, only the facts in which the lines differ."""
    varies = [len(set(column)) > 1 for column in zip(*descriptions, strict=True)]
    names = []
    for facts in descriptions:
        kept = [fact for fact, differs in zip(facts, varies, strict=True) if differs and fact]
        names.append(list(dict.fromkeys(kept)))
    return names


def metric_title(metric: str) -> str:
    """Writes a metric's name in full, such as "Rank-1" for "R1"."""
    return metric.replace("R", "Rank-")


def legend_below(ax: Axes, gap: float, **options: Any) -> None:
    """Puts the legend under the axes, below a gap of that many font sizes for the ticks and the axis's name."""
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=gap, columnspacing=1, **options)


def line_style(number: int) -> dict[str, Any]:
    """Returns the colour and dashes of a figure's line, counting from 0."""
    return {"color": PALETTE[number % len(PALETTE)], "linestyle": DASHES[number % len(DASHES)]}


class Picture(Figure):
    """A figure that pyplot does not track. It opens no window, and a notebook shows it only when asked to."""

    equal_panels = 0  # the number of axes that `panels` made, which a journal's copy may put in fewer columns

    def _repr_png_(self) -> bytes:
        """Renders the figure for a notebook."""
        buffer = BytesIO()
        self.savefig(buffer, format="png", bbox_inches="tight")
        return buffer.getvalue()


def panels(axes: Panels, count: int, size: tuple[float, float], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Returns a figure and `count` axes: the caller's, or else new ones of `size` inches, `columns` in a row."""
    if axes is None:
        columns = min(columns, count)
        rows = ceil(count / columns)
        figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        figure.equal_panels = count
        return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    given = list(np.ravel(np.asarray(axes, dtype=object)))
    if len(given) != count:
        raise ReidkitError(f"This plot needs {count} axes, but got {len(given)}. Pass that many, or none.")
    return cast(Figure, given[0].figure.figure), given
