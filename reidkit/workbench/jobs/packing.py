"""A job packed for another process, losses defined in cells included."""

import sys
from dataclasses import dataclass
from typing import Any

import cloudpickle

from reidkit.workbench.fingerprint.syntax import received
from reidkit.workbench.jobs.fit import TrainingOptions, execute, score_when_trained
from reidkit.workbench.jobs.job import Job


@dataclass(frozen=True)
class PackedJob:
    """Calling it trains the job, and scores it."""

    content: bytes
    import_path: list[str]
    manner: TrainingOptions

    @classmethod
    def of(cls, job: Job, manner: TrainingOptions) -> "PackedJob":
        assert job.behaviour.witness  # worked out here, to be compared there
        return cls(cloudpickle.dumps(job), list(sys.path), manner)

    def __call__(self) -> None:
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        job: Job = cloudpickle.loads(self.content)
        for stage in filter(None, (job, job.search)):
            for code in stage.code.values():
                received.update(code.syntaxes)
        execute(job, self.manner)
        score_when_trained(job)

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption or at the time limit, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
