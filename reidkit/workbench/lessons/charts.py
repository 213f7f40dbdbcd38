"""The figures that any lesson may use: curves, bars, heat maps, distributions, rows of images and diagrams."""

from collections.abc import Mapping, Sequence
from itertools import product

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from torch import Tensor
from torchvision.utils import make_grid

from reidkit.augmentations import pixels
from reidkit.workbench.report.style import DASHES, INFRARED, MUTED, PALETTE, RIGHT, VISIBLE, WRONG, line_style, panels

from .drawing import canvas, heading, label, strip

Groups = Mapping[str, Tensor]  # two named groups: the first is drawn as "right", and the second as "wrong"


def curves(
    lines: Mapping[str, pd.Series | Mapping[float, float] | Sequence[float]],
    xlabel: str,
    ylabel: str,
    levels: Mapping[str, float] | None = None,
    log: bool = False,
) -> Figure:
    """Draws several curves on one pair of axes.

    Args:
        lines: For each name in the legend, the values to draw against their index. Where an index repeats, the
            curve is the mean, and a band shows one standard deviation.
        xlabel: The name of the horizontal axis.
        ylabel: The name of the vertical axis.
        levels: Up to four named horizontal lines. The last one is dotted.
        log: Whether both axes are logarithmic.

    Returns:
        The figure.
    """
    figure, (ax,) = panels(None, 1, (8, 3.2))
    for number, (name, values) in enumerate(lines.items()):
        sns.lineplot(pd.Series(values), errorbar="sd", label=name, legend=False, ax=ax, **line_style(number))
    last_first = reversed(dict(levels or {}).items())
    for (name, level), dashes in zip(last_first, reversed(DASHES), strict=False):
        ax.axhline(level, color=MUTED, linestyle=dashes, linewidth=1.2, label=name)
    ax.locator_params("x", integer=True)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if log:
        ax.set(xscale="log", yscale="log")
    figure.legend(loc="outside right center")
    return figure


def bars(table: pd.DataFrame) -> Figure:
    """Draws a table as horizontal bars.

    Args:
        table: Each column becomes a panel, and each row a bar. Rows with the same name share a bar, which shows
            their mean and their range.

    Returns:
        The figure.
    """
    widths = [min(5, 8 / len(table.columns))] * len(table.columns)
    figure, axs = strip(*widths, height=0.4 * table.index.nunique(), left=1.5)
    for ax, (title, values) in zip(axs, table.items(), strict=True):
        sns.barplot(x=values.to_numpy(), y=table.index, errorbar=("pi", 100), color=PALETTE[5], ax=ax)
        for row, (_, group) in enumerate(values.groupby(level=0, sort=False)):
            end = (max(group.max(), 0), row)
            ax.annotate(f"{group.mean():.3g}", end, (4, 0), textcoords="offset points", va="center")
        ax.axvline(0, color=MUTED, linewidth=0.8)
        ax.margins(x=0.25)
        ax.set(xticks=[], ylabel=None, frame_on=False)
        ax.tick_params(labelleft=ax is axs[0])
        heading(ax, str(title))
    return figure


def heat_maps(matrices: Mapping[str, Tensor]) -> Figure:
    """Draws attention matrices side by side, each on its own colour scale that starts at 0.

    Args:
        matrices: For each title, a square matrix.

    Returns:
        The figure.
    """
    figure, axs = strip(*[2.6] * len(matrices), height=2.6, gap=0.4)
    for ax, (title, matrix) in zip(axs, matrices.items(), strict=True):
        sns.heatmap(matrix.detach(), vmin=0, cmap="viridis", cbar=False, xticklabels=False, yticklabels=False, ax=ax)
        heading(ax, title, f"dark 0, yellow {matrix.max():.2f}")
    axs[0].set_ylabel("row n attends to column m", color=MUTED)
    return figure


