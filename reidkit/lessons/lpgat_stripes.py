"""Pictures for the lesson on local features."""

import numpy as np
import pandas as pd
from ipywidgets import IntSlider, SelectionSlider
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.data import Images, pixels
from reidkit.lessons.drawing import canvas, label
from reidkit.lessons.lpgat_batches import people_in_both_modalities
from reidkit.report.style import INFRARED, INK, MUTED, PALETTE, RIGHT, VISIBLE, WRONG, panels, plain
from reidkit.report.widgets import Live

# A made-up map has one channel for each of these, and each of its 18 rows shows one of them.
_COLOURS = np.array([(235, 235, 235), (201, 154, 118), (86, 180, 233), (52, 73, 94), (230, 159, 0), (20, 20, 20)])
_GROUND, _SKIN, _LIGHT, _DARK, _BELT, _SHOES = range(6)
_PERSON = np.repeat([_SKIN, _LIGHT, _BELT, _DARK, _SHOES], [3, 6, 1, 6, 2])
_STRANGER = np.repeat([_SKIN, _DARK, _BELT, _LIGHT, _SHOES], [3, 6, 1, 6, 2])


def two_modalities(images: Images, people: int = 4, each: int = 2) -> Figure:
    """The first few people: visible pictures above infrared ones, cut into six stripes."""
    chosen = people_in_both_modalities(images)[:people]
    figure, ax = canvas(0.4 + people * (each * 0.95 + 0.25), 4.15)
    for bottom, infrared, name, colour in ((2.0, False, "visible", VISIBLE), (0.1, True, "infrared", INFRARED)):
        label(ax, (0.2, bottom + 0.9), name, rotation=90, color=colour, fontweight="bold")
        for column, person in enumerate(chosen):
            rows = np.flatnonzero((images.person == person) & (images.infrared == infrared))
            start = 0.4 + column * (each * 0.95 + 0.25)
            spaced = rows[np.linspace(0, len(rows) - 1, each).astype(int)]
            for number, picture in enumerate(pixels(images[spaced], (192, 96))):
                left = start + 0.95 * number
                ax.imshow(picture, extent=(left, left + 0.9, bottom, bottom + 1.8), aspect="auto")
                ax.hlines(bottom + 0.3 * np.arange(1, 6), left, left + 0.9, color="white", linewidth=0.6, alpha=0.7)
            if not infrared:
                label(ax, (start + each * 0.475, 3.97), f"person {person}")
    return figure


def stripe_similarities(first: np.ndarray, second: np.ndarray, stripes: int) -> np.ndarray:
    """(stripes,) cosines between two made-up maps, each given as the channel that every row shows."""
    pooled = np.eye(len(_COLOURS))[np.stack([first, second])].reshape(2, stripes, -1, len(_COLOURS)).mean(2)
    return (pooled / np.linalg.norm(pooled, axis=2, keepdims=True)).prod(0).sum(1)


def stripe_matching(stripes: int = 6, shift: int = 1) -> Figure:
    """A query against the same person `shift` rows lower, and against a stranger in the same colours."""
    figure, ax = canvas(8, 3.7)
    lower = np.concatenate([np.full(shift, _GROUND), _PERSON])[: len(_PERSON)]
    edges = np.linspace(3.1, 0.5, stripes + 1)
    for left, rows in ((0.3, _PERSON), (2.1, lower), (5.2, _STRANGER)):
        ax.imshow(_COLOURS[rows, None] / 255, extent=(left, left + 0.9, 0.5, 3.1), aspect="auto", interpolation="none")
        ax.hlines(edges[1:-1], left, left + 0.9, color="white", linewidth=1.2)
    label(ax, (0.75, 3.4), "Query", fontsize=11)
    for left, rows, name, colour in ((3.1, lower, "Same person, lower", RIGHT), (6.2, _STRANGER, "Stranger", WRONG)):
        cosines = stripe_similarities(_PERSON, rows, stripes)
        for widths, shade in ((1.4, "#EEEEEE"), (1.4 * cosines, colour)):
            ax.barh((edges[1:] + edges[:-1]) / 2, widths, 2.1 / stripes, left=left, color=shade)
        label(ax, (left + 0.2, 3.4), f"{name}: {cosines.mean():.2f}", fontsize=11)
        for offset, text in ((0, "0"), (0.7, "cosine"), (1.4, "1")):
            label(ax, (left + offset, 0.3), text, color=MUTED)
    return figure


def stripe_sliders() -> Live:
    return Live(
        stripe_matching,
        stripes=SelectionSlider(options=(1, 2, 3, 6, 9, 18), value=6, description="stripes P"),
        shift=IntSlider(1, min=0, max=6, description="shift (rows)"),
    )


def stripe_bars(scores: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Mean mAP for each value of the column `stripes`, the last one stressed. With several runs, a dot is a run."""
    figure, (ax,) = panels(ax, 1, (6.4, 3.6))
    groups = scores.groupby("stripes", sort=False)["mAP"]
    for row, (_, values) in enumerate(groups):
        ax.barh(row, values.mean(), color=PALETTE[0] if row == len(groups) - 1 else PALETTE[5])
        ax.annotate(f"{values.mean():.1f}", (values.max(), row), (6, 0), textcoords="offset points", va="center")
        if len(values) > 1:
            ax.plot(values, [row] * len(values), ".", color=INK)
    ax.set_yticks(range(len(groups)), [plain(name) for name, _ in groups])
    ax.set(xlabel="mAP (%)", ylabel="Stripes used at test time", xlim=(0, 1.15 * scores["mAP"].max()))
    ax.invert_yaxis()
    ax.grid(axis="y", visible=False)
    return figure
