"""Browsing the finished runs of a sweep. Training starts only from the button."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.figure import Figure

from reidkit.experiment import Experiment, repeat
from reidkit.experiment.recipe import converted
from reidkit.report import plots
from reidkit.report.style import INK, Picture
from reidkit.report.sweeps import sweep_rows
from reidkit.report.widgets.live import Illustrated, Live
from reidkit.runs import Run, dispatch, evaluation
from reidkit.runs.matching import FinishedRuns, jobs_of

Evaluate = Callable[[Mapping[str, list[Run]]], pd.DataFrame]


class SweepExplorer(Illustrated):
    """A slider over a setting's values, a box for another value, and a button that trains the one selected."""

    def __init__(
        self, experiment: Experiment, setting: str, values: Iterable[float], seeds: Iterable[int], evaluate: Evaluate
    ) -> None:
        self.experiment, self.setting, self.seeds, self.evaluate = experiment, setting, list(seeds), evaluate
        self.scores: dict[tuple[str, ...], pd.DataFrame] = {}  # by label and run keys
        values = list(values)
        self.rows(values)  # refuses an unknown setting or an impossible value
        wide = {"description_width": "initial"}
        self.slider = ipywidgets.SelectionSlider(
            options=options(values), description=setting, continuous_update=False, style=wide
        )
        if experiment.settings[setting] in values:
            self.slider.value = experiment.settings[setting]
        self.entry = ipywidgets.Text(
            description="Another value", placeholder="type it, then press Enter", continuous_update=False, style=wide
        )
        self.button = ipywidgets.Button(description="Train this value", button_style="primary")
        self.bar = ipywidgets.IntProgress(layout={"visibility": "hidden"})
        self.status = ipywidgets.Label()
        self.live = Live(self.draw, value=self.slider)
        self.picture = self.live.picture
        super().__init__([ipywidgets.HBox([self.entry, self.button, self.bar]), self.status, self.live])
        self.entry.observe(lambda change: self.add(change.new), "value")
        self.button.on_click(lambda _: self.train())

    def rows(self, values: Iterable[float]) -> dict[str, list[Experiment]]:
        varied = sweep_rows(self.experiment, self.setting, values)
        return repeat(varied, self.seeds) if self.setting != "seed" else {k: [e] for k, e in varied.items()}

    def finished(self) -> dict[str, list[Run]]:
        """The rows that have all their runs. It looks every time, since another notebook may have trained some."""
        stored, finished = FinishedRuns(), {}
        for label, jobs in jobs_of(self.rows(value for _, value in self.slider.options)).items():
            runs = [run for job in jobs if (run := stored.run_for(job))]
            if len(runs) == len(jobs):
                finished[label] = runs
        return finished

    def scored(self, label: str, runs: list[Run]) -> pd.DataFrame:
        key = (label, *(run.key for run in runs))
        if key not in self.scores:
            self.scores[key] = self.evaluate({label: runs})
        return self.scores[key]

    def draw(self, value: float) -> Figure:
        """The scores of every finished value, and the loss curves of this one."""
        (label,), finished = self.rows([value]), self.finished()
        runs = finished.get(label)
        self.button.disabled = runs is not None
        figure = Picture(figsize=(12, 4), layout="constrained")
        grid = figure.add_gridspec(1, 2, width_ratios=(1, 2))
        left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        if finished:
            ax = left.add_subplot()
            plots.sweep(pd.concat([self.scored(*row) for row in finished.items()]), self.setting, ax=ax)
            ax.axvline(value, color=INK, linewidth=8, alpha=0.1)
        if runs is None:
            self.status.value = f"{label} has not been trained. Press the button to train it."
            right.text(0.5, 0.5, "Not trained yet", ha="center")
            return figure
        scores = self.scored(label, runs)
        self.status.value = (
            f"{label}: rank-1 {scores['R1'].mean():.2f}, mAP {scores['mAP'].mean():.2f} on {scores['data'].iloc[0]}, "
            f"{scores['scale'].iloc[0]} scale. Runs: {', '.join(run.key for run in runs)}."
        )
        curves = len(runs[0].history.columns.difference(["step", "epoch", "rate"]))
        plots.loss_curves({label: runs}, [right.add_subplot(2, -(-curves // 2), n + 1) for n in range(curves)])
        for ax in right.axes:
            ax.title.set_fontsize(9)
        return figure

    def add(self, text: str) -> None:
        """Puts a typed value on the slider and selects it, without training it."""
        if not text.strip():
            return
        with self.live.reporting(), self.live.paused():
            value = converted(self.setting, text, float)
            self.rows([value])
            self.slider.options = options([*(known for _, known in self.slider.options), value])
            self.slider.value = value
        self.entry.value = ""
        self.live.redraw()

    def train(self) -> None:
        untrained = self.status.value
        self.button.disabled, self.bar.value, self.bar.layout.visibility = True, 0, "visible"
        try:
            with self.live.reporting():
                dispatch.train(self.rows([self.slider.value]), progress=self.show_progress)
        finally:
            self.button.disabled, self.bar.layout.visibility, self.status.value = False, "hidden", untrained
        self.live.redraw()

    def show_progress(self, done: int, total: int) -> None:
        self.bar.max, self.bar.value = total, done
        self.status.value = f"Training: {done:,} of {total:,} steps."


def options(values: Iterable[float]) -> list[tuple[str, Any]]:
    return [(f"{value:.12g}", value) for value in sorted(set(values))]


def sweep_explorer(
    experiment: Experiment,
    setting: str,
    values: Iterable[float],
    *,
    seeds: Iterable[int] | None = None,
    evaluate: Evaluate | None = None,
) -> SweepExplorer:
    """Browse the scores and loss curves of `experiment` as `setting` takes `values`, and train others from a button.

    `seeds` defaults to the experiment's own. `evaluate(runs)` returns scores on one protocol, by default the set's
    first. Pass a notebook's own of both, and the explorer shows the numbers in that notebook's figure.
    """
    return SweepExplorer(
        experiment,
        setting,
        values,
        [experiment.recipe.seed] if seeds is None else seeds,
        evaluate or (lambda runs: evaluation.evaluate(runs, experiment.data.protocols[0])),
    )