def draw_histogram(ax: Axes, groups: Groups, span: tuple[float, float]) -> None:
    """Draws the distributions of two groups. Values outside `span` are counted at its ends."""
    for (name, values), colour, dashes in zip(groups.items(), (RIGHT, WRONG), DASHES, strict=False):
        clamped = values.detach().double().clamp(*span).numpy()
        style = {"color": colour, "edgecolor": colour, "linestyle": dashes, "alpha": 0.3, "element": "step"}
        sns.histplot(x=clamped, bins=40, binrange=span, stat="density", label=name, ax=ax, **style)
    ax.margins(y=0.3)
    ax.legend(loc="upper center", ncols=2)


def histograms(samples: Mapping[str, Groups], xlabel: str, span: tuple[float, float]) -> Figure:
    """Draws panels that each compare the distributions of two groups of numbers.

    Args:
        samples: For each panel's title, two named groups of numbers (N,).
        xlabel: The name of the horizontal axis.
        span: The range of that axis. Values outside it are counted at its ends.

    Returns:
        The figure.
    """
    figure, axs = panels(None, len(samples), (4, 3))
    for ax, (title, groups) in zip(axs, samples.items(), strict=True):
        draw_histogram(ax, groups, span)
        ax.set(title=title, xlabel=xlabel)
    return figure


def clouds(points: Mapping[str, Groups], xlabel: str, ylabel: str) -> Figure:
    """Draws panels that each show two groups of points in the plane.

    Args:
        points: For each panel's title, two named groups of points (N, 2).
        xlabel: The name of the horizontal axis.
        ylabel: The name of the vertical axis.

    Returns:
        The figure.
    """
    figure, axs = panels(None, len(points), (4, 3.7))
    for ax, (title, groups) in zip(axs, points.items(), strict=True):
        for (name, cloud), colour, marker, order in zip(groups.items(), (RIGHT, WRONG), "oX", (3, 2), strict=False):
            ax.scatter(*cloud.detach().T, s=16, color=colour, marker=marker, zorder=order, label=name, linewidths=0)  # type: ignore[misc]
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    figure.legend(*axs[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=1.5)
    return figure


def image_rows(batches: Mapping[str, Tensor]) -> Figure:
    """Draws each batch of images as a row.

    Args:
        batches: For each title, normalised images (N, 3, H, W).

    Returns:
        The figure.
    """
    figure, axs = panels(None, len(batches), (7, 1.65), columns=1)
    for ax, (title, images) in zip(axs, batches.items(), strict=True):
        row = make_grid(pixels(images).byte(), nrow=len(images), pad_value=255)
        ax.imshow(row.permute(1, 2, 0).numpy())
        ax.set_title(title, loc="left")
        ax.set_axis_off()
    return figure


def flow(layers: Sequence[Sequence[str]]) -> Figure:
    """Draws a network as columns of boxes, with an arrow from each box to every box of the next column.

    Args:
        layers: The names in each column. A name that starts with "Visible" or "Infrared" gets that modality's colour.

    Returns:
        The figure.
    """
    pitch = 1.7  # inches from one column to the next
    height = 0.75 * max(map(len, layers)) + 0.1
    figure, ax = canvas(pitch * len(layers), height)
    previous: list[Text] = []
    for number, names in enumerate(layers):
        top = (height + 0.75 * (len(names) - 1)) / 2
        column = []
        for row, name in enumerate(names):
            colour = {"Visible": VISIBLE, "Infrared": INFRARED}.get(name.split()[0], MUTED)
            frame = {"boxstyle": "round,pad=0.6", "facecolor": (colour, 0.15), "edgecolor": colour}
            column.append(label(ax, (pitch * (number + 0.5), top - 0.75 * row), name, bbox=frame))
        for start, end in product(previous, column):
            arrow = {"arrowstyle": "-|>", "color": MUTED, "shrinkA": 7, "shrinkB": 7}
            ax.annotate("", (0, 0.5), (1, 0.5), xycoords=end, textcoords=start, arrowprops=arrow)
        previous = column
    return figure
