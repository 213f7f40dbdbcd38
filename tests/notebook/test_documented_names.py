"""Notebooks use only the names in docs/api.md, and the signatures there are the true ones."""

import ast
import inspect
import re
from pathlib import Path

import nbformat
import pytest

import reidkit as rk
from reidkit.experiment import Experiment
from reidkit.workbench.data import Dataset
from reidkit.workbench.notebook.library import notebooks_in, packaged_notebooks
from reidkit.workbench.runs import Run

NOTEBOOKS = notebooks_in(packaged_notebooks())
API = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
INLINE_CODE = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", API, flags=re.DOTALL))
OWNERS = {"rk": rk, "nb": rk.Notebook, "experiment": Experiment, "run": Run, "dataset": Dataset}
SIGNATURES = [code for code in INLINE_CODE if re.fullmatch(rf"({'|'.join(OWNERS)})(\.\w+)+\(.*\)", code, re.DOTALL)]


def names_in(text):
    """Each rk. name, up to the first thing that is not a module, with that thing. It raises if there is none."""
    found = {}
    for chain in re.findall(r"\brk((?:\.\w+)+)", text):
        name, value = "rk", rk
        for part in chain.split(".")[1:]:
            if inspect.ismodule(value):
                name, value = f"{name}.{part}", getattr(value, part)
        found[name] = value
    return found


def true_signature(name):
    owner, *parts = name.split(".")
    value = OWNERS[owner]
    for part in parts:
        value = getattr(value, part)
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    return inspect.Signature([parameter for parameter in parameters if parameter.name != "self"])


def is_true(code):
    """Whether it has every argument's name, place, kind and default. A default that is no literal is written `...`."""
    name, _, arguments = code.partition("(")
    try:
        written = inspect.signature(eval(f"lambda {' '.join(arguments[:-1].split())}: 0", {}))
    except (SyntaxError, NameError):
        return False
    return written == inspect.Signature([*map(as_written, true_signature(name).parameters.values())])


def as_written(parameter):
    try:
        ast.literal_eval(repr(parameter.default))
    except (SyntaxError, ValueError):
        return parameter if parameter.default is parameter.empty else parameter.replace(default=...)
    return parameter


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_uses_only_documented_names(name):
    cells, documented = nbformat.read(NOTEBOOKS[name], 4).cells, names_in(API)
    text = "\n".join(cell.source for cell in cells)
    assert set(re.findall(r"^\s*((?:from|import) reidkit\b.*)", text, re.MULTILINE)) == {"import reidkit as rk"}
    assert names_in(text).keys() - documented.keys() == set()
    in_code = names_in("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    assert [name for name, value in in_code.items() if inspect.ismodule(value)] == []  # an alias would hide its names


def test_every_signature_is_the_true_one():
    untrue = [code.partition("(")[0] for code in SIGNATURES if not is_true(code)]
    assert len(SIGNATURES) > 50
    assert not untrue, "\n".join(["These should read:", *(f"{name}{true_signature(name)}" for name in untrue)])


def test_a_wrong_name_order_default_or_kind_is_noticed():
    assert is_true("rk.lessons.two_modalities(images, people=4, each=2)")
    wrong = ["images, people=4", "images, each=2, people=4", "images, people=5, each=2", "images, *, people=4, each=2"]
    assert not any(is_true(f"rk.lessons.two_modalities({arguments})") for arguments in [*wrong, "images, ...", "1"])
