"""A walk from a function, class or module through everything that it reads. What cannot be pinned down is refused."""

import builtins
import dataclasses
import enum
import functools
import hashlib
import inspect
import json
import logging
import re
import types
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from reidkit.runs.fingerprint.inspection import field_defaults, is_generated, local_imports, outside_influence, refuse
from reidkit.runs.fingerprint.libraries import library
from reidkit.runs.fingerprint.syntax import Syntax, carried, syntax_of

LITERALS = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, re.Pattern, torch.dtype)
MODULE_INTERNALS = {name for name in vars(torch.nn.Module()) if name.startswith("_")}


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    digest: str
    sources: dict[str, str]  # the text of each function reached, by qualified name
    syntaxes: dict[types.CodeType, Syntax]  # the same by code object, for a process that has no notebook cells


def digest_of(description: object) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def fingerprint(value: object, *others: object) -> Fingerprint:
    """A digest that changes when `value`, `others` or anything they use changes. Only `value` may own weights."""
    walk = Walk(value)
    digest = digest_of([walk.describe(item, getattr(item, "__name__", "an option")) for item in (value, *others)])
    return Fingerprint(digest, walk.sources, walk.syntaxes)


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
            self.seen[id(value)] = value, digest_of(self.contents(value, where))
        return self.seen[id(value)][1]

    def each(self, where: str, *values: Any) -> list[str]:
        return [self.describe(value, where) for value in values]

    def contents(self, value: Any, where: str) -> object:
        match value:
            case torch.Tensor():
                if value.requires_grad and id(value) not in self.owned:
                    way_out = "Make the loss an nn.Module that owns them, or freeze them with requires_grad_(False)."
                    refuse(where, "it holds trainable weights that the run would neither train nor save", way_out)
                raw = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
                return [str(value.dtype), list(value.shape), value.requires_grad, hashlib.sha256(raw.data).hexdigest()]
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            case enum.Enum():
                return [value.name, self.describe(value.value, where)]
            case dict() | types.MappingProxyType():
                return [self.own_type(value), [self.each(where, *item) for item in value.items()]]
            case list() | tuple():
                return [self.own_type(value), self.each(where, *value)]
            case set() | frozenset():
                return sorted(self.each(where, *value))
            case torch.device() | logging.Logger():
                return type(value).__name__
            case types.ModuleType():
                way_out = f"Name what it needs, as in {value.__name__}.helper."
                return library(value.__name__) or refuse(where, "it is a whole module of your own", way_out)
            case types.FunctionType() if not library(value.__globals__.get("__name__") or "__main__"):
                return self.function(value)
            case type() if not library(value.__module__):
                return self.klass(value)
        return self.callable(value, where) or self.instance(value, where)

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
        if not inspect.isclass(value) and hasattr(value, "__wrapped__"):
            return self.each(where, value.__wrapped__)
        if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
            owner = getattr(value, "__self__", None)
            state = [] if owner is None or inspect.ismodule(owner) else self.each(where, owner)
            held = self.each(where, *(cell.cell_contents for cell in getattr(value, "__closure__", None) or ()))
            return [library(getattr(value, "__module__", None) or "builtins"), value.__name__, state, held]
        return None

    def instance(self, value: object, where: str) -> object:
        kind = type(value)
        if isinstance(value, BaseModel):
            return [self.own_type(value), self.describe(dict(value), where)]
        transparent = isinstance(value, torch.nn.Module | types.SimpleNamespace) or kind.__name__ == "Namespace"
        plain = all(not library(base.__module__) or base.__module__ in ("abc", "typing") for base in kind.__mro__[:-1])
        if not (transparent or plain) or not hasattr(value, "__dict__"):
            refuse(where, f"it is a {kind.__module__}.{kind.__name__}")
        # torch's private bookkeeping in modules varies by version, so it counts only when it holds something.
        state = {name: v for name, v in vars(value).items() if not (name in MODULE_INTERNALS and not v)}
        return [self.own_type(value), {name: self.describe(v, f"{where}.{name}") for name, v in state.items()}]

    def klass(self, cls: type) -> object:
        members = {}
        for name, member in vars(cls).items():
            method = getattr(member, "__func__", member)
            written = inspect.isfunction(method) and not name.startswith("__annotate")
            generated = written and is_generated(inspect.unwrap(method))
            bookkeeping = name.startswith(("__", "_abc_")) and not written
            if not (
                generated or bookkeeping or (inspect.isdatadescriptor(member) and not isinstance(member, property))
            ):
                members[name] = self.describe(member, f"{cls.__name__}.{name}")
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        members |= {name: self.describe(value, f"{cls.__name__}.{name}") for name, value in field_defaults(cls).items()}
        return [self.each(cls.__name__, *cls.__bases__), members, [field.name for field in fields]]

    def function(self, function: types.FunctionType) -> object:
        code, module = function.__code__, function.__globals__.get("__name__") or "__main__"
        syntax = self.syntaxes[code] = carried.get(code) or syntax_of(code.co_filename, code)
        self.sources[f"{module}.{code.co_qualname}"] = syntax.text
        scope = {name: function.__globals__[name] for name in syntax.global_names & function.__globals__.keys()}
        scope |= {
            name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
        scope |= local_imports(function, syntax)
        reads = {}
        for name, *attributes in syntax.chains:
            where = f"{'.'.join([name, *attributes])}, which {code.co_qualname} uses"
            if not module.startswith("reidkit.") and (
                found := outside_influence(name, attributes, scope.get(name), syntax)
            ):
                refuse(where, *found)
            if name in scope:
                value, path = scope[name], name
                while attributes and inspect.ismodule(value) and not library(value.__name__):
                    value, path = getattr(value, attributes[0]), f"{path}.{attributes.pop(0)}"
                reads[path] = value.__name__ if inspect.ismodule(value) else "", self.describe(value, where)
            elif name in syntax.global_names and not hasattr(builtins, name):
                refuse(where, "it is not defined", "Run the cell that defines it.")
        state = self.each(f"a default of {code.co_qualname}", function.__defaults__, function.__kwdefaults__)
        return [syntax.text, reads, state, self.describe(vars(function), code.co_qualname)]
