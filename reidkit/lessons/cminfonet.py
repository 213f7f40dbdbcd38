"""The worked pictures of CMInfoNet's section notebooks. Those that sliders redraw have a fixed layout, for speed."""

from collections.abc import Mapping, Sequence
from math import log

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor, nn

from reidkit.losses.bottleneck import js_estimate
from reidkit.losses.mining import mining_weights
from reidkit.models import Consensus, gem
from reidkit.models.consensus import Branch
from reidkit.report.style import (
    HEAT,
    INFRARED,
    INK,
    MARKERS,
    MUTED,
    RIGHT,
    VISIBLE,
    WRONG,
    Picture,
    line_style,
    panels,
    plain,
)

CHANCE = -2 * log(2)


def strip(*widths: float, height: float = 2.5, gap: float = 0.3) -> tuple[Figure, list[Axes]]:
    """Axes side by side, sized in inches."""
    lefts = np.cumsum([gap, *(width + gap for width in widths)])
    across, tall = lefts[-1], height + 1.05
    figure = Picture(figsize=(across, tall), layout="constrained")
    figure.set_layout_engine("none")  # unlike layout="none", this outlasts savefig
    places = zip(lefts, widths, strict=False)
    return figure, [figure.add_axes((x / across, 0.5 / tall, width / across, height / tall)) for x, width in places]


def heading(ax: Axes, title: str, caption: str = "") -> None:
    ax.set_title(title, y=1, fontsize=10)
    ax.text(0.5, -0.05, caption, transform=ax.transAxes, ha="center", va="top", fontsize=9, color=MUTED)


