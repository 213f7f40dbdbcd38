"""A job packed for another process, losses defined in cells included."""

import sys
import time
from dataclasses import dataclass
from typing import Any

import cloudpickle

from reidkit.errors import ReidkitError
from reidkit.runs import Run
from reidkit.runs.embedding import embed
from reidkit.runs.fingerprint.syntax import carried
from reidkit.runs.job import Job
from reidkit.runs.jobs import execute

REPORT_SECONDS = 2


@dataclass(frozen=True)
class Parcel:
    """Calling it trains the job, and embeds its test images while the GPU is at hand."""

    content: bytes
    import_path: list[str]
    acceleration: str

    @classmethod
    def of(cls, job: Job, acceleration: str) -> "Parcel":
        return cls(cloudpickle.dumps(job), list(sys.path), acceleration)

    def __call__(self) -> None:
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        job: Job = cloudpickle.loads(self.content)
        for code in job.code.values():
            carried.update(code.syntaxes)
        if Job.of(job.experiment, job.runs_folder).key != job.key:
            raise ReidkitError("The code or the images changed after this run was queued. Train again.")
        reported = time.monotonic()

        def report(steps: int) -> None:
            nonlocal reported
            if time.monotonic() - reported > REPORT_SECONDS:
                job.folder.note_steps(steps)
                reported = time.monotonic()

        execute(job, self.acceleration, report)
        if job.kind == "run":
            embed(Run.open(job.folder, job.experiment), job.experiment.data.test)

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption or at the time limit, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
