"""From rows to distinct jobs, and doing one job under its lock."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from reidkit import data
from reidkit.errors import ReidkitError
from reidkit.experiment import Rows, expand
from reidkit.files import write_text
from reidkit.runs import Run, finished_runs, runs_folder
from reidkit.runs.fit import fit
from reidkit.runs.job import Job

REUSE_VARIABLE = "REIDKIT_REUSE_OTHER_CODE"


def jobs_of(rows: Rows) -> dict[str, list[Job]]:
    folder, digest = runs_folder(), cache(data.digest)
    return {label: [Job.of(e, folder, digest(e.data.train)) for e in row] for label, row in expand(rows).items()}


def distinct(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, after all the searches that they need."""
    jobs = list(jobs)
    return list({job.key: job for job in [*(job.search for job in jobs if job.search), *jobs]}.values())


class Shelf:
    """The finished runs that stand for jobs. One made by other code does so only if the user chose that."""

    def __init__(self, reuse_other_code: bool | None = None) -> None:
        self.reuse = os.environ.get(REUSE_VARIABLE) == "1" if reuse_other_code is None else reuse_other_code
        self.finished = finished_runs()

    def other_code(self, job: Job) -> list[Run]:
        """Finished runs with the job's settings but not its code, oldest first."""
        return [run for run in self.finished if run.record["settings_key"] == job.settings_key and run.key != job.key]

    def run_for(self, job: Job) -> Run | None:
        if job.folder.state == "done":
            return Run.open(job.folder, job.experiment)
        if self.reuse and job.kind == "run" and (others := self.other_code(job)):
            return Run(others[-1].folder, others[-1].record, job.experiment, other_code=True)
        return None

    def to_train(self, jobs: Iterable[Job]) -> list[Job]:
        """The distinct jobs that nothing stands for, with their unfinished searches first."""
        return [job for job in distinct(j for j in jobs if not self.run_for(j)) if job.folder.state != "done"]


def execute(job: Job, acceleration: str, on_step: Callable[[int], None], wait: float = -1) -> None:
    """Trains `job` unless another process has. Raises `filelock.Timeout` if one is still at it after `wait` seconds."""
    folder = job.folder
    try:
        lock = folder.lock().acquire(timeout=wait)
    except TimeoutError:
        raise
    except OSError as error:
        raise ReidkitError(f"Cannot write to {job.runs_folder}: {error}. Set REIDKIT_OUTPUTS elsewhere.") from error
    with lock:
        if folder.state == "done":
            return
        folder.clear_leftovers()
        try:
            fit(job, acceleration, on_step)
        except Exception as error:
            note_failure(job, error)
            raise


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, ReidkitError) else f"{type(error).__name__}: {error}"


def note_failure(job: Job, error: BaseException) -> None:
    with suppress(ReidkitError):  # the disk may be the trouble
        write_text(job.folder.failure, reason(error))
