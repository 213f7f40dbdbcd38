"""Signs that a run has gone wrong, or is not the one that its key stands for."""

import pandas as pd
import torch

from reidkit.errors import ReidkitError
from reidkit.training.loop import Trainer
from reidkit.workbench.checkpoints import other_attributes
from reidkit.workbench.identity.behaviour import differences
from reidkit.workbench.identity.key import code_of, keyed_parts

from .job import Job, short_digests

SHRUNK = 0.15  # of the first step's spread. PMT's sound demo falls to 0.17
RECOVERED = 0.25
UNSEPARATED = 1.25  # distance between people over distance within one
NO_SPREAD = 1e-4


def check_unchanged(job: Job) -> None:
    """Raises if a job's code, images or behaviour changed while it waited, or on its way to another process."""
    now = Job.of(job.experiment, job.runs_folder)
    if now.settings != job.settings or short_digests(now.code) != short_digests(job.code):
        raise ReidkitError(
            "The code, the images or the initial weights changed after this run was queued. Train again. If a "
            "component changes a variable outside itself, make it an nn.Module that keeps that state."
        )
    differing = differences(job.behaviour.witness, now.behaviour.witness)
    check_own_state_only(job)
    if differing:
        raise ReidkitError(
            f"The {differing[0]} gave two answers to one input, so no key can stand for it. Draw from the global "
            "generators of torch, NumPy or Python, which each run seeds, and set a library's state inside your code, "
            "so that workers have it too."
        )


def check_folder_is_its_own(job: Job) -> None:
    """Raises if another process has used the job's key, since the job was made, for code that behaves otherwise."""
    is_started = job.folder.state == "resumable" and job.folder.first_record.exists()
    stored = job.folder.read_record()["witness"] if is_started or job.folder.state == "done" else None
    if stored and differences(stored, job.behaviour.witness):
        raise ReidkitError(f"Code that behaves otherwise has taken run {job.key} meanwhile. Train again.")


def check_own_state_only(job: Job) -> None:
    """Raises if running a component has changed a global or a closure that it reads."""
    for name, part in keyed_parts(job.experiment).items():
        if code_of(part).digest != job.code[name].digest:
            raise ReidkitError(
                f"The {name} changes a variable outside itself, so one run would affect the next. Make it an "
                "nn.Module, and keep that state in its buffers or attributes."
            )


def check_resumable(trainer: Trainer, attributes_at_start: dict[str, str]) -> None:
    """Raises if an attribute has changed that a checkpoint cannot hold, and that resuming would lose."""
    for name, value in other_attributes(trainer).items():
        if value != attributes_at_start.get(name):
            raise ReidkitError(
                f"{name} changes in training, but a checkpoint cannot hold it. Use numbers, tensors, lists and dicts."
            )


def check_finite(trainer: Trainer, epoch: int, logs: torch.Tensor) -> None:
    """Raises if a loss in the epoch's `logs` (steps, losses + statistics), or a weight, is not finite."""
    names = list(trainer.model.objective)
    broken = ~logs[:, : len(names)].isfinite()
    advice = (
        "The last good checkpoint is kept. Try rk.check_loss on a new loss, or a lower loss weight or learning rate."
    )
    if broken.any():
        row = int(broken.any(1).nonzero()[0])
        terms = ", ".join(repr(name) for name, bad in zip(names, broken[row], strict=True) if bad)
        raise ReidkitError(f"The loss {terms} is not finite at step {epoch * len(logs) + row + 1}. {advice}")
    if not torch.stack([weight.sum() for weight in trainer.model.parameters()]).isfinite().all():
        raise ReidkitError(f"A gradient made the weights non-finite in epoch {epoch}. {advice}")


def has_collapsed(first_spread: float, steps: pd.DataFrame) -> bool:
    """Returns true if, over these steps, the features have shrunk together and do not tell people apart."""
    spread, separation = steps[["spread", "separation"]].mean()
    return bool(spread < NO_SPREAD or (spread < SHRUNK * first_spread and separation < UNSEPARATED))


def ended_collapsed(history: pd.DataFrame) -> bool:
    """Returns true if a run is collapsed over the last tenth of the steps, or was earlier and stayed shrunk.

    Such a run goes on to tell its training people apart, and still scores little better than an untrained network.
    """
    if history.empty:
        return False
    first = history["spread"].iloc[0]
    last = history.tail(max(1, len(history) // 10))
    ever = any(has_collapsed(first, steps) for _, steps in history.groupby("epoch"))
    return has_collapsed(first, last) or bool(ever and last["spread"].mean() < RECOVERED * first)
