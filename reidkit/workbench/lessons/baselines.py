"""Figures for the lessons on CAJ, DEEN, DNS and PMT."""

from collections.abc import Mapping, Sequence
from itertools import product

from matplotlib.figure import Figure
from matplotlib.text import Text
from torch import Tensor
from torchvision.utils import make_grid

from reidkit.augmentations import pixels
from reidkit.workbench.lessons.drawing import canvas, label
from reidkit.workbench.report.style import INFRARED, MUTED, VISIBLE, panels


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
