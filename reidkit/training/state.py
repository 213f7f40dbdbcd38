"""Everything about a trainer that steps change, and how to put it back in place."""

from typing import Any

from torch import Tensor

from reidkit.training.loop import Trainer
from reidkit.training.optimiser import parameters_of


def moments(trainer: Trainer) -> list[Tensor]:
    return [t for o in trainer.optimisers.values() for weight in parameters_of(o) for t in o.state[weight].values()]


def counters(trainer: Trainer) -> dict[str, dict[str, float]]:
    """The plain numbers that modules hold, such as a loss's count of its own calls."""
    return {
        name: {key: value for key, value in vars(module).items() if type(value) in (bool, int, float)}
        for name, module in trainer.model.named_modules()
    }


def state_of(trainer: Trainer) -> dict[str, Any]:
    """References to the live tensors, not copies."""
    return {
        "model": trainer.model.state_dict(),
        "moments": moments(trainer),
        "scaler": trainer.scaler.state_dict(),
        "counters": counters(trainer),
    }


def restore(trainer: Trainer, state: dict[str, Any]) -> None:
    trainer.model.load_state_dict(state["model"])
    for live, saved in zip(moments(trainer), state["moments"], strict=True):
        live.copy_(saved)
    if state["scaler"]:
        trainer.scaler.load_state_dict(state["scaler"])
    for name, module in trainer.model.named_modules():
        vars(module).update(state["counters"][name])
