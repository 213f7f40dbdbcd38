"""Executes a notebook for `reidkit reproduce`: first its tagged cells, to find what it trains, and later all of it.

The command reaches a notebook through one cell, which it adds after the parameters. The same prepared notebook is
planned in this process, and then executed whole in a kernel.
"""

import contextlib
import io
import linecache
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from papermill.exceptions import PapermillExecutionError

from reidkit.errors import ReidkitError, reason
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.files import digest_of, write_text
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import jobs_of

from .book.pages import page_of
from .context import Notebook
from .document import BATCH, INJECTED, PARAMETERS, Document, tags_of
from .filing import Record, filing
from .parameters import convert

START_ATTEMPTS = 3
INLINE_FIGURES = "module://matplotlib_inline.backend_inline"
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


class OwnPython(AsyncKernelManager):
    """Starts this interpreter, whatever kernels the user has installed or saved the notebook with."""

    def __init__(self, **options: Any) -> None:
        """Hides the installed kernels, which leaves only this interpreter's."""
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))


def file_execution(record: Record, executed: nbformat.NotebookNode | None = None) -> None:
    """Files an execution's record in place of the last one, with the notebook and its page if there is a notebook."""
    outputs = outputs_folder()
    texts = {".ipynb": nbformat.writes(executed), ".html": page_of(executed, record)} if executed else {}
    with filing(outputs, record):
        for failure in ("", "failed"):
            for path in replace(record, failure=failure).files(outputs):
                path.unlink()
        for ending, text in texts.items():
            write_text(record.path(outputs, ending), text)


def execute_notebook(notebook: Collected, environment: Mapping[str, str]) -> str:
    """Executes a notebook with these environment variables, and returns why it failed, or "" if it did not."""
    record = replace(notebook.record, started=time.time(), failure="It was stopped before its end.")
    file_execution(record)  # this stands if the process is killed
    outputs = outputs_folder()
    copy = record.path(outputs, ".ipynb")
    ready = prepared(
        notebook.path,
        notebook.parameters,
        "run",
        REIDKIT_OUTPUTS=str(outputs),
        MPLBACKEND=INLINE_FIGURES,
        **environment,
    )
    write_text(copy, nbformat.writes(ready))
    try:
        run_kernel(copy)
        record = replace(record, failure="")
    except PapermillExecutionError as error:
        record = replace(record, failure=f"{error.ename} in cell {error.exec_count}: {error.evalue}")
    except Exception as error:
        record = replace(record, failure=reason(error))
    finally:
        executed = nbformat.read(copy, as_version=4)
        for cell in executed.cells:
            cell.source = cell.source.partition(PLUMBING)[0]
        executed.metadata.setdefault("papermill", {})["parameters"] = notebook.parameters
        file_execution(record, executed)
    return record.failure


def run_kernel(copy: Path) -> None:
    """Executes the notebook at `copy` in place, in a new kernel."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    path = str(copy).replace("{", "{{").replace("}", "}}")  # papermill formats its paths
    for attempt in range(1, START_ATTEMPTS + 1):
        try:
            executed = papermill.execute_notebook(
                path,
                path,
                progress_bar=False,
                extra_arguments=["--log-level=CRITICAL"],
                kernel_name="python3",
                kernel_manager_class=OwnPython,
            )
            break
        except RuntimeError as error:  # kernels that start at the same moment can race for a port
            if isinstance(error, DeadKernelError) or attempt == START_ATTEMPTS:  # that one had begun its cells
                raise
    for cell in executed.cells:
        if cell.metadata.papermill.exception:  # papermill takes sys.exit() for success
            raise ReidkitError(f"It stopped in cell {cell.execution_count}, before its end.")
