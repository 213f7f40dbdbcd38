"""Loading, resuming or training the runs behind a table's rows."""

import os
import traceback
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import torch
from filelock import Timeout
from pydantic import PositiveInt

from reidkit.errors import ReidkitError, Stopped, reason
from reidkit.experiment import Rows
from reidkit.experiment.recipe import converted
from reidkit.workbench.files import ignore_in_git
from reidkit.workbench.hardware.cards import gpu_fault, refuse_idle_gpu, require_gpu
from reidkit.workbench.hardware.device import cuda_has_failed, default_device, release_gpu
from reidkit.workbench.jobs import slurm as cluster_queue
from reidkit.workbench.jobs.fit import TrainingOptions, execute, score_when_trained
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import FinishedRuns, Queue, jobs_of
from reidkit.workbench.jobs.progress import EpochListener, Progress, StepListener, tensorboard_listener
from reidkit.workbench.jobs.workers import cpu_environments, gpu_environments, gpu_numbers, train_in_workers
from reidkit.workbench.runs.run import Run
from reidkit.workbench.speed.acceleration import chosen_mode

STORED_ONLY_VARIABLE = "REIDKIT_STORED_RUNS_ONLY"  # set for kernels on a login node
Gpus = str | int | Sequence[int]


class Placement:
    """Where and how jobs run. None of it changes a run's key, and all of it is checked before any work starts."""

    def __init__(
        self,
        gpus: Gpus | None = None,
        workers: int | None = None,
        slurm: bool = False,
        accelerate: str | None = None,
        monitor_every: int | None = None,
        tensorboard: bool = False,
    ) -> None:
        if (gpus is not None) + (workers is not None) + slurm > 1:
            raise ReidkitError("Choose only one of gpus, workers and slurm.")
        mode, monitor_every = chosen_mode(accelerate), converted("monitor_every", monitor_every, PositiveInt | None)
        self.listeners = [tensorboard_listener()] if tensorboard else []
        self.cluster = cluster_queue.configured_cluster() if slurm else None
        self.gpus = [] if gpus is None else gpu_numbers(gpus)
        self.environments = [] if workers is None else cpu_environments(workers)
        if self.gpus:
            self.environments = gpu_environments(self.gpus)
        self.manner = TrainingOptions(
            mode, monitor_every, needs_gpu=bool(self.gpus or (self.cluster and self.cluster.gpus))
        )

    def hide_other_gpus(self) -> None:
        """From this process and its children, for good. It must come before CUDA starts, which reads the list once."""
        if self.gpus:
            chosen = list(dict.fromkeys(environment["CUDA_VISIBLE_DEVICES"] for environment in self.environments))
            os.environ["CUDA_VISIBLE_DEVICES"], self.gpus = ",".join(chosen), list(range(len(chosen)))
            self.check_hardware([])

    def check_hardware(self, jobs: Sequence[Job]) -> None:
        """No run goes to the CPU unnoticed. A Slurm job checks its own node."""
        for number in self.gpus:
            require_gpu(number)
        if self.cluster is None and not self.environments:
            if any(job.experiment.scale == "paper" for job in jobs):
                refuse_idle_gpu()
            elif not torch.cuda.is_available() and (fault := gpu_fault()):
                warnings.warn(f"Using the CPU, since {fault}", stacklevel=1)

    def submit(self, jobs: Sequence[Job]) -> None:
        if jobs:
            ignore_in_git(jobs[0].runs_folder.parent, "runs", "slurm", "tensorboard")
        if self.cluster is not None and jobs:
            cluster_queue.submit(jobs, self.cluster, self.manner)

    def train(
        self,
        jobs: Sequence[Job],
        labels: Mapping[str, str],
        on_steps: StepListener | None = None,
        on_epoch: EpochListener | None = None,
    ) -> dict[str, BaseException]:
        """Trains `jobs`, searches first. One failure does not stop the rest: each is returned under its job's key."""
        if not jobs:
            return {}
        self.check_hardware(jobs)
        queue, finished = Queue(jobs), FinishedRuns(reuse_other_code=False)
        for job in jobs:
            if job.key in queue.left and (damage := finished.damage(job)):
                queue.finish(job, damage)
        self.submit(jobs := list(queue.left.values()))
        try:
            with Progress(jobs, labels, on_steps, [*self.listeners, *filter(None, [on_epoch])]) as progress:
                if self.cluster is not None:
                    cluster_queue.wait_for(queue, self.cluster, progress)
                elif self.environments:
                    train_in_workers(queue, self.environments, self.manner, progress)
                else:
                    train_here(queue, self.manner, progress)
        except KeyboardInterrupt as interruption:
            without_locals(interruption)
        else:
            return queue.failures
        finally:
            if self.cluster is None and not self.environments:
                release_gpu(default_device())
        going_on = (
            "Slurm's jobs go on, and it will wait for them" if self.cluster else "it resumes from its last checkpoint"
        )
        raise Stopped(f"Training stopped. Run the same cell or command again: {going_on}.")


