"""Which speed-ups a run uses. Each must first repeat the plain step's result, on a trainer that is then thrown away.

The choice depends on the experiment and the device, and never on timing or on a cache.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from reidkit.errors import ReidkitError, check_known, reason
from reidkit.training.loop import Step, Trainer
from reidkit.training.sampling import Batch
from reidkit.training.statistics import STATISTICS
from reidkit.workbench.hardware.device import release_gpu
from reidkit.workbench.identity.key import is_all_packaged

from .blocks import faster_blocks
from .overrides import Overrides, overriding
from .whole_step import ReplayedStep, is_same_every_step
from .winograd import in_residual_blocks

MODES = ("auto", "none", "compile", "graph", "compile+graph")
STEPS_WORTH_COMPILING = 10_000  # at the papers' size, these repay about a minute of compiling
LOSS_SCALES = (1024, 64, 4, 1 / 4, 1 / 64)
# How far a gradient may be from the last accepted step's, over its length. A replay runs the same kernels. Compiled
# ones round otherwise, which in 16 bits moves a gradient as far as the rounding itself does.
GRADIENT_TOLERANCES = {"compile": 0.7, "graph": 0.1, "block graphs": 0.1}


class SpeedUpError(Exception):
    """A step failed while speed-ups were in use, so the plain step may yet succeed."""


class Trial(NamedTuple):
    """The result of a run's first step."""

    losses: Tensor
    gradient: Tensor
    overflowed: bool


def chosen_mode(mode: str | None) -> str:
    """Returns the acceleration that was asked for, or else the environment's, or "auto"."""
    mode = mode or os.environ.get("REIDKIT_ACCELERATE") or "auto"
    check_known("acceleration", mode, among=MODES)
    return mode


def accelerated(build: Callable[[], Trainer], mode: str) -> tuple[Trainer, Step, list[str]]:
    """Returns a new trainer from `build`, the step to train it with, and the names of that step's speed-ups."""
    trainer = build()
    wanted = speed_ups_for(trainer, mode)
    used: list[str] = []
    if trainer.recipe.epochs and (wanted or trainer.scaler.is_enabled()):
        # In float16 a step that overflows is skipped. So the run starts at a quarter of a scale that did not overflow.
        for scale in LOSS_SCALES:
            expected = first_step(build(), [], 4 * scale)
            if not expected.overflowed:
                break
        set_loss_scale(trainer, scale)
        if "compile" in wanted:
            torch.compiler.reset()  # earlier runs' variants would count towards torch's limit
        for name in wanted:
            release_gpu(trainer.device)  # an earlier graph must not be freed in the middle of a capture
            try:
                found = first_step(build(), [*used, name], scale)
                check_agreement(found, expected, GRADIENT_TOLERANCES[name])
                used.append(name)
                expected = found
            except Exception as error:
                warn_of_slower_step(name, error)
        release_gpu(trainer.device)
    return trainer, faster_step(trainer, used), used


def speed_ups_for(trainer: Trainer, mode: str) -> list[str]:
    """Returns the speed-ups to try. By default, a whole step is one graph only if none of it is the user's code."""
    whole = is_same_every_step(trainer)
    if mode == "auto":
        if trainer.device.type != "cuda":
            return []
        is_long = trainer.recipe.epochs * trainer.steps_per_epoch >= STEPS_WORTH_COMPILING
        mode = "compile+graph" if is_long else "graph"
        whole = whole and is_all_packaged(trainer.experiment)
    names = {"compile": "compile", "graph": "graph" if whole else "block graphs"}
    return [names[part] for part in mode.split("+") if part in names]


def faster_step(trainer: Trainer, speed_ups: Sequence[str]) -> Step:
    """Returns `trainer.step` with these speed-ups. Without any, a CPU still uses Winograd's convolutions."""
    if trainer.device.type != "cuda" and set(speed_ups) - {"compile"}:
        raise RuntimeError("there is no CUDA device")
    overrides: Overrides = {}
    if "compile" in speed_ups or "block graphs" in speed_ups:
        overrides = faster_blocks(trainer, "compile" in speed_ups, "block graphs" in speed_ups)
    elif trainer.experiment.network.is_packaged:
        overrides = in_residual_blocks(trainer.network)
    take_step = ReplayedStep(trainer) if "graph" in speed_ups else trainer.step

    def step(batch: Batch) -> Tensor:
        try:
            with overriding(overrides):
                return take_step(batch)
        except Exception as error:
            if isinstance(error, ReidkitError) or not speed_ups:
                raise
            raise SpeedUpError(reason(error)) from error

    return step


def first_step(trainer: Trainer, speed_ups: Sequence[str], loss_scale: float) -> Trial:
    """Takes a new trainer's first step, on its real first batch."""
    set_loss_scale(trainer, loss_scale)
    log = next(trainer.steps(faster_step(trainer, speed_ups)))
    weights = trainer.model.parameters()
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense() for weight in weights]
    gradient = torch.cat([part.flatten() for part in gradients])
    overflowed = trainer.scaler.is_enabled() and trainer.scaler.get_scale() < loss_scale
    return Trial(log[: -len(STATISTICS)], gradient, overflowed)


def set_loss_scale(trainer: Trainer, scale: float) -> None:
    """Sets the factor by which a float16 step multiplies its loss. In other precisions it does nothing."""
    trainer.scaler.load_state_dict(trainer.scaler.state_dict() | {"scale": float(scale)})


def check_agreement(found: Trial, expected: Trial, tolerance: float) -> None:
    """Raises unless two first steps gave nearly the same losses and gradient."""
    if not torch.allclose(found.losses, expected.losses, rtol=0.05, atol=0.02):
        raise ReidkitError("its first losses differ from the plain step's")
    if not (found.gradient - expected.gradient).norm() <= tolerance * expected.gradient.norm():
        raise ReidkitError("its first gradient differs from the plain step's")


def warn_of_slower_step(speed_up: str, error: Exception) -> None:
    """Says in one line that training goes on without a speed-up, and why."""
    cause = str(error) if isinstance(error, SpeedUpError) else reason(error)
    warnings.warn(f"Training without {speed_up!r}, and so more slowly: {cause.splitlines()[0]:.200}", stacklevel=2)
