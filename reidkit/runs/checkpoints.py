"""Everything about a trainer that steps change, and how to put it back in place."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import cloudpickle
from torch import Tensor

from reidkit.runs.fingerprint.values import MODULE_INTERNALS
from reidkit.training.loop import Trainer
from reidkit.training.optimiser import parameters_of


def moments(trainer: Trainer) -> list[Tensor]:
    return [t for o in trainer.optimisers.values() for weight in parameters_of(o) for t in o.state[weight].values()]


def copied(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """Numbers, text, tensors and containers of them, with `change` applied to each tensor. Others raise TypeError."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(copied(item, change) for item in value)
    if type(value) is dict:
        return dict(copied(list(value.items()), change))
    if type(value) in (type(None), bool, int, float, str):
        return value
    raise TypeError(type(value).__name__)


def attributes(trainer: Trainer) -> Iterator[tuple[str, str, Any]]:
    """What the network's and losses' modules hold beside parameters and buffers, such as a count of their calls."""
    for module_name, module in trainer.model.named_modules():
        for name, value in vars(module).items():
            if module_name and name not in MODULE_INTERNALS and not callable(value):
                yield module_name, name, value


def storable_attributes(trainer: Trainer, change: Callable[[Tensor], Any]) -> dict[tuple[str, str], Any]:
    stored = {}
    for module, name, value in attributes(trainer):
        with suppress(TypeError):
            stored[module, name] = copied(value, change)
    return stored


def other_attributes(trainer: Trainer) -> dict[str, bytes]:
    """A snapshot of the attributes that a checkpoint cannot hold, and that therefore must not change."""
    storable = storable_attributes(trainer, id)
    return {f"{m}.{name}": cloudpickle.dumps(v) for m, name, v in attributes(trainer) if (m, name) not in storable}


def state_of(trainer: Trainer) -> dict[str, Any]:
    """Its tensors share memory with the live ones."""
    return {
        "model": trainer.model.state_dict(),
        "moments": moments(trainer),
        "scaler": trainer.scaler.state_dict(),
        "attributes": storable_attributes(trainer, Tensor.detach),
    }


def restore(trainer: Trainer, state: dict[str, Any]) -> None:
    trainer.model.load_state_dict(state["model"])
    for live, saved in zip(moments(trainer), state["moments"], strict=True):
        live.copy_(saved)
    if state["scaler"]:
        trainer.scaler.load_state_dict(state["scaler"])
    for (module, name), value in state["attributes"].items():
        vars(trainer.model.get_submodule(module))[name] = copied(value, lambda tensor: tensor.to(trainer.device))
