"""Executes one notebook through papermill, and files what came of it."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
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
from reidkit.workbench.files import write_text
from reidkit.workbench.notebook.book.pages import page_of
from reidkit.workbench.notebook.collecting import PLUMBING, Collected, prepared
from reidkit.workbench.notebook.filing import Record, filing

START_ATTEMPTS = 3
INLINE_FIGURES = "module://matplotlib_inline.backend_inline"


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
                extra_arguments=["--log-level=ERROR"],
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
