"""The figures of LPGAT's lessons."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.workbench.data import Images, pixels
from reidkit.workbench.report.style import INFRARED, INK, MUTED, PALETTE, RIGHT, VISIBLE, WRONG, panels, plain

from .drawing import canvas, label

_MATERIALS = torch.tensor([(235, 235, 235), (201, 154, 118), (86, 180, 233), (52, 73, 94), (230, 159, 0), (20, 20, 20)])
_KEY = "● visible    △ infrared    ★ infrared centre    Colours are identities."


def two_modalities(images: Images, people: int = 4, each: int = 2) -> Figure:
    """Draws a few identities, with their visible images above their infrared images, cut into six stripes.

    Args:
        images: The images to choose from, such as `dataset.train`.
        people: The number of identities.
        each: The number of images of each identity in each modality.

    Returns:
        The figure.
    """
    chosen = np.intersect1d(images.person[images.infrared], images.person[~images.infrared])[:people]
    if not len(chosen):
        raise ReidkitError("This lesson needs people seen in both modalities, but found none. Try sysu or ward-ir.")
    figure, axs = panels(None, 2 * len(chosen), (each + 0.2, 2.2), columns=len(chosen))
    for ax, (infrared, person) in zip(axs, product((False, True), chosen), strict=True):
        own = images[(images.person == person) & (images.infrared == infrared)]
        crops = pixels(own[np.linspace(0, len(own) - 1, each).astype(int)], (192, 96))
        ax.imshow(np.hstack(list(crops)), extent=(0, 3 * each, 0, 6))
        ax.hlines(range(1, 6), 0, 3 * each, color="white", linewidth=0.6, alpha=0.7)
        ax.set(xticks=[], yticks=[], frame_on=False, title="" if infrared else plain(images.person_name(person)))
    axs[0].set_ylabel("visible", color=VISIBLE, fontweight="bold")
    axs[len(chosen)].set_ylabel("infrared", color=INFRARED, fontweight="bold")
    return figure


def stripe_matching(maps: Tensor, cosines: Tensor) -> Figure:
    """Draws a query and two other people, with their similarities stripe by stripe.

    Args:
        maps: The three maps that `striped_people` returns.
        cosines: The query's cosine similarities (2, P) with the other two maps, for P stripes.

    Returns:
        The figure.
    """
    figure, ax = canvas(8, 3.7)
    edges = np.linspace(3.1, 0.5, cosines.shape[1] + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    images = _MATERIALS[maps.argmax(1)].numpy() / 255
    for left, image in zip((0.3, 2.1, 5.2), images, strict=True):
        ax.imshow(image, extent=(left, left + 0.9, 0.5, 3.1), aspect="auto", interpolation="none")
        ax.hlines(edges[1:-1], left, left + 0.9, color="white", linewidth=1.2)
    label(ax, (0.75, 3.4), "Query", fontsize=11)
    others = [(3.1, "Same person, lower", RIGHT), (6.2, "Stranger", WRONG)]
    for (left, name, colour), values in zip(others, cosines.numpy(), strict=True):
        for widths, shade in ((1.4, "#EEEEEE"), (1.4 * values, colour)):
            ax.barh(middles, widths, 2.1 / len(values), left=left, color=shade)
        label(ax, (left + 0.2, 3.4), f"{name}: {values.mean():.2f}", fontsize=11)
        for offset, text in ((0, "0"), (0.7, "cosine"), (1.4, "1")):
            label(ax, (left + offset, 0.3), text, color=MUTED)
    return figure


def _circle(ax: Axes, x: float, points: Tensor, centres: Tensor, labels: Tensor, title: str) -> Tensor:
    """Draws features on a circle, infrared just inside visible, and returns places for labels outside it."""
    origin = torch.tensor([x, 2.05])
    colours = [PALETTE[person] for person in labels]
    visible, infrared = points.detach()
    ax.add_patch(Circle((x, 2.05), 1.2, fill=False, edgecolor="#CCCCCC"))
    ax.scatter(*(origin + 1.27 * visible).T, s=42, color=colours)  # type: ignore[misc]
    ax.scatter(*(origin + 1.13 * infrared).T, s=38, marker="^", facecolors="none", edgecolors=colours, linewidths=1.2)  # type: ignore[misc]
    ax.scatter(*(origin + 0.9 * centres.detach()).T, s=170, marker="*", color=PALETTE[: len(centres)], edgecolors=INK)  # type: ignore[misc]
    label(ax, (x, 3.85), title, fontsize=11)
    return origin + 1.48 * visible


def circles(batches: Mapping[str, tuple[Tensor, Tensor]], labels: Tensor) -> Figure:
    """Draws batches of two-dimensional unit features, each on its own circle.

    Args:
        batches: For each title, the visible and infrared features (2, N, 2), and the infrared centres (S, 2).
        labels: The identity (N,) of each feature, counted from 0.

    Returns:
        The figure.
    """
    figure, ax = canvas(3.2 * len(batches), 4.2)
    for number, (title, (points, centres)) in enumerate(batches.items()):
        _circle(ax, 1.6 + 3.2 * number, points, centres, labels, title)
    label(ax, (1.6 * len(batches), 0.25), _KEY, color=MUTED)
    return figure


def anchor_bars(points: Tensor, centres: Tensor, labels: Tensor, shares: Mapping[str, Tensor], title: str) -> Figure:
    """Draws one batch on a circle, beside two rows of bars with a bar for each visible anchor.

    Args:
        points: The visible and infrared unit features (2, N, 2).
        centres: The infrared centres (S, 2).
        labels: The identity (N,) of each feature, counted from 0.
        shares: For each of the two rows' titles, values (N,) from 0 to 1.
        title: The heading above the circle.

    Returns:
        The figure.
    """
    figure, ax = canvas(9.4, 4.1)
    numbers = [str(number + 1) for number in range(len(labels))]
    places = _circle(ax, 1.8, points, centres, labels, title)
    for number, place in zip(numbers, places.tolist(), strict=True):
        label(ax, place, number, fontsize=8)
    for bottom, (name, heights) in zip((0.62, 0.18), shares.items(), strict=True):
        row = figure.add_axes((0.44, bottom, 0.54, 0.27), title=name, ylim=(0, 1), yticks=[0, 1])
        row.bar(numbers, heights.detach().numpy(), 0.7, color=[PALETTE[person] for person in labels])
        row.grid(visible=False, axis="x")
    label(ax, (4.7, 0.18), _KEY, color=MUTED)
    return figure
