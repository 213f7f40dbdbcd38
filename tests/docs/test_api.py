"""docs/api.md is up to date and complete, and the names that were released still exist."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import reidkit as rk

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/api.md").read_text("utf-8")


@pytest.fixture
def api(tool):
    return tool("api")


def test_the_page_is_what_the_docstrings_say(api):
    assert api.filled(PAGE).splitlines() == PAGE.splitlines(), "Run `python -m tools.api`."


def test_a_changed_docstring_changes_the_page(api, monkeypatch):
    docstring = "Trains <all> rows.\n\nArgs:\n    rows, gpus: Two\n        `<lines>`.\nReturns:\n    Runs."
    monkeypatch.setattr(rk.train, "__doc__", docstring)
    assert "Trains \\<all> rows.\n\n- `rows`, `gpus`: Two `<lines>`.\n- *Returns:* Runs.\n" in api.filled(PAGE)


def test_every_argument_of_every_call_is_explained(api):
    wrong = {}
    for name in api.names_on(PAGE):
        docstring = api.docstring_of(name)
        explained = set(re.findall(r"\w+", " ".join(docstring.arguments)))
        taken = {parameter.name for parameter in api.parameters_of(name)}
        if explained != taken or not all([*docstring.paragraphs, *docstring.arguments.values()]):
            wrong[name] = explained ^ taken
    assert wrong == {}


def test_every_call_that_the_manual_names_has_an_entry(api):
    manual = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    names = {*re.findall(r"\brk(?:\.\w+)+", manual), *(f"rk.{name}" for name in rk.__all__)}
    calls = {name for name in names if callable(api.find(name))}
    assert calls - set(api.names_on(PAGE)) == {"rk.ReidkitError"}


def test_every_setting_of_the_recipe_is_explained(lpgat):
    section = PAGE.partition("\n## Settings\n")[2].partition("\n## ")[0]
    settings = [*type(lpgat.recipe).model_fields, *type(lpgat.testing).model_fields]
    assert [name for name in settings if f"`{name}`" not in section] == []


def test_every_name_of_the_last_release_still_exists(api):
    """The list is that of 0.2.0's page, without the lessons' seven fixed diagrams."""
    released = (Path(__file__).parent / "released_names.txt").read_text("utf-8").split()
    assert len(released) == 136
    assert [name for name in released if inspect.ismodule(api.find(name)) or name not in PAGE] == []


@pytest.mark.slow
def test_mypy_knows_the_names_under_rk(tmp_path):
    """It runs with the project's settings, so that it reuses the cache of `make lint`."""
    program = tmp_path / "program.py"
    program.write_text("import reidkit as rk\nrk.trian\nreveal_type(rk.train)\n")
    result = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    assert re.search(r'program.py:2: error: Module has no attribute "trian"', result.stdout), result
    assert re.search(r'program.py:3: note: Revealed type is "def \(rows: .*gpus: .*\) -> .*\.Run\]\]"', result.stdout)
