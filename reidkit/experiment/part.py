"""A component of a method, not yet built: a function, a class or a module, with its options."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat
from torch import nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted

CLOCK = ("progress", "epoch", "epochs", "step", "steps_per_epoch")  # how far training has come
Maker = Callable[..., Any]
Names = tuple[str, ...]
Options = Mapping[str, Any]
Weight = float | Maker


@dataclass(frozen=True)
class Role:
    """What training supplies to a kind of component. Its other arguments are options."""

    inputs: Names = ()  # every call gets these, by position
    built_with: Names = ()  # a class gets those that its constructor names
    called_with: Names = ()  # a call gets those that it names without a default


NETWORK = Role(built_with=("people", "image_size", "pretrained"))
MODULE = Role(built_with=("channels", "people"))
LOSS = Role(("features",), ("people", "stripes", "width", "embedding_size", "channels"), CLOCK)
AUGMENTATION = Role(("images", "labels", "modality"), ("people", "image_size"), (*CLOCK, "view"))
OPTIMISER = Role(built_with=("params", "lr"))
SCHEDULE = Role(("progress",), called_with=(*CLOCK, "share"))
WEIGHT = Role(("progress",), called_with=CLOCK)


def named_arguments(function: Maker) -> dict[str, inspect.Parameter]:
    """Returns a function's arguments by name. A class that takes **kwargs has its parent class's too."""
    signature = inspect.signature(function)
    with suppress(NameError, AttributeError):  # A quoted annotation may name what only type checkers import.
        signature = inspect.signature(function, eval_str=True)
    named: dict = {}
    for name, argument in signature.parameters.items():
        if argument.kind is argument.VAR_KEYWORD and inspect.isclass(function):
            return named_arguments(function.__mro__[1]) | named
        if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            named[name] = argument
    return named


def checked_module(maker: Maker) -> Maker:
    """Returns `maker`, or raises an error if it is neither a torch module nor the class of one."""
    if not issubclass(maker if inspect.isclass(maker) else type(maker), nn.Module):
        raise ReidkitError(f"Expected a torch module or its class, so that a run can save it. Found {maker!r:.80}.")
    return maker


@dataclass(frozen=True)
class Part:
    """A network, loss, module, augmentation, optimiser or schedule, with the options that it will be built with."""

    maker: Maker
    role: Role
    options: Options = field(default_factory=dict)

    @classmethod
    def of(cls, maker: Maker, role: Role, options: Options) -> "Part":
        """Checks a maker and its options, and fills in the defaults. A module is copied as it is now."""
        if not callable(maker):
            raise ReidkitError(f"Expected a function, a module class or a module, but found {maker!r:.80}.")
        part = cls(deepcopy(maker) if isinstance(maker, nn.Module) else maker, role)
        if role.inputs:
            if inspect.isclass(maker):
                checked_module(maker)
            try:
                inspect.signature(part.call).bind_partial(*role.inputs)
            except (TypeError, ValueError):
                raise ReidkitError(f"{part.name} must take ({', '.join(role.inputs)}).") from None
        for name in options:
            if name not in part.arguments:
                raise unknown(f"option of {part.name}:", name, part.arguments)
        missing = part.arguments.keys() - part.defaults - options.keys()
        if missing:
            raise ReidkitError(f"{part.name} needs {', '.join(sorted(missing))}. Pass it as a keyword.")
        return replace(part, options=part.defaults).changed(options)

    @property
    def name(self) -> str:
        """The name of the function or class."""
        return getattr(self.maker, "__name__", type(self.maker).__name__)

    @property
    def is_packaged(self) -> bool:
        """True for reidkit's own functions and classes, and not for what wraps them or borrows their names."""
        module = getattr(self.maker, "__module__", None) or ""
        return module.startswith("reidkit.") and getattr(sys.modules[module], self.name, None) is self.maker

    @property
    def public_name(self) -> str:
        """The name that users type, such as "rk.losses.identity"."""
        return f"rk.{self.maker.__module__.split('.')[1]}.{self.name}" if self.is_packaged else self.name

    @property
    def call(self) -> Maker:
        """The function that gets the role's inputs, for reading its signature."""
        forward: Any = getattr(self.maker, "forward", self.maker)
        return partial(forward, None) if inspect.isclass(self.maker) else forward

    @property
    def asks(self) -> Names:
        """Those of the role's `called_with` that each call needs."""
        if not self.role.inputs:
            return ()
        arguments = list(named_arguments(self.call).values())[len(self.role.inputs) :]
        return tuple(a.name for a in arguments if a.name in self.role.called_with and a.default is a.empty)

    @property
    def built_with(self) -> Names:
        """Those of the role's `built_with` that the constructor takes."""
        named = named_arguments(self.maker) if inspect.isclass(self.maker) else {}
        return tuple(name for name in self.role.built_with if name in named)

    @property
    def arguments(self) -> dict[str, inspect.Parameter]:
        """The arguments that training does not supply, which are the options."""
        if isinstance(self.maker, nn.Module):
            return {}
        arguments = list(named_arguments(self.maker).values())
        supplied = self.built_with
        if not inspect.isclass(self.maker):
            arguments = arguments[len(self.role.inputs) :]
            supplied = self.asks
        return {argument.name: argument for argument in arguments if argument.name not in supplied}

    @property
    def defaults(self) -> dict[str, Any]:
        """The default of each option that has one."""
        return {name: a.default for name, a in self.arguments.items() if a.default is not a.empty}

    def changed(self, changes: Options) -> "Part":
        """Returns a copy with these options, each converted to its annotated type if it has one."""
        options = dict(self.options)
        for name, value in changes.items():
            kind = self.arguments[name].annotation
            is_typed = kind is not inspect.Parameter.empty and not isinstance(kind, str)
            options[name] = converted(name, value, kind) if is_typed else value
        return replace(self, options=options)

    def build(self, **available: Any) -> Any:
        """Makes the module or function that training calls. A class gets what it names of `available`."""
        if isinstance(self.maker, nn.Module):
            return deepcopy(self.maker)
        if not inspect.isclass(self.maker):
            return partial(self.maker, **self.options)
        return self.maker(**{name: available[name] for name in self.built_with}, **self.options)


@dataclass(frozen=True)
class Term:
    """A loss and its weight in the objective: a number, or a function of training progress."""

    loss: Part
    weight: float | Part

    @classmethod
    def of(cls, loss: Maker, /, weight: Weight = 1.0, **options: Any) -> "Term":
        """Checks a loss, its weight and its options."""
        role = LOSS
        if getattr(loss, "applies_own_weight", False):
            if not inspect.isclass(loss):
                raise ReidkitError("This loss applies its own weight, so pass its class and not an instance.")
            role = replace(LOSS, built_with=(*LOSS.built_with, "weight"))
        return cls.weighted(Part.of(loss, role, options), weight, "weight")

    @classmethod
    def weighted(cls, loss: Part, weight: Weight, setting: str) -> "Term":
        """Checks a weight, which errors call `setting`."""
        if not callable(weight):
            return cls(loss, converted(setting, weight, NonNegativeFloat))
        if "weight" in loss.built_with:
            raise ReidkitError(f"{loss.name} applies its own weight, so {setting} must be a number.")
        return cls(loss, Part.of(weight, WEIGHT, {}))


@dataclass(frozen=True)
class Insertion:
    """A module that changes the output of the network's layer `after`."""

    module: Part
    after: str
