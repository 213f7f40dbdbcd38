"""Worker processes on local GPUs or CPUs, each training one run at a time."""

import os
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import loky
import torch

from reidkit.errors import ReidkitError
from reidkit.workbench.hardware.cards import require_gpu
from reidkit.workbench.jobs.fit import TrainingOptions
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import Queue
from reidkit.workbench.jobs.packing import PackedJob
from reidkit.workbench.jobs.progress import Progress

Environment = dict[str, str]
LIVES = 3  # how often a job's worker may die before the job counts as failed


def gpu_numbers(gpus: str | int | Sequence[int]) -> list[int]:
    """One for each worker. They count within an inherited CUDA_VISIBLE_DEVICES, as torch's do."""
    names = [name.strip() for name in str(gpus).split(",")] if isinstance(gpus, str | int) else list(map(str, gpus))
    if not (count := torch.cuda.device_count()):
        require_gpu()
    if not names or set(names) - set(map(str, range(count))):
        raise ReidkitError(f"Expected GPU numbers, such as 0,1, below the {count} visible here. Found {gpus!r}.")
    return list(map(int, names))


def gpu_environments(gpus: str | int | Sequence[int]) -> list[Environment]:
    numbers, inherited = gpu_numbers(gpus), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [inherited.split(",")[number].strip() if inherited else str(number) for number in numbers]
    return [{"CUDA_VISIBLE_DEVICES": name} | thread_share(len(names)) for name in names]


def cpu_environments(workers: int) -> list[Environment]:
    if workers < 1:
        raise ReidkitError(f"Expected at least one worker. Found {workers}.")
    return [{"CUDA_VISIBLE_DEVICES": "-1"} | thread_share(workers) for _ in range(workers)]


def thread_share(workers: int) -> Environment:
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, torch.get_num_threads() // workers)))


def follow_parent(parent: int) -> None:
    """Ends this worker when the process that started it has gone, however that happened."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def train_in_workers(
    queue: Queue, environments: list[Environment], manner: TrainingOptions, progress: Progress
) -> None:
    """A killed worker's job resumes. Any failure gets a fresh worker, since a CUDA error spoils its process."""

    def start(place: int) -> loky.ProcessPoolExecutor:
        return loky.ProcessPoolExecutor(1, initializer=follow_parent, initargs=(os.getpid(),), env=environments[place])

    def turn(place: int) -> tuple[int, int]:
        """Every card gets one run before any gets two."""
        return environments[:place].count(environments[place]), place

    workers, deaths = [start(place) for place in range(len(environments))], Counter[str]()
    busy: dict[Future[None], tuple[int, Job]] = {}
    try:
        while queue.left:
            ready = [job for job in queue.ready() if all(job is not other for _, other in busy.values())]
            idle = set(range(len(workers))) - {place for place, _ in busy.values()}
            for place, job in zip(sorted(idle, key=turn), ready, strict=False):
                try:
                    busy[workers[place].submit(PackedJob.of(job, manner))] = place, job
                except Exception as error:
                    queue.finish(job, error)
            for future in wait(busy, timeout=1, return_when=FIRST_COMPLETED).done:
                (place, job), failure = busy.pop(future), future.exception()
                if failure is not None:
                    workers[place].shutdown(kill_workers=True)
                    workers[place] = start(place)
                deaths[job.key] += (killed := isinstance(failure, loky.BrokenProcessPool))
                if not killed or deaths[job.key] == LIVES:
                    queue.finish(job, failure)
            progress.poll()
    finally:
        for worker in workers:
            worker.shutdown(kill_workers=bool(busy))
