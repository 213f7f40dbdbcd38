"""A notebook's parameters as they now stand in its namespace, checked against what its file declares."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import PurePath
from typing import Any

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.notebook.conversions import like
from reidkit.workbench.notebook.document import Document, find
from reidkit.workbench.notebook.sources import parse_entries

# What `Notebook` itself reads, with the values that hold where a notebook lacks one.
COMMON = {
    "scale": "demo",
    "seed": 0,
    "seeds": [],
    "data": [],
    "held_out": False,
    "draw": "community",
    "permutations": "",
}
NOT_PARAMETERS = {"In", "Out", "PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH"}


def is_plain(value: object) -> bool:
    """Whether it could have been typed or injected as a parameter."""
    if isinstance(value, list | tuple | set | dict):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | range | PurePath)


class Parameters:
    """They are the plain values that are there when the notebook starts, but for those that its other cells make."""

    def __init__(self, name: str, namespace: dict[str, Any], hidden: Iterable[str] = ()) -> None:
        self.notebook, self.namespace = name, namespace
        self.document: Document | None = find(name, namespace)
        typed = {name for name, value in namespace.items() if not name.startswith("_") and is_plain(value)}
        made, declared = (self.document.binds(), self.document.literals()) if self.document else (set(), {})
        self.names = typed - made - NOT_PARAMETERS - set(hidden) | (namespace.keys() & {*COMMON, *declared})
        self.borrowed: set[str] = set()  # names that a later cell has used for something else, as `for seed in` does
        self.values: dict[str, Any] = {}
        self.texts: dict[str, str] = {}  # each value's repr, which also shows a list that was changed in place

    def __getitem__(self, name: str) -> Any:
        return self.now().get(name, COMMON[name])

    def now(self) -> dict[str, Any]:
        """The values, converted in the namespace too."""
        shown = {name: self.namespace[name] for name in sorted(self.names - self.borrowed) if name in self.namespace}
        changed = {
            name: value
            for name, value in shown.items()
            if name not in self.values or (is_plain(value) and repr(value) != self.texts[name])
        }
        if changed:
            changed = self._checked(changed)
            self.namespace.update(changed)
            self.values |= changed
            self.texts |= {name: repr(value) for name, value in changed.items()}
        return self.values

    def set_again(self, names: set[str]) -> None:
        """A cell has assigned these. If it is the parameters cell, a mistyped name may have left it."""
        if "scale" in names:
            self.document = find(self.notebook, self.namespace)
            typed = {name for name in names if name in COMMON or is_plain(self.namespace.get(name, self))}
            self.names = self.names - self._mistyped().keys() | typed
        self.borrowed -= names
        self.values = {name: value for name, value in self.values.items() if name not in names}

    def _mistyped(self) -> dict[str, set[str]]:
        """The names that would have no effect, each with those that may have been meant."""
        document = self.document
        if document and document.unattended and (strays := self.names - document.defaults().keys()):
            return {name: set(document.defaults()) for name in sorted(strays)}
        read = document.reads() if document else set()
        known = {*COMMON, *(read & document.literals().keys() if document else ())}
        unread = [name for name in sorted(self.names - known - read) if document or known.isdisjoint(name.split("_"))]
        return {name: known for name in unread if get_close_matches(name, known, cutoff=0.75)}

    def _checked(self, values: dict[str, Any]) -> dict[str, Any]:
        for name, known in self._mistyped().items():
            raise unknown("parameter", name, known)
        if "scale" not in self.namespace:
            raise ReidkitError('Expected the parameter scale, such as scale = "demo". Run the first cell.')
        defaults = (self.document.literals() if self.document else {}) | COMMON
        unattended = self.document and self.document.unattended
        for name in values.keys() & defaults.keys():
            value, default = values[name], defaults[name]
            # A reader may type 0.5 where the saved file has 1.
            if unattended or name in COMMON or isinstance(value, str) or isinstance(default, list | dict):
                values[name] = like(name, value, default)
        parse_entries(values.get("data", []), must_exist=True)
        return values
