"""How `reidkit reproduce` reaches a notebook: by one cell, added after the parameters.

The same prepared notebook is planned here, by executing only its tagged cells, and later executed whole in a kernel.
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
from reidkit.workbench.notebook.conversions import like
from reidkit.workbench.notebook.document import BATCH, INJECTED, PARAMETERS, Document, tags_of
from reidkit.workbench.notebook.filing import Record

PLUMBING = "\n\n# For this execution only\n"


@dataclass(frozen=True)
class Collected:
    path: Path
    parameters: dict[str, Any]  # those given, converted, that this notebook has
    jobs: dict[str, list[Job]]
    record: Record  # of its executed copy
    ignores_data: bool  # it loads data, but none of what its `data` parameter names


def defaults(path: Path) -> dict[str, Any]:
    return Document(path).defaults()


def prepared(
    path: Path, parameters: Mapping[str, Any], dry_run: bool = False, environment: Mapping[str, str] | None = None
) -> nbformat.NotebookNode:
    lines = [
        f"__session__, {BATCH} = {str(path)!r}, {'dry run' if dry_run else 'run'!r}",
        f"__import__('os').environ.update({dict(environment or {})!r})",
        f"__import__('sys').path.append({str(path.parent)!r})",  # modules beside the notebook, as in JupyterLab
    ]
    values = ["# Parameters", *(f"{name} = {value!r}" for name, value in parameters.items())]
    added = nbformat.v4.new_code_cell("\n".join(values) + PLUMBING + "\n".join(lines), metadata={"tags": [INJECTED]})
    notebook = nbformat.v4.upgrade(nbformat.read(path, as_version=4))
    notebook.cells = [cell for cell in notebook.cells if INJECTED not in tags_of(cell)]
    notebook.cells.insert(1 + [PARAMETERS in tags_of(cell) for cell in notebook.cells].index(True), added)
    return notebook


def run_cell(source: str, namespace: dict[str, Any]) -> None:
    filename = f"<cell {digest_of(source)[:12]}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename  # as a kernel does
    exec(compile(source, filename, "exec"), namespace)


def collect(name: str, path: Path, given: Mapping[str, Any], dry_run: bool = False) -> Collected:
    own = defaults(path)
    parameters = {key: like(key, value, own[key]) for key, value in given.items() if key in own}
    namespace: dict[str, Any] = {"__name__": "__main__"}
    with contextlib.redirect_stdout(io.StringIO()):
        for cell in prepared(path, parameters, dry_run).cells:
            if cell.cell_type == "code" and tags_of(cell) & {PARAMETERS, INJECTED, "setup", "runs"}:
                run_cell(cell.source, namespace)
    context = next((value for value in namespace.values() if isinstance(value, Notebook)), None)
    if context is None or context.name != name:
        raise ReidkitError(
            f'{path.name} needs `nb = rk.Notebook("{name}", globals())` in a cell tagged `setup`, so that its results '
            "are filed under its own name."
        )
    ignores_data = bool(context.sources and context.labels and not context.entries_used)
    return Collected(path, parameters, jobs_of(namespace.get("rows", {})), context.record("executed"), ignores_data)
