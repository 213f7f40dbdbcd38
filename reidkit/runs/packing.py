"""A job packed for another process, losses defined in cells included."""

import sys
from dataclasses import dataclass
from typing import Any

import cloudpickle

from reidkit.runs.embedding import embed
from reidkit.runs.fingerprint.syntax import received
from reidkit.runs.fit import Manner, execute
from reidkit.runs.key import Job
from reidkit.runs.run import Run


@dataclass(frozen=True)
class PackedJob:
    """Calling it trains the job, and embeds its test images while the GPU is at hand."""

    content: bytes
    import_path: list[str]
    manner: Manner

    @classmethod
    def of(cls, job: Job, manner: Manner) -> "PackedJob":
        assert job.behaviour.witness  # worked out here, to be compared there
        return cls(cloudpickle.dumps(job), list(sys.path), manner)

    def __call__(self) -> None:
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        job: Job = cloudpickle.loads(self.content)
        for stage in filter(None, (job, job.search)):
            for code in stage.code.values():
                received.update(code.syntaxes)
        execute(job, self.manner)
        if job.kind == "run" and len(job.experiment.data.test):
            embed(Run.open(job.folder, job.experiment), job.experiment.data.test, job.experiment.testing.flip_test)

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption or at the time limit, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
