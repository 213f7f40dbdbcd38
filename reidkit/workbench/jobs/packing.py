"""A job packed for another process, with any losses that were defined in cells."""

import sys
from dataclasses import dataclass
from typing import Any

import cloudpickle

from reidkit.workbench.fingerprint.syntax import received
from reidkit.workbench.jobs.fit import TrainingOptions, execute, score_when_trained
from reidkit.workbench.jobs.job import Job


@dataclass(frozen=True)
class PackedJob:
    """A pickled job. Calling it trains and scores the job."""

    content: bytes
    import_path: list[str]
    options: TrainingOptions

    @classmethod
    def of(cls, job: Job, options: TrainingOptions) -> "PackedJob":
        """Pack a job, with the result of its behaviour check, which the other process compares with its own."""
        assert job.behaviour.witness
        return cls(cloudpickle.dumps(job), list(sys.path), options)

    def __call__(self) -> None:
        """Train and score the job, with the syntax that the sending process read from its cells."""
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        job: Job = cloudpickle.loads(self.content)
        for stage in filter(None, (job, job.search)):
            for code in stage.code.values():
                received.update(code.syntaxes)
        execute(job, self.options)
        score_when_trained(job)

    def checkpoint(self) -> Any:
        """Ask to be queued again. submitit calls this on pre-emption or at the time limit."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
