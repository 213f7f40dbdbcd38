"""Line plots: losses during training, CMC curves, and scores against a setting."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from reidkit.errors import ReidkitError
from reidkit.report.plots.runs import by_label
from reidkit.report.style import MARKERS, MUTED, Panels, line_style, panels, plain
from reidkit.report.sweeps import swept_value
from reidkit.report.tables.statistics import CONDITIONS, Result, results
from reidkit.runs.evaluation import Runs

_HEALTH = {"spread": "distance between people", "separation": "between people ÷ within one"}
_POINTS = 50  # a longer history is averaged down to this many


def loss_curves(runs: Runs, axes: Panels = None) -> Figure:
    """One panel per loss term, before weighting, and two for the features' spread. A line is a run."""
    histories = {label: [run.history for run in row] for label, row in by_label(runs).items()}
    columns = dict.fromkeys(name for row in histories.values() for history in row for name in history)
    terms = [name for name in columns if name not in ("step", "epoch", "rate", *_HEALTH)] + list(_HEALTH)
    figure, axs = panels(axes, len(terms), (3.1, 2.4), columns=4 if len(terms) in (4, 7, 8) else 3)
    for ax, term in zip(axs, terms, strict=True):
        ax.set(title=plain(_HEALTH.get(term, term)), xlabel="Step")
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        for number, row in enumerate(histories.values()):
            for history in (history[["step", term]].dropna() for history in row if term in history):
                points = history.groupby(np.arange(len(history)) * _POINTS // max(len(history), 1)).mean()
                marker = "." if len(points) < 10 else ""
                ax.plot(points["step"], points[term], marker=marker, linewidth=1.3, **line_style(number))
    if len(histories) > 1:
        keys = [Line2D([], [], **line_style(number)) for number in range(len(histories))]
        labels = [plain(label) for label in histories]
        if axes is None:
            figure.legend(keys, labels, loc="outside upper center", ncols=min(len(keys), 4))
        else:
            axs[0].legend(keys, labels)
    return figure


def cmc(scores: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Cumulative matching curves, one per label and protocol. A band is one standard deviation between seeds."""
    found = results(scores)
    figure, (ax,) = panels(ax, 1, (6, 3.8))
    lines = []
    for number, result in enumerate(found):
        seeds = np.array([np.mean(rows["cmc"].tolist(), axis=0) for _, rows in result.scores.groupby("seed")])
        ranks, mean, style = np.arange(1, seeds.shape[1] + 1), seeds.mean(axis=0), line_style(number)
        lines += ax.plot(ranks, mean, marker=MARKERS[number % len(MARKERS)], markersize=4, **style)
        if len(seeds) > 1:
            spread = seeds.std(axis=0, ddof=1)
            ax.fill_between(ranks, mean - spread, mean + spread, color=style["color"], alpha=0.15, linewidth=0)
    ax.set(xlabel="Rank k", ylabel="Queries matched within rank k (%)", ylim=(0, 102), xticks=[1, 5, 10, 15, 20])
    names = [", ".join([result.name, result.protocol, *_particulars(result, found)]) for result in found]
    ax.legend(lines, [plain(name) for name in names])
    return figure


def _particulars(result: Result, among: Sequence[Result]) -> list[str]:
    """The conditions that set a result apart from the others on its plot, and its runs if there are several."""
    varying = [name for name in CONDITIONS if name != "dataset" and len({getattr(r, name) for r in among}) > 1]
    extent = [result.extent] if len(result.scores) > 1 or result.all_splits > 1 else []
    return [*dict.fromkeys(getattr(result, name) for name in varying), *extent]


def sweep(
    scores: pd.DataFrame, setting: str, *, title: str | None = None, chosen: float | None = None, ax: Axes | None = None
) -> Figure:
    """Rank-1 and mAP against a setting, for rows labelled by `sweep_rows`. Bars are one standard deviation of seeds.

    `title` names the horizontal axis, and `chosen` marks the paper's value.
    """
    points = [(value, r) for r in results(scores) if (value := swept_value(r.label, setting)) is not None]
    points.sort(key=lambda point: point[0])
    _check_one_curve([result for _, result in points], setting)
    values = [value for value, _ in points]
    figure, (ax,) = panels(ax, 1, (5.6, 3.9))
    for number, (metric, name) in enumerate((("R1", "Rank-1"), ("mAP", "mAP"))):
        summary = pd.DataFrame([result.statistics(metric) for _, result in points])
        bars = summary["seed_sd"] if summary["seed_sd"].notna().any() else None
        ax.errorbar(values, summary["mean"], bars, marker=MARKERS[number], capsize=3, label=name, **line_style(number))
    if chosen is not None:
        ax.axvline(chosen, color=MUTED, linestyle=":", linewidth=1.2, label="the paper's choice", zorder=1)
    ticks = [f"{value:g}" + ("\ncollapsed" if result.scores["collapsed"].any() else "") for value, result in points]
    ax.set_xticks(values, ticks)
    ax.set(xlabel=plain(title or setting), ylabel="Score (%)")
    ax.set_title(plain(_sweep_caption([result for _, result in points], setting)), fontsize=9, color=MUTED)
    ax.margins(y=0.15)
    below = ax.transAxes + ScaledTranslation(0, -0.55, figure.dpi_scale_trans)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=3, columnspacing=1)
    return figure


def sweeps(scores: pd.DataFrame, titles: Mapping[str, str], chosen: Mapping[str, float], axes: Panels = None) -> Figure:
    """One `sweep` panel for each setting in `titles`, on a common vertical scale."""
    figure, axs = panels(axes, len(titles), (3.8, 3.8))
    for ax, (setting, title) in zip(axs, titles.items(), strict=True):
        sweep(scores, setting, title=title, chosen=chosen.get(setting), ax=ax)
    limits = [limit for ax in axs for limit in ax.get_ylim()]
    for ax in axs:
        ax.set_ylim(min(limits), max(limits))
        if ax is not axs[len(axs) // 2] and (legend := ax.get_legend()):
            legend.remove()
    return figure


def _other_switches(result: Result, setting: str) -> str:
    return ", ".join(switch for switch in result.switches.split(", ") if not switch.startswith(f"{setting}="))


def _check_one_curve(found: Sequence[Result], setting: str) -> None:
    if not found:
        raise ReidkitError(f"No row is labelled like '{setting} = 1'. Make the rows with rk.report.sweep_rows.")
    kinds = {(r.protocol, *r.conditions, _other_switches(r, setting), f"splits {r.splits}") for r in found}
    if len(kinds) > 1:
        differing = [
            " and ".join(map(repr, sorted(set(part)))) for part in zip(*kinds, strict=True) if len(set(part)) > 1
        ]
        raise ReidkitError(
            f"A sweep compares like with like, but these scores mix {'; '.join(differing)}. "
            "Select one kind, as in scores[scores.protocol == 'all-single']."
        )


def _sweep_caption(found: Sequence[Result], setting: str) -> str:
    seeds = sorted({result.scores["seed"].nunique() for result in found})
    count = "–".join(map(str, dict.fromkeys((seeds[0], seeds[-1]))))
    bars = "one seed, so no error bars" if seeds == [1] else f"mean ± s.d. of {count} seeds"
    first = found[0]
    splits = f"{len(first.splits)} of {first.all_splits} splits" if first.all_splits > 1 else ""
    return "; ".join(filter(None, [first.protocol, splits, _other_switches(first, setting), bars]))
