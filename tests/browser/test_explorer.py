"""An explorer in a real JupyterLab: trained, interrupted, saved and opened again."""

import nbformat
import pytest

pytestmark = pytest.mark.slow

CELL = """import reidkit as rk
seeds = [0]
full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
rk.report.widgets.sweep_explorer(lambda: full, "beta", [1, 2], seeds=lambda: seeds)"""
SESSION = "window.jupyterapp.shell.currentWidget.sessionContext"


def command(page, name):
    page.evaluate(f"async () => void await window.jupyterapp.commands.execute('{name}')")


def execute(page, code):
    page.evaluate(f"async code => void await {SESSION}.session.kernel.requestExecute({{code}}).done", code)


def test_an_explorer_follows_stops_and_leaves_a_picture(outputs, page, lab, wait_for_kernel, tmp_path):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "a.ipynb")
    lab("a.ipynb")
    wait_for_kernel()
    command(page, "notebook:run-all-cells")
    assert page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts() == []
    page.get_by_text("beta = 2 has not been trained").wait_for()
    still, button = page.locator(".reidkit-still img"), page.get_by_role("button", name="Train this value")
    untrained = still.get_attribute("src")

    # A double click on a run that would take long, and then an interrupt.
    execute(page, "quick, full = full, full.vary(epochs=10_000)")
    button.dblclick()
    page.locator(".widget-hprogress").wait_for()
    command(page, "notebook:interrupt-kernel")
    page.locator("button:enabled", has_text="Train this value").wait_for()
    execute(page, "full, seeds = quick, [3]")  # this would wait for ever if the second click had started again

    page.get_by_placeholder("type it, then press Enter").fill("7.5")
    page.keyboard.press("Enter")
    page.get_by_text("beta = 7.5 has not been trained").wait_for()
    button.click()
    page.get_by_text("beta = 7.5: Rank-1").wait_for()
    page.get_by_text("at smoke scale, with the seeds [3]").wait_for()
    wait_for_kernel()
    assert page.locator(".jp-OutputArea img:visible").count() == 1 and not still.is_visible()
    page.screenshot(path=tmp_path / "live.png")

    command(page, "docmanager:save")
    page.evaluate(f"async () => void await {SESSION}.shutdown()")
    lab("a.ipynb")
    wait_for_kernel()
    error = page.get_by_text("Error displaying widget")
    error.wait_for(state="attached")
    page.screenshot(path=tmp_path / "reopened.png")
    assert not error.is_visible() and still.is_visible() and still.get_attribute("src") != untrained

    command(page, "notebook:run-all-cells")
    page.get_by_text("with the seeds [0]").wait_for()
    execute(page, "seeds = [3]")
    page.get_by_role("button", name="Look again").click()
    page.get_by_text("Finished: beta = 7.5.").wait_for()
