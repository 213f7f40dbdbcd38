"""Finds what a notebook will train, by executing only its tagged cells.

`reidkit reproduce` reaches a notebook through one cell, which it adds after the parameters. The same prepared notebook
is planned here and later executed whole in a kernel.
"""

import contextlib
import io
import linecache
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from reidkit.errors import ReidkitError
from reidkit.workbench.files import digest_of
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import jobs_of
from reidkit.workbench.notebook import Notebook
from reidkit.workbench.notebook.conversions import convert
from reidkit.workbench.notebook.document import BATCH, INJECTED, PARAMETERS, Document, tags_of
from reidkit.workbench.notebook.filing import Record

# The end of the added cell, which the executed copy leaves out. Modules beside the notebook import as in JupyterLab.
PLUMBING = "\n# For this execution only\n"
SETUP = """\
__session__, {batch} = {path!r}, {mode!r}
__import__('os').environ.update({environment!r})
__import__('sys').path.append({folder!r})"""


@dataclass(frozen=True)
class Collected:
    """A notebook that has been planned."""

    path: Path
    parameters: dict[str, Any]  # those given that this notebook has, converted
    jobs: dict[str, list[Job]]
    record: Record  # of its executed copy
    ignores_data: bool  # it loads data, but none of what its `data` parameter names


def prepared(path: Path, parameters: Mapping[str, Any], mode: str, **environment: str) -> nbformat.NotebookNode:
    """Returns the notebook with a cell that sets `parameters` and `environment`. `mode` is "run" or "dry run"."""
    source = "# Parameters\n" + "".join(f"{name} = {value!r}\n" for name, value in parameters.items())
    source += PLUMBING
    source += SETUP.format(batch=BATCH, path=str(path), mode=mode, environment=environment, folder=str(path.parent))
    notebook = nbformat.v4.upgrade(nbformat.read(path, as_version=4))
    cells = []
    for cell in notebook.cells:
        if INJECTED not in tags_of(cell):
            cells.append(cell)
        if PARAMETERS in tags_of(cell):
            cells.append(nbformat.v4.new_code_cell(source, metadata={"tags": [INJECTED]}))
    notebook.cells = cells
    return notebook


def run_cell(source: str, namespace: dict[str, Any]) -> None:
    """Executes a cell so that `inspect` can find its source, as it can in a kernel."""
    filename = f"<cell {digest_of(source)[:12]}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), namespace)


def collect(name: str, path: Path, given: Mapping[str, Any], dry_run: bool = False) -> Collected:
    """Executes a notebook's tagged cells in this process, with those of the `given` parameters that it has."""
    defaults = Document(path).defaults()
    parameters = {key: convert(key, value, defaults[key]) for key, value in given.items() if key in defaults}
    namespace: dict[str, Any] = {"__name__": "__main__"}
    with contextlib.redirect_stdout(io.StringIO()):
        for cell in prepared(path, parameters, "dry run" if dry_run else "run").cells:
            if cell.cell_type == "code" and tags_of(cell) & {PARAMETERS, INJECTED, "setup", "runs"}:
                run_cell(cell.source, namespace)
    nb = next((value for value in namespace.values() if isinstance(value, Notebook)), None)
    if nb is None or nb.name != name:
        raise ReidkitError(
            f'{path.name} needs `nb = rk.Notebook("{name}", globals())` in a cell tagged `setup`, so that its results '
            "are filed under its own name."
        )
    ignores_data = bool(nb.parameters["data"] and nb.parameters.shown and not nb.entries_used)
    return Collected(path, parameters, jobs_of(namespace.get("rows", {})), nb.record("executed"), ignores_data)
