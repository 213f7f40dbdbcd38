"""The same jobs on a Slurm cluster, through submitit. There is no fallback to this machine."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from reidkit.errors import ReidkitError, check_known
from reidkit.experiment.recipe import Settings
from reidkit.workbench.config import config_file, read_config
from reidkit.workbench.files import digest_of, lock

from .estimates import needs
from .fit import TrainingOptions
from .job import Job
from .matching import Queue
from .progress import Progress
from .workers import PackedJob

START_UP_MINUTES = 15
REQUEUES = 50  # after reaching the time limit. Pre-emptions are not counted.
RESERVED = {"job-name", "dependency", "output", "error", "array"}  # sbatch options by which jobs are found and ordered
# These say where the cluster is and whose account pays. All other variables of an enclosing job are hidden.
KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS")


class Cluster(Settings):
    """The table [slurm] in reidkit.toml."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpus: NonNegativeInt = 1
    cpus: PositiveInt = 4
    memory_gb: PositiveFloat = 16
    max_minutes: PositiveInt = 24 * 60
    setup: tuple[str, ...] = ()  # shell lines to run first, such as "module load cuda"
    options: Mapping[str, str | int | Literal[True]] = {}  # any others of sbatch, by their long names
    poll_seconds: PositiveFloat = 15


def configured_cluster() -> Cluster:
    """Reads the cluster's settings, and checks that jobs can be submitted from here."""
    if not shutil.which("sbatch"):
        raise ReidkitError("Slurm was asked for, but there is no `sbatch` here. Run this on the cluster's login node.")
    if not find_spec("submitit"):
        raise ReidkitError("Slurm needs submitit. Install it with `pip install submitit`.")
    table = read_config().get("slurm", {})
    check_known(f"[slurm] key in {config_file()}:", *table, among=Cluster.model_fields)
    cluster = Cluster().changed(table)
    for name in cluster.options:
        if name in RESERVED or not re.fullmatch("[a-z][a-z-]+", name):
            raise ReidkitError(
                f"[slurm] options in {config_file()} cannot set {name!r}. Give sbatch's long names, such as mail-type, "
                f"except for {', '.join(sorted(RESERVED))}."
            )
    return cluster


def job_name(job: Job) -> str:
    """Names a job after its run and its outputs folder, so that the queue itself says what has been submitted."""
    return f"reidkit-{job.key}-{digest_of(str(job.runs_folder.resolve()))[:6]}"


def queued() -> dict[str, str]:
    """Lists the user's pending and running jobs, from name to number."""
    result = subprocess.run(["squeue", "--me", "--noheader", "--format=%j %i"], capture_output=True, text=True)
    if result.returncode:
        raise ReidkitError(f"squeue failed: {result.stderr.strip()} Submitted jobs go on; run this again later.")
    return {name: number for name, _, number in (line.rpartition(" ") for line in result.stdout.splitlines())}


def time_limit(job: Job, cluster: Cluster) -> int:
    """Asks for twice the plan's minutes, within the cluster's limit. A job that needs more is requeued."""
    minutes = START_UP_MINUTES + 2 * needs(job)["minutes"]
    return math.ceil(minutes) if minutes < cluster.max_minutes else cluster.max_minutes


def submit(jobs: Sequence[Job], cluster: Cluster, options: TrainingOptions) -> None:
    """Queues each job that is neither queued nor done. A run waits for its search."""
    import submitit

    logs = jobs[0].runs_folder.parent / "slurm"
    kept = {name: os.environ[name] for name in KEPT if name in os.environ}
    with lock(logs / ".lock"):
        numbers = queued()
        for job in jobs:
            if job_name(job) in numbers or job.folder.state == "done":
                continue
            job.folder.failure.unlink(missing_ok=True)
            extra = {"requeue": True, **cluster.options}
            if job.search and job.search.folder.state != "done":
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
            packed = PackedJob.of(job, options)
            try:
                with submitit.helpers.clean_env():
                    os.environ.update(kept)
                    numbers[job_name(job)] = executor.submit(packed).job_id
            except submitit.core.utils.FailedJobError as error:
                raise ReidkitError(f"Slurm refused a job: {error} Check [slurm] in {config_file()}.") from error


def wait_for(queue: Queue, cluster: Cluster, progress: Progress) -> None:
    """Waits until Slurm holds none of the jobs, and then notes how each ended."""
    while queued().keys() & set(map(job_name, queue.left.values())):
        time.sleep(cluster.poll_seconds)
        progress.poll()
    while queue.left:
        job = queue.ready()[0]
        why = f"Its job ended early. See {job.runs_folder.parent / 'slurm' / job.key}."
        if job.folder.failure.exists():
            why = job.folder.failure.read_text("utf-8")
        queue.finish(job, None if job.folder.state == "done" else ReidkitError(why))
