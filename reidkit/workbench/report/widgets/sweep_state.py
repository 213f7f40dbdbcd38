"""How far each point of a sweep has got, by one reading of the store."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Testing, repeat
from reidkit.experiment.variant import REPEATS, values_of
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import FinishedRuns, jobs_of
from reidkit.workbench.report.plots.training import history_of
from reidkit.workbench.report.sweeps import label_of
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.store import stored_runs

Point = dict[str, Any]  # a value for each swept setting
DONE, TRAINING, HALF_DONE, DAMAGED, MISSING = "finished", "training", "half done", "damaged", "not trained"


@dataclass(frozen=True)
class Standing:
    point: Point
    state: str = MISSING
    detail: str = ""
    runs: list[Run] = field(default_factory=list)  # the finished ones
    histories: list[pd.DataFrame] = field(default_factory=list)  # of all that have begun


def rows_at(experiment: Experiment, points: Iterable[Point], seeds: Sequence[int]) -> dict[str, list[Experiment]]:
    return {
        label: row
        for point in points
        for label, row in repeat(
            {label_of(point): experiment.vary(**point)}, [point["seed"]] if "seed" in point else seeds
        ).items()
    }


def standings(experiment: Experiment, asked: Sequence[Point], seeds: Sequence[int]) -> dict[str, Standing]:
    """By label: the points asked for, and every other point for which a run of this experiment has begun."""
    stored, finished = {run.key: run for run in stored_runs()}, FinishedRuns()
    points = {label_of(point): point for point in [*asked, *_likely(experiment, list(asked[0]), stored.values())]}
    found = {
        label: _standing(points[label], jobs, stored, finished)
        for label, jobs in jobs_of(rows_at(experiment, points.values(), seeds)).items()
    }
    return {
        label: standing for label, standing in found.items() if standing.point in asked or standing.state != MISSING
    }


def _likely(experiment: Experiment, names: Sequence[str], stored: Iterable[Run]) -> Iterator[Point]:
    """The points of the stored runs whose other settings agree. Only a key proves it, and keys are slow to work out."""
    for record in (run.record for run in stored if run.record["data"] == experiment.data.label):
        values = {name: 0 for name in names if name.endswith("_weight")} | record["values"]  # 0 is as no loss
        with suppress(KeyError, ReidkitError):
            varied = experiment.vary(**{name: values[name] for name in names})
            ours, free = values_of(varied.description), (*REPEATS, *Testing.model_fields)
            if all(values.get(name, value) == value for name, value in ours.items() if name not in free):
                yield {name: varied.settings[name] for name in names}


def _standing(point: Point, jobs: Sequence[Job], stored: Mapping[str, Run], finished: FinishedRuns) -> Standing:
    if damage := next(filter(None, map(finished.damage, jobs)), None):
        return Standing(point, DAMAGED, str(damage))
    runs = [run for job in jobs if (run := finished.run_for(job))]
    left = [job for job in jobs if not finished.run_for(job)]
    begun = [stored[job.key] for job in left if job.key in stored]
    histories = [history for run in [*runs, *begun] if len(history := history_of(run))]
    if not left:
        return Standing(point, DONE, "", runs, histories)
    total = sum(job.steps for job in jobs)
    steps = total - sum(job.steps - job.folder.steps_done() for job in left)
    state = TRAINING if any(run.state == "training" for run in begun) else HALF_DONE if steps else MISSING
    return Standing(point, state, f"{steps:,} of {total:,} steps" if state != MISSING else "", runs, histories)
