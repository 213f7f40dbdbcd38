"""From a table's rows to jobs, and to the stored runs that stand for those jobs."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment.rows import Rows, labelled
from reidkit.workbench import data
from reidkit.workbench.fingerprint.revisions import PYTHONS, counts_as
from reidkit.workbench.identity.behaviour import Behaviour, Witness, differences
from reidkit.workbench.identity.key import keyed_parts
from reidkit.workbench.runs.formats import KEY_LENGTH
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import runs_folder, stored_runs

from .job import Job

REUSE_VARIABLE = "REIDKIT_REUSE_OTHER_CODE"


class Keys:
    """Gives each job the key of the stored run that stands for it, or else a key that no other run has."""

    def __init__(self) -> None:
        self.records = {run.key: run.record for run in stored_runs()}
        self.names = set()  # of the stored runs, their families and their loops
        # The generations of a family are the ways in which its code has been seen to behave.
        self.generations: dict[tuple[str, int], list[tuple[int, Witness | Behaviour]]] = defaultdict(list)
        self.behaviours: dict[tuple[Any, ...], Behaviour] = {}
        self.cameras = {key: record["cameras"] for key, record in self.records.items() if "cameras" in record}
        for key, record in self.records.items():
            self.names |= {key, record["family"], record["code"]["loop"]}
            if record["witness"]:
                family = record["family"], len(record["training_people"])
                self.generations[family].append((record["generation"], record["witness"]))

    def keyed(self, job: Job) -> Job:
        """Finds a job's key. Runs that reidkit 0.2 stored on a later Python than 3.11 keep the keys that they have."""
        choices = [job]
        for python in PYTHONS if job.key not in self.names else ():
            if counts_as(job.code["loop"].unrevised, python)[:KEY_LENGTH] in self.names:
                choices.append(job.as_keyed_on(python))

        def evidence(choice: Job) -> list[bool]:
            """Tells whether the run itself, another of its family, and its search are stored."""
            return [name in self.names for name in (choice.key, choice.family, choice.search_key)]

        return self.by_behaviour(max(choices, key=evidence))

    def by_behaviour(self, job: Job) -> Job:
        """Puts a job in the generation that behaves as it does. Each behaviour check is computed once at most."""
        family = job.family, len(job.people)
        objects = []
        if job.behaviour.thorough:  # the user's objects can read the same and still behave differently
            for part in keyed_parts(job.experiment).values():
                objects += [part.maker, *part.options.values()]
        behaviour = self.behaviours.setdefault((*family, *map(id, objects)), job.behaviour)

        def agrees(other: Any) -> bool:
            """Compares with another job's behaviour, or with a stored run's."""
            return other is behaviour or not differences(getattr(other, "witness", other), behaviour.witness)

        seen = self.generations[family]
        agreeing = [number for number, other in seen if agrees(other)]
        generation = min(agreeing, default=max((number + 1 for number, _ in seen), default=0))
        if not agreeing:
            seen.append((generation, behaviour))
        job = replace(job, behaviour=behaviour, generation=generation)
        if job.search:
            job = replace(job, search=self.by_behaviour(job.search))

        # A run that was made in another folder, or from other camera labels, can have this key without being this run.
        while True:
            witness = self.records.get(job.key, {}).get("witness") or behaviour
            if agrees(witness) and self.cameras.setdefault(job.key, job.cameras) == job.cameras:
                return job
            job = replace(job, clashes=job.clashes + 1)


def jobs_of(rows: Rows) -> dict[str, list[Job]]:
    """Makes a job for each model that each row needs. RegDB needs one for every split."""
    keys = Keys()
    folder = runs_folder()
    digest = cache(data.digest)
    jobs = {}
    for label, given in labelled(rows).items():
        row = [replace(e, data=e.data.with_split(split), splits=(split,)) for e in given for split in e.splits]
        asked = {"call": time.time_ns(), "runs": len(row)}
        made = (Job.of(experiment, folder, digest(experiment.data.train)) for experiment in row)
        jobs[label] = [replace(keys.keyed(job), label=label, asked=asked) for job in made]
    return jobs


def with_searches(jobs: Iterable[Job]) -> list[Job]:
    """Lists each job once, after all the searches that the jobs need."""
    jobs = list(jobs)
    searches = [job.search for job in jobs if job.search]
    return list({job.key: job for job in searches + jobs}.values())


class FinishedRuns:
    """The finished runs that stand for jobs. One made by other code does so only if the user chose that."""

    def __init__(self, reuse_other_code: bool | None = None) -> None:
        self.reuse = os.environ.get(REUSE_VARIABLE) == "1" if reuse_other_code is None else reuse_other_code
        self.runs = [run for run in stored_runs() if run.record["finished"]]
        self.sound: set[str] = set()

    def other_code(self, job: Job) -> list[Run]:
        """Lists the runs that have the job's settings but not its code, oldest first."""
        alike = (run for run in self.runs if run.record["settings_key"] == job.settings_key and run.key != job.key)
        alike = (run for run in alike if run.record.get("cameras") in (None, job.cameras))
        return [run for run in alike if run.record["held"] == job.held]

    def run_for(self, job: Job) -> Run | None:
        """Finds the finished run that stands for a job, and raises if it is damaged."""
        if job.folder.state == "done":
            run = Run.open(job.folder, job.experiment)
        elif self.reuse and job.kind == "run" and self.other_code(job):
            run = replace(self.other_code(job)[-1], experiment=job.experiment, other_code=True)
        else:
            return None
        if run.key not in self.sound:
            self.sound.add(run.verified().key)
        return run

    def damage(self, job: Job) -> ReidkitError | None:
        """Returns the error that says how the job's run is damaged, if it is."""
        try:
            self.run_for(job)
        except ReidkitError as error:
            return error
        return None

    def to_train(self, jobs: Iterable[Job]) -> list[Job]:
        """Lists the distinct jobs that no sound run stands for, searches first. A damaged one will fail."""

        def lacking(job: Job) -> bool:
            """Tells whether the job has no sound run."""
            return bool(self.damage(job)) or not self.run_for(job)

        return list(filter(lacking, with_searches(filter(lacking, jobs))))


class Queue:
    """The jobs that are still to finish. A run waits for its search, and fails with it."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.left = {job.key: job for job in jobs}
        self.failures: dict[str, BaseException] = {}

    def ready(self) -> list[Job]:
        """Lists the jobs that wait for no search."""
        return [job for job in self.left.values() if job.search_key not in self.left]

    def finish(self, job: Job, error: BaseException | None = None) -> None:
        """Takes a job out of the queue, with the error that ended it, if any."""
        del self.left[job.key]
        if error is not None:
            self.failures[job.key] = error
            for other in list(self.left.values()):
                if other.search_key == job.key:
                    self.finish(other, ReidkitError("Its search failed."))
