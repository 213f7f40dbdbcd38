"""One view of progress, wherever the jobs run: a throttled bar, and each epoch told to whoever listens."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Self

from tqdm import tqdm

from reidkit.errors import ReidkitError
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.jobs.job import Job

StepListener = Callable[[int, int], None]  # hears the steps done and the steps in all
EpochListener = Callable[[dict[str, Any]], object]
WARNINGS = {
    "collapsed": "the features have collapsed. It may recover; if not, try a lower rate or a longer warm-up.",
    "saturated": "the gates have saturated at 0 and 1. Stop, and try a lower gate_rate or fewer search_epochs.",
}
BAR = "{desc} {percentage:3.0f}%|{bar:10}| {remaining} left{postfix}"


class Progress:
    """Epochs reach it through each run's folder, so those of workers and of Slurm jobs arrive as this process's do."""

    def __init__(
        self,
        jobs: Sequence[Job],
        labels: Mapping[str, str],
        on_steps: StepListener | None = None,
        on_epoch: Sequence[EpochListener] = (),
    ) -> None:
        self.jobs, self.labels, self.on_steps, self.on_epoch = jobs, labels, on_steps, on_epoch
        self.total, self.steps = sum(job.steps for job in jobs), {job.key: job.folder.steps_done() for job in jobs}
        self.earlier = {job.key: job.folder.read_epochs() for job in jobs}  # logged before this began
        self.heard, self.log_stamps = dict.fromkeys(self.steps, -1), dict.fromkeys(self.steps, 0)
        self.warned: set[tuple[str, str]] = set()
        self.latest = ""
        self.started = self.shown = time.monotonic()
        in_kernel = type(sys.stderr).__module__.startswith("ipykernel")
        self.stream = sys.stdout if in_kernel else sys.stderr  # JupyterLab paints stderr red
        done, quiet = sum(self.steps.values()), on_steps is not None
        self.bar = tqdm(
            desc="Training",
            total=self.total,
            initial=done,
            smoothing=0,
            file=self.stream,
            bar_format=BAR,
            disable=quiet,
        )

    def __enter__(self) -> Self:
        for search in (job.search for job in self.jobs if job.search and job.search.folder.state == "done"):
            for last in search.folder.read_epochs()[-1:]:
                self.warn(search.key, self.labels[search.key], last)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.poll()
                self.show()
        finally:
            self.bar.close()

    def update(self, job: Job, steps: int) -> None:
        self.steps[job.key] = steps
        log = job.folder.epochs
        if (stamp := log.stat().st_size if log.exists() else 0) != self.log_stamps[job.key]:
            self.log_stamps[job.key] = stamp
            for epoch in job.folder.read_epochs():
                if epoch["epoch"] > self.heard[job.key] and epoch not in self.earlier[job.key]:
                    self.heard[job.key] = epoch["epoch"]
                    self.announce(job, epoch)
        now = time.monotonic()
        if now - self.shown > min(60, max(1, (now - self.started) / 50)):  # ever rarer, so notebooks stay small
            self.shown = now
            self.show()

    def poll(self) -> None:
        """Reads how far other processes have got."""
        for job in self.jobs:
            self.update(job, job.steps if job.folder.state == "done" else job.folder.steps_done())

    def announce(self, job: Job, epoch: Mapping[str, Any]) -> None:
        label, epochs = self.labels[job.key], job.experiment.recipe.epochs
        shown = [*job.experiment.active_losses, *(name for name in epoch if name == "monitor_mAP")]
        where = f"{label}, epoch {epoch['epoch'] + 1}/{epochs}"
        self.latest = f"{where}: {', '.join(f'{name} {epoch[name]:.3g}' for name in shown)}"
        self.warn(job.key, where, epoch)
        identity = {"run": job.key, "label": label, "epoch": epoch["epoch"], "epochs": epochs}
        for listener in self.on_epoch:
            listener({**identity, **epoch, **identity})

    def warn(self, key: str, where: str, epoch: Mapping[str, Any]) -> None:
        for sign, advice in WARNINGS.items():
            if epoch.get(sign) and (key, sign) not in self.warned:
                self.warned.add((key, sign))
                tqdm.write(f"{where} (run {key}): {advice}", self.stream)

    def show(self) -> None:
        done = sum(self.steps.values())
        if self.on_steps is not None:
            self.on_steps(done, self.total)
            return
        finished = sum(job.folder.state == "done" for job in self.jobs)
        self.bar.n = done
        self.bar.set_postfix_str(self.latest, refresh=False)
        self.bar.set_description_str(f"Training, {finished} of {len(self.jobs)} done")


def tensorboard_listener() -> EpochListener:
    """Writes each epoch under outputs/tensorboard/<label>-<key>."""
    if not find_spec("tensorboard"):
        raise ReidkitError("TensorBoard's files need it installed: `pip install tensorboard`.")
    from torch.utils.tensorboard import SummaryWriter

    def write(epoch: dict[str, Any]) -> None:
        name = "".join(letter if letter.isalnum() else "_" for letter in epoch["label"][:60])
        with SummaryWriter(str(outputs_folder() / "tensorboard" / f"{name}-{epoch['run']}")) as writer:
            for tag in epoch.keys() - {"run", "label", "epoch", "epochs"}:
                writer.add_scalar(tag, epoch[tag], epoch["epoch"])

    return write
