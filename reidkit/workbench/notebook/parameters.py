"""A notebook's parameters, as they now stand in its namespace, each converted to the type of its default.

Papermill and the command line pass many values as text.
"""

import ast
import sys
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from reidkit.errors import ReidkitError, check_known, unknown
from reidkit.experiment.recipe import converted
from reidkit.scale import checked_scale

from .document import Document, find, literal, literals, names_read, statements

# The parameters that reidkit itself knows, with the values that hold where a notebook lacks one.
COMMON = {
    "scale": "demo",
    "seed": 0,
    "seeds": [],
    "data": [],
    "held_out": False,
    "draw": "community",
    "permutations": "",
}
PAPERMILL_HEADER = "# Parameters\n"  # how the cell that papermill injects begins
Seed = Annotated[int, Field(ge=0, lt=2**63)]
TYPES = {"seed": Seed, "changes": dict[str, Any]}  # where the default's own type says too little
KEYWORDS = {"true": True, "false": False, "null": None}


def is_plain(value: object) -> bool:
    """Returns whether the value could have been typed or injected as a parameter."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return all(map(is_plain, value))
    return isinstance(value, str | int | float | range | PurePath | None)


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """Returns the known name that `name` equals or may be a misspelling of, in a list of one or none."""
    return get_close_matches(name, known, n=1, cutoff=0.75)


class Parameters:
    """Reads the parameters from a namespace each time that one is asked for, so an edit holds at once.

    One object serves a namespace for as long as it lives, however often the `setup` cell runs.

    Attributes:
        names: The names of the parameters.
        values: The last valid value of each.
        stated: The values as text, when the parameters cell or the `setup` cell last ran.
        shown: The labels of the data sets last loaded. They are kept here so that they outlast a renaming.
        history: The cells that the kernel has run. It is read only to report parameters that nothing reads.
    """

    def __init__(self, notebook: str, namespace: dict[str, Any]) -> None:
        """Takes the plain values in the namespace as the parameters, and checks their names."""
        self.notebook = notebook
        self.namespace = namespace
        self.document: Document | None = find(notebook, namespace)
        self.values: dict[str, Any] = {}
        self.stated: dict[str, str] = {}
        self.shown: list[str] = []
        self.history: list[str] = []
        public = [name for name in namespace if not name.startswith(("_", "PAPERMILL_"))]
        self.names = {name for name in public if is_plain(namespace[name])}
        if "get_ipython" in namespace:
            shell = namespace["get_ipython"]()
            self.history = shell.history_manager.input_hist_raw
            self.names -= shell.user_ns_hidden.keys()
        self.cells_checked = len(self.history)
        is_injected = any(cell.startswith(PAPERMILL_HEADER) for cell in self.history)
        self.interactive = "__session__" in namespace or ("get_ipython" in namespace and not is_injected)
        if self.document:
            self.names -= self.document.names_set_until(notebook)
        if self.document and self.document.unattended:
            self.interactive = False
            check_known("parameter", *sorted(self.names), among=self.document.defaults())
        else:
            self.report_unread(self.names, self.history)

    def __getitem__(self, name: str) -> Any:
        """Returns the present value, converted to the type of its default."""
        self.check_edits()
        defaults = COMMON | {"changes": {}}
        value = self.namespace.get(name, defaults.get(name))
        # In JupyterLab a reader may type 0.5 where the saved file has 1, so only text is converted there.
        if self.document and (isinstance(value, str) or not self.interactive):
            defaults = literals(self.document.parameter_cells) | defaults
        try:
            self.values[name] = convert(name, value, defaults.get(name))
        except ValueError:
            # After `data = dataset`, the name is in use for something else, and the parameter keeps its last value.
            if is_plain(value) or name not in self.values:
                raise
        return self.values[name]

    def convert_in_place(self, names: Iterable[str]) -> None:
        """Replaces these parameters in the namespace by their converted values, or raises for the first bad one."""
        for name in sorted(names):
            value = self[name]
            if name in self.namespace and is_plain(self.namespace[name]):
                self.namespace[name] = value

    def texts(self) -> dict[str, str]:
        """Returns each parameter's last valid value as text. It never raises, so a result can always be saved."""
        for name in sorted(self.names):
            with suppress(ValueError):
                self[name]
        return {name: repr(value) for name, value in self.values.items() if name in self.names}

    def check_edits(self) -> None:
        """If a cell of parameters has run since the last check, reports those of its names that nothing reads."""
        cells = self.history[self.cells_checked :]
        self.cells_checked = len(self.history)
        for number in reversed(range(len(cells))):
            typed = set(literals([cells[number]]))
            if any(nearest(name, COMMON) for name in typed):
                self.document = find(self.notebook, self.namespace) or self.document  # it may have been saved again
                if self.document is None or cells[number] not in self.document.code:
                    self.names |= typed
                    self.report_unread(typed, cells[number:])
                    self.stated = self.texts()
                    return

    def report_unread(self, names: set[str], cells: list[str]) -> None:
        """Prints a message for each of `names` that neither `cells` nor the saved notebook reads.

        Without the notebook's file, only misspellings are known to be mistakes. They are errors in a script and under
        papermill's Python API, where nobody would see a message.
        """
        known = set(COMMON) | names_read(statement for statement in statements(cells) if not literal(statement))
        if self.document:
            known |= names_read(statements(self.document.code))
        parameters = known & {*COMMON, *self.names}
        for name in sorted(names - known):
            meant = nearest(name, parameters) if parameters.isdisjoint(name.split("_")) else []
            if meant and not self.interactive:
                raise unknown("parameter", name, parameters)
            if meant or self.document:
                hint = f"Did you mean {meant[0]!r}?" if meant else "It has no effect until a cell reads it."
                print(f"Nothing in the saved notebook reads the parameter {name}. {hint}", file=sys.stderr)


