"""Finds out from the stored runs how far each point of a sweep has got, and how long the rest would take."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Testing, repeat
from reidkit.experiment.variant import REPEATS
from reidkit.workbench.jobs.estimates import needs
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import FinishedRuns, jobs_of
from reidkit.workbench.report.plots.curves import history_of
from reidkit.workbench.report.sweeps import Grid, Point, in_order, label_of, points_of
from reidkit.workbench.runs import Run, stored_runs
from reidkit.workbench.runs.formats import values_of

DONE = "finished"
TRAINING = "training elsewhere"
HALF_DONE = "half done"
DAMAGED = "damaged"
MISSING = "not trained"


@dataclass(frozen=True)
class PointStatus:
    """How far the runs of one point have got."""

    point: Point
    state: str
    detail: str  # the steps done, or what is damaged
    runs: list[Run] = field(default_factory=list)  # the finished ones
    histories: list[pd.DataFrame] = field(default_factory=list)  # of all the runs that have begun
    minutes: dict[str, float] = field(default_factory=dict)  # by key, for each run and search that is left


def rows_at(experiment: Experiment, points: Iterable[Point], seeds: Sequence[int]) -> dict[str, list[Experiment]]:
    """Returns the rows for these points, each once for every seed, unless the seed itself is swept."""
    rows: dict[str, Any] = {}
    for point in points:
        rows |= repeat({label_of(point): experiment.vary(**point)}, [point["seed"]] if "seed" in point else seeds)
    return rows


def survey(experiment: Experiment, grid: Grid, seeds: Sequence[int]) -> tuple[Grid, dict[str, PointStatus]]:
    """Adds to the grid every value for which a run has begun, and returns it with each point's status, by label."""
    stored = {run.key: run for run in stored_runs()}
    finished = FinishedRuns()
    statuses: dict[str, PointStatus] = {}

    def look_up(points: Iterable[Point]) -> None:
        """Adds the statuses of the points that have none yet."""
        new = {label_of(point): point for point in points if label_of(point) not in statuses}
        if new:
            for label, jobs in jobs_of(rows_at(experiment, new.values(), seeds)).items():
                statuses[label] = _status(new[label], jobs, stored, finished)

    look_up([*points_of(grid), *_candidates(experiment, list(grid), stored.values())])
    begun = [status.point for status in statuses.values() if status.state != MISSING]
    grid = {name: in_order(values + [point[name] for point in begun]) for name, values in grid.items()}
    look_up(points_of(grid))
    return grid, {label: statuses[label] for label in map(label_of, points_of(grid))}


def _candidates(experiment: Experiment, names: Sequence[str], stored: Iterable[Run]) -> Iterator[Point]:
    """Yields the points of stored runs whose other settings agree. Only a run's key is proof, but keys are slow."""
    free = (*REPEATS, *Testing.model_fields)
    no_weights = {name: 0 for name in names if name.endswith("_weight")}  # a run without a loss has its weight at 0
    for run in stored:
        if run.record["data"] != experiment.data.label:
            continue
        theirs = no_weights | run.record["values"]
        with suppress(KeyError, ReidkitError):  # another method's run lacks these settings, or has other values
            varied = experiment.vary(**{name: theirs[name] for name in names})
            ours = values_of(varied.description)
            if all(theirs.get(name, value) == value for name, value in ours.items() if name not in free):
                yield {name: varied.settings[name] for name in names}


def _status(point: Point, jobs: Sequence[Job], stored: dict[str, Run], finished: FinishedRuns) -> PointStatus:
    """Works out one point's status from its jobs."""
    runs = []
    begun = []
    steps_done = 0
    for job in jobs:
        damage = finished.damage(job)
        if damage:
            return PointStatus(point, DAMAGED, str(damage))
        run = finished.run_for(job)
        if run:
            runs.append(run)
            steps_done += job.steps
        elif job.key in stored:
            begun.append(stored[job.key])
            steps_done += job.folder.steps_done()
    if len(runs) == len(jobs):
        state = DONE
    elif any(run.state == "training" for run in begun):
        state = TRAINING
    else:
        state = HALF_DONE if steps_done else MISSING
    detail = f"{steps_done:,} of {sum(job.steps for job in jobs):,} steps"
    minutes = {job.key: needs(job)["minutes"] for job in finished.to_train(jobs)}
    return PointStatus(point, state, detail, runs, [history_of(run) for run in runs + begun], minutes)