def without_locals(error: BaseException) -> BaseException:
    """A traceback would keep the failed run's network and images on the GPU."""
    cause: BaseException | None = error
    while cause is not None:
        traceback.clear_frames(cause.__traceback__)
        cause = cause.__context__
    return error


def train_here(queue: Queue, manner: TrainingOptions, progress: Progress) -> None:
    """Jobs that another process holds are left until last, and then waited for.

    If a CUDA error spoils this process, a worker trains the rest.
    """
    held: list[Job] = []
    device = default_device()
    while ready := queue.ready():
        if cuda_has_failed(device):
            return train_in_workers(queue, gpu_environments(device.index), replace(manner, needs_gpu=True), progress)
        job = next((job for job in ready if job not in held), None) or next(job for job in held if job in ready)
        try:
            execute(job, manner, partial(progress.update, job), wait=1 if job in held else 0)
        except Timeout:
            held = [*(other for other in held if other is not job), job]
            progress.poll()
        except Exception as error:
            queue.finish(job, without_locals(error))
        else:
            score_when_trained(job)
            queue.finish(job)
        release_gpu(device)


def labels_of(jobs: Mapping[str, Sequence[Job]]) -> dict[str, str]:
    """Each run's and each search's label, by key: that of the first row that needs it."""
    labels: dict[str, str] = {}
    for label, row in jobs.items():
        for job in row:
            labels.setdefault(job.key, str(label))
            if job.search:
                labels.setdefault(job.search.key, f"{label} (search)")
    return labels


def train(
    rows: Rows,
    *,
    gpus: Gpus | None = None,
    workers: int | None = None,
    slurm: bool = False,
    accelerate: str | None = None,
    reuse_other_code: bool | None = None,
    progress: StepListener | None = None,
    on_epoch: EpochListener | None = None,
    monitor_every: int | None = None,
    tensorboard: bool = False,
) -> dict[str, list[Run]]:
    """The finished runs of each row, one for each seed and split. Only what is missing is trained.

    By default that happens in this process, on a GPU if there is one. `gpus=[0, 1]` keeps one run on each, and
    `[0, 0]` two on one. `workers=2` uses CPU processes, and `slurm=True` submits the runs and waits.
    `reuse_other_code` accepts stored runs whose settings match although the code has changed.

    `progress(done, total)` replaces the bar, and `on_epoch` hears one flat dict an epoch. `monitor_every=N` adds test
    scores to every Nth, which select nothing. `tensorboard` also writes them to outputs/tensorboard.
    """
    placement = Placement(gpus, workers, slurm, accelerate, monitor_every, tensorboard)
    jobs, finished = jobs_of(rows), FinishedRuns(reuse_other_code)
    missing, labels = finished.to_train(job for row in jobs.values() for job in row), labels_of(jobs)
    if missing and os.environ.get(STORED_ONLY_VARIABLE) == "1":
        raise ReidkitError(
            "This notebook needs runs that were not sent to Slurm. Define them in `rows`, in a cell tagged `runs`, "
            "and pass a module's class, not an instance with fresh weights."
        )
    failures = placement.train(missing, labels, progress, on_epoch)
    for job in chain(*jobs.values()):
        job.store_label()
    if failures:
        lines = [f"{labels[key]} ({key}): {reason(error)}" for key, error in failures.items()]
        headline = f"{len(failures)} of {len(missing)} runs failed, and the others are stored."
        raise ReidkitError("\n".join([headline, *lines])) from next(iter(failures.values()))
    return {label: [run for job in row if (run := finished.run_for(job))] for label, row in jobs.items()}
