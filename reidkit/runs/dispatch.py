"""Loading, resuming or training the runs behind a table's rows."""

import os
import traceback
from collections.abc import Sequence
from functools import partial

from filelock import Timeout

from reidkit.errors import ReidkitError
from reidkit.experiment import Rows
from reidkit.runs import Run
from reidkit.runs import slurm as cluster_queue
from reidkit.runs.acceleration import chosen_mode
from reidkit.runs.job import Job
from reidkit.runs.jobs import Shelf, execute, jobs_of, reason
from reidkit.runs.progress import Listener, Progress
from reidkit.runs.workers import cpu_environments, gpu_environments, train_in_workers

STORED_ONLY_VARIABLE = "REIDKIT_STORED_RUNS_ONLY"  # set for kernels on a login node
Gpus = str | int | Sequence[int]


class Placement:
    """Where and how jobs run. None of it changes a run's key, and all of it is checked before any work starts."""

    def __init__(
        self, gpus: Gpus | None = None, workers: int | None = None, slurm: bool = False, accelerate: str | None = None
    ) -> None:
        if (gpus is not None) + (workers is not None) + slurm > 1:
            raise ReidkitError("Choose only one of gpus, workers and slurm.")
        self.acceleration = chosen_mode(accelerate)
        self.cluster = cluster_queue.configured_cluster() if slurm else None
        self.environments = [] if workers is None else cpu_environments(workers)
        if gpus is not None:
            self.environments = gpu_environments(gpus)

    def submit(self, jobs: Sequence[Job]) -> None:
        if self.cluster is not None and jobs:
            cluster_queue.submit(jobs, self.cluster, self.acceleration)

    def train(self, jobs: Sequence[Job], listener: Listener | None = None) -> dict[str, Exception]:
        """Trains `jobs`, searches first. One failure does not stop the rest: each is returned under its job's key."""
        if not jobs:
            return {}
        self.submit(jobs)
        with Progress(jobs, listener) as progress:
            if self.cluster is not None:
                reasons = cluster_queue.wait_for(jobs, self.cluster, progress)
            elif self.environments:
                reasons = train_in_workers(jobs, self.environments, self.acceleration, progress)
            else:
                return train_here(jobs, self.acceleration, progress)
        return {key: ReidkitError(text) for key, text in reasons.items()}


def without_locals(error: Exception) -> Exception:
    """A traceback would keep the failed run's network and images on the GPU."""
    cause: BaseException | None = error
    while cause is not None:
        traceback.clear_frames(cause.__traceback__)
        cause = cause.__context__
    return error


def train_here(jobs: Sequence[Job], acceleration: str, progress: Progress) -> dict[str, Exception]:
    """Jobs that another process holds are left until last, and then waited for."""
    waiting, failures, patience = list(jobs), {}, 0
    while waiting:
        for job in list(waiting):
            if job.search is not None and any(other.key == job.search.key for other in waiting):
                continue
            try:
                if job.search is not None and job.search.key in failures:
                    raise ReidkitError("Its search failed.")
                execute(job, acceleration, partial(progress.update, job), wait=patience)
            except Timeout:
                progress.poll()
                continue
            except Exception as error:
                failures[job.key] = without_locals(error)
            waiting.remove(job)
        patience = 1
    return failures


def train(
    rows: Rows,
    *,
    gpus: Gpus | None = None,
    workers: int | None = None,
    slurm: bool = False,
    accelerate: str | None = None,
    reuse_other_code: bool | None = None,
    progress: Listener | None = None,
) -> dict[str, list[Run]]:
    """The finished runs of each row, one for each seed and split. Only what is missing is trained.

    By default that happens in this process, on a GPU if there is one. `gpus=[0, 1]` keeps one run on each,
    `workers=2` uses CPU processes, and `slurm=True` submits the runs and waits. `reuse_other_code` accepts stored runs
    whose settings match although the code has changed. `progress(done, total)` replaces the bar.
    """
    placement, jobs, shelf = Placement(gpus, workers, slurm, accelerate), jobs_of(rows), Shelf(reuse_other_code)
    missing = shelf.to_train(job for row in jobs.values() for job in row)
    if missing and os.environ.get(STORED_ONLY_VARIABLE) == "1":
        raise ReidkitError(
            "This notebook needs runs that were not sent to Slurm. Define them in `rows`, in a cell tagged `runs`, "
            "and pass a module's class, not an instance with fresh weights."
        )
    if failures := placement.train(missing, progress):
        labels = {j.key: label for label, row in jobs.items() for job in row for j in (job, job.search) if j}
        lines = [f"{labels[key]} ({key}): {reason(error)}" for key, error in failures.items()]
        headline = f"{len(failures)} of {len(missing)} runs failed, and the others are stored."
        raise ReidkitError("\n".join([headline, *lines])) from next(iter(failures.values()))
    return {label: [run for job in row if (run := shelf.run_for(job))] for label, row in jobs.items()}
