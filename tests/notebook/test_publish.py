import re
import runpy
import time
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest

from reidkit.workbench.notebook.filing import Record, filing
from reidkit.workbench.notebook.library import available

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
    monkeypatch.setattr("sys.argv", ["publish", "mine/a", "mine/b", "--scale", "smoke", "--seeds", "[3]"])
    write_notebook("b")
    return TOOL["main"]


def test_it_keeps_other_files_and_leaves_stills_working_links_and_no_local_path(publish, write_notebook, tmp_path):
    write_notebook("c")
    notebook = nbformat.read(path := write_notebook("a", SLIDER), 4)
    notebook.cells.append(
        nbformat.v4.new_markdown_cell("[published](b.ipynb), [not](c.ipynb), [this](../../README.md)")
    )
    notebook.cells[-1].attachments = {"a.png": {"image/png": "AAAA"}}
    nbformat.write(notebook, path)
    publish()
    page = Path("outputs/published/notebooks/mine/a.ipynb")
    text = page.read_text(encoding="utf-8")
    assert "image/png" in text and "widget-view" not in text and '"still"' not in text
    assert nbformat.read(page, 4).cells[-1].attachments == {"a.png": {"image/png": "AAAA"}}
    assert str(tmp_path.parent) not in text and "outputs/tables/smoke" in text
    links = re.findall(r"\]\((.*?)\)", text)
    assert len(links) == 3 and all((page.parent / link).exists() for link in links)
    assert Path("outputs/published/tables/claims.md").read_text() == "verdicts"
    assert "(mine/a.ipynb), with `seeds = [3]`" in Path("outputs/published/notebooks/README.md").read_text()


def test_it_refuses_real_people_and_too_many_bytes(publish, write_notebook, smoke_sysu, monkeypatch):
    monkeypatch.setattr(
        "reidkit.workbench.notebook.context.load_data", lambda *_, **__: replace(smoke_sysu, label="sysu")
    )
    write_notebook("a", runs='nb.load("sysu")')
    with pytest.raises(SystemExit, match="mine/a did not run on generated people"):
        publish()
    with pytest.raises(SystemExit, match="the limit is 25"):
        TOOL["write"]({"notebooks/a.ipynb": bytes(25_000_000)}, Path("outputs/published"))
    assert not Path("outputs/published/notebooks").exists()


def test_the_results_are_listed_in_the_papers_order_and_show_no_person(tmp_path):
    def save(kind, data, notebook, suffix, *endings, **fields):
        record = Record(f"{kind}/short/{data}/{notebook}{suffix}", notebook, notebook, real=data == "ward-ir", **fields)
        with filing(tmp_path, record) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            for ending in endings:
                path.with_suffix(ending).write_text(data)

    names = [name for name in available() if re.match("(lpgat|cminfonet)/(table|fig)", name)]
    assert names == list(TOOL["RESULTS"]) and len(names) == 17
    with pytest.raises(SystemExit, match="lpgat/table1_sysu"):
        TOOL["gather_results"]("short", tmp_path, tmp_path)
    for data, chosen in [("ward-ir", names[::-1]), ("generated-sysu", names[:1])]:
        for name in chosen:
            made = {"started": time.time(), "parameters": {"data": repr([f"{data}=/private"]), "seeds": "[0, 1]"}}
            save("tables", data, name, "", ".md", ".csv", **made)
            save("figures", data, name, "_losses", ".png", **made)
            save("figures", data, name, "_matches", ".png", **made)
            save("executed", data, name, "", ".ipynb", **made)
    (tmp_path / "outputs/published").mkdir(parents=True)
    (tmp_path / "outputs/published/README.md").write_text(f"By hand\n{TOOL['MARKER']}\nold")
    files = TOOL["gather_results"]("short", tmp_path, tmp_path)
    readme = files.pop("README.md").decode()
    assert len(files) == 3 * 17 and set(files.values()) == {b"ward-ir"} and "_matches" not in str(files)
    assert re.findall("(?m)^## (.*)", readme) == names and readme.startswith("By hand") and "\nold" not in readme
    assert readme.count("\nward-ir\n") == 17 and all(f"]({name})" in readme for name in files)
    assert "reidkit reproduce lpgat/fig4_beta --scale short --data ward-ir -p seeds '[0, 1]'\n" in readme
