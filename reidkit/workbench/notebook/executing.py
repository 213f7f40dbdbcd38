"""Executing one notebook through papermill, and filing what came of it."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from papermill.exceptions import PapermillExecutionError

from reidkit.errors import ReidkitError, reason
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.files import write_text
from reidkit.workbench.notebook.book.pages import page_of
from reidkit.workbench.notebook.collecting import PLUMBING, Collected, prepared
from reidkit.workbench.notebook.document import INJECTED, tags_of
from reidkit.workbench.notebook.filing import ENDINGS, FAILED, Record, filing

START_ATTEMPTS = 3
INLINE_FIGURES = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}


class OwnPython(AsyncKernelManager):
    """Starts this interpreter, whatever kernels the user has installed or saved the notebook with."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))


def file_execution(record: Record, executed: nbformat.NotebookNode | None = None) -> None:
    """Leaves `<name>.ipynb` and `.html`, or `<name>.failed.ipynb` and `.html` if the record has a failure."""
    page = executed and page_of(executed, record)
    with filing(outputs_folder(), record) as stem:
        for ending in ENDINGS["executed"]:
            Path(f"{stem}{ending}").unlink(missing_ok=True)
            Path(f"{stem}{FAILED}{ending}").unlink(missing_ok=True)
        if executed and page:
            name = f"{stem}{FAILED * bool(record.failure)}"
            write_text(Path(f"{name}.ipynb"), nbformat.writes(executed))
            write_text(Path(f"{name}.html"), page)


def execute_notebook(notebook: Collected, environment: Mapping[str, str] | None = None) -> str:
    """Returns why it failed, if it did."""
    record = replace(notebook.record, started=time.time(), failure="It was stopped before its end.")
    file_execution(record)  # which stands if this process is killed
    copy = outputs_folder() / f"{record.stem}{FAILED}.ipynb"
    environment = {"REIDKIT_OUTPUTS": str(outputs_folder()), **INLINE_FIGURES, **(environment or {})}
    write_text(copy, nbformat.writes(prepared(notebook.path, notebook.parameters, environment=environment)))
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
            cell.source = cell.source.partition(PLUMBING)[0] if INJECTED in tags_of(cell) else cell.source
        executed.metadata.setdefault("papermill", {})["parameters"] = notebook.parameters
        file_execution(record, executed)
    return record.failure


def run_kernel(copy: Path) -> None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    path = str(copy).replace("{", "{{").replace("}", "}}")  # papermill formats its paths
    kernel = {"kernel_name": NATIVE_KERNEL_NAME, "kernel_manager_class": OwnPython}
    for attempt in range(1, START_ATTEMPTS + 1):
        try:
            executed = papermill.execute_notebook(
                path, path, progress_bar=False, extra_arguments=["--log-level=ERROR"], **kernel
            )
            break
        except RuntimeError:  # kernels that start at the same moment can race for a port
            cells = nbformat.read(copy, as_version=4).cells
            if attempt == START_ATTEMPTS or any(cell.metadata.get("papermill", {}).get("start_time") for cell in cells):
                raise
    for cell in executed.cells:
        if cell.metadata.papermill.exception:  # papermill takes sys.exit() for success
            raise ReidkitError(f"It stopped in cell {cell.execution_count}, before its end.")
