"""A walk from a function, class or object through all that it can be seen to read.

What it cannot see, such as a file or a library's state, is left to the behaviour check.
"""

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
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from reidkit.errors import ReidkitError
from reidkit.workbench.files import digest_of

from .inspection import ENUM_METHOD, scope_of, written_members
from .libraries import library, with_version
from .revisions import ENTRIES, counts_as
from .syntax import Syntax, received, syntax_of

LITERALS = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, re.Pattern, torch.dtype)
SEEDED_BY_RUNS = {id(vars(random)["_inst"]), id(vars(np.random.mtrand)["_rand"]), id(torch.default_generator)}
MODULE_INTERNALS = {name for name in vars(torch.nn.Module()) if name.startswith("_")}


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """The digest of some code, with the syntax of each function that it reaches."""

    digest: str
    unrevised: str  # the digest before the table of revisions was consulted
    sources: dict[str, str]  # by qualified name
    syntaxes: dict[types.CodeType, Syntax]  # by code object, for a worker, which has no notebook cells


def fingerprint(value: object, *others: object, python: str = "") -> Fingerprint:
    """Computes a digest that changes when `value`, `others` or anything that they use changes.

    Only `value` may own trainable weights. With `python`, it is the digest that reidkit 0.2 gave on that Python.
    """
    walk = EarlierWalk(value, python) if python else Walk(value)
    digest = digest_of([walk.describe(item, getattr(item, "__name__", "an option")) for item in (value, *others)])
    return Fingerprint(counts_as(digest, python), digest, walk.sources, walk.syntaxes)


def held_values(*values: object) -> str:
    """Computes a digest of what instances, closures and containers hold, without code. It is "" for nothing."""
    walk = HeldValues(None)
    walk.each("an option", *values)
    return digest_of(walk.found)[:16] if walk.found else ""


class Walk:
    """Describes values by digests. In every method, `where` names the value for error messages."""

    def __init__(self, root: object) -> None:
        self.owned = set(map(id, root.parameters())) if isinstance(root, torch.nn.Module) else set()
        self.seen: dict[int, tuple[object, str]] = {}  # holding each value keeps its id unique
        self.sources: dict[str, str] = {}
        self.syntaxes: dict[types.CodeType, Syntax] = {}

    def describe(self, value: Any, where: str) -> str:
        """Returns a literal as text, and any other value as the digest that it counts as."""
        return counts_as(self.unrevised(value, where))

    def unrevised(self, value: Any, where: str) -> str:
        """Describes a value, without looking it up in the table of revisions."""
        if type(value) in LITERALS:
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle {getattr(value, '__name__', '')}"
            self.seen[id(value)] = value, digest_of(self.contents(value, where))
        return self.seen[id(value)][1]

    def each(self, where: str, *values: Any) -> list[str]:
        """Describes several values."""
        return [self.describe(value, where) for value in values]

    def contents(self, value: Any, where: str) -> object:
        """Returns all that counts of a value, in a form that JSON can hold."""
        match value:
            case _ if id(value) in SEEDED_BY_RUNS:
                return "a global generator"
            case torch.nn.UninitializedParameter() | torch.nn.UninitializedBuffer() | torch.device() | logging.Logger():
                return type(value).__name__
            case torch.Tensor():
                if value.requires_grad and not self.may_train(value):
                    raise ReidkitError(
                        f"Cannot fingerprint {where}: it holds trainable weights that the run would neither train nor "
                        "save. Make the loss an nn.Module that owns them, or freeze them with requires_grad_(False)."
                    )
                raw = value.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8).numpy()
                return [str(value.dtype), value.shape, value.requires_grad, hashlib.sha256(raw.data).hexdigest()]
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            case enum.Enum():
                return [value.name, *self.each(where, value.value, type(value))]
            case dict() | list() if getattr(value, "__dict__", None) or hasattr(value, "default_factory"):
                return self.pickled(value, where)
            case dict() | types.MappingProxyType():
                return [self.type_of(value), [self.each(where, *item) for item in value.items()]]
            case list() | tuple():
                return [self.type_of(value), self.each(where, *value)]
            case set() | frozenset():
                return sorted(self.each(where, *value))
            case PurePath():  # each Python pickles a path in its own way
                return [self.type_of(value), self.each(where, value.parts)]
            case types.ModuleType() if library(value.__name__):
                return with_version(library(value.__name__))
            case types.ModuleType():
                public = {name: member for name, member in vars(value).items() if name[0] != "_"}
                return {name: self.describe(v, where) for name, v in public.items() if not inspect.ismodule(v)}
            case types.FunctionType() if not library(value.__globals__.get("__name__") or "__main__"):
                return self.function(value)
            case type() if not library(value.__module__):
                return self.klass(value)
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
        if (isinstance(value, type | np.ufunc) or inspect.isroutine(value)) and hasattr(value, "__name__"):
            return self.library_code(value, where)
        return self.instance(value, where)

    def may_train(self, weight: torch.Tensor) -> bool:
        """Tells whether the run would train and save this weight."""
        return id(weight) in self.owned

    def type_of(self, value: object) -> list[str]:
        """Describes a value's class."""
        name = type(value).__name__
        return [name, self.describe(type(value), name)]

    def library_code(self, value: Any, where: str) -> object:
        """Describes a library's function or class by its name, and by any object or closure that it is bound to."""
        owner = getattr(value, "__self__", None)
        state = [] if owner is None or inspect.ismodule(owner) else self.each(where, owner)
        home = with_version(library(getattr(value, "__module__", None) or "builtins"))
        return [home, value.__name__, state, self.closure(value, where)]

    def closure(self, function: object, where: str) -> list[str]:
        """Describes the values that a function has captured."""
        return [self.describe(cell.cell_contents, where) for cell in getattr(function, "__closure__", None) or ()]

    def instance(self, value: object, where: str) -> object:
        """Describes an object by its class and its attributes, unless a library may keep its state elsewhere."""
        if isinstance(value, BaseModel):
            return [self.type_of(value), self.describe(dict(value), where)]
        kind = type(value)
        is_transparent = isinstance(value, torch.nn.Module | types.SimpleNamespace) or kind.__name__ == "Namespace"
        is_plain = all(library(base.__module__) in (None, "abc", "typing") for base in kind.__mro__[:-1])
        if not (is_transparent or is_plain) or not hasattr(value, "__dict__"):
            return self.pickled(value, where)
        # torch's private bookkeeping in modules varies by version, so it counts only when it holds something.
        state = {name: v for name, v in vars(value).items() if name not in MODULE_INTERNALS or v}
        state.pop("_reidkit_origin", None)  # the record of which run a loaded network came from
        return [self.type_of(value), {name: self.describe(v, f"{where}.{name}") for name, v in state.items()}]

    def pickled(self, value: object, where: str) -> object:
        """Describes an object by the state that it would hand to pickle. One that has none counts by its class."""
        try:
            state = value.__reduce_ex__(4)
        except Exception:
            state = ()
        parts = [state] if isinstance(state, str) else [list(p) if isinstance(p, Iterator) else p for p in state[1:]]
        return [self.type_of(value), self.each(where, *parts)]

    def klass(self, cls: type) -> Any:
        """Describes a class by its bases, its members and its fields."""
        members = {name: self.describe(v, f"{cls.__name__}.{name}") for name, v in written_members(cls).items()}
        fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        if cls.__module__.startswith("reidkit."):  # the package's fields count only through the code that reads them
            members = {name: member for name, member in members.items() if name not in fields}
            fields = []
        return [self.each(cls.__name__, *cls.__bases__), members, fields]

    def function(self, function: types.FunctionType) -> Any:
        """Describes a function by its syntax, the values that it reads, its defaults and its attributes."""
        code = function.__code__
        name = code.co_qualname
        syntax = self.syntaxes[code] = received.get(code) or syntax_of(code.co_filename, code)
        self.sources[f"{function.__globals__.get('__name__') or '__main__'}.{name}"] = syntax.text
        scope = scope_of(function, syntax)
        reads = {}
        for path, *attributes in syntax.chains:
            where = f"{'.'.join([path, *attributes])}, which {name} uses"
            if path in scope:
                value = scope[path]
                # Of a module that is not a library, only the member that is named counts.
                while attributes and inspect.ismodule(value) and not library(value.__name__):
                    value = getattr(value, attributes[0])
                    path += f".{attributes.pop(0)}"
                reads[path] = value.__name__ if inspect.ismodule(value) else "", self.describe(value, where)
            elif path in syntax.global_names and not hasattr(builtins, path):
                raise ReidkitError(f"Cannot fingerprint {where}: it is not defined. Run the cell that defines it.")
        defaults = self.each(f"a default of {name}", function.__defaults__, function.__kwdefaults__)
        return [syntax.text, reads, defaults, self.describe(vars(function), name)]