def tile(ax: Axes, values: Tensor, title: str, caption: str = "", colours: str = HEAT) -> None:
    """A map (H, W) or a colour image (H, W, 3), with values from 0 to 1."""
    ax.imshow(values.numpy(), cmap=colours, vmin=0, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    heading(ax, title, caption)


def bars(ax: Axes, values: Mapping[str, float], colours: Sequence[str], top: float, title: str) -> None:
    ax.bar_label(ax.bar(list(values), list(values.values()), 0.6, color=colours), fmt="%.2f", padding=2)
    ax.set(ylim=(0, 1.12 * top), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.grid(False)
    heading(ax, title)


def silhouette(shift: int = 0) -> Tensor:
    """(16, 8): ones on a person, `shift` pixels right of centre."""
    person = torch.zeros(16, 8)
    person[1:4, 3:5] = person[4:9, 2:6] = person[9:15, 3:5] = 1
    return person.roll(shift, 1)


def toy_crops(shift: int = 0) -> Tensor:
    """(3, 3, 16, 8): a query, the same person elsewhere (moved by `shift`), and a stranger in the query's place."""
    orange, purple, green, blue = torch.tensor([[9, 4, 0], [6, 1, 9], [1, 8, 4], [1, 4, 9]])[..., None, None] / 10
    crops = [(0, orange, green), (shift, orange, blue), (0, purple, green)]
    return torch.stack([torch.where(silhouette(moved) > 0, coat, wall) for moved, coat, wall in crops])


def gated_crops(logits: Tensor, shift: int = 0) -> Figure:
    """Eq. 1 on `toy_crops`, with gate logits (16, 8), and the cosines of the pooled results."""
    gate = logits.detach().sigmoid()
    crops = gate * toy_crops(shift)
    figure, (*tiles, first, scores) = strip(1.25, 1.25, 1.25, 1.25, 2.5)
    tile(tiles[0], gate, "gate", "black 0, white 1", "gray")
    for ax, crop, name in zip([*tiles[1:], first], crops, ("query", "same person", "stranger"), strict=True):
        tile(ax, crop.permute(1, 2, 0), name, "after the gate")
    vectors = gem(crops)
    match, stranger = torch.cosine_similarity(vectors[:1], vectors[1:]).tolist()
    title = f"cosine with the query:\n{'right' if match > stranger else 'wrong'} person ranked first"
    bars(scores, {"same person": match, "stranger": stranger}, [RIGHT, WRONG], 1, title)
    return figure


def saliency(contrast: float = 0, shift: int = 0) -> Figure:
    """`gated_crops` with logits of +`contrast` where a centred person stands, and -`contrast` elsewhere."""
    return gated_crops(contrast * (2 * silhouette() - 1), shift)


def correlated(count: int, correlation: float, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
    """Two standard normal samples, (count,) each."""
    x, noise = torch.randn(2, count, generator=generator)
    return x, correlation * x + (1 - correlation**2) ** 0.5 * noise


def best_score(x: Tensor, y: Tensor, correlation: float) -> Tensor:
    """The critic that maximises Eq. 5 for `correlated` samples: log p(x, y) / p(x) p(y)."""
    unexplained = 1 - correlation**2
    return (y**2 - (y - correlation * x) ** 2 / unexplained - log(unexplained)) / 2


def critic(correlation: float = 0.9) -> Figure:
    """True and shuffled pairs of `correlated` numbers, the best critic's scores of them, and Eq. 5."""
    x, y = correlated(4000, correlation, torch.Generator().manual_seed(0))
    figure, (*clouds, histogram) = strip(2.4, 2.4, 3.4, height=2.4)
    kinds, scores = [("true pairs", y, RIGHT, "-"), ("shuffled pairs", y.roll(1), WRONG, "--")], []
    for ax, (name, partner, colour, dashes) in zip(clouds, kinds, strict=True):
        ax.plot(x[:400], partner[:400], ".", color=colour, markersize=3)
        ax.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5), xticks=[], yticks=[])
        heading(ax, name, "x across, y up")
        scores.append(best_score(x, partner, correlation))
        counts, edges = np.histogram(scores[-1].clamp(-6, 4).numpy(), 41, (-6.125, 4.125))
        histogram.stairs(counts, edges, color=colour, linestyle=dashes, linewidth=1.6, label=name)
    histogram.set(
        xticks=[-6, -3, 0, 4], xticklabels=["≤ −6", "−3", "0", "≥ 4"], yticks=[], xlabel="best critic's score T"
    )
    histogram.set_ylim(0, 1.3 * histogram.get_ylim()[1])
    histogram.legend(loc="upper left")
    information = log(1 / (1 - correlation**2)) / 2
    title = f"estimate {js_estimate(*scores):.2f} (chance {CHANCE:.2f})\nmutual information {information:.2f} nats"
    heading(histogram, title.replace("-", "−"))
    return figure


def curves(x: Sequence[float], lines: Mapping[str, Sequence[float]], xlabel: str, ylabel: str) -> Figure:
    """One named line for each entry of `lines`."""
    figure, (ax,) = panels(None, 1, (7.5, 3.2))
    for number, (name, values) in enumerate(lines.items()):
        ax.plot(x, values, label=plain(name), **line_style(number))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    figure.legend(loc="outside right center")
    return figure


def consensus(gain: float = 4, shift: int = 0, main: Branch = "global", auxiliary: Branch = "single") -> Figure:
    """Eq. 9 on one channel. The main map fires on a person and on clutter, and its partner on the person alone.

    The main convolution is x ↦ `gain` · x / mean(x), and the auxiliary one x ↦ 2x − 1.
    """
    person, clutter = silhouette(), torch.zeros(16, 8)
    clutter[11:, :2] = clutter[:3, 6:] = 1
    own, partner = (person + clutter)[None, None], silhouette(shift)[None, None]
    with torch.random.fork_rng([]):
        module = Consensus(1, main, auxiliary).requires_grad_(False)
    for parameter, value in zip(module.parameters(), (gain / own.mean().item(), 0, 2, -1), strict=True):
        nn.init.constant_(parameter, value)
    gate, calibrated = module.gate(own, partner).expand_as(own)[0, 0], module(own, partner)[0, 0]
    figure, axs = strip(1.25, 1.25, 1.25, 1.25, 2.5)
    tile(axs[0], own[0, 0], "main map", "person and clutter")
    tile(axs[1], partner[0, 0], "partner's map", "person alone")
    tile(axs[2], gate, "gate", "black 0, white 1", "gray")
    tile(axs[3], calibrated, "calibrated map", "gate × main map")
    kept = {"person": calibrated[person > 0].mean().item(), "clutter": calibrated[clutter > 0].mean().item()}
    bars(axs[4], kept, [RIGHT, WRONG], 1, "share that passes the gate")
    return figure


def toy_batch(gap: float = 1, zoom: float = 1) -> tuple[Tensor, Tensor]:
    """Points (12, 2) and labels (12,) of four people. The centres of people 2 and 3 are `gap` apart, before `zoom`."""
    centres = torch.tensor([[0, 0], [0.5, 4], [7, 2 - gap / 2], [7, 2 + gap / 2]])
    offsets = torch.tensor([[-0.8, -0.3], [0.7, -0.4], [0.1, 0.6]])
    labels = torch.arange(4).repeat_interleave(3)
    return zoom * (centres[labels] + offsets.repeat(4, 1) * (1 - 2 * (labels[:, None] % 2))), labels


def mining(gap: float = 1, zoom: float = 1, printed_sign: bool = False) -> Figure:
    """Eq. 11 for the first image of `toy_batch`. A line's thickness follows its pair's weight."""
    points, labels = toy_batch(gap, zoom)
    distances = (points[:, None] - points).norm(dim=2).flatten()
    first, second = torch.cartesian_prod(torch.arange(12), torch.arange(12)).T
    strangers = (first < second) & (labels[first] != labels[second]) & (labels[first] > 0)
    sets = [
        ("P: positives", (first == 0) & (labels[second] == 0), +1, RIGHT),
        ("N: negatives", (first == 0) & (labels[second] > 0), -1, WRONG),
        ("Q: two other people", strangers, +1 if printed_sign else -1, VISIBLE),
    ]
    figure, axs = strip(2.15, 2.15, 2.15, 1.8, height=2.15, gap=0.2)
    means, shown = [], points / zoom
    for ax, (name, mask, sign, colour) in zip(axs, sets, strict=False):
        weights = mining_weights(distances, mask, sign)[mask]
        means.append(weights @ distances[mask])
        ends = torch.stack([shown[first[mask]], shown[second[mask]]], 1).tolist()
        widths = (0.05 + 9 * weights**0.7).tolist()
        ax.add_collection(LineCollection(ends, linewidths=widths, colors=colour, alpha=0.75))
        for person in range(4):
            ax.plot(*shown[labels == person].T, MARKERS[person], color=INK, markerfacecolor="white")
        ax.plot(*shown[0], "o", color=INK, markersize=8)
        ax.set(xlim=(-1.4, 8.4), ylim=(-2.9, 6.9), xticks=[], yticks=[], facecolor="#F4F4F4")
        ax.spines[:].set_visible(False)
        heading(ax, f"{name}\nsoftmax({'+' if sign > 0 else '−'}d)", f"weighted distance {means[-1]:.2f}")
    triplet, quadruplet = nn.functional.softplus(means[0] - torch.stack(means[1:])).tolist()
    terms = {"P − N": triplet, "P − Q": quadruplet}
    bars(axs[3], terms, [WRONG, VISIBLE], max(1, quadruplet), "the anchor's loss:\nsoftplus of")
    return figure


def descents(paths: Mapping[str, Tensor]) -> Figure:
    """One panel for each path (steps, 2, 2) of a visible and an infrared vector in the plane."""
    figure, axs = panels(None, len(paths), (2.8, 3))
    for ax, (name, path) in zip(axs, paths.items(), strict=True):
        ax.plot(*torch.stack([path[-1].mean(0) * 0, 1.2 * path[-1].mean(0)]).T, ":", color=MUTED, linewidth=1)
        for number, (modality, colour) in enumerate([("visible", VISIBLE), ("infrared", INFRARED)]):
            ax.plot(*path[:, number].T, MARKERS[number], color=colour, markersize=3, label=modality)
            ax.annotate("", tuple(path[0, number].tolist()), (0, 0), arrowprops={"arrowstyle": "-|>", "color": colour})
        ax.set(title=plain(name), xlim=(-0.1, 1.25), ylim=(-0.1, 1.25), xticks=[0, 1], yticks=[0, 1], aspect=1)
    figure.legend(*axs[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2)
    return figure
