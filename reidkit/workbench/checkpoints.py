"""Everything about a trainer that steps change, and how to put it back in place."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from reidkit.errors import ReidkitError
from reidkit.training.loop import Trainer
from reidkit.training.optimiser import parameters_of

from .fingerprint.libraries import library
from .fingerprint.values import MODULE_INTERNALS, HeldValues

State = dict[str, Any]
Change = Callable[[Tensor], Any]
KIND = "reidkit kind"  # marks a value that is stored as something simpler
REBUILD: dict[str, Callable[[Any], Any]] = {
    "array": lambda tensor: tensor.cpu().numpy().copy(),
    "scalar": lambda tensor: tensor.cpu().numpy()[()],
    "cpu tensor": Tensor.cpu,
    "deque": lambda stored: deque(*stored),
    "set": set,
    "generator": lambda state: torch.Generator().set_state(state.cpu()),
}
OPTIMISER_INTERNALS = {"state", "param_groups", "defaults"}


def stored(value: Any, change: Change) -> Any:
    """Returns `value` as numbers, text, lists, dicts and tensors, with `change` applied to each tensor.

    Raises a TypeError for anything that a checkpoint cannot hold.
    """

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
    """Undoes `stored`, and copies the tensors to `device`."""
    if isinstance(value, Tensor):
        return value.to(device, copy=True)
    if isinstance(value, dict):
        items = {key: rebuilt(item, device) for key, item in value.items()}
        return REBUILD[items[KIND]](items["value"]) if KIND in items else items
    if isinstance(value, list | tuple):
        return type(value)(rebuilt(item, device) for item in value)
    return value


def holders(trainer: Trainer) -> dict[str, object]:
    """Returns by path all that may hold state: the modules, the user's optimiser, and the user's objects in those."""
    found: dict[str, object] = {path: module for path, module in trainer.model.named_modules() if path}
    if trainer.experiment.optimiser:
        found["optimiser"] = trainer.optimisers[0]
    queue = list(found.items())
    for path, holder in queue:
        for name, value in vars(holder).items():
            is_users = hasattr(value, "__dict__") and not library(type(value).__module__)
            holds_state = (is_users and not isinstance(value, dict)) or isinstance(value, Optimizer)
            if holds_state and all(value is not other for other in found.values()):
                found[f"{path}.{name}"] = value
                queue.append((f"{path}.{name}", value))
    return found


def attributes(trainer: Trainer) -> Iterator[tuple[str, str, Any]]:
    """Yields the path, name and value of what the holders keep in plain attributes, such as a count of calls."""
    found = holders(trainer)
    for path, holder in found.items():
        internals = OPTIMISER_INTERNALS if isinstance(holder, Optimizer) else MODULE_INTERNALS
        in_library = library(type(holder).__module__)
        for name, value in vars(holder).items():
            is_bookkeeping = name in internals or (in_library and name.startswith("_"))
            if not is_bookkeeping and f"{path}.{name}" not in found:
                yield path, name, value


def storable_attributes(trainer: Trainer, change: Change) -> dict[tuple[str, str], Any]:
    """Returns the attributes that a checkpoint can hold, by path and name."""
    storable = {}
    for path, name, value in attributes(trainer):
        with suppress(TypeError):
            storable[path, name] = stored(value, change)
    return storable


class OutsideTheModel(HeldValues):
    """Describes values, and passes over those that a checkpoint holds anyway."""

    def describe(self, value: Any, where: str) -> str:
        return "" if id(value) in self.owned else super().describe(value, where)


def other_attributes(trainer: Trainer) -> dict[str, str]:
    """Returns a digest of each attribute that a checkpoint cannot hold, and that therefore must not change."""
    storable = storable_attributes(trainer, id)
    found = holders(trainer)
    walk = OutsideTheModel(trainer.model)
    walk.owned |= {*map(id, found.values()), *map(id, trainer.model.buffers())}
    digests = {path: type(holder).__name__ for path, holder in found.items()}
    for path, name, value in attributes(trainer):
        if (path, name) not in storable:
            digests[f"{path}.{name}"] = walk.describe(value, name)
    return digests


def moments(trainer: Trainer) -> list[Tensor]:
    """Returns the state of the package's own optimisers, which exists from the start and is restored in place."""
    optimisers = trainer.optimisers[1:] if trainer.experiment.optimiser else trainer.optimisers
    states = [optimiser.state[weight] for optimiser in optimisers for weight in parameters_of(optimiser)]
    return [tensor for state in states for tensor in state.values()]


