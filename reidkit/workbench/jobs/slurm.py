"""The same jobs on a Slurm cluster, through submitit. There is no fallback to this machine."""

import math
import shutil
import subprocess
import time
from collections.abc import Sequence
from importlib.util import find_spec

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import Settings
from reidkit.workbench.config import config_file, read_config
from reidkit.workbench.files import digest_of, lock
from reidkit.workbench.jobs.estimates import needs
from reidkit.workbench.jobs.fit import TrainingOptions
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import Queue
from reidkit.workbench.jobs.packing import PackedJob
from reidkit.workbench.jobs.progress import Progress

START_UP_MINUTES = 15
REQUEUES = 50  # after reaching the time limit. Pre-emptions are not counted.


class Cluster(Settings):
    """[slurm] in reidkit.toml."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpus: NonNegativeInt = 1
    cpus: PositiveInt = 4
    memory_gb: PositiveFloat = 16
    max_minutes: PositiveInt = 24 * 60
    setup: tuple[str, ...] = ()  # shell lines to run first, such as "module load cuda"
    poll_seconds: PositiveFloat = 15


def configured_cluster() -> Cluster:
    if not shutil.which("sbatch"):
        raise ReidkitError("Slurm was asked for, but there is no `sbatch` here. Run this on the cluster's login node.")
    if not find_spec("submitit"):
        raise ReidkitError("Slurm needs submitit. Install it with `pip install submitit`.")
    table = read_config().get("slurm", {})
    for name in table.keys() - Cluster.model_fields.keys():
        raise unknown(f"[slurm] key in {config_file()}:", name, Cluster.model_fields)
    return Cluster().changed(table)


def job_name(job: Job) -> str:
    """Unique to the run and its outputs folder, so the queue itself says what has been submitted."""
    return f"reidkit-{job.key}-{digest_of(str(job.runs_folder.resolve()))[:6]}"


def queued() -> dict[str, str]:
    """The user's pending and running jobs, from name to number."""
    result = subprocess.run(["squeue", "--me", "--noheader", "--format=%j %i"], capture_output=True, text=True)
    if result.returncode:
        raise ReidkitError(f"squeue failed: {result.stderr.strip()} Submitted jobs go on; run this again later.")
    return {name: number for name, _, number in (line.rpartition(" ") for line in result.stdout.splitlines())}


def time_limit(job: Job, cluster: Cluster) -> int:
    """Minutes: twice the plan's estimate, within the cluster's limit. A job that needs more is requeued."""
    minutes = START_UP_MINUTES + 2 * needs(job)["minutes"]
    return math.ceil(minutes) if minutes < cluster.max_minutes else cluster.max_minutes


def submit(jobs: Sequence[Job], cluster: Cluster, manner: TrainingOptions) -> None:
    """Queues each job that is neither queued nor done. A run waits for its search."""
    import submitit

    logs = jobs[0].runs_folder.parent / "slurm"
    with lock(logs / ".lock"):
        numbers = queued()
        for job in jobs:
            if job_name(job) in numbers or job.folder.state == "done":
                continue
            job.folder.failure.unlink(missing_ok=True)
            extra: dict[str, object] = {"requeue": True}
            if job.search is not None and job.search.folder.state != "done":
                extra |= {"dependency": f"afterok:{numbers[job_name(job.search)]}", "kill-on-invalid-dep": "yes"}
            executor = submitit.SlurmExecutor(logs / job.key, max_num_timeout=REQUEUES)
            executor.update_parameters(
                **cluster.model_dump(include={"partition", "account", "qos", "constraint"}),
                job_name=job_name(job),
                time=time_limit(job, cluster),
                cpus_per_task=cluster.cpus,
                mem=f"{round(1024 * cluster.memory_gb)}M",
                gres=f"gpu:{cluster.gpus}" if cluster.gpus else None,
                setup=list(cluster.setup),
                additional_parameters=extra,
            )
            try:
                numbers[job_name(job)] = executor.submit(PackedJob.of(job, manner)).job_id
            except submitit.core.utils.FailedJobError as error:
                raise ReidkitError(f"Slurm refused a job: {error} Check [slurm] in {config_file()}.") from error


def wait_for(queue: Queue, cluster: Cluster, progress: Progress) -> None:
    """Returns once Slurm holds none of the jobs."""
    while queued().keys() & set(map(job_name, queue.left.values())):
        time.sleep(cluster.poll_seconds)
        progress.poll()
    while ready := queue.ready():
        job, logs = ready[0], ready[0].runs_folder.parent / "slurm" / ready[0].key
        why = (
            job.folder.failure.read_text("utf-8")
            if job.folder.failure.exists()
            else f"Its job ended early. See {logs}."
        )
        queue.finish(job, None if job.folder.state == "done" else ReidkitError(why))
