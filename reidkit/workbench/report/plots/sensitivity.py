"""Scores against one setting or two. The values come from the scores' `settings`, whatever the rows are called."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.variant import in_words
from reidkit.workbench.report.plots.runs import sources_of
from reidkit.workbench.report.saving import credit
from reidkit.workbench.report.style import MARKERS, MUTED, PALETTE, Panels, line_style, panels, plain
from reidkit.workbench.report.sweeps import in_order, is_number, shown
from reidkit.workbench.report.tables.statistics import Result, counted, results

_NAMES = {"R1": "Rank-1", "mAP": "mAP"}
_LETTERS_AN_INCH = 11  # of tick labels


class Sweep:
    """The results that differ in `settings` alone, one for each point. `left_out` counts those of other sweeps."""

    def __init__(self, scores: pd.DataFrame, *settings: str, one_of_several: bool = False) -> None:
        self.settings, found = settings, results(scores)
        for name in settings:
            if not any(name in result.settings for result in found):
                raise unknown("setting", name, {name for result in found for name in result.settings})
        groups: dict[Result, list[Result]] = {}
        for result in sorted(found, key=lambda result: len(self.idle(result))):
            if result.settings.keys() >= set(settings):
                groups.setdefault(next((first for first in groups if self.alike(first, result)), result), []).append(
                    result
                )
        if not groups:
            raise ReidkitError(f"No row has all of the settings {', '.join(settings)}.")
        first = max(
            groups, key=lambda first: (len(set(map(self.point, groups[first]))), -len(self.other_changes(first)))
        )
        self.changes, self.results = in_words(self.other_changes(first)), groups.pop(first)
        self.at = {self.point(result): result for result in self.results}
        self.left_out = 0 if one_of_several else len(found) - len(self.results)
        # The rows of other sweeps hold these settings still. Any further rows make it unclear which sweep is meant.
        held = {self.point(result) for group in groups.values() for result in group}
        if len(held) > 1 or (len(self.at) == 1 and held - self.at.keys() and not one_of_several):
            _refuse_mixture([{in_words(self.other_changes(one)) or "no other change" for one in (first, *groups)}])
        kinds = [
            (r.method, r.protocol, *r.conditions, f"splits {r.splits} from {r.train_splits}") for r in self.results
        ]
        _refuse_mixture([set(part) for part in zip(*kinds, strict=True)])
        for result in self.results:
            if set(result.scores["run"]) != set((twin := self.at[self.point(result)]).scores["run"]):
                raise ReidkitError(
                    f"{result.label!r} and {twin.label!r} are different runs with the same {' and '.join(settings)}. "
                    "Select one of them, or give true repeats the same label."
                )

    def point(self, result: Result) -> tuple[str, ...]:
        return tuple(shown(result.settings[name]) for name in self.settings)

    def idle(self, result: Result) -> set[str]:
        """The losses whose swept weight is 0, which `changes` lists as removed."""
        return {name.removesuffix("_weight") for name in self.settings if result.settings.get(name) == 0}

    def other_changes(self, result: Result) -> dict[str, Any]:
        return {name: to for name, to in result.changes.items() if name not in (*self.settings, *self.idle(result))}

    def alike(self, first: Result, second: Result) -> bool:
        """Whether they agree on every other piece and setting that either has changed."""
        changed = {*first.changes, *second.changes} - {*self.settings, *self.idle(first), *self.idle(second)}
        ours, theirs = (result.settings | result.changes for result in (first, second))
        return all(ours.get(name, ...) == theirs.get(name, ...) for name in changed)

    def values(self, setting: str) -> list[Any]:
        return in_order(result.settings[setting] for result in self.results)

    def caption(self) -> str:
        seeds = sorted({result.scores["seed"].nunique() for result in self.results})
        count = "–".join(map(str, dict.fromkeys((seeds[0], seeds[-1]))))
        spread = "one seed, so no error bars" if seeds == [1] else f"mean ± s.d. of {count} seeds"
        first = self.results[0]
        splits = f"{len(first.splits)} of {first.all_splits} splits" if first.all_splits > 1 else ""
        left_out = f"{counted(self.left_out, 'row')} with other changes left out" if self.left_out else ""
        other_code = "some runs by other code" * any(result.other_code for result in self.results)
        return plain("; ".join(filter(None, [first.protocol, splits, self.changes, spread, left_out, other_code])))


def _refuse_mixture(kinds: Sequence[set[str]]) -> None:
    if mixed := [" and ".join(map(repr, sorted(kind))) for kind in kinds if len(kind) > 1]:
        raise ReidkitError(
            f"A sweep compares like with like, but these scores mix {'; '.join(mixed)}. Select one kind, as in "
            "scores[scores.protocol == 'all-single'], or draw two settings with sweep_heatmap."
        )


def sweep(
    scores: pd.DataFrame, setting: str, *, title: str | None = None, chosen: Any = None, ax: Axes | None = None
) -> Figure:
    """Rank-1 and mAP against a setting: lines for numbers, bars for others. Error bars are the seeds' deviation.

    `title` names the horizontal axis, and `chosen` marks the paper's value.
    """
    figure, (ax,) = panels(ax, 1, (5.6, 3.9))
    found = Sweep(scores, setting)
    draw_sweep(ax, found, title or setting, chosen)
    return credit(figure, sources_of(found.results))


def sweeps(
    scores: pd.DataFrame, titles: Mapping[str, str], chosen: Mapping[str, Any] | None = None, axes: Panels = None
) -> Figure:
    """One `sweep` panel for each setting in `titles`, on a common vertical scale."""
    figure, axs = panels(axes, len(titles), (3.8, 3.8))
    for ax, (setting, title) in zip(axs, titles.items(), strict=True):
        found = Sweep(scores, setting, one_of_several=True)
        draw_sweep(ax, found, title, (chosen or {}).get(setting))
        credit(figure, sources_of(found.results))
    limits = [limit for ax in axs for limit in ax.get_ylim()]
    for ax in axs:
        ax.set_ylim(min(limits), max(limits))
        if ax is not axs[len(axs) // 2] and (legend := ax.get_legend()):
            legend.remove()
    return figure


def draw_sweep(ax: Axes, found: Sweep, title: str, chosen: Any = None) -> dict[str, float]:
    """Returns where each value lies on the horizontal axis."""
    values = found.values(*found.settings)
    marked = in_order(values if chosen is None else [*values, chosen])
    labels = [shown(value) for value in marked]
    numbers = all(map(is_number, marked))
    room = _LETTERS_AN_INCH * 0.85 * ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    scale = _scale(marked, (max(map(len, labels)) + 1) / room) if numbers else ""
    place = dict(zip(labels, marked if scale else range(len(marked)), strict=True))
    points = pd.DataFrame(
        {"place": place[label], "metric": name, "score": score}
        for (label,), result in found.at.items()
        for metric, name in _NAMES.items()
        for score in result.by_seed(metric)
    )
    common = {"x": "place", "y": "score", "errorbar": "sd", "ax": ax}
    if numbers:
        for number, (name, own) in enumerate(points.groupby("metric", sort=False)):
            style = line_style(number) | {"marker": MARKERS[number], "err_kws": {"capsize": 3}}
            sns.lineplot(own, err_style="bars", label=name, **style, **common)
        ax.set_xscale(scale or "linear")
        ax.margins(y=0.15)
    else:
        style = {"palette": list(PALETTE[:2]), "saturation": 1, "capsize": 0.1, "err_kws": {"linewidth": 1.2}}
        sns.barplot(points, hue="metric", native_scale=True, **style, **common)
        for bar in ax.containers[1]:
            bar.set(hatch="//", edgecolor="white")
    if chosen is not None:
        ax.axvline(
            place[shown(chosen)], color=MUTED, linestyle=":", linewidth=1.2, label="the paper's choice", zorder=1
        )
    collapsed = {label for (label,), result in found.at.items() if result.scores["collapsed"].any()}
    slanted = not scale and len(labels) * max(map(len, labels)) > room
    ticks = [plain(label) + "\ncollapsed" * (label in collapsed) for label in labels]
    ax.set_xticks(list(place.values()), ticks, rotation=30 * slanted, ha="right" if slanted else "center")
    ax.minorticks_off()
    spacing = {"log": " (log scale)", "": " (not to scale)"}.get(scale, "") if numbers else ""
    ax.set(xlabel=plain(title) + spacing, ylabel="Score (%)")
    ax.set_title(found.caption(), fontsize=9, color=MUTED, wrap=True)
    drop = 0.5 + 0.3 * slanted + 0.15 * bool(collapsed)
    below = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=3, columnspacing=1)
    return place


def _scale(values: Sequence[float], least: float) -> str:
    """The first scale that keeps rising `values` apart by the share `least` of their range, or "" if neither does."""
    for scale, places in [("linear", np.array(values)), *([("log", np.log(values))] if values[0] > 0 else [])]:
        if (np.diff(places) >= least * np.ptp(places)).all():
            return scale
    return ""


def sweep_heatmap(
    scores: pd.DataFrame, down: str, across: str, *, metric: str = "mAP", ax: Axes | None = None
) -> Figure:
    """One score for each pair of two settings' values, with the seeds' deviation. A pair without runs is blank."""
    found = Sweep(scores, down, across)
    rows, columns = found.values(down), found.values(across)
    figure, (ax,) = panels(ax, 1, (max(4.6, 1.8 + 0.9 * len(columns)), max(3.4, 1.2 + 0.5 * len(rows))))
    draw_heatmap(ax, found, rows, columns, metric)
    return credit(figure, sources_of(found.results))


def draw_heatmap(ax: Axes, found: Sweep, rows: Sequence[Any], columns: Sequence[Any], metric: str) -> None:
    means = pd.DataFrame(np.nan, list(map(shown, rows)), list(map(shown, columns)))
    words = pd.DataFrame("", means.index, means.columns)
    for point, result in found.at.items():
        mean, spread = (result.statistics(metric)[name] for name in ("mean", "seed_sd"))
        notes = ["" if np.isnan(spread) else f"± {spread:.2f}", "collapsed" * bool(result.scores["collapsed"].any())]
        means.loc[point], words.loc[point] = mean, "\n".join(filter(None, [f"{mean:.2f}", *notes]))
    bar = {"label": f"{_NAMES.get(metric, metric)} (%)"}
    means = means.rename(index=plain, columns=plain)
    sns.heatmap(means, annot=words, fmt="", cmap="viridis", linewidths=1, cbar_kws=bar, ax=ax)
    ax.set(ylabel=plain(found.settings[0]), xlabel=plain(found.settings[1]))
    ax.tick_params(axis="y", rotation=0)
    ax.grid(False)
    ax.set_title(found.caption(), fontsize=9, color=MUTED, wrap=True)
