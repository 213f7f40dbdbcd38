"""A network, loss or other piece of a method, not yet built: a function, a class or a module, with its options."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted

CLOCK = ("progress", "epoch", "epochs", "step", "steps_per_epoch")


@dataclass(frozen=True)
class Role:
    """What training supplies to a kind of part. Its other arguments are options."""

    inputs: tuple[str, ...] = ()  # every call gets these, by position
    built_with: tuple[str, ...] = ()  # a class gets those that its constructor names
    called_with: tuple[str, ...] = ()  # a call gets those that it names without a default


NETWORK = Role(built_with=("people", "image_size", "pretrained"))
MODULE = Role(built_with=("channels", "people"))
LOSS = Role(("features",), ("people", "stripes", "width", "embedding_size", "channels"), CLOCK)
AUGMENTATION = Role(("images", "labels", "modality"), ("people", "image_size"), (*CLOCK, "view"))
OPTIMISER = Role(built_with=("params", "lr"))
SCHEDULE = Role(("progress",), called_with=(*CLOCK, "share"))
WEIGHT = Role(("progress",), called_with=CLOCK)


def named_arguments(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """With a class's, those that its **kwargs pass on to the parent class."""
    signature = inspect.signature(function)
    with suppress(NameError, AttributeError):  # a quoted annotation may name what is imported for type checkers only
        signature = inspect.signature(function, eval_str=True)
    arguments = list(signature.parameters.values())
    passed_on = inspect.isclass(function) and any(a.kind is a.VAR_KEYWORD for a in arguments)
    inherited = named_arguments(function.__mro__[1]) if passed_on else {}  # type: ignore[attr-defined]
    return inherited | {a.name: a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)}


@dataclass(frozen=True)
class Part:
    maker: Callable[..., Any]
    role: Role
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, maker: Callable[..., Any], role: Role, options: Mapping[str, Any]) -> "Part":
        if not callable(maker):
            raise ReidkitError(f"Expected a function, a module class or a module, but found {maker!r:.80}.")
        if role.inputs and inspect.isclass(maker) and not issubclass(maker, nn.Module):
            raise ReidkitError(
                f"The class {maker.__name__} must derive from torch.nn.Module, so that a run can save it."
            )
        part = cls(deepcopy(maker) if isinstance(maker, nn.Module) else maker, role)
        part.check_inputs()
        for name in options.keys() - part.arguments.keys():
            raise unknown(f"option of {part.name}:", name, part.arguments)
        if missing := part.arguments.keys() - part.defaults.keys() - options.keys():
            raise ReidkitError(f"{part.name} needs {', '.join(sorted(missing))}. Pass it as a keyword.")
        return replace(part, options=part.defaults).changed(options)

    @property
    def name(self) -> str:
        return getattr(self.maker, "__name__", type(self.maker).__name__)

    @property
    def is_packaged(self) -> bool:
        """True for reidkit's own functions and classes, and not for what wraps them or borrows their names."""
        module = getattr(self.maker, "__module__", None) or ""
        return module.startswith("reidkit.") and getattr(sys.modules[module], self.name, None) is self.maker

    @property
    def public_name(self) -> str:
        return f"rk.{self.maker.__module__.split('.')[1]}.{self.name}" if self.is_packaged else self.name

    @property
    def call(self) -> Callable[..., Any]:
        """What gets the role's inputs."""
        forward: Any = getattr(self.maker, "forward", self.maker)
        return partial(forward, None) if inspect.isclass(self.maker) else forward

    def check_inputs(self) -> None:
        try:
            inspect.signature(self.call).bind_partial(*self.role.inputs)
        except (TypeError, ValueError):
            if self.role.inputs:
                raise ReidkitError(f"{self.name} must take ({', '.join(self.role.inputs)}).") from None

    @property
    def asks(self) -> tuple[str, ...]:
        """Which of the role's `called_with` each call needs."""
        arguments = list(named_arguments(self.call).values())[len(self.role.inputs) :] if self.role.inputs else []
        return tuple(a.name for a in arguments if a.name in self.role.called_with and a.default is a.empty)

    @property
    def built_with(self) -> tuple[str, ...]:
        named = named_arguments(self.maker) if inspect.isclass(self.maker) else {}
        return tuple(name for name in self.role.built_with if name in named)

    @property
    def arguments(self) -> dict[str, inspect.Parameter]:
        """Those that are options."""
        if isinstance(self.maker, nn.Module):
            return {}
        first, supplied = (0, self.built_with) if inspect.isclass(self.maker) else (len(self.role.inputs), self.asks)
        return {a.name: a for a in list(named_arguments(self.maker).values())[first:] if a.name not in supplied}

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: a.default for name, a in self.arguments.items() if a.default is not a.empty}

    def changed(self, changes: Mapping[str, Any]) -> "Part":
        if not changes:
            return self
        kinds = {n: a.annotation for n, a in self.arguments.items() if a.annotation is not a.empty}
        typed = {n: converted(n, v, kinds[n]) for n, v in changes.items() if not isinstance(kinds.get(n, ""), str)}
        return replace(self, options={**self.options, **changes, **typed})

    def build(self, **available: Any) -> Any:
        if isinstance(self.maker, nn.Module):
            return deepcopy(self.maker)
        if not inspect.isclass(self.maker):
            return partial(self.maker, **self.options)
        return self.maker(**{name: available[name] for name in self.built_with}, **self.options)
