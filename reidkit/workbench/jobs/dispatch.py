"""Loading, resuming or training the runs behind a table's rows."""

import os
import traceback
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

import torch
from filelock import Timeout
from pydantic import PositiveInt

from reidkit.errors import ReidkitError, reason
from reidkit.experiment import Rows
from reidkit.experiment.recipe import converted
from reidkit.workbench.files import ignore_in_git
from reidkit.workbench.hardware.cards import gpu_fault, refuse_idle_gpu, require_gpu
from reidkit.workbench.hardware.device import cuda_has_failed, default_device, release_gpu
from reidkit.workbench.identity.key import initial_weights
from reidkit.workbench.pretrained import imagenet_file
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.stored_scores import stored_scores
from reidkit.workbench.speed.acceleration import chosen_mode

from . import slurm as cluster_queue
from .fit import TrainingOptions, execute, score_when_trained
from .job import Job
from .matching import FinishedRuns, Queue, jobs_of
from .progress import EpochListener, Progress, StepListener, tensorboard_listener
from .workers import environments_for, gpu_environments, gpu_numbers, train_in_workers

STORED_ONLY_VARIABLE = "REIDKIT_STORED_RUNS_ONLY"  # set for kernels on a login node
Gpus = str | int | Sequence[int]


class Stopped(KeyboardInterrupt):
    """An interruption that says how to go on."""

    def _render_traceback_(self) -> list[str]:
        """Returns what Jupyter shows in place of a traceback."""
        return [str(self)]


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
        mode = chosen_mode(accelerate)
        monitor_every = converted("monitor_every", monitor_every, PositiveInt | None)
        workers = converted("workers", workers, PositiveInt | None)
        self.listeners = [tensorboard_listener()] if tensorboard else []
        self.cluster = cluster_queue.configured_cluster() if slurm else None
        self.gpus = [] if gpus is None else gpu_numbers(gpus)
        self.environments = environments_for(["-1"] * workers) if workers else []  # one for each worker; "-1" is no GPU
        if self.gpus:
            self.environments = gpu_environments(self.gpus)
        self.in_this_process = not (slurm or self.environments)
        self.options = TrainingOptions(mode, monitor_every, bool(self.cluster.gpus if self.cluster else self.gpus))

    def hide_other_gpus(self) -> None:
        """Hides the other GPUs from this process and its children. CUDA reads the list only once, when it starts."""
        if self.gpus:
            chosen = list(dict.fromkeys(environment["CUDA_VISIBLE_DEVICES"] for environment in self.environments))
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(chosen)
            self.gpus = list(range(len(chosen)))
            self.check_hardware([])

    def check_hardware(self, jobs: Sequence[Job]) -> None:
        """Makes sure that no run goes to the CPU unnoticed. A Slurm job checks its own node."""
        for number in self.gpus:
            require_gpu(number)
        if self.in_this_process:
            if any(job.experiment.scale in ("short", "paper") for job in jobs):
                refuse_idle_gpu()
            fault = None if torch.cuda.is_available() else gpu_fault()
            if fault:
                warnings.warn(f"Using the CPU, since {fault}", stacklevel=1)

    def submit(self, jobs: Sequence[Job]) -> Queue:
        """Queues the jobs, here or on Slurm. Those that are damaged or lack their initial weights fail at once."""
        self.check_hardware(jobs)
        ignore_in_git(jobs[0].runs_folder.parent, "runs", "slurm", "tensorboard")
        queue = Queue(jobs)
        finished = FinishedRuns(reuse_other_code=False)
        download = cache(download_error)
        for job in jobs:
            if job.key in queue.left:
                error = finished.damage(job) or download(*initial_weights(job.experiment))
                if error:
                    queue.finish(job, error)
        if self.cluster and queue.left:
            cluster_queue.submit(list(queue.left.values()), self.cluster, self.options)
        return queue

    def train(
        self,
        jobs: Sequence[Job],
        labels: Mapping[str, str],
        on_steps: StepListener | bool | None = None,
        on_epoch: EpochListener | None = None,
    ) -> dict[str, BaseException]:
        """Trains `jobs`, searches first. One failure does not stop the rest: each is returned under its job's key."""
        if not jobs:
            return {}
        queue = self.submit(jobs)
        listeners = [*self.listeners, on_epoch] if on_epoch else self.listeners
        try:
            with Progress(list(queue.left.values()), labels, on_steps, listeners) as progress:
                if self.cluster:
                    cluster_queue.wait_for(queue, self.cluster, progress)
                elif self.environments:
                    train_in_workers(queue, self.environments, self.options, progress)
                else:
                    train_here(queue, self.options, progress)
            return queue.failures
        except KeyboardInterrupt as interruption:
            clear_locals(interruption)
        finally:
            if self.in_this_process:
                release_gpu(default_device())
        going_on = "it resumes from its last checkpoint"
        if self.cluster:
            going_on = "Slurm's jobs go on, and it will wait for them"
        raise Stopped(f"Training stopped. Run the same cell or command again: {going_on}.")


