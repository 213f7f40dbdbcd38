"""An explorer of a sweep's runs. Moving a slider only draws, and training starts only from a button."""

from ast import literal_eval
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from html import escape
from math import ceil, isnan
from textwrap import fill
from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.workbench.jobs import dispatch
from reidkit.workbench.report.plots.curves import curves_in, draw_histories
from reidkit.workbench.report.plots.sensitivity import draw_heatmaps, draw_sweep
from reidkit.workbench.report.plots.sweep_series import Sweep
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import INK, WRONG, Picture, metric_title, plain
from reidkit.workbench.report.sweeps import Point, Swept, grid_of, label_of, points_of, shown
from reidkit.workbench.report.tables.result import counted
from reidkit.workbench.runs import Run, evaluation
from reidkit.workbench.runs.score_rows import METRICS

from .live import WIDE_LABEL, WRAPPING, Live
from .sweep_state import (
    DAMAGED,
    DONE,
    HALF_DONE,
    MISSING,
    TRAINING,
    PointStatus,
    rows_at,
    survey,
)

Evaluate = Callable[[Mapping[str, list[Run]]], pd.DataFrame]
Seeds = Iterable[int] | Callable[[], Iterable[int]] | None


class SweepExplorer(Live):
    """A widget that shows a sweep's scores and training curves, and trains missing values from its buttons.

    Its sliders also hold every other value that has a stored run. It says what its buttons will train, and how long
    that takes on this machine.

    Args:
        experiment: The experiment to vary, or a function without arguments that returns it. A function is called again
            at every press of a button, so that the explorer follows the notebook's present parameters.
        setting: A name that `vary` takes, or a dict from one or two such names to their values.
        values: The values, if `setting` is one name.
        seeds: The seeds of each value, or a function that returns them. By default the experiment's own seed is used.
        evaluate: A function from runs to scores, which may cover several protocols. By default the runs are scored
            on the data set's first protocol.

    Returns:
        The widget. Its `figure()` returns what it shows.

    Example:
        full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
        explorer = rk.report.widgets.sweep_explorer(full, "beta", [1, 2], seeds=[0, 1])
    """

    def __init__(
        self,
        experiment: Experiment | Callable[[], Experiment],
        setting: Swept,
        values: Iterable[Any] | None = None,
        *,
        seeds: Seeds = None,
        evaluate: Evaluate | None = None,
    ) -> None:
        """Makes the controls, reads the stored runs and draws the first picture."""
        grid = grid_of(_present(experiment), setting, values)
        if len(grid) > 2:
            raise ReidkitError(f"An explorer shows one setting or two, but got {', '.join(grid)}.")
        self.given_experiment = experiment
        self.given_seeds = list(seeds) if isinstance(seeds, Iterable) else seeds
        self.grid = grid  # the values that were asked for or typed; the sliders also hold those of stored runs
        self.evaluate = evaluate or (lambda runs: evaluation.evaluate(runs, self.experiment.data.protocols[0]))
        self.sliders = {}
        self.entries = {}
        for name in grid:
            look = {"continuous_update": False, "style": WIDE_LABEL}
            self.sliders[name] = ipywidgets.SelectionSlider(options=_options(grid[name]), description=name, **look)
            entry = ipywidgets.Text(description=f"Another {name}", placeholder="type it, then press Enter", **look)
            entry.observe(lambda change, name=name: self.add(name, change.new), "value")
            self.entries[name] = entry
        choices: Any = {metric_title(metric): (metric,) for metric in ("mAP", *METRICS)}
        if len(grid) == 1:
            choices = {"Rank-1 and mAP": ("R1", "mAP")} | choices
        self.metrics = ipywidgets.Dropdown(options=list(choices.items()), description="Metric")
        self.again = ipywidgets.Button(description="Look again", tooltip="Read the parameters and the stored runs")
        self.again.on_click(lambda _: self.refresh())
        self.bar = ipywidgets.IntProgress(layout={"visibility": "hidden"})
        self.buttons = ipywidgets.HBox(layout=WRAPPING)
        self.overview = ipywidgets.HTML()
        self.status = ipywidgets.HTML()
        self._renew_buttons()
        self._read()
        for name, slider in self.sliders.items():
            if self.experiment.settings[name] in grid[name]:
                slider.value = self.experiment.settings[name]
        sliders = {f"value{number}": slider for number, slider in enumerate(self.sliders.values())}
        super().__init__(lambda **_: self._draw(), **sliders, metrics=self.metrics)
        self.children = [self.overview, self.buttons, self.status, *self.children]

    @property
    def point(self) -> Point:
        """The point that the sliders select."""
        return {name: slider.value for name, slider in self.sliders.items()}

    def _renew_buttons(self) -> None:
        """Makes new training buttons, so that a second click, which waited while the first one trained, is lost."""
        self.button = ipywidgets.Button(description="Train this value", button_style="primary")
        self.all_button = ipywidgets.Button(description="Train all missing values", layout={"width": "auto"})
        self.button.on_click(self._on_press)
        self.all_button.on_click(self._on_press)
        self.buttons.children = [*self.entries.values(), self.button, self.all_button, self.again, self.bar]

    def _read(self) -> None:
        """Reads the present experiment and seeds, finds their stored runs, and scores the finished ones."""
        experiment = _present(self.given_experiment)
        seeds = _present(self.given_seeds)
        seeds = [experiment.recipe.seed] if seeds is None else list(seeds)
        point = self.point
        asked = {name: [*values, point[name]] for name, values in self.grid.items()}
        self.values, self.statuses = survey(experiment, asked, seeds)
        self.experiment = experiment
        self.seeds = seeds
        self.sweep = None  # so that no earlier scores are left if the scoring fails
        for name, slider in self.sliders.items():
            slider.options = _options(self.values[name])
            slider.value = point[name]
        finished = {label: status.runs for label, status in self.statuses.items() if status.state == DONE}
        if finished:
            self.sweep = Sweep(self.evaluate(finished), *self.grid)

    def refresh(self) -> None:
        """Reads the parameters and the stored runs again, and draws them."""
        with self.reporting(), self.paused():
            self._read()
        self.redraw()

    def add(self, name: str, text: str) -> None:
        """Puts a typed value on its slider and selects it, without training it."""
        value = text.strip()
        if not value:
            return
        with suppress(ValueError, SyntaxError):  # then it is a word
            value = literal_eval(value)
        with self.reporting(), self.paused():
            (value,) = grid_of(self.experiment, name, [value])[name]
            self.grid[name].append(value)
            self._read()
            self.sliders[name].value = value
        self.entries[name].value = ""
        self.redraw()

    def _missing(self, points: Iterable[Point]) -> list[PointStatus]:
        """Returns the statuses of those points that a button can train."""
        statuses = [self.statuses[label] for label in dict.fromkeys(map(label_of, points))]
        return [status for status in statuses if status.state in (MISSING, HALF_DONE)]

    def _on_press(self, button: ipywidgets.Button) -> None:
        """Trains what a button stands for, unless the button has been used or disabled since it was clicked."""
        if not button.disabled:
            self.train(points_of(self.grid) if button is self.all_button else [self.point])

    def train(self, points: Sequence[Point]) -> None:
        """Trains those points that are missing under the present parameters. An interrupt stops it."""
        with self.reporting():
            try:
                with suppress(KeyboardInterrupt):
                    self.refresh()
                    self._disable_buttons()
                    missing = [status.point for status in self._missing(points)]
                    if missing:
                        dispatch.train(rows_at(self.experiment, missing, self.seeds), progress=self._show_progress)
            finally:
                self._disable_buttons()
                self._renew_buttons()
                self.bar.layout.visibility = "hidden"
                self.refresh()

    def _disable_buttons(self) -> None:
        """Disables both training buttons."""
        self.button.disabled = True
        self.all_button.disabled = True

    def _show_progress(self, done: int, total: int) -> None:
        """Moves the progress bar."""
        self.bar.layout.visibility = "visible"
        self.bar.max = total
        self.bar.value = done

    def redraw(self) -> None:
        """Brings the words, the buttons and the picture up to date with the sliders."""
        selected = self._missing([self.point])
        missing = self._missing(points_of(self.grid))
        self.button.disabled = not selected
        self.all_button.disabled = not missing
        lines = [self._describe(self.statuses[label_of(self.point)])]
        if selected:
            lines[0] += f' "Train this value" takes {_duration(selected)}.'
        if missing:
            lines.append(f'"Train all missing values" trains {counted(len(missing), "value")} in {_duration(missing)}.')
        self.status.value = _html(lines)
        self.overview.value = _html(self._overview())
        super().redraw()

    def _overview(self) -> list[str]:
        """Says what the buttons train on, and which points have runs."""
        experiment = self.experiment
        method = f"{experiment.method} ({experiment.switches})" if experiment.switches else experiment.method
        trained = f"{method} on {experiment.data.label}, at {experiment.scale} scale, with the seeds {self.seeds}"
        if callable(self.given_experiment):
            lines = [f"The buttons train {trained}. If you change the notebook's parameters, they follow."]
        else:
            lines = [f"The buttons train {trained}. That was fixed when this cell ran, whatever is changed later."]
        if experiment.scale != "short":
            lines.append('On a GPU, use scale = "short" for sweeps: the paper\'s network on a shorter schedule.')
        for state in (DONE, TRAINING, HALF_DONE, DAMAGED):
            labels = [label for label, status in self.statuses.items() if status.state == state]
            if labels:
                lines.append(f"{state.capitalize()}: {'; '.join(labels)}.")
        return lines

    def _describe(self, status: PointStatus) -> str:
        """Gives a point's scores, or says why it has none."""
        label = label_of(status.point)
        if status.state == MISSING:
            return f"{label} has not been trained."
        if status.state != DONE or self.sweep is None:
            return f"{label} is {status.state}: {status.detail}."
        scores = []
        for result in self.sweep.results:
            if result.label == label:
                means = [f"{metric_title(name)} {result.by_seed(name).mean():.2f}" for name in self.metrics.value]
                scores.append(f"{', '.join(means)} on {result.data}, {result.protocol}")
        return f"{label}: {'; '.join(scores)}. Runs: {', '.join(run.key for run in status.runs)}."

    def _draw(self) -> Figure:
        """Draws the scores of every finished point, and the training curves of the selected one."""
        label = label_of(self.point)
        status = self.statuses[label]
        figure = Picture(figsize=(12, 4), layout="constrained")
        left, right = figure.subfigures(1, 2, width_ratios=(1, 1.5))  # type: ignore[misc]
        if self.sweep:
            self._draw_scores(left, self.sweep)
        right.suptitle(plain(f"{label}: {status.state}"), fontsize=10)
        histories = {label: status.histories}
        count = len(curves_in(histories))
        if count:
            axs = [right.add_subplot(2, ceil(count / 2), number + 1) for number in range(count)]
            draw_histories(histories, "step", axs)
            for ax in axs:
                ax.set_title(fill(ax.get_title(), 19), fontsize=8)
        return attach(figure, self.experiment)

    def _draw_scores(self, half: SubFigure, sweep: Sweep) -> None:
        """Draws lines for one setting or heat maps for two, and marks the selected point."""
        if len(self.grid) == 1:
            ((name, value),) = self.point.items()
            ax = half.add_subplot()
            places = draw_sweep(ax, sweep, name, self.metrics.value)
            if shown(value) in places:
                ax.axvline(places[shown(value)], color=INK, linewidth=8, alpha=0.1)
            return
        axs = list(half.subplots(len(sweep.series), squeeze=False).flat)
        rows, columns = self.values.values()
        draw_heatmaps(axs, sweep, rows, columns, self.metrics.value[0])
        down, across = self.sliders.values()
        for ax in axs:
            corner = (across.index, down.index)
            ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=WRONG, linewidth=3, clip_on=False))


def _present(given: Any) -> Any:
    """Returns a value, or what it returns now if it is a function."""
    return given() if callable(given) else given


def _options(values: Iterable[Any]) -> list[tuple[str, Any]]:
    """Pairs each value with its text, for a slider."""
    return [(shown(value), value) for value in values]


def _html(lines: Iterable[str]) -> str:
    """Writes lines of plain text as HTML."""
    return "".join(f'<div style="line-height: 1.6">{escape(line, quote=False)}</div>' for line in lines)


def _duration(statuses: Iterable[PointStatus]) -> str:
    """Says how long these points will take to train. A search that they share counts once."""
    by_key: dict[str, float] = {}
    for status in statuses:
        by_key |= status.minutes
    minutes = sum(by_key.values())
    if isnan(minutes):
        return "an unknown time"
    return f"about {counted(ceil(minutes), 'minute')}" if minutes < 120 else f"about {minutes / 60:.0f} hours"


sweep_explorer = SweepExplorer
