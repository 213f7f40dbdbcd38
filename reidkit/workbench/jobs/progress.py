"""One view of progress, wherever the jobs run: a throttled bar, and each epoch told to whoever listens."""

import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Self

from tqdm import tqdm

from reidkit.errors import ReidkitError
from reidkit.workbench.config import outputs_folder

from .job import Job

StepListener = Callable[[int, int], None]  # hears the steps done and the steps in all
EpochListener = Callable[[dict[str, Any]], object]
WARNINGS = {
    "collapsed": "the features have collapsed. It may recover; if not, try a lower learning rate or a longer warm-up.",
    "saturated": "the gates have saturated at 0 and 1. Stop, and try a lower gate_rate or fewer search_epochs.",
}
BAR = "{desc} {percentage:3.0f}%|{bar:10}| {remaining} left{postfix}"


class Progress:
    """Follows jobs through their folders, so that workers and Slurm jobs are heard just as this process is."""

    def __init__(
        self,
        jobs: Sequence[Job],
        labels: Mapping[str, str],
        on_steps: StepListener | bool | None,
        on_epoch: Sequence[EpochListener],
    ) -> None:
        self.jobs = jobs
        self.labels = labels
        self.on_steps = on_steps
        self.on_epoch = on_epoch
        self.steps = {job.key: job.folder.steps_done() for job in jobs}
        self.earlier = {job.key: job.folder.read_epochs() for job in jobs}  # logged before this began
        self.log_sizes: dict[str, int] = {}
        self.told: set[tuple[str, object]] = set()  # a run's key, with an epoch or a warning
        self.started = self.shown = time.monotonic()
        in_kernel = type(sys.stderr).__module__.startswith("ipykernel")
        self.stream = sys.stdout if in_kernel else sys.stderr  # JupyterLab paints stderr red
        self.bar = tqdm(
            desc="Training",
            total=sum(job.steps for job in jobs),
            initial=sum(self.steps.values()),
            smoothing=0,
            file=self.stream,
            bar_format=BAR,
            disable=on_steps not in (None, True),
        )

    def __enter__(self) -> Self:
        """Repeats the warnings of the finished searches that these jobs use."""
        for job in self.jobs:
            if job.search and job.search.folder.state == "done":
                for last in job.search.folder.read_epochs()[-1:]:
                    self.warn(job.search.key, self.labels[job.search.key], last)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Shows the final state, unless there was an error, and closes the bar."""
        with self.bar:
            if error_type is None:
                self.poll()
                self.show()

    def update(self, job: Job, steps: int) -> None:
        """Notes a job's steps, and announces any epochs that are new in its log."""
        self.steps[job.key] = steps
        size = job.folder.epochs.stat().st_size if job.folder.epochs.exists() else 0
        if size != self.log_sizes.get(job.key):
            self.log_sizes[job.key] = size
            for epoch in job.folder.read_epochs():
                if epoch not in self.earlier[job.key] and self.is_new(job.key, epoch["epoch"]):
                    self.announce(job, epoch)
        now = time.monotonic()
        if now - self.shown > min(60, max(1, (now - self.started) / 50)):  # ever rarer, so notebooks stay small
            self.shown = now
            self.show()

    def poll(self) -> None:
        """Reads how far other processes have got."""
        for job in self.jobs:
            self.update(job, job.steps if job.folder.state == "done" else job.folder.steps_done())

    def is_new(self, *news: Any) -> bool:
        """Tells whether this is the first time that an epoch or a warning of a run has come up."""
        is_new = news not in self.told
        self.told.add(news)
        return is_new

    def announce(self, job: Job, epoch: Mapping[str, Any]) -> None:
        """Tells the bar and the listeners of an epoch."""
        label = self.labels[job.key]
        epochs = job.experiment.recipe.epochs
        where = f"{label}, epoch {epoch['epoch'] + 1}/{epochs}"
        shown = [
            f"{name} {epoch[name]:.3g}" for name in (*job.experiment.active_losses, "monitor_mAP") if name in epoch
        ]
        self.bar.set_postfix_str(f"{where}: {', '.join(shown)}", refresh=False)
        self.warn(job.key, where, epoch)
        identity = {"run": job.key, "label": label, "epoch": epoch["epoch"], "epochs": epochs}
        for listener in self.on_epoch:
            listener({**identity, **epoch, **identity})  # these come first, and no loss's name replaces them

    def warn(self, key: str, where: str, epoch: Mapping[str, Any]) -> None:
        """Prints each warning that an epoch calls for, once for a run."""
        for sign, advice in WARNINGS.items():
            if epoch.get(sign) and self.is_new(key, sign):
                tqdm.write(f"{where} (run {key}): {advice}", self.stream)

    def show(self) -> None:
        """Draws the bar, or calls the function that replaces it."""
        self.bar.n = sum(self.steps.values())
        finished = sum(job.folder.state == "done" for job in self.jobs)
        self.bar.set_description_str(f"Training, {finished} of {len(self.jobs)} done")
        if callable(self.on_steps):
            self.on_steps(self.bar.n, self.bar.total)


def tensorboard_listener() -> EpochListener:
    """Makes a listener that writes each epoch under outputs/tensorboard/<label>-<key>."""
    if not find_spec("tensorboard"):
        raise ReidkitError("TensorBoard's files need it installed: `pip install tensorboard`.")
    from torch.utils.tensorboard import SummaryWriter

    def write(epoch: dict[str, Any]) -> None:
        """Writes one epoch's numbers."""
        name = re.sub(r"\W", "_", epoch["label"][:60])
        with SummaryWriter(str(outputs_folder() / "tensorboard" / f"{name}-{epoch['run']}")) as writer:
            for tag in epoch.keys() - {"run", "label", "epoch", "epochs"}:
                writer.add_scalar(tag, epoch[tag], epoch["epoch"])

    return write
