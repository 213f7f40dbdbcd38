"""A walk from a function, class or module through all that it can be seen to read. The witness covers the rest."""

import builtins
import dataclasses
import enum
import functools
import hashlib
import inspect
import logging
import random
import re
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from reidkit.workbench.files import digest_of
from reidkit.workbench.fingerprint.inspection import field_defaults, is_generated, local_imports, refuse
from reidkit.workbench.fingerprint.libraries import library, with_version
from reidkit.workbench.fingerprint.revisions import counts_as
from reidkit.workbench.fingerprint.syntax import Syntax, received, syntax_of

LITERALS = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, re.Pattern, torch.dtype)
SEEDED_BY_RUNS = {id(vars(random)["_inst"]), id(vars(np.random.mtrand)["_rand"]), id(torch.default_generator)}
MODULE_INTERNALS = {name for name in vars(torch.nn.Module()) if name.startswith("_")}


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    digest: str
    sources: dict[str, str]  # the text of each function reached, by qualified name
    syntaxes: dict[types.CodeType, Syntax]  # the same by code object, for a process that has no notebook cells


def fingerprint(value: object, *others: object) -> Fingerprint:
    """A digest that changes when `value`, `others` or anything they use changes. Only `value` may own weights."""
    walk = Walk(value)
    digest = digest_of([walk.describe(item, getattr(item, "__name__", "an option")) for item in (value, *others)])
    return Fingerprint(counts_as(digest), walk.sources, walk.syntaxes)


def held_values(*values: object) -> str:
    """A digest of what instances, closures and containers hold, without any code. It is "" if they hold nothing."""
    walk = HeldValues(None)
    walk.each("an option", *values)
    return digest_of(walk.found)[:16] if walk.found else ""


