"""Pictures for the lesson on C3L. They take two-dimensional features, which lie on the unit circle."""

from collections.abc import Mapping
from functools import partial

import torch
from ipywidgets import SelectionSlider
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.lessons.drawing import canvas, dots, label
from reidkit.losses import cross_centre_contrast, hetero_centre
from reidkit.losses.centres import centres, first_of_identity
from reidkit.report.style import INK, MUTED, PALETTE, plain
from reidkit.report.widgets import Live

_KEY = "● visible    △ infrared    ★ infrared centre    Colours are people."


def _infrared_centres(features: Features) -> Tensor:
    """(people, 2), in the order in which the people first appear."""
    labels = features.need("labels")
    return centres(F.normalize(features.embedding), labels, features.need("modality"))[first_of_identity(labels)]


def _circle(ax: Axes, x: float, y: float, features: Features) -> Tensor:
    """Draws the batch around (x, y), infrared just inside visible, and returns the visible places."""
    origin, unit, infrared = torch.tensor([x, y]), F.normalize(features.embedding), features.need("modality")
    places = origin + unit * torch.where(infrared, 1.13, 1.27)[:, None]
    colours = [PALETTE[person] for person in features.need("labels")[~infrared]]
    ax.add_patch(Circle((x, y), 1.2, fill=False, edgecolor="#CCCCCC"))
    dots(ax, places[~infrared].numpy(), s=42, color=colours, zorder=3)
    dots(ax, places[infrared].numpy(), s=38, marker="^", facecolors="none", edgecolors=colours, zorder=3)
    stars = origin + 0.9 * _infrared_centres(features)
    dots(ax, stars.numpy(), s=170, marker="*", color=PALETTE[: len(stars)], edgecolors=INK, linewidths=0.5)
    return places[~infrared]


@torch.no_grad()
def circles(batches: Mapping[str, Features]) -> Figure:
    """Each batch on its own circle, with its two losses."""
    figure, ax = canvas(3.2 * len(batches), 4)
    for number, (title, features) in enumerate(batches.items()):
        x = 1.6 + 3.2 * number
        _circle(ax, x, 2.15, features)
        label(ax, (x, 3.75), plain(title), fontsize=11)
        label(ax, (x, 0.58), f"HC {hetero_centre(features):.3f}, C3L {cross_centre_contrast(features):.3f}")
    label(ax, (1.6 * len(batches), 0.2), _KEY, color=MUTED)
    return figure


def anchor_terms(features: Features, tau: float) -> tuple[Tensor, Tensor]:
    """For each visible anchor: the probability of its own centre in Eq. 8, and the length of that term's gradient."""
    visible, targets = ~features.need("modality"), _infrared_centres(features).double()
    own = features.need("labels")[visible]
    probabilities = (F.normalize(features.embedding)[visible].double() @ targets.T / tau).softmax(1)
    return probabilities[torch.arange(len(own)), own], (probabilities @ targets - targets[own]).norm(dim=1) / tau


@torch.no_grad()
def temperature(features: Features, tau: float = 0.2) -> Figure:
    """The batch, how sure each visible anchor is of its own centre, and which anchors get the gradient."""
    figure, ax = canvas(9.4, 3.9)
    probability, pull = anchor_terms(features, tau)
    colours = [PALETTE[person] for person in features.need("labels")[~features.need("modality")]]
    origin, columns = torch.tensor([1.8, 2.1]), torch.linspace(4.4, 9, len(pull)).tolist()
    for number, place in enumerate(origin + 1.17 * (_circle(ax, 1.8, 2.1, features) - origin)):
        label(ax, tuple(place.tolist()), str(number + 1), fontsize=8)
        label(ax, (columns[number], 0.55), str(number + 1), fontsize=8)
    label(ax, (1.8, 2.1), f"τ = {tau:g}\nC3L = {cross_centre_contrast(features, tau):.2f}")
    for bottom, heights, title in (
        (2.35, probability, "Probability of the own centre"),
        (0.7, pull / pull.sum(), "Share of the anchors' gradient"),
    ):
        ax.bar(columns, 1.1 * heights.numpy(), 0.3, bottom=bottom, color=colours)
        ax.hlines([bottom, bottom + 1.1], 4.15, 9.25, color="#CCCCCC", linewidth=0.8)
        label(ax, (6.7, bottom + 1.27), title, fontsize=11)
        for end in (0, 1):
            label(ax, (4.02, bottom + 1.1 * end), str(end), color=MUTED)
    label(ax, (4.7, 0.18), _KEY, color=MUTED)
    return figure


def tau_slider(features: Features) -> Live:
    values = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 5)
    return Live(partial(temperature, features), tau=SelectionSlider(options=values, value=0.2, description="τ"))
