import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import reidkit as rk
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.parameters import convert
from reidkit.workbench.notebook.sources import parse_entries, source_for

DEFAULTS = {"amp": True, "values": [1, 2], "size": (1, 2), "rate": 0.1, "seed": 0, "seeds": [], "data": [], "path": ""}
DEFAULTS |= {"changes": {}}


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("amp", "false", False),
        ("values", "[1,2.5]", [1, 2.5]),
        ("values", "[5e-4]", [0.0005]),
        ("values", "0.5", [0.5]),
        ("size", "(96, 48)", (96, 48)),
        ("rate", "5e-4", 0.0005),
        ("seed", "3", 3),
        ("seeds", "[0, 1]", [0, 1]),
        ("data", "ward-ir=D:\\my data, new", ["ward-ir=D:\\my data, new"]),
        ("data", '["sysu=a", "regdb=b"]', ["sysu=a", "regdb=b"]),
        ("path", 2024, "2024"),
        ("path", "007", "007"),
        ("data", "['sysu=D:\\new\\table']", ["sysu=D:\\new\\table"]),
        (
            "changes",
            "{'image_size': (96, 48), 'steps_per_epoch': None}",
            {"image_size": (96, 48), "steps_per_epoch": None},
        ),
        ("changes", "{image_size: (96, 48), rerank: true}", {"image_size": (96, 48), "rerank": True}),
        ("changes", "{rate: 5e-4}", {"rate": 0.0005}),
        ("changes", "", {}),
        ("data", "[lpgat/table3, ward-ir]", ["lpgat/table3", "ward-ir"]),
    ],
)
def test_text_is_converted(name, given, expected):
    assert repr(convert(name, given, DEFAULTS[name])) == repr(expected)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("amp", "maybe"),
        ("seed", 0.5),
        ("seed", True),
        ("rate", "nan"),
        ("values", "[1, x]"),
        ("values", "[1,"),
        ("seeds", 3),
        ("seeds", [-1]),
        ("changes", "epochs=2"),
        ("changes", "{1: 2}"),
        ("data", "[sysu=a]"),
        ("changes", "{"),
    ],
)
def test_what_cannot_be_converted_is_refused(name, given):
    with pytest.raises(rk.ReidkitError, match=name):
        convert(name, given, DEFAULTS[name])


@pytest.mark.parametrize("source", ["a = 1\nb = 2 * a", "import os", "a = print()"])
def test_a_parameters_cell_holds_only_literals(source, write_notebook):
    with pytest.raises(rk.ReidkitError, match="parameters cell"):
        Document(write_notebook("a", parameters=source)).defaults()


@pytest.mark.slow
def test_plain_papermill_converts_values_wherever_the_file_and_its_cells_are(write_notebook, tmp_path):
    path = write_notebook("check", "assert (amp, values, tau, size) == (False, [3, 4], 0.0005, (5, 6))")
    notebook = nbformat.read(path, 4)
    notebook.cells.insert(1, nbformat.v4.new_code_cell("WIDTH = 3\nIn.clear()"))
    nbformat.write(notebook, tmp_path / "elsewhere.ipynb")
    path.unlink()
    given = ["-p", "amp", "false", "-p", "values", "[3,4]", "-p", "size", "(5, 6)", "-y", "tau: 5e-4"]
    command = [sys.executable, "-m", "papermill", "elsewhere.ipynb", "out.ipynb", *given]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("injected", "tags", "message"),
    [
        ("taau = 0.1", ["parameters"], "Did you mean 'tau'"),
        ("epochs = 2", ["parameters"], "Unknown parameter 'epochs'"),
        ("dataset = 'ward'", ["parameters"], "Unknown parameter 'dataset'"),
        ("tau = 0.9", [], "exactly one cell tagged `parameters`"),
    ],
)
def test_what_papermill_would_pass_over_is_refused(injected, tags, message, write_notebook, shell, monkeypatch):
    notebook = nbformat.read(path := write_notebook("check", "dataset = dict(epochs=1)"), 4)
    notebook.cells[0].metadata.tags = tags
    nbformat.write(notebook, path)
    monkeypatch.setattr("psutil.Process.cmdline", lambda _: ["papermill", str(path), "out.ipynb"])
    results = [shell.run_cell(source) for source in (notebook.cells[0].source, injected, notebook.cells[1].source)]
    assert message in str(results[-1].error_in_exec)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dta": ["ward-ir"]}, "Did you mean 'data'"),
        ({"data": ["/my/folder"]}, "data = ['sysu=/my/folder']"),
        ({"data": ["regdb=nowhere"]}, "nowhere, which does not exist"),
        ({"data": ["regdb=."]}, 'data = ["sysu=path/to/it"]'),
        ({"seed": [0, 1]}, "seeds = [0, 1]"),
        ({"changes": {"seed": 5}}, "set seed = 5"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_type(given, message, outputs):
    with pytest.raises(rk.ReidkitError) as caught:
        rk.Notebook("lpgat/table1_sysu", {"scale": "smoke", "seed": 0} | given).load("sysu")
    (line,) = caught.value._render_traceback_()
    assert message in line and "\n" not in line


def test_a_location_may_be_for_a_set_that_the_notebook_loads_later(outputs):
    nb = rk.Notebook("cminfonet/table4_similarity", {"scale": "smoke", "seed": 0, "data": ["generated-regdb"]})
    assert nb.load("sysu").label == "generated-sysu"


@pytest.mark.parametrize("text", ["outputs = 2026", "[outputs]\npath = 'results'"])
def test_outputs_in_the_settings_must_be_text(text, write_notebook, monkeypatch):
    monkeypatch.delenv("REIDKIT_OUTPUTS")
    Path("reidkit.toml").write_text(text)
    with pytest.raises(rk.ReidkitError, match=r"outputs in .*reidkit\.toml"):
        outputs_folder()


def test_a_papers_set_is_a_location_and_any_other_a_substitute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("a", "b", "a=b"):
        Path(folder).mkdir()
    assert source_for("regdb", parse_entries(["sysu=a"])) == "regdb"
    sources = parse_entries(["sysu=a=b", "ward-ir"])
    assert sources == {"sysu": "a=b", "ward-ir": None}
    assert source_for("sysu", sources) == "sysu" and source_for("regdb", sources) == "ward-ir"
    assert source_for("sysu", parse_entries(["x=1/mine.csv"])) == "x=1/mine.csv"
    for entries in (["ward", "ward-ir"], ["sysu=a", "sysu=b"], ["sysu="], ["wardir"]):
        with pytest.raises(rk.ReidkitError):
            parse_entries(entries)
