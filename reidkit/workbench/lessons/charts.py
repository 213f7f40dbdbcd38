"""Curves, bars, heat maps and distributions of a cell's own numbers. A mapping's keys are the titles or the legend."""

from collections.abc import Mapping, Sequence

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from reidkit.workbench.lessons.drawing import heading, strip
from reidkit.workbench.report.style import DASHES, INK, MUTED, PALETTE, RIGHT, WRONG, line_style, panels

Groups = Mapping[str, Tensor]  # the right kind of thing, then the wrong kind


def curves(
    lines: Mapping[str, pd.Series | Mapping[float, float] | Sequence[float]],
    xlabel: str,
    ylabel: str,
    levels: Mapping[str, float] | None = None,
    log: bool = False,
) -> Figure:
    """Each line against its index, with a band where that repeats. `levels` are horizontal, and the last is dotted."""
    figure, (ax,) = panels(None, 1, (8, 3.2))
    for number, (name, values) in enumerate(lines.items()):
        sns.lineplot(pd.Series(values), errorbar="sd", label=name, legend=False, ax=ax, **line_style(number))
    for dashes, (name, level) in zip(reversed(DASHES), reversed(dict(levels or {}).items()), strict=False):
        ax.axhline(level, color=MUTED, linestyle=dashes, linewidth=1.2, label=name)
    ax.locator_params("x", integer=True)
    ax.set(xlabel=xlabel, ylabel=ylabel, **({"xscale": "log", "yscale": "log"} if log else {}))
    figure.legend(loc="outside right center")
    return figure


def bars(table: pd.DataFrame) -> Figure:
    """A panel for each column, and a bar for each row. Rows with one name give their mean, and a line spans them."""
    width = min(5, 8 / len(table.columns))
    figure, axs = strip(*[width] * len(table.columns), height=0.4 * table.index.nunique(), left=1.5)
    for ax, (title, values) in zip(axs, table.items(), strict=True):
        sns.barplot(x=values.to_numpy(), y=table.index, errorbar=("pi", 100), color=PALETTE[5], ax=ax)
        for row, (_, group) in enumerate(values.groupby(level=0, sort=False)):
            ax.annotate(
                f"{group.mean():.3g}", (max(group.max(), 0), row), (4, 0), textcoords="offset points", va="center"
            )
        ax.axvline(0, color=MUTED, linewidth=0.8)
        ax.margins(x=0.25)
        ax.set(xticks=[], ylabel=None, frame_on=False)
        ax.tick_params(labelleft=ax is axs[0])
        heading(ax, str(title))
    return figure


def heat_maps(matrices: Mapping[str, Tensor]) -> Figure:
    """Square matrices side by side, each on its own colour scale from 0."""
    figure, axs = strip(*[2.6] * len(matrices), height=2.6, gap=0.4)
    for ax, (title, matrix) in zip(axs, matrices.items(), strict=True):
        sns.heatmap(matrix.detach(), vmin=0, cmap="viridis", cbar=False, xticklabels=False, yticklabels=False, ax=ax)
        heading(ax, title, f"dark 0, yellow {matrix.max():.2f}")
    axs[0].set_ylabel("row n listens to column m", color=MUTED)
    return figure


def draw_histogram(ax: Axes, groups: Groups, span: tuple[float, float]) -> None:
    """Values outside `span` are counted at its ends."""
    for (name, values), colour, dashes in zip(groups.items(), (RIGHT, WRONG), DASHES, strict=False):
        look = {"color": colour, "edgecolor": colour, "linestyle": dashes, "alpha": 0.3, "element": "step"}
        values = values.detach().double().clamp(*span)
        sns.histplot(x=values.numpy(), bins=40, binrange=span, stat="density", label=name, ax=ax, **look)
    ax.margins(y=0.3)
    ax.legend(loc="upper center", ncols=2, labelcolor=INK)


def histograms(samples: Mapping[str, Groups], xlabel: str, span: tuple[float, float]) -> Figure:
    """A panel for each entry, with the distributions of its two groups of numbers."""
    figure, axs = panels(None, len(samples), (4, 3))
    for ax, (title, groups) in zip(axs, samples.items(), strict=True):
        draw_histogram(ax, groups, span)
        ax.set(title=title, xlabel=xlabel)
    return figure


def clouds(points: Mapping[str, Groups], xlabel: str, ylabel: str) -> Figure:
    """A panel for each entry, with its two groups of points (N, 2)."""
    figure, axs = panels(None, len(points), (4, 3.7))
    for ax, (title, groups) in zip(axs, points.items(), strict=True):
        for (name, cloud), colour, marker, order in zip(groups.items(), (RIGHT, WRONG), "oX", (3, 2), strict=False):
            x, y = cloud.detach().numpy().T
            sns.scatterplot(x=x, y=y, s=16, color=colour, marker=marker, zorder=order, label=name, legend=False, ax=ax)
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    figure.legend(*axs[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=1.5)
    return figure
