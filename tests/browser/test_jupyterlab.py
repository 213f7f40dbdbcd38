"""A real notebook in a real JupyterLab, as a reader meets it."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

NOTEBOOK = Path(__file__).parents[2] / "notebooks/lpgat/sec3_c3l.ipynb"
RUN_ALL = "() => void window.jupyterapp.commands.execute('notebook:run-all-cells').finally(() => window.ran = true)"
DRAWN = "image => image.complete && image.naturalWidth > 0"
PIXELS = """image => {
    const canvas = Object.assign(document.createElement("canvas"), {width: 300, height: 100});
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL();
}"""


def test_moving_a_slider_redraws_the_figure(page, lab, wait_for_kernel, tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += '\nscale = "smoke"'
    nbformat.write(notebook, tmp_path / NOTEBOOK.name)

    lab(NOTEBOOK.name)
    wait_for_kernel()
    page.evaluate(RUN_ALL)
    page.wait_for_function("() => window.ran")
    assert page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts() == []
    assert page.locator(".jp-OutputArea-output:has-text('Traceback')").all_inner_texts() == []

    widget = page.locator(".widget-vbox:has(.noUi-handle):has(img.widget-image)").first
    image = widget.locator("img.widget-image").element_handle()
    page.wait_for_function(DRAWN, arg=image)
    source, before = image.get_attribute("src"), image.evaluate(PIXELS)

    track = widget.locator(".noUi-base").first
    track.click(position={"x": track.bounding_box()["width"] * 0.95, "y": 2})
    page.wait_for_function(f"([image, old]) => image.src !== old && ({DRAWN})(image)", arg=[image, source])
    assert image.evaluate(PIXELS) != before


RUN = """async ([first, numbers]) => {
    const app = window.jupyterapp, notebook = app.shell.currentWidget.content;
    const cells = notebook.widgets.filter(cell => cell.model.type === "code");
    if (first) cells[0].model.sharedModel.setSource(first);
    for (const number of numbers) {
        notebook.activeCellIndex = notebook.widgets.indexOf(cells[number]);
        await app.commands.execute("notebook:run-cell").catch(() => {});
    }
    const outputs = notebook.widgets[notebook.activeCellIndex].model.outputs.toJSON();
    return outputs.flatMap(output => output.traceback ?? output.text ?? output.data?.["text/plain"] ?? []).join("\\n");
}"""


def test_editing_the_first_cell_and_skipping_the_setup_cell(page, lab, wait_for_kernel, tmp_path, outputs):
    notebook = nbformat.read(NOTEBOOK.with_name("table1_sysu.ipynb"), as_version=4)
    nbformat.write(notebook, tmp_path / "table1_sysu.ipynb")
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    rows, train, save = (
        next(n for n, s in enumerate(code) if word in s) for word in ("rows =", "rk.train", "save_table")
    )
    smoke = code[0].replace('"demo"', '"smoke"')

    lab("table1_sysu.ipynb")
    wait_for_kernel()
    mistyped = page.evaluate(RUN, [smoke.replace("data = []", "dta = []"), [0, 1]])
    assert "Did you mean 'data'" in mistyped and len(mistyped.splitlines()) == 1
    page.evaluate(RUN, [code[0], [0, 1]])
    assert "measured" in page.evaluate(RUN, [smoke, [0, rows, train, save]])
    assert "smoke" in page.evaluate(RUN, [code[0], [0, save]])  # the first cell now says demo
    page.evaluate(RUN, [smoke.replace("seeds = []", "seeds = [3, 4]"), [0, rows, train, save]])

    assert [folder.name for folder in (outputs / "tables").iterdir()] == ["smoke"]
    assert pd.read_csv(outputs / "tables/smoke/generated-sysu/lpgat/table1_sysu.csv").seeds.max() == 2
    assert "seeds = [3, 4]" in (outputs / "index.html").read_text(encoding="utf-8")
