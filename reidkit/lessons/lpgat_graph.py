"""Pictures for the lesson on the paired graph."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from ipywidgets import FloatSlider
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F

from reidkit.lessons.drawing import canvas, dots, label
from reidkit.losses.graph import attention, context
from reidkit.report.plots.runs import by_label
from reidkit.report.style import INK, MARKERS, MUTED, RIGHT, WRONG, Panels, line_style, panels, plain
from reidkit.report.widgets import Live
from reidkit.runs.evaluation import Runs


@torch.no_grad()
def attention_matrices(nodes: Tensor, q: Tensor, beta: float = 2.0) -> Figure:
    """Eq. 2, 4 and 3 for one graph of `nodes` (U, D), with q (2D,). Each has its own colour scale, from 0."""
    softmax, k = attention(*q.view(2, -1) @ nodes.T), context(nodes, beta)
    sums = (softmax * k).sum(1)
    matrices = (
        ("Ordinary attention (Eq. 2)", softmax, "every row sums to 1"),
        (f"k with β = {beta:g} (Eq. 4)", k, f"largest ÷ smallest = {k.max() / k.min():.2f}"),
        ("Contextual attention (Eq. 3)", softmax * k, f"rows sum to {sums.min():.2f} – {sums.max():.2f}"),
    )
    figure, ax = canvas(9.4, 3.7)
    for left, (title, matrix, note) in zip((0.4, 3.5, 6.6), matrices, strict=True):
        ax.imshow(matrix.numpy(), vmin=0, extent=(left, left + 2.6, 0.65, 3.25), aspect="auto", interpolation="none")
        label(ax, (left + 1.3, 3.45), title, fontsize=11)
        label(ax, (left + 1.3, 0.35), f"dark 0, yellow {matrix.max():.2f}\n{note}", color=MUTED)
    label(ax, (0.2, 1.95), "row n listens to column m", rotation=90, color=MUTED)
    label(ax, (3.25, 1.95), "×", fontsize=16)
    label(ax, (6.35, 1.95), "=", fontsize=16)
    return figure


def beta_slider(nodes: Tensor, q: Tensor) -> Live:
    return Live(partial(attention_matrices, nodes, q), beta=FloatSlider(2, min=0, max=4, step=0.1, description="β"))


def kernel_by_width(ax: Axes | None = None) -> Figure:
    """The median of exp(−distance) between random features, as batch norm leaves them and at unit length."""
    figure, (ax,) = panels(ax, 1, (6.4, 3.4))
    widths, random = [2, 8, 32, 128, 512], torch.Generator().manual_seed(0)
    raw = [torch.randn(32, width, generator=random) for width in widths]
    for number, (name, batches) in enumerate({"unit length": map(F.normalize, raw), "raw": raw}.items()):
        medians = [context(points, beta=0).median().item() for points in batches]
        ax.loglog(widths, medians, marker=MARKERS[number], label=name, **line_style(number))
        ax.annotate(f"{medians[-1]:.2g}", (512, medians[-1]), (8, 0), textcoords="offset points", va="center")
    ax.axhline(float(np.spacing(np.float32(2))) / 2, color=MUTED, ls=":", label="lost when added to β = 2 in float32")
    ax.set_xticks(widths, map(str, widths))
    ax.minorticks_off()
    ax.set(xlabel="Feature width D", ylabel="exp(−distance)", xlim=(1.5, 1500))
    ax.legend(loc="lower left")
    return figure


def node_clouds(nodes: Tensor, same: Tensor, axes: Panels = None) -> Figure:
    """Two-dimensional `nodes` (..., 2), signed and absolute. `same` (...) marks the matches."""
    figure, axs = panels(axes, 2, (4, 3.7))
    for ax, title, points in zip(axs, ("Signed: g", "Absolute: |g|"), (nodes, nodes.abs()), strict=True):
        dots(ax, points.detach()[~same].numpy(), s=14, marker="x", linewidths=0.8, color=WRONG, label="two people")
        dots(ax, points.detach()[same].numpy(), s=12, color=RIGHT, label="one person")
        ax.set(title=title, xlabel="First coordinate", ylabel="Second coordinate")
    figure.legend(*axs[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def match_scores(probabilities: Mapping[str, Tensor], same: Tensor, axes: Panels = None) -> Figure:
    """A panel for each head: its probabilities of "same person", and how often a match outscores a mismatch (AUC)."""
    figure, axs = panels(axes, len(probabilities), (4, 3))
    for ax, (name, values) in zip(axs, probabilities.items(), strict=True):
        matches, others = values.detach()[same].numpy(), values.detach()[~same].numpy()
        auc = (1 + np.sign(matches[:, None] - others).mean()) / 2
        ax.hist(others, 40, range=(0, 1), density=True, histtype="step", hatch="////", color=WRONG, label="two people")
        ax.hist(matches, 40, range=(0, 1), density=True, color=RIGHT, alpha=0.6, label="one person")
        ax.set(title=f"{plain(name)}: AUC {auc:.2f}", xlabel="Predicted probability of a match", ylabel="Density")
    axs[0].legend()
    return figure


def graph_progress(runs: Runs, share: float, ax: Axes | None = None) -> Figure:
    """The graph loss of every run that has one, against a head that always answers `share`, the share of matches."""
    figure, (ax,) = panels(ax, 1, (6.4, 3.6))
    rows = {name: row for name, row in by_label(runs).items() if "graph" in row[0].history}
    for number, (name, row) in enumerate(rows.items()):
        for history in (run.history for run in row):
            smooth = history["graph"].rolling(max(1, len(history) // 25), min_periods=1).mean()
            (line,) = ax.plot(history["step"], smooth, **line_style(number))
        line.set_label(plain(name))
    blind = -share * np.log(share) - (1 - share) * np.log(1 - share)
    ax.axhline(np.log(2), color=MUTED, linestyle="-.", linewidth=1, label="always answering 50%")
    ax.axhline(blind, color=INK, linestyle=":", linewidth=1.2, label=f"always answering {share:.0%}")
    ax.set(xlabel="Step", ylabel="Graph loss (running mean)")
    ax.locator_params(axis="x", integer=True)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure
