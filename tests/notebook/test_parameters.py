import subprocess
import sys

import pytest

import reidkit as rk
from reidkit.notebook.parameters import checked, declared
from reidkit.notebook.sources import parse_entries, source_for

DEFAULTS = {"amp": True, "values": [1, 2], "size": (1, 2), "rate": 0.1, "seed": 0, "seeds": [], "data": [], "path": ""}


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
    ],
)
def test_text_is_converted(name, given, expected):
    assert repr(checked({name: given}, DEFAULTS)) == repr({name: expected})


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
    ],
)
def test_what_cannot_be_converted_is_refused(name, given):
    with pytest.raises(rk.ReidkitError, match=name):
        checked({name: given}, DEFAULTS)


@pytest.mark.parametrize("source", ["a = 1\nb = 2 * a", "import os", "a = print()"])
def test_a_parameters_cell_holds_only_literals(source):
    with pytest.raises(rk.ReidkitError, match="parameters cell"):
        declared(source)


def test_plain_papermill_converts_values_and_fails_on_a_mistyped_name(write_notebook, tmp_path):
    notebook = write_notebook("check", "assert (amp, values, tau, size) == (False, [3, 4], 0.0005, (5, 6))")

    def papermill(*arguments):
        command = [sys.executable, "-m", "papermill", notebook, tmp_path / "out.ipynb", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    good = papermill("-p", "amp", "false", "-p", "values", "[3,4]", "-p", "size", "(5, 6)", "-y", "tau: 5e-4")
    assert good.returncode == 0, good.stderr
    mistyped = papermill("-p", "taau", "0.1")
    assert mistyped.returncode and "Did you mean 'tau'" in mistyped.stderr


def test_a_papers_set_is_a_location_and_any_other_a_stand_in():
    assert source_for("regdb", parse_entries(["sysu=a"])) == ("regdb", None)
    sources = parse_entries(["sysu=a=b", "ward-ir"])
    assert source_for("sysu", sources) == ("sysu", "a=b") and source_for("regdb", sources) == ("ward-ir", None)
    assert source_for("sysu", parse_entries(["x=1/mine.csv"])) == ("x=1/mine.csv", None)
    for entries in (["ward", "ward-ir"], ["sysu=a", "sysu=b"], ["sysu="], ["wardir"]):
        with pytest.raises(rk.ReidkitError):
            parse_entries(entries)
