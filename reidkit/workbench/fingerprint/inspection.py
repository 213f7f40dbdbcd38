"""What functions and classes depend on that their attributes do not show."""

import ast
import dataclasses
import importlib
import types
from typing import NoReturn

from pydantic import BaseModel

from reidkit.errors import ReidkitError
from reidkit.workbench.fingerprint.syntax import Syntax


def refuse(where: str, what: str, way_out: str) -> NoReturn:
    raise ReidkitError(f"Cannot fingerprint {where}: {what}, so a change could go unnoticed. {way_out}")


def local_imports(function: types.FunctionType, syntax: Syntax) -> dict[str, object]:
    """What the import statements inside a function bind."""
    bound: dict[str, object] = {}
    for statement in syntax.imports:
        for alias in statement.names:
            if isinstance(statement, ast.ImportFrom):
                module = __import__(statement.module or "", function.__globals__, None, [alias.name], statement.level)
                bound[alias.asname or alias.name] = getattr(module, alias.name)
            elif alias.asname:
                bound[alias.asname] = importlib.import_module(alias.name)
            else:
                bound[alias.name.partition(".")[0]] = __import__(alias.name)
    return bound


def is_generated(method: types.FunctionType) -> bool:
    """True for what `dataclass` and `NamedTuple` write, which follows from the fields."""
    in_named_tuple = method.__globals__.get("__name__", "").startswith("namedtuple_")
    return in_named_tuple or method.__code__.co_qualname.startswith("__create_fn__")


def field_defaults(cls: type) -> dict[str, object]:
    """The defaults of a dataclass or pydantic model, which its attributes need not show. An empty dict says nothing."""
    if issubclass(cls, BaseModel):
        return {name: f.default_factory or f.default for name, f in cls.model_fields.items() if not f.is_required()}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    defaults = {f.name: f.default_factory if f.default is dataclasses.MISSING else f.default for f in fields}
    return {name: value for name, value in defaults.items() if value is not dataclasses.MISSING and value is not dict}
