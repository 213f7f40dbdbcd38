"""What functions and classes depend on that their attributes do not show."""

import dataclasses
import inspect
from types import FunctionType
from typing import Any

from pydantic import BaseModel

from .syntax import Syntax

ENUM_METHOD = "_generate_next_value_"  # every enumeration has it, as a static method since Python 3.12


def scope_of(function: FunctionType, syntax: Syntax) -> dict[str, Any]:
    """Finds the values of the names that a function takes from its module, its closure and its own imports."""
    imported: dict[str, Any] = {"__package__": function.__globals__.get("__package__")}
    exec(syntax.imports, imported)
    scope = {name: function.__globals__[name] for name in syntax.outer_names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        scope[name] = cell.cell_contents
    return scope | {name: value for name, value in imported.items() if not name.startswith("__")}


def written_members(cls: type) -> dict[str, Any]:
    """Lists the methods and constants that a class's author wrote, without those that Python or torch adds."""
    members = {}
    for name, member in vars(cls).items():
        if getattr(member, "hooked", False) is True:  # torch wraps an optimiser's step when the class is first used
            member = member.__wrapped__
            if member is inspect.unwrap(getattr(cls.__mro__[1], name), stop=lambda f: not hasattr(f, "hooked")):
                continue
        method = getattr(member, "__func__", member)
        if inspect.isfunction(method) and not name.startswith("__annotate"):
            is_added = is_generated(name, inspect.unwrap(method))
        else:
            is_added = name.startswith(("__", "_abc_")) or name[0] == name[-1] == "_"
        is_slot = inspect.isdatadescriptor(member) and not isinstance(member, property)
        if not (is_added or is_slot):
            members[name] = method if name == ENUM_METHOD else member
    return members | field_defaults(cls)


def is_generated(name: str, method: FunctionType) -> bool:
    """Tells whether `dataclass` or `NamedTuple` wrote this method, so that it follows from the fields."""
    module = method.__globals__.get("__name__", "")
    if name == "__replace__":  # since Python 3.13
        return module in ("dataclasses", "collections")
    return module.startswith("namedtuple_") or method.__code__.co_qualname.startswith("__create_fn__")


def field_defaults(cls: type) -> dict[str, object]:
    """Finds the defaults of a dataclass or pydantic model. A default that is an empty dict does not count."""
    if issubclass(cls, BaseModel):
        return {name: f.default_factory or f.default for name, f in cls.model_fields.items() if not f.is_required()}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    defaults = {f.name: f.default_factory if f.default is dataclasses.MISSING else f.default for f in fields}
    return {name: value for name, value in defaults.items() if value is not dataclasses.MISSING and value is not dict}