class Walk:
    def __init__(self, root: object) -> None:
        self.owned = {id(weight) for weight in root.parameters()} if isinstance(root, torch.nn.Module) else set()
        self.seen: dict[int, tuple[object, str]] = {}
        self.sources: dict[str, str] = {}
        self.syntaxes: dict[types.CodeType, Syntax] = {}

    def describe(self, value: Any, where: str) -> str:
        if type(value) in LITERALS:
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle {getattr(value, '__name__', '')}"  # holding it keeps its id unique
            self.seen[id(value)] = value, counts_as(digest_of(self.contents(value, where)))
        return self.seen[id(value)][1]

    def each(self, where: str, *values: Any) -> list[str]:
        return [self.describe(value, where) for value in values]

    def contents(self, value: Any, where: str) -> object:
        match value:
            case _ if id(value) in SEEDED_BY_RUNS:
                return "a global generator"
            case torch.nn.UninitializedParameter() | torch.nn.UninitializedBuffer():
                return type(value).__name__
            case torch.Tensor():
                if value.requires_grad and not self.may_train(value):
                    way_out = "Make the loss an nn.Module that owns them, or freeze them with requires_grad_(False)."
                    refuse(where, "it holds trainable weights that the run would neither train nor save", way_out)
                raw = value.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8).numpy()
                return [str(value.dtype), list(value.shape), value.requires_grad, hashlib.sha256(raw.data).hexdigest()]
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            case enum.Enum():
                return [value.name, *self.each(where, value.value, type(value))]
            case dict() | list() if getattr(value, "__dict__", None) or hasattr(value, "default_factory"):
                return self.reduced(value, where)
            case dict() | types.MappingProxyType():
                return [self.own_type(value), [self.each(where, *item) for item in value.items()]]
            case list() | tuple():
                return [self.own_type(value), self.each(where, *value)]
            case set() | frozenset():
                return sorted(self.each(where, *value))
            case torch.device() | logging.Logger():
                return type(value).__name__
            case types.ModuleType():
                names = (
                    name for name, member in vars(value).items() if name[0] != "_" and not inspect.ismodule(member)
                )
                home = with_version(library(value.__name__))
                return home or {name: self.describe(vars(value)[name], where) for name in names}
            case types.FunctionType() if not library(value.__globals__.get("__name__") or "__main__"):
                return self.function(value)
            case type() if not library(value.__module__):
                return self.klass(value)
        return self.callable(value, where) or self.instance(value, where)

    def may_train(self, weight: torch.Tensor) -> bool:
        return id(weight) in self.owned

    def own_type(self, value: object) -> object:
        return [type(value).__name__, self.describe(type(value), type(value).__name__)]

    def callable(self, value: Any, where: str) -> object:
        """Wrappers around other callables, and the functions and classes of libraries."""
        match value:
            case functools.partial():
                return self.each(where, value.func, value.args, value.keywords)
            case types.MethodType():
                return self.each(where, value.__func__, value.__self__)
            case property():
                return self.each(where, value.fget, value.fset)
            case functools.cached_property():
                return self.each(where, value.func)
        if not inspect.isclass(value) and library(type(value).__module__) and hasattr(value, "__wrapped__"):
            return self.each(where, value.__wrapped__)
        if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
            owner = getattr(value, "__self__", None)
            state = [] if owner is None or inspect.ismodule(owner) else self.each(where, owner)
            held = self.each(where, *(cell.cell_contents for cell in getattr(value, "__closure__", None) or ()))
            home = with_version(library(getattr(value, "__module__", None) or "builtins"))
            return [home, value.__name__, state, held]
        return None

    def instance(self, value: object, where: str) -> object:
        kind = type(value)
        if isinstance(value, BaseModel):
            return [self.own_type(value), self.describe(dict(value), where)]
        transparent = isinstance(value, torch.nn.Module | types.SimpleNamespace) or kind.__name__ == "Namespace"
        plain = all(not library(base.__module__) or base.__module__ in ("abc", "typing") for base in kind.__mro__[:-1])
        if not (transparent or plain) or not hasattr(value, "__dict__"):
            return self.reduced(value, where)
        # torch's private bookkeeping in modules varies by version, so it counts only when it holds something.
        state = {name: v for name, v in vars(value).items() if not (name in MODULE_INTERNALS and not v)}
        return [self.own_type(value), {name: self.describe(v, f"{where}.{name}") for name, v in state.items()}]

    def reduced(self, value: object, where: str) -> object:
        """Any other object, by the state that it would hand to pickle. One that has none counts by its type."""
        try:
            state = value.__reduce_ex__(4)
        except Exception:
            state = ()
        parts = [state] if isinstance(state, str) else [list(p) if isinstance(p, Iterator) else p for p in state[1:]]
        return [self.own_type(value), self.each(where, *parts)]

    def klass(self, cls: type) -> object:
        """The fields of the package's own records count only through the code that reads them."""
        fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        uncounted = fields if cls.__module__.startswith("reidkit.") else []
        members = {}
        for name, member in vars(cls).items():
            if getattr(member, "hooked", False) is True:  # torch wraps an optimiser's step when the class is first used
                member = member.__wrapped__
                if member is inspect.unwrap(getattr(cls.__mro__[1], name), stop=lambda f: not hasattr(f, "hooked")):
                    continue
            method = getattr(member, "__func__", member)
            written = inspect.isfunction(method) and not name.startswith("__annotate")
            generated = written and is_generated(inspect.unwrap(method))
            bookkeeping = not written and (name.startswith(("__", "_abc_")) or (name[0], name[-1]) == ("_", "_"))
            if not (
                generated or bookkeeping or (inspect.isdatadescriptor(member) and not isinstance(member, property))
            ):
                members[name] = self.describe(member, f"{cls.__name__}.{name}")
        members |= {name: self.describe(value, f"{cls.__name__}.{name}") for name, value in field_defaults(cls).items()}
        counted = {name: member for name, member in members.items() if name not in uncounted}
        return [self.each(cls.__name__, *cls.__bases__), counted, [name for name in fields if name not in uncounted]]

    def function(self, function: types.FunctionType) -> object:
        code, module = function.__code__, function.__globals__.get("__name__") or "__main__"
        syntax = self.syntaxes[code] = received.get(code) or syntax_of(code.co_filename, code)
        self.sources[f"{module}.{code.co_qualname}"] = syntax.text
        names = syntax.global_names | syntax.decorator_names
        scope = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        scope |= {
            name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
        scope |= local_imports(function, syntax)
        reads = {}
        for name, *attributes in syntax.chains:
            where = f"{'.'.join([name, *attributes])}, which {code.co_qualname} uses"
            if name in scope:
                value, path = scope[name], name
                while attributes and inspect.ismodule(value) and not library(value.__name__):
                    value, path = getattr(value, attributes[0]), f"{path}.{attributes.pop(0)}"
                reads[path] = value.__name__ if inspect.ismodule(value) else "", self.describe(value, where)
            elif name in syntax.global_names and not hasattr(builtins, name):
                refuse(where, "it is not defined", "Run the cell that defines it.")
        state = self.each(f"a default of {code.co_qualname}", function.__defaults__, function.__kwdefaults__)
        return [syntax.text, reads, state, self.describe(vars(function), code.co_qualname)]


class HeldValues(Walk):
    """Collects numbers, text and arrays, and passes over code."""

    def __init__(self, root: object) -> None:
        super().__init__(root)
        self.found: list[str] = []

    def describe(self, value: Any, where: str) -> str:
        described = super().describe(value, where)
        if type(value) in LITERALS or isinstance(value, torch.Tensor | np.ndarray | np.generic | enum.Enum):
            self.found.append(described)
        return described

    def may_train(self, weight: torch.Tensor) -> bool:
        return True

    def klass(self, cls: type) -> object:
        return cls.__name__

    def function(self, function: types.FunctionType) -> object:
        return self.each(function.__name__, *(cell.cell_contents for cell in function.__closure__ or ()))
