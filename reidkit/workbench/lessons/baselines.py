"""Figures for the lessons on CAJ, DEEN, DNS and PMT."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product

from matplotlib.figure import Figure
from torch import Tensor
from torchvision.utils import make_grid

from reidkit.augmentations import pixels
from reidkit.workbench.lessons.drawing import arrow, box, canvas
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
    width = 1.25  # of a box, in inches
    pitch = 1.7  # from one column to the next
    height = 0.75 * max(map(len, layers)) + 0.1
    figure, ax = canvas(pitch * len(layers), height)
    columns = []
    for number, names in enumerate(layers):
        top = (height + 0.75 * (len(names) - 1)) / 2
        centres = [(pitch * (number + 0.5), top - 0.75 * row) for row in range(len(names))]
        columns.append(centres)
        for centre, name in zip(centres, names, strict=True):
            colour = {"Visible": VISIBLE, "Infrared": INFRARED}.get(name.split()[0], MUTED)
            box(ax, centre, (width, 0.55), name, colour)
    for before, after in pairwise(columns):
        for (left, start), (right, end) in product(before, after):
            arrow(ax, (left + width / 2, start), (right - width / 2, end))
    return figure
