"""Executing one notebook through papermill."""

import logging
import os
from pathlib import Path
from unittest import mock

import nbformat
import papermill
from nbconvert import HTMLExporter

from reidkit.config import outputs_folder
from reidkit.files import write_text
from reidkit.notebook.collecting import Collected

START_ATTEMPTS = 3
FAILED = ".failed"


def with_ending(stem: Path, ending: str) -> Path:
    return stem.with_name(stem.name + ending)


def never_started(copy: Path) -> bool:
    """True if no cell has begun. Kernels that start at the same moment can race for a port."""
    cells = nbformat.read(copy, as_version=4).cells if copy.exists() else []
    return not any(cell.metadata.get("papermill", {}).get("start_time") for cell in cells)


def execute_notebook(notebook: Collected) -> None:
    """Leaves `<name>.ipynb` and `.html` if every cell ran, and `<name>.failed.ipynb` and `.html` if not."""
    done, failed = notebook.executed, with_ending(notebook.executed, FAILED)
    for stem in (done, failed):
        for ending in (".ipynb", ".html"):
            with_ending(stem, ending).unlink(missing_ok=True)
    copy = with_ending(failed, ".ipynb")  # a killed kernel's cells all look completed, so only the name can be trusted
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        run_kernel(notebook, copy)
        copy = copy.replace(with_ending(done, ".ipynb"))
    finally:
        if copy.exists():
            write_text(copy.with_suffix(".html"), HTMLExporter().from_filename(str(copy))[0])


def run_kernel(notebook: Collected, copy: Path) -> None:
    import_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(notebook.path.parent)]))
    logging.getLogger("papermill").setLevel(logging.ERROR)
    for attempt in range(1, START_ATTEMPTS + 1):
        try:
            with mock.patch.dict(os.environ, REIDKIT_OUTPUTS=str(outputs_folder()), PYTHONPATH=import_path):
                os.environ.pop("MPLBACKEND", None)  # the kernel shows figures inline
                papermill.execute_notebook(
                    notebook.path,
                    copy,
                    notebook.parameters,
                    progress_bar=False,
                    extra_arguments=["--log-level=ERROR"],
                )
            return
        except RuntimeError:
            if attempt == START_ATTEMPTS or not never_started(copy):
                raise
