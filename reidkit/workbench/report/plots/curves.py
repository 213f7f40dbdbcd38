"""Cumulative matching curves, and the curves of training: from stored runs, or live in a notebook."""

import time
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from IPython import get_ipython
from IPython.display import DisplayHandle
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from reidkit.errors import ReidkitError
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import MARKERS, Panels, distinguishing, line_style, panels, plain, with_journal_text
from reidkit.workbench.report.tables.statistics import Result, results
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.store import Runs, stored_runs

from .runs import by_label

Histories = Mapping[str, Sequence[pd.DataFrame]]  # for each label, the history of each run

_NOT_LOSSES = {  # the titles of the curves that follow the losses, in this order
    "accuracy": "training accuracy (0 to 1)",
    "spread": "distance between identities",
    "separation": "between identities ÷ within one",
    "monitor_R1": "rank-1: monitoring only,\nselects nothing",
    "monitor_mAP": "mAP: monitoring only,\nselects nothing",
}
_NOT_CURVES = ("run", "label", "step", "epoch", "epochs", "rate", "collapsed", "seconds")
_POINTS = 50  # a longer history is averaged down to this many


def cmc(scores: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draws cumulative matching curves (CMC), one for each label and protocol.

    Args:
        scores: What `rk.evaluate` returns, or that table read back from a CSV file.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The figure. A band around a curve is one standard deviation between seeds.
    """
    found = results(scores)
    figure, (ax,) = panels(ax, 1, (6, 3.8))
    conditions = distinguishing([(result.protocol, *result.conditions) for result in found])
    lines = []
    names = []
    for number, result in enumerate(found):
        style = line_style(number) | {"marker": MARKERS[number % len(MARKERS)], "err_kws": {"linewidth": 0}}
        sns.lineplot(_by_seed_and_rank(result), x="rank", y="matched", errorbar="sd", ax=ax, **style)
        lines.append(ax.lines[-1])
        name = ", ".join([result.name, *dict.fromkeys([result.protocol, *conditions[number]])])
        if len(result.rows) > 1 or result.all_splits > 1:
            name += f", {result.extent}"
        # A journal's legend has the label alone, unless another experiment has the same label.
        shares_label = any(other.label == result.label and other.name != result.name for other in found)
        short = ", ".join([result.name if shares_label else result.label, *conditions[number]])
        names.append(with_journal_text(ax, fill(name, 60), fill(short, 46)))
    ax.set(xlabel="Rank k", ylabel="Matched within rank k (%)", ylim=(0, 102), xticks=[1, 5, 10, 15, 20])
    ax.legend(lines, names)
    return attach(figure, found)


def _by_seed_and_rank(result: Result) -> pd.DataFrame:
    """Averages each seed's curves over its splits, and returns the columns `rank` and `matched`."""
    if not all(row.cmc for row in result.rows):
        raise ReidkitError(f"The scores of {result.label!r} lack the column cmc. Pass all that rk.evaluate returns.")
    curves = pd.DataFrame(pd.DataFrame(row.cmc for row in rows).mean() for rows in result.seeds)
    curves.columns += 1  # ranks count from 1
    return curves.melt(var_name="rank", value_name="matched")


def loss_curves(runs: Runs, axes: Panels = None) -> Figure:
    """Draws the training curves of runs, with one line for each run.

    Each loss gets a panel, and is shown before weighting. Further panels show the training accuracy, the mean feature
    distance between identities, its ratio to the distance within one identity, and any monitoring scores.

    Args:
        runs: What `rk.train` returns, or any runs or their keys. An unfinished run is drawn as far as it has got.
        axes: One axes for each panel. By default a new figure is made.

    Returns:
        The figure.

    Example:
        runs = rk.train({"LPGAT": rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")})
        figure = rk.report.plots.loss_curves(runs)
    """
    rows = by_label(runs)
    histories = {}
    for label, row in rows.items():
        if any(run.state != "done" for run in row):
            label += " (unfinished)"
        histories[label] = [history_of(run) for run in row]
    figure = draw_histories(histories, "step", axes, legend=len(rows) > 1 or histories.keys() != rows.keys())
    return attach(figure, rows)


def history_of(run: Run) -> pd.DataFrame:
    """Returns a row for each step, with any monitoring scores at the last step of their epoch."""
    history = run.history
    if history.empty:
        return history
    monitored = run.epochs.set_index("epoch").filter(["monitor_R1", "monitor_mAP"])
    ends = history["epoch"].drop_duplicates(keep="last")
    return history.join(monitored.reindex(ends).set_axis(ends.index))


def curves_in(histories: Histories) -> list[str]:
    """Returns the columns that hold a curve in any of the histories, with the losses first."""
    names: list[str] = []
    for row in histories.values():
        for history in row:
            names += [name for name in history.dropna(axis=1, how="all").columns if name not in (*names, *_NOT_CURVES)]
    losses = [name for name in names if name not in _NOT_LOSSES]
    return losses + [name for name in _NOT_LOSSES if name in names]


def draw_histories(histories: Histories, along: str, axes: Panels = None, legend: bool = False) -> Figure:
    """Draws a panel for each curve against the column `along`. A label has the same colour in every panel."""
    curves = curves_in(histories)
    if not curves:
        raise ReidkitError("There is nothing to plot, since no epoch has finished yet.")
    figure, axs = panels(axes, len(curves), (3.1, 2.4), columns=4 if len(curves) in (4, 7, 8) else 3)
    for ax, curve in zip(axs, curves, strict=True):
        for number, row in enumerate(histories.values()):
            for history in row:
                points = history.reindex(columns=[along, curve]).dropna()
                if not points.empty:
                    points = points.groupby(np.arange(len(points)) * _POINTS // len(points)).mean()
                    style = line_style(number) | {"marker": "." if len(points) < 10 else "", "markeredgewidth": 0}
                    sns.lineplot(points, x=along, y=curve, estimator=None, linewidth=1.3, ax=ax, **style)
        ax.set(title=plain(_NOT_LOSSES.get(curve, curve)), xlabel=along.capitalize(), ylabel="")
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    if legend:
        keys = [Line2D([], [], **line_style(number)) for number in range(len(histories))]
        labels = [plain(label) for label in histories]
        if axes is None:
            figure.legend(keys, labels, loc="outside upper center", ncols=min(len(keys), 4))
        else:
            axs[0].legend(keys, labels)
    return figure


class LivePlot:
    """A listener for the epochs of `rk.train`, which keeps one figure of them up to date."""

    def __init__(self, every: float) -> None:
        """Starts with no epochs. `every` is the least number of seconds between two drawings."""
        self.every = every
        self.next_drawing = 0.0
        self.epochs: dict[str, dict[str, dict[int, Mapping[str, Any]]]] = {}  # by label, run and epoch
        self.output: DisplayHandle | None = None

    def __call__(self, epoch: Mapping[str, Any]) -> None:
        """Records one epoch, and draws again if that is due or if the run has ended."""
        runs = self.epochs.setdefault(str(epoch["label"]), {})
        runs.setdefault(epoch["run"], {})[epoch["epoch"]] = epoch
        started = time.monotonic()
        is_last = epoch["epoch"] + 1 == epoch["epochs"]
        if get_ipython() is None or not (is_last or started >= self.next_drawing):
            return
        if self.output is None:
            self.output = DisplayHandle()
            self.output.display(self.figure())
        else:
            self.output.update(self.figure())
        # Drawing may take no more than a twentieth of the time.
        self.next_drawing = started + max(self.every, 20 * (time.monotonic() - started))

    def figure(self) -> Figure:
        """Draws all the epochs so far, counted from 1. A resumed run starts where it resumed."""
        histories = {}
        for label, runs in self.epochs.items():
            frames = [pd.DataFrame(list(epochs.values())).eval("epoch = epoch + 1") for epochs in runs.values()]
            if any(frame["collapsed"].any() for frame in frames):
                label += " (collapsed)"
            histories[label] = frames
        drawn = [run for run in stored_runs() if any(run.key in runs for runs in self.epochs.values())]
        return attach(draw_histories(histories, "epoch", legend=True), drawn)


def live(every: float = 5.0) -> LivePlot:
    """Makes a plot that follows training in a notebook, for `rk.train(rows, on_epoch=rk.report.plots.live())`.

    Args:
        every: The least number of seconds between two drawings. It also draws whenever a run ends.

    Returns:
        A listener for `on_epoch`. Its `figure()` returns the curves so far.
    """
    return LivePlot(every)
