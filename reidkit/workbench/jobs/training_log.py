"""The numbers that a run has logged so far. A checkpoint holds them beside the trainer's state."""

from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.training.loop import Trainer
from reidkit.training.statistics import STATISTICS


@dataclass
class TrainingLog:
    logs: list[Tensor] = field(default_factory=list)  # for each epoch, (steps, losses + statistics)
    epochs: list[dict[str, Any]] = field(default_factory=list)  # a summary of each
    seconds: float = 0.0
    resumed_at: list[int] = field(default_factory=list)

    @classmethod
    def resumed(cls, checkpoint: dict[str, Any], trainer: Trainer) -> Self:
        """Reads the log in a checkpoint. Where an earlier version logged no accuracy, it is NaN."""
        width = len(trainer.model.objective) + len(STATISTICS)
        logs = [F.pad(log, (0, width - log.shape[1]), value=torch.nan) for log in checkpoint["logs"]]
        return cls(logs, checkpoint.get("epochs", []), checkpoint["seconds"], [*checkpoint["resumed_at"], len(logs)])

    def history(self, trainer: Trainer, first_epoch: int = 0) -> pd.DataFrame:
        """Returns a row for each step from `first_epoch` on: its number, epoch, rate, losses and statistics."""
        logs = self.logs[first_epoch:]
        values = pd.DataFrame(torch.cat(logs).numpy() if logs else [], columns=[*trainer.model.objective, *STATISTICS])
        numbers = values.index + first_epoch * trainer.steps_per_epoch
        rates = [trainer.rate(trainer.clock_at(number)) for number in numbers]
        schedule = {"step": numbers + 1, "epoch": numbers // trainer.steps_per_epoch, "rate": rates}
        return pd.concat([pd.DataFrame(schedule), values], axis=1)