def optimiser_state(optimiser: Optimizer, change: Change) -> State:
    """Returns an optimiser's state and options. Its own `state_dict` may leave some out, and loading casts others."""
    weights = parameters_of(optimiser)
    state = getattr(optimiser, "state", {})
    numbers = {id(weight): number for number, weight in enumerate(weights)}
    of_weights = {numbers[id(key)]: value for key, value in state.items() if id(key) in numbers}
    others = {key: value for key, value in state.items() if id(key) not in numbers}
    groups = [{name: value for name, value in group.items() if name != "params"} for group in optimiser.param_groups]
    try:
        if not all(isinstance(weight, nn.Parameter) for weight in weights):
            raise TypeError("copy of the weights as its parameters")
        return stored({"of weights": of_weights, "others": others, "groups": groups}, change)
    except TypeError as error:
        raise ReidkitError(
            f"The optimiser {type(optimiser).__name__} holds a {error}, which a checkpoint cannot. Keep its state in "
            "numbers, tensors, lists and dicts."
        ) from None


def restore_optimiser(optimiser: Optimizer, saved: State) -> None:
    """Fills the optimiser's own containers, which a wrapper may share with an inner optimiser."""
    weights = parameters_of(optimiser)
    state = {weights[number]: value for number, value in saved["of weights"].items()} | saved["others"]
    getattr(optimiser, "state", {}).update(state)
    for group, options in zip(optimiser.param_groups, saved["groups"], strict=True):
        group.update(options)


def state_of(trainer: Trainer) -> State:
    """Returns all that training has changed. Its tensors share memory with the live ones."""

    def detached(tensor: Tensor) -> Any:
        stays_on_cpu = tensor.device != trainer.device
        return {KIND: "cpu tensor", "value": tensor.detach()} if stays_on_cpu else tensor.detach()

    optimisers = {path: holder for path, holder in holders(trainer).items() if isinstance(holder, Optimizer)}
    return {
        "model": trainer.model.state_dict(),
        "buffers": {name: buffer.detach() for name, buffer in trainer.model.named_buffers()},  # non-persistent ones too
        "moments": moments(trainer),
        "optimisers": {path: optimiser_state(optimiser, detached) for path, optimiser in optimisers.items()},
        "scaler": trainer.scaler.state_dict(),
        "attributes": storable_attributes(trainer, detached),
    }


def restore(trainer: Trainer, state: State, steps_done: int) -> None:
    """Puts back what `state_of` returned, in this or an earlier version of reidkit."""
    trainer.steps_done = steps_done
    found: State = holders(trainer)
    for name, saved in state.get("buffers", {}).items():
        path, _, own_name = name.rpartition(".")
        live = getattr(found[path], own_name, None)
        if live is not None and live.shape == saved.shape:
            live.detach().copy_(saved)
        else:  # it has grown, or was made in training
            found[path].register_buffer(own_name, rebuilt(saved, trainer.device), persistent=name in state["model"])
    trainer.model.load_state_dict(state["model"])

    for live, saved in zip(moments(trainer), state["moments"], strict=True):
        live.copy_(saved)
    for path, saved in state.get("optimisers", {}).items():
        restore_optimiser(found[path], rebuilt(saved, trainer.device))
    if state.get("optimiser"):  # earlier checkpoints hold its state_dict
        trainer.optimisers[0].load_state_dict(rebuilt(state["optimiser"], torch.device("cpu")))
    if state["scaler"]:
        trainer.scaler.load_state_dict(state["scaler"])

    for (path, name), saved in state["attributes"].items():
        value = rebuilt(saved, trainer.device)
        live = vars(found[path]).get(name)
        if isinstance(live, dict) and isinstance(value, dict) and type(live) is not dict:  # a defaultdict stays one
            live.clear()
            live.update(value)
        else:
            found[path].__dict__[name] = value
