"""Training in other processes: a job packed with any code from cells, and workers on local GPUs or CPUs."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
import loky
import psutil
import torch

from reidkit.errors import ReidkitError
from reidkit.workbench.fingerprint.syntax import received
from reidkit.workbench.hardware.cards import require_gpu

from .fit import TrainingOptions, execute, score_when_trained
from .job import Job
from .matching import Queue
from .progress import Progress

Environment = dict[str, str]
LIVES = 3  # how often a job's worker may die before the job counts as failed


def gpu_numbers(gpus: str | int | Sequence[int]) -> list[int]:
    """Reads each worker's GPU number. They count within an inherited CUDA_VISIBLE_DEVICES, as torch's do."""
    names = [name.strip() for name in str(gpus).split(",")] if isinstance(gpus, str | int) else list(map(str, gpus))
    count = torch.cuda.device_count()
    if not count:
        require_gpu()
    if not names or set(names) - set(map(str, range(count))):
        raise ReidkitError(f"Expected GPU numbers, such as 0,1, below the {count} visible here. Found {gpus!r}.")
    return list(map(int, names))


def gpu_environments(gpus: str | int | Sequence[int]) -> list[Environment]:
    """Makes the environment variables of a worker for each GPU number."""
    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    numbers = gpu_numbers(gpus)
    return environments_for([inherited.split(",")[number].strip() if inherited else str(number) for number in numbers])


def environments_for(devices: list[str]) -> list[Environment]:
    """Gives each worker its device, and an equal share of the threads."""
    threads = str(max(1, torch.get_num_threads() // len(devices)))
    return [{"CUDA_VISIBLE_DEVICES": name, "OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads} for name in devices]


def follow_parent(pid: int) -> None:
    """Ends this worker when the process that started it has gone, however that happened."""

    def watch() -> None:
        """Looks at the process itself, since on Windows an orphan keeps its parent's number."""
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def start_worker(environment: Environment) -> loky.ProcessPoolExecutor:
    """Starts one worker process, which ends when this one does."""
    return loky.ProcessPoolExecutor(1, initializer=follow_parent, initargs=(os.getpid(),), env=environment)


def train_in_workers(
    queue: Queue, environments: list[Environment], options: TrainingOptions, progress: Progress
) -> None:
    """Trains in one worker for each environment.

    A killed worker's job resumes. Any failure gets a fresh worker, since a CUDA error spoils its process.
    """

    # In this order, every card gets one run before any gets two.
    places = sorted(range(len(environments)), key=lambda place: environments[:place].count(environments[place]))
    workers = {place: start_worker(environments[place]) for place in places}
    busy: dict[int, tuple[Job, Future[None]]] = {}
    deaths = Counter[Job]()
    try:
        while queue.left:
            running = [job for job, _ in busy.values()]
            waiting = [job for job in queue.ready() if job not in running]
            idle = [place for place in places if place not in busy]
            for place, job in zip(idle, waiting, strict=False):
                try:
                    busy[place] = job, workers[place].submit(PackedJob.of(job, options))
                except Exception as error:
                    queue.finish(job, error)
            wait([future for _, future in busy.values()], timeout=1, return_when=FIRST_COMPLETED)
            for place, (job, future) in list(busy.items()):
                if not future.done():
                    continue
                del busy[place]
                failure = future.exception()
                if failure:
                    workers[place].shutdown(kill_workers=True)
                    workers[place] = start_worker(environments[place])
                    deaths[job] += 1
                if not isinstance(failure, loky.BrokenProcessPool) or deaths[job] == LIVES:
                    queue.finish(job, failure)
            progress.poll()
    finally:
        for worker in workers.values():
            worker.shutdown(kill_workers=bool(busy))


@dataclass(frozen=True)
class PackedJob:
    """A pickled job. Calling it trains and scores the job."""

    content: bytes
    import_path: list[str]
    options: TrainingOptions

    @classmethod
    def of(cls, job: Job, options: TrainingOptions) -> "PackedJob":
        """Packs a job, with the result of its behaviour check, which the other process compares with its own."""
        assert job.behaviour.witness
        return cls(cloudpickle.dumps(job), list(sys.path), options)

    def __call__(self) -> None:
        """Trains and scores the job, with the syntax that the sending process read from its cells."""
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        job: Job = cloudpickle.loads(self.content)
        for stage in filter(None, (job, job.search)):
            for code in stage.code.values():
                received.update(code.syntaxes)
        execute(job, self.options)
        score_when_trained(job)

    def checkpoint(self) -> Any:
        """Asks to be queued again. submitit calls this on pre-emption or at the time limit."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
