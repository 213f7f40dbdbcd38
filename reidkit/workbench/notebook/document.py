"""A notebook's file: what it declares and reads, and how a running notebook finds it."""

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from IPython.core.inputtransformer2 import TransformerManager

from reidkit.errors import ReidkitError
from reidkit.workbench.config import config_file, project_folder

from .library import packaged_notebooks

BATCH = "__reidkit_batch__"  # "run" or "dry run", in a notebook that `reidkit reproduce` has prepared
PARAMETERS = "parameters"  # the tag of the cell that holds the defaults
INJECTED = "injected-parameters"  # the tag of the cell that papermill adds after it


def statements(cells: Iterable[str]) -> Iterator[ast.stmt]:
    """Yields the statements of the cells in order, including those under `%%time`. A broken cell has none."""
    for source in cells:
        untimed = re.sub(r"%%?(time|capture)\b *", "", source)
        with suppress(SyntaxError):
            yield from ast.parse(TransformerManager().transform_cell(untimed)).body


def literal(statement: ast.stmt) -> dict[str, Any]:
    """Returns the name and the value of `name = literal`, and an empty dict for any other statement."""
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            with suppress(ValueError, TypeError):
                return {name: ast.literal_eval(value)}
    return {}


def literals(cells: Iterable[str]) -> dict[str, Any]:
    """Returns the names that the cells set to literals, with their values."""
    values = {}
    for statement in statements(cells):
        values.update(literal(statement))
    return values


def names_in(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """Returns the names that a statement reads, and those that it sets, function arguments included."""
    reads = set()
    sets = set()
    for node in ast.walk(statement):
        match node:
            case ast.Name(name, ast.Load()):
                reads.add(name)
            case ast.Name(name) | ast.arg(name) | ast.alias(_, str(name)) | ast.alias(name):
                sets.add(name)
    return reads, sets


def names_read(code: Iterable[ast.stmt]) -> set[str]:
    """Returns the names that the statements read before assigning to them."""
    found: set[str] = set()
    assigned: set[str] = set()
    for statement in code:
        reads, sets = names_in(statement)
        if isinstance(statement, ast.Assign):
            found |= reads - assigned
            assigned |= sets
        else:  # a function's arguments and a loop's variables hide a parameter only inside it
            found |= reads - assigned - sets
    return found


def tags_of(cell: Mapping[str, Any]) -> set[str]:
    """Returns a cell's tags."""
    return set(cell["metadata"].get("tags", []))


class Document:
    """The cells of a notebook file, as they were last saved.

    Attributes:
        unattended: Whether a command is executing this very file, so that nobody can have edited a cell.
        title: The first heading.
        is_lesson: Whether the notebook has an exercise.
        parameter_cells: The source of each cell that is tagged `parameters`.
        code: The source of each code cell that does not set the parameters.
    """

    def __init__(self, path: Path, unattended: bool = False) -> None:
        """Reads the file as JSON, since importing nbformat would cost every kernel seconds."""
        self.path = path
        self.unattended = unattended
        prose = ""
        self.parameter_cells: list[str] = []
        self.code: list[str] = []
        try:
            for cell in json.loads(path.read_bytes())["cells"]:
                source = "".join(cell["source"])
                if cell["cell_type"] != "code":
                    prose += f"{source}\n"
                elif PARAMETERS in tags_of(cell):
                    self.parameter_cells.append(source)
                elif source.strip() and INJECTED not in tags_of(cell):
                    self.code.append(source)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ReidkitError(f"Cannot read {path} as a notebook: {error!s:.100}") from error
        heading = re.search(r"(?m)^# (.*)", prose)
        self.title = heading[1].strip() if heading else ""
        self.is_lesson = bool(re.search(r"(?m)^(#+ |\*\*)Exercise", prose))

    def defaults(self) -> dict[str, Any]:
        """Returns the parameters' defaults. A derived value is refused, since it would ignore injected ones."""
        if len(self.parameter_cells) != 1:
            raise ReidkitError(
                f"{self.path.name} needs exactly one cell tagged `parameters`, and has {len(self.parameter_cells)}."
            )
        if not all(map(literal, statements(self.parameter_cells))):
            raise ReidkitError(
                "A parameters cell may hold only lines of `name = literal`. Derive other values in a later cell."
            )
        return literals(self.parameter_cells)

    def mentions(self, text: str) -> bool:
        """Returns whether the code has `text` in quotes."""
        return bool(re.search(f"[\"']{re.escape(text)}[\"']", "\n".join(self.code)))

    def names_set_until(self, name: str) -> set[str]:
        """Returns the names that the code sets, up to and including the cell that mentions the notebook's `name`."""
        names = set()
        for source in self.code:
            for statement in statements([source]):
                names |= names_in(statement)[1]
            if name in source:
                break
        return names


def candidates(name: str, namespace: Mapping[str, Any]) -> Iterator[tuple[Path, bool]]:
    """Yields the files that the running notebook may be, likeliest first, each with whether it is unattended."""
    session = namespace.get("__session__") or namespace.get("__vsc_ipynb_file__")  # from Jupyter, or VS Code
    if session:
        yield Path(session), BATCH in namespace
    if "get_ipython" in namespace:  # papermill tells its kernel nothing, but its command line names the file
        with suppress(psutil.Error):
            for process in psutil.Process().parents()[:2]:
                command = process.cmdline()
                for word in command:
                    if word.endswith(".ipynb"):
                        for start in (os.environ.get("PWD", ""), ""):
                            yield Path(start, word), "papermill" in str(command)
    for folder in (project_folder() / "notebooks", config_file().parent / "notebooks", packaged_notebooks()):
        yield folder / f"{name}.ipynb", False


def find(name: str, namespace: Mapping[str, Any]) -> Document | None:
    """Returns the file of the notebook that calls itself `name` and is running in `namespace`."""
    for path, unattended in candidates(name, namespace):
        with suppress(ReidkitError):
            document = Document(path, unattended)
            if BATCH in namespace or document.mentions(name):
                return document
    return None
