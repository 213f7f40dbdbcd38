"""Pictures for the lessons on CAJ, DEEN, DNS and PMT."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F

from reidkit.augmentations import pixels
from reidkit.workbench.lessons.drawing import arrow, box, canvas
from reidkit.workbench.report.style import INFRARED, MUTED, VISIBLE, panels


def image_rows(batches: Mapping[str, Tensor]) -> Figure:
    """A line of pictures for each normalised batch (N, 3, H, W)."""
    figure, axs = panels(None, len(batches), (7, 1.65), columns=1)
    for ax, (title, images) in zip(axs, batches.items(), strict=True):
        ax.imshow(torch.cat(list(F.pad(pixels(images), (1, 1), value=255).byte()), 2).permute(1, 2, 0).numpy())
        ax.set_title(title, loc="left")
        ax.set_axis_off()
    return figure


def flow(layers: Sequence[Sequence[str]]) -> Figure:
    """Columns of named boxes. Each box feeds all those of the next column."""
    width, pitch, tall = 1.25, 1.7, 0.75 * max(map(len, layers)) + 0.1
    figure, ax = canvas(pitch * len(layers), tall)
    columns = [
        {(pitch * (n + 0.5), tall / 2 + 0.75 * ((len(names) - 1) / 2 - row)): name for row, name in enumerate(names)}
        for n, names in enumerate(layers)
    ]
    for column in columns:
        for centre, name in column.items():
            box(ax, centre, (width, 0.55), name, {"Visible": VISIBLE, "Infrared": INFRARED}.get(name.split()[0], MUTED))
    for before, after in pairwise(columns):
        for (left, start), (right, end) in product(before, after):
            arrow(ax, (left + width / 2, start), (right - width / 2, end))
    return figure
