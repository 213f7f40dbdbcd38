"""Signs that a run has gone wrong."""

import pandas as pd
import torch

from reidkit.errors import ReidkitError
from reidkit.runs.checkpoints import other_attributes
from reidkit.runs.job import Job, code_of_parts
from reidkit.training.loop import Trainer

SHRUNK = 0.25  # of the first step's spread
UNSEPARATED = 1.25  # distance between people over distance within one
NO_SPREAD = 1e-4


def check_finite(trainer: Trainer, epoch: int, logs: torch.Tensor) -> None:
    """Stops the run before a bad state can reach a checkpoint. `logs` is the epoch's (steps, terms + 2)."""
    names = list(trainer.model.objective)
    broken = ~logs[:, : len(names)].isfinite()
    advice = "The last good checkpoint is kept. Try rk.check_loss on a new loss, or a lower weight or rate."
    if broken.any():
        row = int(broken.any(1).nonzero()[0])
        terms = ", ".join(repr(name) for name, bad in zip(names, broken[row], strict=True) if bad)
        raise ReidkitError(f"The loss {terms} is not finite at step {epoch * len(logs) + row + 1}. {advice}")
    if not torch.stack([weight.sum() for weight in trainer.model.parameters()]).isfinite().all():
        raise ReidkitError(f"A gradient made the weights non-finite in epoch {epoch}. {advice}")


def check_no_hidden_state(job: Job, trainer: Trainer, attributes_at_start: dict[str, bytes]) -> None:
    """State that a checkpoint cannot hold would be lost on resuming, or leak from one run into the next."""
    changed = [name for name, code in code_of_parts(job.experiment).items() if code.digest != job.code[name].digest]
    if changed:
        raise ReidkitError(
            f"The {changed[0]} changes a variable outside itself, so one run would affect the next. Make it an "
            "nn.Module, and keep that state in its buffers or attributes."
        )
    for name, value in other_attributes(trainer).items():
        if value != attributes_at_start.get(name):
            raise ReidkitError(
                f"{name} changes in training, but a checkpoint cannot hold it. Use numbers, tensors, lists and dicts."
            )


def has_collapsed(history: pd.DataFrame) -> bool:
    """True when, in the last tenth of the steps, the features have shrunk together and do not tell people apart."""
    if history.empty:
        return False
    spread, separation = history[["spread", "separation"]].tail(max(1, len(history) // 10)).mean()
    return bool(spread < NO_SPREAD or (spread < SHRUNK * history["spread"].iloc[0] and separation < UNSEPARATED))
