"""Pictures for the lesson on the whole objective."""

from collections.abc import Mapping
from functools import partial

import torch
from ipywidgets import FloatSlider
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.lessons.drawing import canvas, label
from reidkit.report.style import MUTED, PALETTE
from reidkit.report.widgets import Live
from reidkit.training.model import Model

Measured = Mapping[str, tuple[Tensor, Tensor]]  # by loss: its value, and its gradient on the features, flattened
_NAMES = {"identity": "Identity", "hc": "Hetero-centre", "graph": "Graph", "c3l": "C3L"}


def measure_terms(model: Model, features: Features) -> Measured:
    """Each of the model's losses before weighting, with its gradient on the local features."""
    values = {name: loss(features) for name, (loss, _) in model.objective.items()}
    return {
        name: (value.detach(), torch.autograd.grad(value, features.need("stripes"), retain_graph=True)[0].flatten())
        for name, value in values.items()
    }


def weighted_terms(measured: Measured, hc: float, graph: float, c3l: float) -> tuple[Tensor, Tensor, Tensor]:
    """In the order of Eq. 12: each term's value, its gradient's length, and that gradient's cosine with the total."""
    weights = torch.tensor([1, hc, graph, c3l])
    values, gradients = map(torch.stack, zip(*(measured[name] for name in _NAMES), strict=True))
    pulls = weights[:, None] * gradients
    return weights * values, pulls.norm(dim=1), F.normalize(pulls) @ F.normalize(pulls.sum(0), dim=0)


def term_balance(measured: Measured, hc: float = 0.5, graph: float = 0.4, c3l: float = 0.5) -> Figure:
    """What each weighted term adds to the loss, how hard it pulls on the features, and whether it gets its way."""
    values, lengths, cosines = weighted_terms(measured, hc, graph, c3l)
    figure, ax = canvas(9.4, 2.7)
    rows = [1.85, 1.35, 0.85, 0.35]
    for y, name, weight in zip(rows, _NAMES.values(), (1, hc, graph, c3l), strict=True):
        label(ax, (1.55, y), f"{name} × {weight:g}", ha="right")
    for left, title, numbers, widths in (
        (1.7, f"Value (total {values.sum():.2f})", values, 1.7 * values / values.max()),
        (4.3, "Length of the gradient", lengths, 1.7 * lengths / lengths.max()),
        (7.7, "Cosine with the total gradient", cosines, cosines),
    ):
        ax.barh(rows, widths.numpy(), 0.34, left=left, color=PALETTE[:4])
        ax.vlines(left, 0.1, 2.1, color=MUTED, linewidth=0.8)
        label(ax, (min(left + 0.9, 8.05), 2.4), title, fontsize=11)
        for y, number, width in zip(rows, numbers.tolist(), widths.tolist(), strict=True):
            label(ax, (left + max(width, 0) + 0.07, y), f"{number:.3g}", ha="left")
    return figure


def lambda_sliders(measured: Measured) -> Live:
    slider = partial(FloatSlider, min=0, max=2, step=0.1)
    return Live(
        partial(term_balance, measured),
        hc=slider(0.5, description="λ₁ HC"),
        graph=slider(0.4, description="λ₂ graph"),
        c3l=slider(0.5, description="λ₃ C3L"),
    )
