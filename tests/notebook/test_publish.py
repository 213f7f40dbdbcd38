import re
import runpy
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest

from reidkit.workbench.notebook.filing import Record, filing

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools/publish.py"))
SLIDER = """
import ipywidgets
from matplotlib.figure import Figure
print(nb.stem("tables"))
rk.report.widgets.Live(lambda size: Figure((size, 1)), size=ipywidgets.IntSlider(1))
"""


@pytest.fixture
def publish(write_notebook, without_kernels, monkeypatch):
    Path("README.md").touch()
    Path("outputs/published/tables").mkdir(parents=True)
    Path("outputs/published/tables/claims.md").write_text("verdicts")
    monkeypatch.setattr("sys.argv", ["publish", "mine/a", "mine/b", "--scale", "smoke"])
    write_notebook("b")
    return TOOL["main"]


def test_it_keeps_other_files_and_leaves_stills_working_links_and_no_local_path(publish, write_notebook, tmp_path):
    write_notebook("c")
    notebook = nbformat.read(path := write_notebook("a", SLIDER), 4)
    notebook.cells.append(
        nbformat.v4.new_markdown_cell("[published](b.ipynb), [not](c.ipynb), [this](../../README.md)")
    )
    nbformat.write(notebook, path)
    publish()
    page = Path("outputs/published/notebooks/mine/a.ipynb")
    text = page.read_text(encoding="utf-8")
    assert "image/png" in text and "widget-view" not in text
    assert str(tmp_path.parent) not in text and "outputs/tables/smoke" in text
    links = re.findall(r"\]\((.*?)\)", text)
    assert len(links) == 3 and all((page.parent / link).exists() for link in links)
    assert Path("outputs/published/tables/claims.md").read_text() == "verdicts"


def test_it_refuses_real_people_and_too_many_bytes(publish, write_notebook, smoke_sysu, monkeypatch):
    monkeypatch.setattr(
        "reidkit.workbench.notebook.context.load_data", lambda *_, **__: replace(smoke_sysu, label="sysu")
    )
    write_notebook("a", runs='nb.load("sysu")')
    with pytest.raises(SystemExit, match="mine/a did not run on generated people"):
        publish()
    with pytest.raises(SystemExit, match="the limit is 15"):
        TOOL["write"]({"notebooks/a.ipynb": bytes(15_000_000)}, Path("outputs/published"))
    assert not Path("outputs/published/notebooks").exists()


def test_of_real_photographs_only_a_reports_numbers_are_published(tmp_path):
    (tmp_path / "README.md").touch()
    made = [
        ("tables/demo/ward-ir/report/claims", ".csv"),
        ("figures/demo/ward-ir/report/claims", ".png"),
        ("executed/demo/ward-ir/report/claims", ".ipynb"),
        ("figures/demo/generated-sysu/report/readings", ".png"),
        ("tables/demo/ward-ir/lpgat/table3_ablation", ".csv"),
    ]
    for stem, ending in made:
        with filing(tmp_path, Record(stem, stem.split("/", 3)[3], started=0)) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(ending).touch()
    files = TOOL["gather"]([], "demo", tmp_path, tmp_path)
    assert set(files) == {"tables/report/claims.csv", "figures/report/claims.png", "notebooks/README.md"}
