"""Browsing the runs of a sweep. Moving a slider only draws, and training starts only from the button."""

from ast import literal_eval
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from html import escape
from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.workbench.jobs import dispatch
from reidkit.workbench.report.plots.runs import sources_of
from reidkit.workbench.report.plots.sensitivity import Sweep, draw_heatmap, draw_sweep
from reidkit.workbench.report.plots.training import curves_in, draw_histories
from reidkit.workbench.report.saving import credit
from reidkit.workbench.report.style import INK, WRONG, Picture, plain
from reidkit.workbench.report.sweeps import Swept, grid_of, in_order, label_of, points_of, shown
from reidkit.workbench.report.widgets.live import Illustrated, Live
from reidkit.workbench.report.widgets.sweep_state import (
    DAMAGED,
    DONE,
    HALF_DONE,
    MISSING,
    TRAINING,
    Point,
    Standing,
    rows_at,
    standings,
)
from reidkit.workbench.runs import Run, evaluation

Evaluate = Callable[[Mapping[str, list[Run]]], pd.DataFrame]
WIDE = {"description_width": "initial"}


class SweepExplorer(Illustrated):
    """For each setting a slider and a box for another value, and a button that trains what is selected."""

    def __init__(
        self, experiment: Experiment, grid: dict[str, list[Any]], seeds: Iterable[int], evaluate: Evaluate
    ) -> None:
        self.experiment, self.grid, self.seeds, self.evaluate = experiment, grid, list(seeds), evaluate
        self.scores: dict[tuple[str, ...], pd.DataFrame] = {}  # by label and run keys
        self.sliders = {name: self.slider_for(name) for name in grid}
        self.entries = {name: self.entry_for(name) for name in grid}
        self.slider, self.entry = self.sliders[next(iter(grid))], self.entries[next(iter(grid))]
        self.button = ipywidgets.Button(description="Train this value", button_style="primary")
        self.again = ipywidgets.Button(description="Look again", tooltip="Find what other notebooks have trained")
        self.bar = ipywidgets.IntProgress(layout={"visibility": "hidden"})
        self.overview, self.status = ipywidgets.HTML(), ipywidgets.HTML()
        self.read_store()
        self.live = Live(self.figure_at, **{f"value{n}": slider for n, slider in enumerate(self.sliders.values())})
        self.picture = self.live.picture
        row = [*self.entries.values(), self.button, self.again, self.bar]
        super().__init__(
            [ipywidgets.HBox(row, layout={"flex_flow": "row wrap"}), self.overview, self.status, self.live]
        )
        self.button.on_click(lambda _: self.train())
        self.again.on_click(lambda _: self.refresh())

    def slider_for(self, name: str) -> ipywidgets.SelectionSlider:
        slider = ipywidgets.SelectionSlider(
            options=options(self.grid[name]), description=name, continuous_update=False, style=WIDE
        )
        if self.experiment.settings[name] in self.grid[name]:
            slider.value = self.experiment.settings[name]
        return slider

    def entry_for(self, name: str) -> ipywidgets.Text:
        entry = ipywidgets.Text(
            description=f"Another {name}", placeholder="type it, then press Enter", continuous_update=False, style=WIDE
        )
        entry.observe(lambda change: self.add(name, change.new), "value")
        return entry

    @property
    def point(self) -> Point:
        return {name: slider.value for name, slider in self.sliders.items()}

    def points(self) -> list[Point]:
        return points_of({name: values_on(slider) for name, slider in self.sliders.items()})

    def read_store(self) -> None:
        """Finds every point that has runs, scores the finished ones, and puts their values on the sliders."""
        self.standings = standings(self.experiment, points_of(self.grid), self.seeds)
        scores = [self.scored(label, s.runs) for label, s in self.standings.items() if s.state == DONE]
        self.sweep = Sweep(pd.concat(scores), *self.grid) if scores else None
        for name, value in self.point.items():
            self.sliders[name].options = options([*(s.point[name] for s in self.standings.values()), value])
            self.sliders[name].value = value
        lines = []
        for state in (DONE, TRAINING, HALF_DONE, DAMAGED):
            points = [p for p in self.points() if (s := self.standings.get(label_of(p))) and s.state == state]
            lines += [f"{state.capitalize()}: {'; '.join(map(label_of, points))}."] if points else []
        self.overview.value = escape(" ".join(lines))

    def refresh(self) -> None:
        with self.live.reporting(), self.live.paused():
            self.read_store()
        self.live.redraw()

    def scored(self, label: str, runs: list[Run]) -> pd.DataFrame:
        key = (label, *(run.key for run in runs))
        if key not in self.scores:
            self.scores[key] = self.evaluate({label: runs})
        return self.scores[key]

    def figure_at(self, **values: Any) -> Figure:
        """The scores of every finished point, and the loss curves of this one."""
        point = dict(zip(self.grid, values.values(), strict=True))
        label = label_of(point)
        standing = self.standings.get(label, Standing(point))
        self.button.disabled = standing.state in (DONE, DAMAGED)
        self.status.value = escape(self.in_words(label, standing))
        figure = Picture(figsize=(12, 4), layout="constrained")
        halves = figure.add_gridspec(1, 2, width_ratios=(1, 1.7))
        left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        if self.sweep:
            self.draw_scores(left.add_subplot(), self.sweep, point)
            credit(figure, sources_of(self.sweep.results))
        right.suptitle(plain(f"{label}: {standing.state}"), fontsize=10)
        if curves := len(curves_in(histories := {label: standing.histories})):
            draw_histories(histories, "step", [right.add_subplot(2, -(-curves // 2), n + 1) for n in range(curves)])
            for ax in right.axes:
                ax.title.set_fontsize(8)
        return figure

    def draw_scores(self, ax: Axes, sweep: Sweep, point: Point) -> None:
        if len(point) == 1:
            ((name, value),) = point.items()
            if (place := draw_sweep(ax, sweep, name).get(shown(value))) is not None:
                ax.axvline(place, color=INK, linewidth=8, alpha=0.1)
            return
        down, across = self.sliders.values()
        draw_heatmap(ax, sweep, values_on(down), values_on(across), "mAP")
        ax.add_patch(
            Rectangle((across.index, down.index), 1, 1, fill=False, edgecolor=WRONG, linewidth=3, clip_on=False)
        )

    def in_words(self, label: str, standing: Standing) -> str:
        if standing.state != DONE:
            return {
                MISSING: f"{label} has not been trained. Press the button to train it.",
                TRAINING: f"{label} is training elsewhere: {standing.detail} when last looked at.",
                HALF_DONE: f"{label} is half done: {standing.detail}. Press the button to go on.",
                DAMAGED: f"{label}: {standing.detail}",
            }[standing.state]
        scores = self.scored(label, standing.runs)
        return (
            f"{label}: rank-1 {scores['R1'].mean():.2f}, mAP {scores['mAP'].mean():.2f} on {scores['data'].iloc[0]}, "
            f"{scores['scale'].iloc[0]} scale. Runs: {', '.join(run.key for run in standing.runs)}."
        )

    def add(self, name: str, text: str) -> None:
        """Puts a typed value on its slider and selects it, without training it."""
        if not (value := text.strip()):
            return
        with suppress(ValueError, SyntaxError):  # then it is a word
            value = literal_eval(value)
        with self.live.reporting(), self.live.paused():
            (value,) = grid_of(self.experiment, name, [value])[name]
            self.grid[name].append(value)
            self.read_store()
            self.sliders[name].value = value
        self.entries[name].value = ""
        self.live.redraw()

    def train(self) -> None:
        self.button.disabled, self.bar.value, self.bar.layout.visibility = True, 0, "visible"
        with self.live.reporting():
            try:
                dispatch.train(rows_at(self.experiment, [self.point], self.seeds), progress=self.show_progress)
            finally:
                self.bar.layout.visibility = "hidden"
                self.refresh()

    def show_progress(self, done: int, total: int) -> None:
        self.bar.max, self.bar.value = total, done
        self.status.value = f"Training: {done:,} of {total:,} steps."


def values_on(slider: ipywidgets.SelectionSlider) -> list[Any]:
    return [value for _, value in slider.options]


def options(values: Iterable[Any]) -> list[tuple[str, Any]]:
    return [(shown(value), value) for value in in_order(values)]


def sweep_explorer(
    experiment: Experiment,
    setting: Swept,
    values: Iterable[Any] | None = None,
    *,
    seeds: Iterable[int] | None = None,
    evaluate: Evaluate | None = None,
) -> SweepExplorer:
    """Browse the scores and loss curves of a sweep of one setting or two, and train other values from a button.

    Every value that has a stored run is there too. `seeds` defaults to the experiment's own. `evaluate(runs)` returns
    scores on one protocol, by default the set's first. Pass a notebook's own of both to see that notebook's numbers.
    """
    grid = grid_of(experiment, setting, values)
    if len(grid) > 2:
        raise ReidkitError(f"An explorer shows one setting or two, but got {', '.join(grid)}.")
    return SweepExplorer(
        experiment,
        grid,
        [experiment.recipe.seed] if seeds is None else seeds,
        evaluate or (lambda runs: evaluation.evaluate(runs, experiment.data.protocols[0])),
    )