class QuoteWords(ast.NodeTransformer):
    """Turns bare words, such as `epochs`, `ward-ir` and `lpgat/table3`, into strings."""

    def visit_Name(self, node: ast.expr) -> ast.Constant:
        """Returns the word as a constant."""
        word = ast.unparse(node).replace(" ", "")
        return ast.Constant(KEYWORDS.get(word, word))

    visit_BinOp = visit_Name


def parse(name: str, text: str) -> Any:
    """Reads a list or a dict in Python's syntax. Quotes around single words are optional."""
    try:
        tree = ast.parse(text.replace("\\", "\\\\"), mode="eval")  # a Windows path holds no escapes
        return ast.literal_eval(QuoteWords().visit(tree))
    except (SyntaxError, ValueError, TypeError):
        raise ReidkitError(
            f"{name} cannot be {text!r}: expected a list such as [1, 2] or a dict such as {{'epochs': 2}}, "
            "with any paths in quotes."
        ) from None


def convert(name: str, value: Any, default: Any) -> Any:
    """Returns the parameter `name` in the type of its `default`, or raises an error that says what to type."""
    if default is None:
        return value
    if isinstance(value, bool) and not isinstance(default, bool):
        raise ReidkitError(f"{name} cannot be {value!r}: expected a value like {default!r}.")
    if name == "scale":
        return checked_scale(value)
    if name == "seed" and str(value).startswith(("[", "(")):
        raise ReidkitError(f"seed takes one number. For several, leave it and set seeds = {value}.")
    if name == "seeds" and str(value).isdigit():
        raise ReidkitError(f"seeds={value} could be one seed or a count. Give a list, such as [0, 1, 2].")
    if isinstance(default, str):
        if isinstance(value, int | float | PurePath | None):
            value = "" if value is None else str(value)
    elif isinstance(value, str) and value.startswith(("[", "(", "{")):
        value = parse(name, value)
    elif isinstance(value, str | None) and not value and isinstance(default, list | dict):
        value = type(default)()
    if isinstance(default, list | tuple):
        items = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
        return type(default)(convert_item(name, item, default) for item in items)
    value = converted(name, value, TYPES.get(name, type(default)))
    if name == "changes" and "seed" in value:
        raise ReidkitError(f"Take the seed out of changes, and set seed = {value['seed']}, a parameter of its own.")
    return value


def convert_item(name: str, item: Any, default: Any) -> Any:
    """Converts one item of a list. A grid of numbers takes both whole numbers and fractions."""
    if name == "seeds":
        return converted(name, item, Seed)
    example = default[0] if default else ""
    if type(example) in (int, float):
        return converted(name, item, int | float)
    return convert(name, item, example)
