"""From rows to jobs, and which stored runs stand for them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Rows, expand
from reidkit.workbench import data
from reidkit.workbench.identity.behaviour import Behaviour, Witness, differences
from reidkit.workbench.identity.key import keyed_parts
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import runs_folder, stored_runs

REUSE_VARIABLE = "REIDKIT_REUSE_OTHER_CODE"


class Generations:
    """Numbers the ways in which a family's code has been seen to behave. Each witness is worked out once at most."""

    def __init__(self, stored: Iterable[Run]) -> None:
        self.seen: dict[tuple[str, int], dict[int, Witness | Behaviour]] = defaultdict(dict)
        self.behaviours: dict[tuple[Any, ...], Behaviour] = {}
        for record in (run.record for run in stored if run.record["witness"]):
            self.seen[record["family"], len(record["training_people"])][record["generation"]] = record["witness"]

    def placed(self, job: Job) -> Job:
        family = job.family, len(job.people)
        objects = [id(value) for p in keyed_parts(job.experiment).values() for value in (p.maker, *p.options.values())]
        behaviour = self.behaviours.setdefault((*family, *objects * job.behaviour.thorough), job.behaviour)

        def agrees(other: Witness | Behaviour) -> bool:
            return other is behaviour or not differences(getattr(other, "witness", other), behaviour.witness)  # type: ignore[arg-type]

        seen = self.seen[family]
        generation = next((number for number in sorted(seen) if agrees(seen[number])), max(seen, default=-1) + 1)
        seen.setdefault(generation, behaviour)
        return replace(job, behaviour=behaviour, generation=generation, search=job.search and self.placed(job.search))


def jobs_of(rows: Rows) -> dict[str, list[Job]]:
    folder, generations = runs_folder(), Generations(stored_runs())
    digest: Callable[[data.Images], str] = cache(data.digest)
    return {
        label: [replace(generations.placed(Job.of(e, folder, digest(e.data.train))), label=label) for e in row]
        for label, row in expand(rows).items()
    }


def with_searches(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, after all the searches that they need."""
    jobs = list(jobs)
    return list({job.key: job for job in [*(job.search for job in jobs if job.search), *jobs]}.values())


class FinishedRuns:
    """The finished runs that stand for jobs. One made by other code does so only if the user chose that."""

    def __init__(self, reuse_other_code: bool | None = None) -> None:
        self.reuse = os.environ.get(REUSE_VARIABLE) == "1" if reuse_other_code is None else reuse_other_code
        self.runs = [run for run in stored_runs() if run.record["finished"]]
        self.sound: set[str] = set()

    def other_code(self, job: Job) -> list[Run]:
        """Those with the job's settings but not its code, oldest first."""
        alike = (run for run in self.runs if run.record["settings_key"] == job.settings_key and run.key != job.key)
        return [run for run in alike if run.record["held"] == job.held]

    def run_for(self, job: Job) -> Run | None:
        """Raises if that run is damaged."""
        if job.folder.state == "done":
            run = Run.open(job.folder, job.experiment)
        elif self.reuse and job.kind == "run" and (others := self.other_code(job)):
            run = replace(others[-1], experiment=job.experiment, other_code=True)
        else:
            return None
        if run.key not in self.sound:
            self.sound.add(run.verified().key)
        return run

    def damage(self, job: Job) -> ReidkitError | None:
        try:
            self.run_for(job)
        except ReidkitError as error:
            return error
        return None

    def to_train(self, jobs: Iterable[Job]) -> list[Job]:
        """The distinct jobs that nothing sound stands for, with such searches first. A damaged one will fail."""

        def lacking(job: Job) -> bool:
            return bool(self.damage(job)) or not self.run_for(job)

        return list(filter(lacking, with_searches(filter(lacking, jobs))))


class Queue:
    """Jobs still to finish. A run waits for its search, and fails with it."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.left = {job.key: job for job in jobs}
        self.failures: dict[str, BaseException] = {}

    def ready(self) -> list[Job]:
        return [job for job in self.left.values() if not (job.search and job.search.key in self.left)]

    def finish(self, job: Job, error: BaseException | None = None) -> None:
        del self.left[job.key]
        if error is not None:
            self.failures[job.key] = error
            for waiting in [other for other in self.left.values() if other.search and other.search.key == job.key]:
                self.finish(waiting, ReidkitError("Its search failed."))
