"""The figures of CMInfoNet's lessons."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from reidkit.workbench.data import Images, pixels
from reidkit.workbench.report.style import HEAT, INFRARED, INK, MARKERS, MUTED, RIGHT, VISIBLE, WRONG, Picture, panels

from .charts import Groups, draw_histogram
from .drawing import heading, strip


def _two_bars(ax: Axes, values: Mapping[str, float], colours: Sequence[str], title: str) -> None:
    """Draws two named values as bars, with the numbers written on them."""
    heights = list(values.values())
    ax.bar_label(ax.bar(list(values), heights, width=0.6, color=colours), fmt="%.2f", padding=2)
    ax.set(ylim=(min(0, *heights), 1.12 * max(1, *heights)), yticks=[])
    ax.grid(False)
    ax.spines["left"].set_visible(False)
    heading(ax, title)


def tiles(maps: Mapping[str, Tensor], values: Mapping[str, float], title: str) -> Figure:
    """Draws small maps in a row, and two bars beside them.

    Args:
        maps: For each title, a map (H, W) or a colour image (3, H, W). The value 0 is dark, and 1 is light.
        values: The names and heights of the two bars.
        title: The heading above the bars.

    Returns:
        The figure.
    """
    figure, (*axs, last) = strip(*[1.25] * len(maps), 2.5)
    for ax, (name, shown) in zip(axs, maps.items(), strict=True):
        image = shown.movedim(0, -1) if shown.dim() == 3 else shown
        ax.imshow(image.detach().clamp(0, 1).numpy(), cmap=HEAT, vmin=0, vmax=1, interpolation="nearest")
        ax.set_axis_off()
        heading(ax, name)
    _two_bars(last, values, (RIGHT, WRONG), title)
    return figure


def learnt_gates(gates: Sequence[Tensor], images: Images) -> Figure:
    """Draws the gates that a search found, beside two crops and the mean of many crops.

    Args:
        gates: Each stage's visible and infrared gates (2, H, W). Each stage gets its own colour scale.
        images: The images from which the crops are taken, such as `dataset.train`.

    Returns:
        The figure.
    """
    figure = Picture(figsize=(9, 5.2), layout="constrained")
    axs = figure.subplots(2, 3 + len(gates), subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for row, name, infrared in zip(axs, ("visible", "infrared"), (False, True), strict=True):
        own = images[images.infrared == infrared]
        if not len(own):  # a data set may have one modality
            own = images
        crops = pixels(own[:: max(1, len(own) // 200)], (128, 64))
        shown = {"one crop": crops[0], "another": crops[-1], "the mean crop": crops.mean(0).astype(np.uint8)}
        for ax, (title, crop) in zip(row, shown.items(), strict=False):
            ax.imshow(crop)
            ax.set_title("" if infrared else title)
        row[0].set_ylabel(name, fontsize=11)
    for stage, (column, both) in enumerate(zip(axs.T[3:], gates, strict=True), 1):
        reach = max((both - 0.5).abs().max().item(), 0.001)
        for ax, gate in zip(column, both.detach().cpu().numpy(), strict=True):
            image = ax.imshow(gate, cmap="PuOr_r", vmin=0.5 - reach, vmax=0.5 + reach, extent=(0, 1, 0, 2))
        scale = column[1].inset_axes((0.15, -0.08, 0.7, 0.04))
        figure.colorbar(image, scale, orientation="horizontal", ticks=[0.5 - reach, 0.5 + reach], format="%.3f")
        column[0].set_title(f"gate {stage}\n{both.shape[1]}×{both.shape[2]}")
    return figure


def pairs_and_scores(pairs: Groups, scores: Groups, title: str) -> Figure:
    """Draws true and shuffled pairs of numbers, and the scores that a critic gives them.

    Args:
        pairs: The true pairs and then the shuffled pairs (N, 2), by name. The first 400 of each are drawn.
        scores: The critic's scores (N,) of the same two groups.
        title: The heading above the scores.

    Returns:
        The figure.
    """
    figure, (*axs, last) = strip(2.4, 2.4, 3.4, height=2.4)
    for ax, (name, cloud), colour in zip(axs, pairs.items(), (RIGHT, WRONG), strict=True):
        ax.plot(*cloud[:400].T, ".", color=colour, markersize=3)
        ax.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5), xticks=[], yticks=[])
        heading(ax, name, "x across, y up")
    draw_histogram(last, scores, (-6, 4))
    last.set_xticks([-6, -3, 0, 4], ["≤ −6", "−3", "0", "≥ 4"])
    last.set(yticks=[], xlabel="the critic's score T", ylabel=None)
    heading(last, title)
    return figure


def pair_weights(
    points: Tensor,
    people: Sequence[int],
    lines: Mapping[str, Mapping[tuple[int, int], float]],
    terms: Mapping[str, float],
) -> Figure:
    """Draws how the quadruplet loss weights the pairs of a batch, with thicker lines for heavier pairs.

    Args:
        points: The features (B, 2). The first is the anchor.
        people: The identity of each feature, counted from 0.
        lines: For each of three panels' titles, the weight of each pair of rows.
        terms: The names and values of the anchor's two loss terms, which are drawn as bars.

    Returns:
        The figure.
    """
    figure, (*axs, last) = strip(2.15, 2.15, 2.15, 1.8, height=2.15, gap=0.2)
    for ax, (title, weights), colour in zip(axs, lines.items(), (RIGHT, WRONG, VISIBLE), strict=True):
        ends = [points[list(pair)].tolist() for pair in weights]
        widths = [0.05 + 9 * weight**0.7 for weight in weights.values()]
        ax.add_collection(LineCollection(ends, linewidths=widths, colors=colour, alpha=0.75))
        for (x, y), person in zip(points.tolist(), people, strict=True):
            ax.plot(x, y, MARKERS[person], color=INK, markerfacecolor="white", markeredgewidth=1)
        ax.plot(*points[0], "o", color=INK, markersize=8)
        ax.set(xlim=(-1.4, 8.4), ylim=(-2.9, 6.9), xticks=[], yticks=[], facecolor="#F4F4F4")
        ax.spines[:].set_visible(False)
        heading(ax, title)
    _two_bars(last, terms, (WRONG, VISIBLE), "the anchor's loss:\nsoftplus of")
    return figure


def descents(paths: Mapping[str, Tensor]) -> Figure:
    """Draws how gradient descent moves a visible and an infrared vector in the plane.

    Args:
        paths: For each panel's title, the two vectors at every step (steps, 2, 2), with the visible one first.

    Returns:
        The figure.
    """
    figure, axs = panels(None, len(paths), (2.8, 3))
    for ax, (name, path) in zip(axs, paths.items(), strict=True):
        x, y = 1.2 * path[-1].mean(0)  # the direction in which the two vectors end
        ax.plot([0, x], [0, y], ":", color=MUTED, linewidth=1)
        for number, (modality, colour) in enumerate([("visible", VISIBLE), ("infrared", INFRARED)]):
            ax.plot(*path[:, number].T, MARKERS[number], color=colour, markersize=3, label=modality)
            ax.annotate("", tuple(path[0, number].tolist()), (0, 0), arrowprops={"arrowstyle": "-|>", "color": colour})
        ax.set(title=name, xlim=(-0.1, 1.25), ylim=(-0.1, 1.25), xticks=[0, 1], yticks=[0, 1], aspect=1)
    figure.legend(*axs[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2)
    return figure
