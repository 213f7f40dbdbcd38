"""Notebooks use only the names in docs/api.md."""

import inspect
import re
from pathlib import Path

import nbformat
import pytest

import reidkit as rk
from reidkit.workbench.notebook.library import notebooks_in, packaged_notebooks

NOTEBOOKS = notebooks_in(packaged_notebooks())
API = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")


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


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_uses_only_documented_names(name):
    cells, documented = nbformat.read(NOTEBOOKS[name], 4).cells, names_in(API)
    text = "\n".join(cell.source for cell in cells)
    assert set(re.findall(r"^\s*((?:from|import) reidkit\b.*)", text, re.MULTILINE)) == {"import reidkit as rk"}
    assert names_in(text).keys() - documented.keys() == set()
    in_code = names_in("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    assert [name for name, value in in_code.items() if inspect.ismodule(value)] == []  # an alias would hide its names
