"""A network or a loss, not yet built: a function, a module class or a module, with its options."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted

NETWORK_INPUTS = ("people", "image_size", "pretrained")
LOSS_INPUTS = ("people", "stripes", "width", "channels")


@dataclass(frozen=True)
class Part:
    """`maker`'s arguments are options, except the `inputs`, which training supplies to a class that asks for them."""

    maker: Callable[..., Any]
    inputs: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, maker: Callable[..., Any], inputs: tuple[str, ...], options: Mapping[str, Any]) -> "Part":
        if not callable(maker):
            raise ReidkitError(f"Expected a function, a module class or a module, but found {maker!r:.80}.")
        part = cls(deepcopy(maker) if isinstance(maker, nn.Module) else maker, inputs if inspect.isclass(maker) else ())
        open_arguments = {name: a for name, a in part.arguments.items() if name not in part.inputs}
        defaults = {name: a.default for name, a in open_arguments.items() if a.default is not a.empty}
        for name in options.keys() - open_arguments.keys():
            raise unknown(f"option of {part.name}:", name, open_arguments)
        if missing := open_arguments.keys() - defaults.keys() - options.keys():
            raise ReidkitError(f"{part.name} needs {', '.join(sorted(missing))}. Pass it as a keyword.")
        return replace(part, options=defaults).changed(options)

    @property
    def name(self) -> str:
        return getattr(self.maker, "__name__", type(self.maker).__name__)

    @property
    def arguments(self) -> dict[str, inspect.Parameter]:
        if isinstance(self.maker, nn.Module):
            return {}
        arguments = list(inspect.signature(self.maker, eval_str=True).parameters.values())
        if not inspect.isclass(self.maker):
            arguments = arguments[1:]  # the first is `features`
        elif any(a.kind is a.VAR_KEYWORD for a in arguments):  # what **kwargs passes on to the parent class
            arguments = [*Part(self.maker.__mro__[1], self.inputs).arguments.values(), *arguments]
        return {a.name: a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)}

    def changed(self, changes: Mapping[str, Any]) -> "Part":
        if not changes:
            return self
        kinds = {name: Any if a.annotation is a.empty else a.annotation for name, a in self.arguments.items()}
        return replace(self, options={**self.options, **{n: converted(n, v, kinds[n]) for n, v in changes.items()}})

    def build(self, **available: Any) -> Any:
        if isinstance(self.maker, nn.Module):
            return deepcopy(self.maker)
        if not inspect.isclass(self.maker):
            return partial(self.maker, **self.options)
        return self.maker(**{name: available[name] for name in self.inputs if name in self.arguments}, **self.options)