class EarlierWalk(Walk):
    """Describes values as reidkit 0.2 did on one of `revisions.PYTHONS`, so that the runs stored there are found."""

    def __init__(self, root: object, python: str) -> None:
        super().__init__(root)
        self.today = Walk(root)
        self.python = python

    def describe(self, value: Any, where: str) -> str:
        """Looks up the package's code in the table of revisions, and walks through the user's."""
        digest = self.today.unrevised(value, where)
        return counts_as(digest, self.python) if digest in ENTRIES else self.unrevised(value, where)

    def contents(self, value: Any, where: str) -> object:
        """Describes a path as Python 3.13 pickles it, which is in one piece."""
        if isinstance(value, PurePath) and self.python >= "3.13":
            return self.pickled(value, where)
        return super().contents(value, where)

    def klass(self, cls: type) -> object:
        """Counts the `__replace__` method of Python 3.13, and the static method of an enumeration."""
        bases, members, fields = super().klass(cls)
        if self.python >= "3.13" and {"__dataclass_fields__", "_fields"} & vars(cls).keys():
            members.setdefault("__replace__", members.get("_replace", digest_of(["dataclasses", "_replace", [], []])))
        if ENUM_METHOD in members:
            members[ENUM_METHOD] = digest_of([members[ENUM_METHOD]])
        return [bases, members, fields]

    def function(self, function: types.FunctionType) -> object:
        """Keeps the quotation marks of f-strings as this Python writes them."""
        _, *rest = super().function(function)
        return [self.syntaxes[function.__code__].unparsed, *rest]


class HeldValues(Walk):
    """Collects numbers, text and arrays in `found`, and passes over code."""

    def __init__(self, root: object) -> None:
        super().__init__(root)
        self.found: list[str] = []

    def describe(self, value: Any, where: str) -> str:
        """Describes a value, and keeps the description if the value is data."""
        described = super().describe(value, where)
        if type(value) in LITERALS or isinstance(value, torch.Tensor | np.ndarray | np.generic | enum.Enum):
            self.found.append(described)
        return described

    def may_train(self, weight: torch.Tensor) -> bool:
        """Accepts any weight."""
        return True

    def klass(self, cls: type) -> object:
        """Passes over a class."""
        return cls.__name__

    def function(self, function: types.FunctionType) -> object:
        """Describes only what a function has captured."""
        return self.closure(function, function.__name__)
