"""Losses and health during training: from stored runs, or live in a notebook."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from IPython import get_ipython
from IPython.display import DisplayHandle
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from reidkit.errors import ReidkitError
from reidkit.workbench.report.plots.runs import by_label, source_of
from reidkit.workbench.report.saving import credit
from reidkit.workbench.report.style import Panels, line_style, panels, plain
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.evaluation import Runs

Histories = Mapping[str, Sequence[pd.DataFrame]]  # for each label, a frame for each run

_TITLES = {
    "spread": "distance between people",
    "separation": "between people ÷ within one",
    "monitor_R1": "rank-1: monitoring only,\nselects nothing",
    "monitor_mAP": "mAP: monitoring only,\nselects nothing",
}
_NOT_CURVES = ("run", "label", "step", "epoch", "epochs", "rate", "collapsed", "seconds")
_POINTS = 50  # a longer history is averaged down to this many


def loss_curves(runs: Runs, axes: Panels = None) -> Figure:
    """A panel per loss term, before weighting, two for the features' spread, and two for any monitoring.

    A line is a run. Unfinished runs are drawn as far as they have got.
    """
    rows = by_label(runs)
    histories = {
        label + " (unfinished)" * any(run.state != "done" for run in row): [history_of(run) for run in row]
        for label, row in rows.items()
    }
    figure = draw_histories(histories, "step", axes, legend=len(rows) > 1 or histories.keys() != rows.keys())
    return credit(figure, (source_of(run) for row in rows.values() for run in row))


def history_of(run: Run) -> pd.DataFrame:
    """A row a step, with any monitoring scores at the last step of their epoch."""
    if (history := run.history).empty:
        return history
    monitored = run.epochs.set_index("epoch").filter(["monitor_R1", "monitor_mAP"])
    ends = history["epoch"].drop_duplicates(keep="last")
    return history.join(monitored.reindex(ends).set_axis(ends.index))


def curves_in(histories: Histories) -> list[str]:
    filled = (history.dropna(axis=1, how="all") for row in histories.values() for history in row)
    names = dict.fromkeys(name for history in filled for name in history if name not in _NOT_CURVES)
    return sorted(names, key=lambda name: name in _TITLES)


def draw_histories(histories: Histories, along: str, axes: Panels = None, legend: bool = False) -> Figure:
    if not (curves := curves_in(histories)):
        raise ReidkitError("There is nothing to plot, since no epoch has finished yet.")
    figure, axs = panels(axes, len(curves), (3.1, 2.4), columns=4 if len(curves) in (4, 7, 8) else 3)
    for ax, curve in zip(axs, curves, strict=True):
        for number, row in enumerate(histories.values()):
            if lines := [_thinned(history[[along, curve]].dropna()) for history in row if curve in history]:
                points = pd.concat(lines, keys=range(len(lines)), names=["line"]).reset_index("line")
                style = line_style(number) | {"marker": "." if min(map(len, lines)) < 10 else "", "markeredgewidth": 0}
                sns.lineplot(points, x=along, y=curve, units="line", estimator=None, linewidth=1.3, ax=ax, **style)
        ax.set(title=plain(_TITLES.get(curve, curve)), xlabel=along.capitalize(), ylabel="")
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    if legend:
        keys = [Line2D([], [], **line_style(number)) for number in range(len(histories))]
        labels = [plain(label) for label in histories]
        if axes is None:
            figure.legend(keys, labels, loc="outside upper center", ncols=min(len(keys), 4))
        else:
            axs[0].legend(keys, labels)
    return figure


def _thinned(points: pd.DataFrame) -> pd.DataFrame:
    return points.groupby(np.arange(len(points)) * _POINTS // max(len(points), 1)).mean()


class LivePlot:
    """Hears the epochs of `rk.train`, and keeps one picture of them up to date."""

    def __init__(self, every: float) -> None:
        self.every, self.next_drawing = every, 0.0
        self.heard: dict[str, dict[str, dict[int, Mapping[str, Any]]]] = {}  # by label, run and epoch
        self.shown: DisplayHandle | None = None

    def __call__(self, epoch: Mapping[str, Any]) -> None:
        self.heard.setdefault(epoch["label"], {}).setdefault(epoch["run"], {})[epoch["epoch"]] = epoch
        started, last = time.monotonic(), epoch["epoch"] + 1 == epoch["epochs"]
        if get_ipython() is None or not (last or started >= self.next_drawing):
            return
        if self.shown is None:
            self.shown = DisplayHandle()
            self.shown.display(self.figure())
        else:
            self.shown.update(self.figure())
        self.next_drawing = started + max(self.every, 20 * (time.monotonic() - started))

    def figure(self) -> Figure:
        """Everything heard so far. Epochs count from 1, as on the bar, and a resumed run starts where it resumed."""
        histories = {}
        for label, runs in self.heard.items():
            frames = [pd.DataFrame(list(epochs.values())).eval("epoch = epoch + 1") for epochs in runs.values()]
            histories[f"{label}" + " (collapsed)" * any(frame["collapsed"].any() for frame in frames)] = frames
        return draw_histories(histories, "epoch", legend=True)


def live(every: float = 5.0) -> LivePlot:
    """For `rk.train(rows, on_epoch=live())`. It draws at most once in `every` seconds, and when a run ends."""
    return LivePlot(every)
