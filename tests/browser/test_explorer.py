"""An explorer in a real JupyterLab, across a restart of its kernel."""

import nbformat

CELL = """import reidkit as rk
full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
rk.report.widgets.sweep_explorer(full, "beta", [1, 2])"""
RESTART = """async () => {
    await window.jupyterapp.commands.execute("notebook:clear-all-cell-outputs");
    await window.jupyterapp.shell.currentWidget.sessionContext.restartKernel();
}"""


def run_all(page, wait_for_kernel):
    wait_for_kernel()
    page.evaluate("async () => void await window.jupyterapp.commands.execute('notebook:run-all-cells')")
    assert page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts() == []
    page.get_by_text("beta = 2 has not been trained").wait_for()


def test_a_trained_value_is_still_there_after_a_restart(outputs, page, lab, wait_for_kernel, tmp_path):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel), tmp_path / "a.ipynb"
    )
    lab("a.ipynb")
    run_all(page, wait_for_kernel)
    page.get_by_placeholder("type it, then press Enter").fill("7.5")
    page.keyboard.press("Enter")
    page.get_by_text("beta = 7.5 has not been trained").wait_for()
    page.get_by_role("button", name="Train this value").click()
    before = page.get_by_text("beta = 7.5: rank-1").inner_text()

    page.evaluate(RESTART)
    run_all(page, wait_for_kernel)
    assert page.get_by_text("Finished:").inner_text() == "Finished: beta = 7.5."
    track = page.locator(".noUi-base")
    track.click(position={"x": track.bounding_box()["width"] * 0.95, "y": 2})
    assert page.get_by_text("beta = 7.5: rank-1").inner_text() == before
