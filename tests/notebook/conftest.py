import nbformat
import pytest

from reidkit.cli import main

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
