"""Everything about a trainer that steps change, and how to put it back in place."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.training.loop import Trainer
from reidkit.training.optimiser import parameters_of
from reidkit.workbench.fingerprint.libraries import library
from reidkit.workbench.fingerprint.values import MODULE_INTERNALS, HeldValues

Change = Callable[[Tensor], Any]
KIND = "reidkit kind"  # marks a value that is stored as something simpler
REBUILD: dict[str, Callable[[Any], Any]] = {
    "array": lambda tensor: tensor.cpu().numpy().copy(),
    "scalar": lambda tensor: tensor.cpu().numpy()[()],
    "deque": lambda stored: deque(*stored),
    "set": set,
    "generator": lambda state: torch.Generator().set_state(state.cpu()),
}


def stored(value: Any, change: Change) -> Any:
    """`value` as numbers, text, tensors, lists and dicts, with `change` applied to each tensor. Or a TypeError."""

    def marked(kind: str, simpler: Any) -> Any:
        return {KIND: kind, "value": stored(simpler, change)}

    match value:
        case nn.Parameter():
            pass
        case Tensor():
            return change(value)
        case np.ndarray() | np.generic():
            return marked("array" if isinstance(value, np.ndarray) else "scalar", torch.from_numpy(np.array(value)))
        case torch.Generator() if value.device.type == "cpu":
            return marked("generator", value.get_state())
        case deque():
            return marked("deque", (list(value), value.maxlen))
        case set():
            return marked("set", list(value))
        case dict():
            return dict(stored(list(value.items()), change))
        case _ if type(value) in (list, tuple):
            return type(value)(stored(item, change) for item in value)
        case _ if type(value) in (type(None), bool, int, float, str):
            return value
    raise TypeError(type(value).__name__)


def rebuilt(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device, copy=True)
    if isinstance(value, dict):
        items = {key: rebuilt(item, device) for key, item in value.items()}
        return REBUILD[items[KIND]](items["value"]) if KIND in items else items
    return type(value)(rebuilt(item, device) for item in value) if isinstance(value, list | tuple) else value


def holders(trainer: Trainer) -> dict[str, object]:
    """By path: the model's modules, and the objects of the user's own classes that those hold."""
    found: dict[str, object] = {path: module for path, module in trainer.model.named_modules() if path}
    queue = list(found.items())
    for path, holder in queue:
        for name, value in vars(holder).items():
            own = hasattr(value, "__dict__") and not library(type(value).__module__) and not isinstance(value, dict)
            if own and all(value is not other for other in found.values()):
                found[f"{path}.{name}"] = value
                queue.append((f"{path}.{name}", value))
    return found


def attributes(trainer: Trainer) -> Iterator[tuple[str, str, Any]]:
    """What those hold beside parameters and buffers, such as a count of their calls."""
    found = holders(trainer)
    for path, holder in found.items():
        for name, value in vars(holder).items():
            bookkeeping = name in MODULE_INTERNALS or (name[0] == "_" and library(type(holder).__module__))
            if not bookkeeping and f"{path}.{name}" not in found:
                yield path, name, value


def storable_attributes(trainer: Trainer, change: Change) -> dict[tuple[str, str], Any]:
    storable = {}
    for path, name, value in attributes(trainer):
        with suppress(TypeError):
            storable[path, name] = stored(value, change)
    return storable


class OutsideTheModel(HeldValues):
    def describe(self, value: Any, where: str) -> str:
        return "" if id(value) in self.owned else super().describe(value, where)


def other_attributes(trainer: Trainer) -> dict[str, str]:
    """A digest of each attribute that a checkpoint cannot hold, and that therefore must not change."""
    storable, found, walk = storable_attributes(trainer, id), holders(trainer), OutsideTheModel(trainer.model)
    walk.owned |= {*map(id, found.values()), *map(id, trainer.model.buffers())}
    kinds = {path: type(holder).__name__ for path, holder in found.items()}
    return kinds | {
        f"{p}.{name}": walk.describe(v, name) for p, name, v in attributes(trainer) if (p, name) not in storable
    }


def moments(trainer: Trainer) -> list[Tensor]:
    """The state of those optimisers that have it from the start, and so can get it back in place."""
    optimisers = trainer.optimisers[trainer.has_own_optimiser :]
    return [tensor for o in optimisers for weight in parameters_of(o) for tensor in o.state[weight].values()]


def state_of(trainer: Trainer) -> dict[str, Any]:
    """Its tensors share memory with the live ones."""
    return {
        "model": trainer.model.state_dict(),
        "buffers": {name: buffer.detach() for name, buffer in trainer.model.named_buffers()},  # non-persistent ones too
        "moments": moments(trainer),
        "optimiser": stored(trainer.optimisers[0].state_dict(), Tensor.detach) if trainer.has_own_optimiser else None,
        "scaler": trainer.scaler.state_dict(),
        "attributes": storable_attributes(trainer, Tensor.detach),
    }


def restore(trainer: Trainer, state: dict[str, Any], steps_done: int) -> None:
    trainer.steps_done, found = steps_done, holders(trainer)
    for name, saved in state.get("buffers", {}).items():
        path, _, own_name = name.rpartition(".")
        live = getattr(found[path], own_name, None)
        if live is not None and live.shape == saved.shape:
            live.detach().copy_(saved)
        else:  # it has grown, or was made in training
            trainer.model.get_submodule(path).register_buffer(
                own_name, rebuilt(saved, trainer.device), name in state["model"]
            )
    trainer.model.load_state_dict(state["model"])
    for live, saved in zip(moments(trainer), state["moments"], strict=True):
        live.copy_(saved)
    if trainer.has_own_optimiser:
        trainer.optimisers[0].load_state_dict(rebuilt(state["optimiser"], torch.device("cpu")))
    if state["scaler"]:
        trainer.scaler.load_state_dict(state["scaler"])
    for (path, name), saved in state["attributes"].items():
        value, live = rebuilt(saved, trainer.device), vars(found[path]).get(name)
        if isinstance(live, dict) and isinstance(value, dict) and type(live) is not dict:  # keeps a defaultdict one
            live.clear()
            live.update(value)
        else:
            vars(found[path])[name] = value
