"""One worker process for each local GPU, each training one run at a time."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import loky
import torch

from reidkit.errors import ReidkitError
from reidkit.runs.job import Job
from reidkit.runs.jobs import reason
from reidkit.runs.parcel import Parcel
from reidkit.runs.progress import Progress

Environment = dict[str, str]
LIVES = 3  # how often a job's worker may die before the job counts as failed
IDLE_SECONDS = 60  # a worker that outlives its parent exits after this long


def gpu_environments(gpus: str | int | Sequence[int]) -> list[Environment]:
    """GPU numbers count within an inherited CUDA_VISIBLE_DEVICES, as torch's do."""
    names = [name.strip() for name in str(gpus).split(",")] if isinstance(gpus, str | int) else list(map(str, gpus))
    count = torch.cuda.device_count()
    if not names or len(set(names)) < len(names) or set(names) - set(map(str, range(count))):
        raise ReidkitError(
            f"Expected distinct GPU numbers, such as 0,1, below the {count} visible here. Found {gpus!r}."
        )
    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = [name.strip() for name in inherited.split(",")] if inherited else list(map(str, range(count)))
    return [{"CUDA_VISIBLE_DEVICES": visible[int(name)]} | thread_share(len(names)) for name in names]


def cpu_environments(workers: int) -> list[Environment]:
    if workers < 1:
        raise ReidkitError(f"Expected at least one worker. Found {workers}.")
    return [{"CUDA_VISIBLE_DEVICES": "-1"} | thread_share(workers) for _ in range(workers)]


def thread_share(workers: int) -> Environment:
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, torch.get_num_threads() // workers)))


def train_in_workers(
    jobs: Sequence[Job], environments: list[Environment], acceleration: str, progress: Progress
) -> dict[str, str]:
    """Trains all that can be trained, and returns why each other job failed. A killed worker's job resumes."""

    def start(place: int) -> loky.ProcessPoolExecutor:
        return loky.ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=environments[place])

    workers = [start(place) for place in range(len(environments))]
    waiting, deaths = list(jobs), Counter[str]()
    busy: dict[Future[None], tuple[int, Job]] = {}
    failures: dict[str, str] = {}
    try:
        while waiting or busy:
            for job in [job for job in waiting if job.search and job.search.key in failures]:
                waiting.remove(job)
                failures[job.key] = "Its search failed."
            unfinished = {job.key for job in waiting} | {job.key for _, job in busy.values()}
            ready = [job for job in waiting if not (job.search and job.search.key in unfinished)]
            idle = set(range(len(workers))) - {place for place, _ in busy.values()}
            for place, job in zip(sorted(idle), ready, strict=False):
                waiting.remove(job)
                busy[workers[place].submit(Parcel.of(job, acceleration))] = place, job
            for future in wait(busy, timeout=1, return_when=FIRST_COMPLETED).done:
                (place, job), error = busy.pop(future), future.exception()
                if isinstance(error, loky.BrokenProcessPool):
                    workers[place] = start(place)
                    deaths[job.key] += 1
                    if deaths[job.key] < LIVES:
                        waiting.insert(0, job)
                        continue
                if error is not None:
                    failures[job.key] = reason(error)
            progress.poll()
    finally:
        for worker in workers:
            worker.shutdown(kill_workers=bool(busy))
    return failures