def download_error(weights: str, backbone: str) -> ReidkitError | None:
    """Fetches a backbone's ImageNet weights if they are wanted, and returns the error if that fails."""
    try:
        if weights == "imagenet":
            imagenet_file(backbone)
    except ReidkitError as error:
        return error
    return None


def clear_locals(error: BaseException | None) -> None:
    """Empties a traceback's frames, which would keep the failed run's network and images on the GPU."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def train_here(queue: Queue, options: TrainingOptions, progress: Progress) -> None:
    """Trains in this process. Jobs that another process holds are left until last, and then waited for.

    If a CUDA error spoils this process, a worker trains the rest.
    """
    found_busy = Counter[Job]()
    device = default_device()
    while queue.left:
        if cuda_has_failed(device):
            return train_in_workers(queue, gpu_environments(device.index), replace(options, needs_gpu=True), progress)
        job = min(queue.ready(), key=lambda job: found_busy[job])
        try:
            execute(job, options, partial(progress.update, job), wait=min(found_busy[job], 1))
        except Timeout:
            found_busy[job] += 1
            progress.poll()
        except Exception as error:
            clear_locals(error)
            queue.finish(job, error)
        else:
            score_when_trained(job)
            queue.finish(job)
        release_gpu(device)


def complete(job: Job, run: Run) -> None:
    """Does what follows the storing of a run, in case its process was killed just then."""
    run.files.tidy()
    with suppress(ReidkitError):  # `evaluate` replaces a damaged score
        scored = {note["scores"]["protocol"] for note in stored_scores(run, "community", rerank=False) if note["own"]}
        if not scored.issuperset(job.experiment.data.protocols):
            score_when_trained(job)


def labels_of(jobs: Mapping[str, Sequence[Job]]) -> dict[str, str]:
    """Labels each run and search, by its key, after the first row that needs it."""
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
    progress: StepListener | bool | None = None,
    on_epoch: EpochListener | None = None,
    monitor_every: int | None = None,
    tensorboard: bool = False,
) -> dict[str, list[Run]]:
    """Trains the runs behind each row. A stored run is loaded, and an interrupted one resumes.

    By default the runs are trained in this process, on a GPU if there is one. If one fails, the others go on.

    Args:
        rows: An experiment, or a dict from labels to an experiment or a list of them.
        gpus: The GPUs to train on, each with a worker process. `[0, 1]` keeps one run on each, and `[0, 0]` two on one.
        workers: The number of CPU processes to train in.
        slurm: Submits each run as a Slurm job, and waits for them.
        accelerate: Chooses the speed-ups on a GPU, which docs/performance.md lists.
        reuse_other_code: Accepts a stored run whose settings match, although the code has changed. Tables mark it.
        progress: False hides the progress bar. A function `progress(done, total)` hears the steps in its place.
        on_epoch: A function that is given a flat dict after each epoch, with the mean of each loss.
        monitor_every: Adds test scores to that dict every so many epochs. They select nothing.
        tensorboard: Writes each epoch's numbers to outputs/tensorboard.

    Returns:
        For each label, a list of finished runs: one for each seed and each RegDB split.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        full = rk.presets.lpgat(data, "smoke")
        runs = rk.train({"Baseline": full.without("graph", "c3l"), "LPGAT": full})
        print(runs["LPGAT"][0].history)
    """
    progress = converted("progress", progress, StepListener | bool | None)
    on_epoch = converted("on_epoch", on_epoch, EpochListener | None)
    placement = Placement(gpus, workers, slurm, accelerate, monitor_every, tensorboard)
    jobs = jobs_of(rows)
    labels = labels_of(jobs)
    finished = FinishedRuns(reuse_other_code)
    missing = finished.to_train(chain(*jobs.values()))
    if missing and os.environ.get(STORED_ONLY_VARIABLE) == "1":
        raise ReidkitError(
            "This notebook needs runs that were not sent to Slurm. Define them in `rows`, in a cell tagged `runs`, "
            "and pass a module's class, not an instance with fresh weights."
        )
    failures = placement.train(missing, labels, progress, on_epoch)
    runs: dict[str, list[Any]] = {}
    for label, row in jobs.items():
        runs[label] = []
        for job in row:
            job.store_label()
            run = None if job.key in failures else finished.run_for(job)
            if run and not run.other_code:
                complete(job, run)
            runs[label].append(run)
    if failures:
        lines = [f"{labels[key]} ({key}): {reason(error)}" for key, error in failures.items()]
        headline = f"{len(failures)} of {len(missing)} runs failed, and the others are stored."
        raise ReidkitError("\n".join([headline, *lines])) from next(iter(failures.values()))
    return runs
