"""Learning a notebook's runs without a kernel, by executing only its `parameters`, `setup` and `runs` cells."""

import contextlib
import io
import linecache
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from reidkit.errors import ReidkitError
from reidkit.files import digest_of
from reidkit.notebook import Notebook
from reidkit.notebook.context import DRY_RUN
from reidkit.notebook.parameters import checked, declared
from reidkit.runs.key import Job
from reidkit.runs.matching import jobs_of


@dataclass(frozen=True)
class Collected:
    path: Path
    parameters: dict[str, Any]  # converted, and only those that this notebook has
    jobs: dict[str, list[Job]]
    executed: Path  # where its executed copy goes, without an extension
    ignores_data: bool  # it loads data, but none of what its `data` parameter names


def tagged(path: Path, *tags: str) -> list[str]:
    cells = nbformat.read(path, as_version=4).cells
    return [
        cell.source for cell in cells if cell.cell_type == "code" and set(tags) & set(cell.metadata.get("tags", []))
    ]


def defaults(path: Path) -> dict[str, Any]:
    cells = tagged(path, "parameters")
    if len(cells) != 1:
        raise ReidkitError(f"{path.name} needs exactly one cell tagged `parameters`, and has {len(cells)}.")
    return declared(cells[0])


def run_cell(source: str, namespace: dict[str, Any]) -> None:
    filename = f"<cell {digest_of(source)[:12]}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename  # as a kernel does
    exec(compile(source, filename, "exec"), namespace)


def collect(name: str, path: Path, given: Mapping[str, Any], dry_run: bool = False) -> Collected:
    own = defaults(path)
    parameters = checked({key: value for key, value in given.items() if key in own}, own)
    namespace: dict[str, Any] = {"__name__": "__main__"} | own | parameters | ({DRY_RUN: True} if dry_run else {})
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # modules beside the notebook, as in JupyterLab
    with contextlib.redirect_stdout(io.StringIO()):
        for source in tagged(path, "setup", "runs"):
            run_cell(source, namespace)
    context = next((value for value in namespace.values() if isinstance(value, Notebook)), None)
    if context is None or context.name != name:
        raise ReidkitError(
            f'{path.name} needs `nb = rk.Notebook("{name}", globals())` in a cell tagged `setup`, so that its results '
            "are filed under its own name."
        )
    ignores_data = bool(context.sources and context.labels and not context.entries_used)
    return Collected(path, parameters, jobs_of(namespace.get("rows", {})), context.stem("executed"), ignores_data)
