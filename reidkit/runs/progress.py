"""One throttled view of progress, wherever the jobs run."""

import time
from collections.abc import Callable, Sequence
from typing import Self

from tqdm import tqdm

from reidkit.runs.job import Job

Listener = Callable[[int, int], None]  # hears the steps done and the steps in all


class Progress:
    def __init__(self, jobs: Sequence[Job], listener: Listener | None = None) -> None:
        self.jobs, self.listener, self.total = jobs, listener, sum(job.steps for job in jobs)
        self.steps = {job.key: job.folder.steps_done() for job in jobs}
        self.started = self.shown = time.monotonic()
        self.bar = tqdm(
            total=self.total, initial=sum(self.steps.values()), unit="step", smoothing=0, disable=listener is not None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.poll()
        self.show()
        self.bar.close()

    def update(self, job: Job, steps: int) -> None:
        self.steps[job.key] = steps
        now = time.monotonic()
        if now - self.shown > min(60, max(1, (now - self.started) / 50)):  # ever rarer, so notebooks stay small
            self.shown = now
            self.show()

    def poll(self) -> None:
        """Reads how far other processes have got."""
        for job in self.jobs:
            self.update(job, job.steps if job.folder.state == "done" else job.folder.steps_done())

    def show(self) -> None:
        done = sum(self.steps.values())
        if self.listener is not None:
            self.listener(done, self.total)
            return
        finished = sum(job.folder.state == "done" for job in self.jobs)
        self.bar.n = done
        self.bar.set_description(f"Training, {finished} of {len(self.jobs)} done")
