"""Every Python sample in the README, the docs and the docstrings runs at smoke scale."""

import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import reidkit as rk
from reidkit.workbench.notebook.executing import run_cell

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("samples")]


def samples_on(page):
    """A block inside a longer fence is part of a sample of Markdown, and is left out."""
    text = re.sub(r"````.*?````", "", page.read_text("utf-8"), flags=re.DOTALL)
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.fixture(autouse=True)
def shared_outputs(tmp_path_factory, tmp_path, monkeypatch):
    """The samples share their runs, so each one is trained once. Their other files go to an empty folder."""
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(tmp_path_factory.getbasetemp() / "outputs of the samples"))
    monkeypatch.chdir(tmp_path)
    with matplotlib.rc_context():
        yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples_on(page) and page.name != "api.md"], ids=lambda page: page.name
)
def test_a_pages_samples_run_in_their_order(page):
    namespace = {"__name__": "__main__"}
    for sample in samples_on(page):
        run_cell(sample.replace('"demo"', '"smoke"'), namespace)
    assert namespace["rk"] is rk  # the page shows its own import


def test_every_docstrings_example_runs_on_its_own(tool):
    api = tool("api")
    examples = [api.docstring_of(name).example for name in api.names_on(api.PAGE.read_text("utf-8"))]
    examples = [example for example in examples if example]
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("reidkit/**/*.py"))
    assert len(examples) == len(re.findall(r"^ +Example:$", source, re.MULTILINE))
    assert {sample.strip() for sample in samples_on(api.PAGE)} <= set(examples)
    for example in examples:
        run_cell(example, {"__name__": "__main__", "rk": rk})
