"""The committed notebooks have the agreed shape, and every cell runs. Those with exercises run in tests/lessons."""

import re
import tarfile

import nbformat
import pandas as pd
import papermill
import pytest

import reidkit as rk
from reidkit.workbench.notebook.book.pages import page_of
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.filing import Record
from reidkit.workbench.notebook.library import folder_of, notebooks_in, packaged_notebooks

NOTEBOOKS = notebooks_in(packaged_notebooks())
NOT_LESSONS = [name for name, path in NOTEBOOKS.items() if not Document(path).is_lesson]


@pytest.mark.slow
@pytest.mark.parametrize("folder", list(dict.fromkeys(map(folder_of, NOT_LESSONS))))
def test_every_notebook_executes_at_smoke_scale(folder, reidkit, outputs, without_kernels, without_estimates):
    names = [name for name in NOT_LESSONS if folder_of(name) == folder]
    status, printed = reidkit("reproduce", *names, "--scale", "smoke")
    assert status == 0, printed
    planned = re.search(r"To train: (\d+),", printed)
    assert len(rk.list_runs()) == (int(planned[1]) if planned else 0)  # so none trained a run that it had not listed
    for name in names:
        (copy,) = outputs.glob(f"executed/smoke/*/{name}.ipynb")
        shown = [output for cell in nbformat.read(copy, 4).cells for output in cell.get("outputs", [])]
        kinds = {kind for output in shown for kind in output.get("data", {})}
        assert "Traceback" not in str(shown) and copy.stat().st_size < 5e6, name
        assert "image/png" in kinds or "application/vnd.jupyter.widget-view+json" not in kinds, name
        if re.search("/(table|fig)", name):
            assert "learning rate" in str(shown), name
        if "/table" in name:
            assert {".csv", ".md", ".tex"} <= {path.suffix for path in outputs.glob(f"tables/smoke/*/{name}.*")}
        if "/fig" in name:
            assert {".png", ".pdf"} == {path.suffix for path in outputs.glob(f"figures/smoke/*/{name}*")}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_shape(name):
    path = NOTEBOOKS[name]
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert notebook.metadata.kernelspec.name == "python3" and not any(cell.outputs for cell in code)
    assert [cell.metadata.get("tags") for cell in code[:2]] == [["parameters"], ["setup"]]
    loading = [cell.metadata.get("tags") for cell in code if "nb.load" in cell.source]
    assert not loading or ["runs"] in loading, "or its executed copy would be filed as made up"
    needed = {"scale", "seed"} | ({"seeds"} if re.search("/(table|fig)", name) else set())
    assert needed <= Document(path).defaults().keys() == papermill.inspect_notebook(path).keys()
    for cell in notebook.cells:
        for link in re.findall(r"\]\(([^)#:]+\.(?:ipynb|md))\)", cell.source):
            assert (path.parent / link).exists(), link
    assert "math-core-error" not in page_of(notebook, Record(f"executed/smoke/made-up/{name}", name))


def test_the_book_shows_an_attached_image():
    cell = nbformat.v4.new_markdown_cell("![A diagram](attachment:a.png)", attachments={"a.png": {"image/png": "AAAA"}})
    page = page_of(nbformat.v4.new_notebook(cells=[cell]), Record("executed/smoke/made-up/a", "a"))
    assert 'src="data:image/png;base64,AAAA"' in page


@pytest.mark.slow
def test_real_photographs_stand_in_and_are_filed_apart(reference_data, reidkit, outputs, tmp_path, without_kernels):
    with tarfile.open(reference_data / "ward.tar.gz") as archive:
        archive.extractall(tmp_path / "photos", filter="data")
    status, printed = reidkit(
        "reproduce", "lpgat/table1", "--scale", "smoke", "--data", f"ward-ir={tmp_path / 'photos'}"
    )
    assert status == 0, printed
    table = pd.read_csv(outputs / "tables/smoke/ward-ir/lpgat/table1_sysu.csv")
    assert set(table.data.dropna()) >= {"ward-ir"} and "standard" in set(table.protocol)
