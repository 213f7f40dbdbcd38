"""Scores against one setting, as lines or bars, or against two, as a heat map."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist, setp
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import (
    MUTED,
    PALETTE,
    Panels,
    legend_below,
    metric_title,
    panels,
    plain,
    with_journal_text,
)
from reidkit.workbench.report.sweeps import in_order, is_number, shown

from .sweep_series import Sweep

METRICS = ("R1", "mAP")
_LETTERS_AN_INCH = 9  # of tick labels, with room for the axes' margins


def sweep(
    scores: pd.DataFrame,
    setting: str,
    *,
    title: str | None = None,
    chosen: Any = None,
    metrics: str | Sequence[str] = METRICS,
    ax: Axes | None = None,
) -> Figure:
    """Draws scores against one setting: as lines if its values are numbers, and otherwise as bars.

    Each protocol, method and variant in the scores gets its own line. The values come from the settings that each row
    was trained with, so the labels are free.

    Args:
        scores: What `rk.evaluate` returns for the rows of a sweep.
        setting: The name of the swept setting.
        title: The name of the horizontal axis. By default it is `setting`.
        chosen: The paper's value, which is marked with a dotted line.
        metrics: The scores to draw, such as "mAP" or ("R1", "mINP").
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The figure. An error bar is one standard deviation between seeds.

    Example:
        full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
        runs = rk.train(rk.report.sweep_rows(full, "tau", [0.1, 0.2]))
        figure = rk.report.plots.sweep(rk.evaluate(runs, ["all-single", "indoor-single"]), "tau", metrics="mAP")
    """
    figure, (ax,) = panels(ax, 1, (5.6, 3.9))
    draw_sweep(ax, Sweep(scores, setting), title or setting, metrics, chosen)
    return figure


def sweeps(
    scores: pd.DataFrame,
    titles: Mapping[str, str],
    chosen: Mapping[str, Any] | None = None,
    axes: Panels = None,
    *,
    metrics: str | Sequence[str] = METRICS,
) -> Figure:
    """Draws several sweeps side by side on one vertical scale, each as `sweep` does.

    Args:
        scores: What `rk.evaluate` returns for the rows of all the sweeps.
        titles: For each swept setting, the name of its horizontal axis.
        chosen: For each setting, the paper's value. An experiment's `settings` will do.
        axes: One axes for each setting. By default a new figure is made.
        metrics: The scores to draw, such as "mAP" or ("R1", "mINP").

    Returns:
        The figure.
    """
    figure, axs = panels(axes, len(titles), (3.8, 3.8))
    for ax, (setting, title) in zip(axs, titles.items(), strict=True):
        draw_sweep(ax, Sweep(scores, setting, one_of_several=True), title, metrics, (chosen or {}).get(setting))
    limits = [limit for ax in axs for limit in ax.get_ylim()]
    for ax in axs:
        ax.set_ylim(min(limits), max(limits))
    return figure


def draw_sweep(
    ax: Axes, found: Sweep, title: str, metrics: str | Sequence[str], chosen: Any = None
) -> dict[str, float]:
    """Draws a sweep of one setting, and returns where each of its values lies on the horizontal axis."""
    values = found.values(*found.settings)
    if chosen is not None:
        values = in_order([*values, chosen])
    labels = [shown(value) for value in values]
    longest = max(map(len, labels))
    room = _LETTERS_AN_INCH * ax.bbox.width / ax.figure.dpi
    numeric = all(map(is_number, values))
    scale = _scale(values, (longest + 1) / room) if numeric else None
    places = dict(zip(labels, values if scale else range(len(values)), strict=True))
    _draw_scores(ax, found, [metrics] if isinstance(metrics, str) else metrics, places, numeric)
    ax.set_xscale(scale or "linear")
    if chosen is not None:
        place = places[shown(chosen)]
        ax.axvline(place, color=MUTED, linestyle=":", linewidth=1.2, label="the paper's choice", zorder=1)

    collapsed = {found.point(result)[0] for result in found.results if result.collapsed}
    ticks = [plain(f"{label}\ncollapsed" if label in collapsed else label) for label in labels]
    ax.set_xticks(list(places.values()), ticks)
    ax.minorticks_off()
    legend_gap = 5.0 if collapsed else 4.0
    if not scale and len(labels) * longest > room:
        ax.set_xticklabels(ticks, rotation=30, ha="right")
        legend_gap += 0.3 * longest
    if numeric and scale != "linear":
        title += " (log scale)" if scale else " (not to scale)"
    ax.set(xlabel=plain(title), ylabel="Score (%)")
    add_caption(ax, found)
    legend_below(ax, legend_gap, ncols=3 if len(found.series) == 1 else 2)
    return places


def _draw_scores(ax: Axes, found: Sweep, metrics: Sequence[str], places: Mapping[str, float], as_lines: bool) -> None:
    """Draws a line, or a set of bars, for each series and metric."""
    if not metrics:
        raise ReidkitError('Expected at least one metric, as in metrics="mAP", but found none.')
    points = []
    for (series, name), metric in product(zip(found.series, found.names(), strict=True), metrics):
        line = plain(f"{name}: {metric_title(metric)}".removeprefix(": "))
        for result in series:
            place = places[found.point(result)[0]]
            points += [{"place": place, "score": score, "line": line} for score in result.by_seed(metric)]
    frame = pd.DataFrame(points)
    colours = sns.color_palette(PALETTE, frame["line"].nunique())
    common = {"x": "place", "y": "score", "hue": "line", "palette": colours, "errorbar": "sd", "ax": ax}
    if as_lines:
        sns.lineplot(frame, style="line", markers=True, ms=6, err_style="bars", err_kws={"capsize": 3}, **common)
        ax.margins(y=0.15)
    else:
        sns.barplot(frame, native_scale=True, saturation=1, capsize=0.1, err_kws={"linewidth": 1.2}, **common)
        for bars, key in zip(ax.containers[1::2], ax.get_legend_handles_labels()[0][1::2], strict=True):
            setp([*bars, key], hatch="//", edgecolor="white")  # type: ignore[arg-type]


def add_caption(ax: Axes, found: Sweep) -> None:
    """Writes a sweep's conditions above its axes, and records its provenance on the figure."""
    caption = with_journal_text(ax, found.caption(), found.caption(with_changes=False))
    ax.set_title(caption, fontsize=9, color=MUTED, wrap=True)
    attach(ax.figure.figure, found.results)


def _scale(values: Sequence[float], least: float) -> str | None:
    """Returns "linear" or "log", whichever first keeps rising values apart by the share `least` of their range."""
    places = {"linear": np.array(values)}
    if values[0] > 0:
        places["log"] = np.log(values)
    for scale, positions in places.items():
        if (np.diff(positions) >= least * np.ptp(positions)).all():
            return scale
    return None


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
            if result.collapsed:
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
