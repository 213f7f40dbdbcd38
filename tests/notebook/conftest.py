import os
import sys
from base64 import b64encode
from unittest import mock

import nbformat
import pytest
from IPython.utils.capture import capture_output

from reidkit.workbench.cli import main
from reidkit.workbench.notebook import executing

PARAMETERS = 'scale = "smoke"\nseed = 0\nseeds = []\ndata = []\ntau = 0.2\namp = True\nvalues = [1, 2]\nsize = (1, 2)'


@pytest.fixture
def reidkit(capsys):
    """Runs the command in this process, and returns its exit status and all that it printed."""

    def run(*arguments):
        try:
            main(list(map(str, arguments)))
            status = 0
        except SystemExit as stop:
            status = stop.code
        printed = "".join(capsys.readouterr())
        return (1, printed + status) if isinstance(status, str) else (status, printed)

    return run


@pytest.fixture
def shell(outputs, new_shell):
    with new_shell() as shell:
        yield shell


@pytest.fixture
def without_kernels(monkeypatch, new_shell):
    """`reproduce` does all that it usually does, but each notebook's cells run in a new shell in this process."""

    def as_output(shown):
        data = {kind: b64encode(v).decode() if isinstance(v, bytes) else v for kind, v in shown.data.items()}
        return nbformat.v4.new_output("display_data", data)

    def run_here(copy):
        notebook = nbformat.read(copy, 4)
        with new_shell() as shell, mock.patch.dict(os.environ):
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                with capture_output() as captured:
                    shell.display_trap.hook = sys.displayhook  # so that the last line's value is captured too
                    shell.run_cell(cell.source, store_history=True).raise_error()
                assert "reads the parameter" not in captured.stderr
                cell.outputs = [
                    nbformat.v4.new_output("stream", text=captured.stdout),
                    *map(as_output, captured.outputs),
                ]
        nbformat.write(notebook, copy)

    monkeypatch.setattr(executing, "run_kernel", run_here)


@pytest.fixture
def write_notebook(tmp_path, outputs, monkeypatch):
    """Makes a project folder the working one, and writes notebooks into it."""
    project = tmp_path / "my project 项目"
    (project / "notebooks/mine").mkdir(parents=True)
    (project / "reidkit.toml").touch()
    monkeypatch.chdir(project)
    monkeypatch.setenv("REIDKIT_CONFIG", str(project / "reidkit.toml"))

    def write(name, *cells, runs="", parameters=PARAMETERS):
        setup = f'import reidkit as rk\nnb = rk.Notebook("mine/{name}", globals())'
        tagged = {"parameters": parameters, "setup": setup, "runs": runs}
        cells = [nbformat.v4.new_code_cell(text, metadata={"tags": [tag]}) for tag, text in tagged.items()] + [
            nbformat.v4.new_code_cell(text) for text in cells
        ]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        path = project / f"notebooks/mine/{name}.ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
        return path

    return write
