"""A notebook's file: what it declares and mentions, and how a running notebook finds it."""

import ast
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil
from IPython.core.inputtransformer2 import TransformerManager

from reidkit.errors import ReidkitError
from reidkit.workbench.config import config_file, project_folder
from reidkit.workbench.files import digest_of
from reidkit.workbench.notebook.library import packaged_notebooks

BATCH = "__reidkit_batch__"  # "run" or "dry run", in a notebook that `reidkit reproduce` has prepared
PARAMETERS, INJECTED = "parameters", "injected-parameters"


def statements(source: str) -> list[ast.stmt]:
    """A cell's statements, with its magics as calls. A cell that cannot be parsed has none."""
    with suppress(SyntaxError):
        return ast.parse(TransformerManager().transform_cell(source)).body
    return []


def assigned(statement: ast.stmt) -> dict[str, ast.expr]:
    """The name and the expression of `name = expression`."""
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            return {name: value}
    return {}


def literal(statement: ast.stmt) -> dict[str, Any]:
    """The name and the value of `name = literal`."""
    with suppress(ValueError, TypeError):
        return {name: ast.literal_eval(value) for name, value in assigned(statement).items()}
    return {}


def declared(source: str) -> dict[str, Any]:
    """The defaults in a parameters cell. A derived value is refused, since it would ignore injected ones."""
    with suppress(SyntaxError):
        if all(lines := [literal(statement) for statement in ast.parse(source).body]):
            return {name: value for line in lines for name, value in line.items()}
    raise ReidkitError(
        "A parameters cell may hold only lines of `name = literal`. Derive other values in a later cell."
    )


def tags_of(cell: Any) -> set[str]:
    return set(cell.metadata.get("tags", []))


@dataclass(frozen=True)
class Document:
    path: Path
    unattended: bool = False  # a command is executing this very file, so that nobody can have edited a cell

    @cached_property
    def cells(self) -> list[SimpleNamespace]:
        """Not read by nbformat, whose import would cost every kernel seconds."""
        try:
            cells = json.loads(self.path.read_bytes())["cells"]
            return [SimpleNamespace(**cell | {"source": "".join(cell["source"])}) for cell in cells]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ReidkitError(f"Cannot read {self.path} as a notebook: {error!s:.100}") from error

    @property
    def title(self) -> str:
        lines = (line for cell in self.cells if cell.cell_type == "markdown" for line in cell.source.splitlines())
        return next((line[2:].strip() for line in lines if line.startswith("# ")), "")

    @property
    def is_lesson(self) -> bool:
        prose = (cell.source for cell in self.cells if cell.cell_type == "markdown")
        return any(re.search(r"^(#+ |\*\*)Exercise", text, re.MULTILINE) for text in prose)

    def tagged(self, tag: str) -> list[str]:
        return [cell.source for cell in self.cells if cell.cell_type == "code" and tag in tags_of(cell)]

    def defaults(self) -> dict[str, Any]:
        if len(cells := self.tagged(PARAMETERS)) != 1:
            raise ReidkitError(f"{self.path.name} needs exactly one cell tagged `parameters`, and has {len(cells)}.")
        return declared(cells[0])

    def literals(self) -> dict[str, Any]:
        """The defaults, passing over whatever else a reader has typed among them."""
        lines = [literal(statement) for source in self.tagged(PARAMETERS) for statement in statements(source)]
        return {name: value for line in lines for name, value in line.items()}

    @cached_property
    def code(self) -> list[str]:
        """The code cells that do not set the parameters."""
        return [c.source for c in self.cells if c.cell_type == "code" and not tags_of(c) & {PARAMETERS, INJECTED}]

    @property
    def digest(self) -> str:
        return digest_of([source for source in self.code if source.strip()])

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for source in self.code for statement in statements(source) for node in ast.walk(statement)]

    def reads(self) -> set[str]:
        return {node.id for node in self._nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

    def binds(self) -> set[str]:
        stored = {node.id for node in self._nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return stored | {node.asname or node.name for node in self._nodes if isinstance(node, ast.alias)}

    def texts(self) -> set[str]:
        return {node.value for node in self._nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def candidates(name: str, namespace: Mapping[str, Any]) -> Iterator[Document]:
    if session := namespace.get("__session__") or namespace.get("__vsc_ipynb_file__"):  # from Jupyter, or VS Code
        yield Document(Path(session), unattended=BATCH in namespace)
    if "get_ipython" in namespace:  # papermill tells its kernel nothing, but its command line names the file
        with suppress(psutil.Error):
            for process in psutil.Process().parents()[:2]:
                for word in (word for word in process.cmdline() if word.endswith(".ipynb")):
                    for start in (os.environ.get("PWD", ""), ""):
                        yield Document(Path(start, word), unattended=not session)
    for folder in (project_folder() / "notebooks", config_file().parent / "notebooks", packaged_notebooks()):
        yield Document(folder / f"{name}.ipynb")


def find(name: str, namespace: Mapping[str, Any]) -> Document | None:
    """The file of the notebook that calls itself `name` and is running in `namespace`."""
    for document in candidates(name, namespace):
        with suppress(ReidkitError):
            if BATCH in namespace or name in document.texts():
                return document
    return None
