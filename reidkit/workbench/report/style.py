"""One look for every figure: Okabe and Ito's colour-blind-safe colours, never the only thing that tells marks apart."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P")
DASHES = ("-", "--", "-.", ":")
VISIBLE, INFRARED = "#0072B2", "#E69F00"
RIGHT, WRONG = "#009E73", "#D55E00"
INK, MUTED = "#222222", "#666666"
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
    """Give every later matplotlib figure the kit's seaborn theme."""
    import seaborn as sns  # slow to import, and tables do without it

    sns.set_theme("paper", "whitegrid", PALETTE, "DejaVu Sans", font_scale=1.05, rc=_ON_TOP_OF_SEABORN)


def plain(text: object) -> str:
    """Text that matplotlib draws as it stands, not as mathematics."""
    return str(text).replace("$", r"\$")


def line_style(number: int) -> dict[str, Any]:
    """Colour and dashes of the `number`-th series."""
    return {"color": PALETTE[number % len(PALETTE)], "linestyle": DASHES[number % len(DASHES)]}


class Picture(Figure):
    """A figure that pyplot does not track: it opens no window, and a notebook shows it once, when asked to."""

    equal_panels = 0  # how many `panels` made; if it has no other axes, they may be laid out again in fewer columns

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", bbox_inches="tight")
        return buffer.getvalue()


def panels(axes: Panels, count: int, size: tuple[float, float], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """`count` axes and their figure: the caller's, or new ones of `size` inches each, `columns` to a row."""
    if axes is None:
        columns = min(columns, count)
        rows = -(-count // columns)
        figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        figure.equal_panels = count
        return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    given = list(np.ravel(np.asarray(axes, dtype=object)))
    if len(given) != count:
        raise ReidkitError(f"This plot needs {count} axes, but got {len(given)}. Pass that many, or none.")
    return cast(Figure, given[0].figure.figure), given
