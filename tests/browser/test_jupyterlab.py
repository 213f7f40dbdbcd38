"""A real notebook in a real JupyterLab, as a reader meets it."""

from pathlib import Path

import nbformat

NOTEBOOK = Path(__file__).parents[2] / "notebooks/lpgat/sec3_c3l.ipynb"
KERNEL_READY = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    return kernel?.connectionStatus === "connected" && kernel.status === "idle";
}"""
RUN_ALL = "() => void window.jupyterapp.commands.execute('notebook:run-all-cells').finally(() => window.ran = true)"
DRAWN = "image => image.complete && image.naturalWidth > 0"
PIXELS = """image => {
    const canvas = Object.assign(document.createElement("canvas"), {width: 300, height: 100});
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL();
}"""


def test_moving_a_slider_redraws_the_figure(page, lab, tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += '\nscale = "smoke"'
    nbformat.write(notebook, tmp_path / NOTEBOOK.name)

    lab(NOTEBOOK.name)
    page.wait_for_function(KERNEL_READY)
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
