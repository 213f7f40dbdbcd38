"""Short names for the lines and scores on a plot, and the place for its legend."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes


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
