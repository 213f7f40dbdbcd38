"""Scores against two settings, as a heat map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.workbench.report.plots.sensitivity import add_caption
from reidkit.workbench.report.plots.sweep_series import Sweep
from reidkit.workbench.report.style import Panels, metric_title, panels, plain
from reidkit.workbench.report.sweeps import shown


def sweep_heatmap(scores: pd.DataFrame, down: str, across: str, *, metric: str = "mAP", ax: Panels = None) -> Figure:
    """Draws one score for each pair of two settings' values. A pair without runs is left blank.

    Args:
        scores: What `rk.evaluate` returns for the rows of a sweep. Each protocol, method and variant gets a panel.
        down: The setting whose values are the rows.
        across: The setting whose values are the columns.
        metric: The score to draw, such as "R1" or "mAP".
        ax: One axes for each panel. By default a new figure is made.

    Returns:
        The figure. A cell gives the mean and the standard deviation between seeds.
    """
    found = Sweep(scores, down, across)
    rows = found.values(down)
    columns = found.values(across)
    size = (max(4.6, 1.8 + 0.9 * len(columns)), max(3.4, 1.2 + 0.5 * len(rows)))
    figure, axs = panels(ax, len(found.series), size, columns=2)
    draw_heatmaps(axs, found, rows, columns, metric)
    return figure


def draw_heatmaps(axs: Sequence[Axes], found: Sweep, rows: Sequence[Any], columns: Sequence[Any], metric: str) -> None:
    """Draws each series of a sweep of two settings on its own axes."""
    for ax, series, name in zip(axs, found.series, found.names(), strict=True):
        means = pd.DataFrame(np.nan, list(map(shown, rows)), list(map(shown, columns)))
        words = pd.DataFrame("", means.index, means.columns)
        for result in series:
            statistics = result.statistics(metric)
            text = f"{statistics['mean']:.2f}"
            if not np.isnan(statistics["seed_sd"]):
                text += f"\n± {statistics['seed_sd']:.2f}"
            if result.scores["collapsed"].any():
                text += "\ncollapsed"
            means.loc[found.point(result)] = statistics["mean"]
            words.loc[found.point(result)] = text
        bar = {"label": plain(f"{name}: {metric_title(metric)} (%)".removeprefix(": "))}
        look = {"cmap": "viridis", "linewidths": 1, "xticklabels": True, "yticklabels": True, "cbar_kws": bar}
        sns.heatmap(means.rename(index=plain, columns=plain), annot=words, fmt="", ax=ax, **look)
        ax.add_artist(_FitToCells())
        ax.set(ylabel=plain(found.settings[0]), xlabel=plain(found.settings[1]))
        ax.tick_params(axis="y", rotation=0)
        ax.grid(False)
        add_caption(ax, found)


class _FitToCells(Artist):
    """Draws nothing, but sizes the numbers to their cells, whose size is known only when the figure is drawn."""

    axes: Axes

    def draw(self, renderer: Any) -> None:
        """Sets the largest font size, up to 10 points, at which every number fits."""
        cell = self.axes.transData.get_matrix().diagonal()  # a cell is one unit wide and one unit high
        width, height = np.abs(cell[:2]) / renderer.points_to_pixels(1)
        size = 10.0
        for number in self.axes.texts:
            lines = number.get_text().split("\n")
            size = min(size, width / (0.68 * max(map(len, lines))), height / (1.35 * len(lines)))
        for number in self.axes.texts:
            number.set_fontsize(size)
