"""The template in one real kernel, as JupyterLab starts it, with its cells run out of order."""

import os
import shutil
import tarfile
from queue import Empty

import nbformat
import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

from reidkit.workbench.notebook.library import packaged_notebooks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kernel")]

TEMPLATE = packaged_notebooks() / "start/your_paper.ipynb"
CELLS = [cell.source for cell in nbformat.read(TEMPLATE, 4).cells if cell.cell_type == "code"]
QUICK = '\nscale = "smoke"\nseeds = [0]\ngap_weights = [0.5]\nmargins = [0.2]'


def cell_with(text):
    return next(cell for cell in CELLS if text in cell)


FIRST = CELLS[0] + QUICK
SETUP = cell_with("rk.Notebook")
LOSS = cell_with("def centre_gap")
ROWS = cell_with("def my_method")
TUNE = [cell_with("rk.train(tuning)"), cell_with("def pair_of")]
ABLATION = cell_with("rk.train(ablation)")
TRAIN, _, CAPTION = ABLATION.partition("\n")
ENDS = cell_with("ends = ")
COSTS = cell_with("rk.report.costs")
# The export is slow, and `test_template.py` checks it. Only its path matters here.
EXPORT = cell_with("rk.export").partition("\n")[0].replace("rk.export(ours, ", "__import__('pathlib').Path.touch(")


class Kernel:
    def __init__(self, client, project):
        self.client = client
        self.outputs = project / "outputs"

    def run(self, *cells):
        """Runs the cells, none of which may fail, and returns what they wrote to stderr."""
        messages = []
        for cell in cells:
            try:
                reply = self.client.execute_interactive(cell, output_hook=messages.append, timeout=900)["content"]
            except Empty:
                pytest.fail(f"This cell did not finish:\n{cell}")
            assert reply["status"] == "ok", f"{cell}\n{reply.get('evalue')}"
        return "".join(m["content"]["text"] for m in messages if m["content"].get("name") == "stderr")

    def caption(self):
        return (self.outputs / "tables/smoke/generated-sysu/start/your_paper_ablation.tex").read_text()


@pytest.fixture(scope="module")
def started(tmp_path_factory, private_folders):
    project = tmp_path_factory.mktemp("project")
    (project / "notebooks/start").mkdir(parents=True)
    (project / "reidkit.toml").touch()
    path = shutil.copy(TEMPLATE, project / "notebooks/start")
    environment = {"JPY_SESSION_NAME": path, "REIDKIT_OUTPUTS": str(project / "outputs"), "IPYTHONDIR": str(project)}
    manager, client = start_new_kernel(startup_timeout=300, cwd=project, env=os.environ | environment)
    try:
        kernel = Kernel(client, project)
        assert "reads the parameter" not in kernel.run(FIRST, SETUP, LOSS, ROWS, *TUNE)
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(started):
    started.run(FIRST, SETUP, LOSS, ROWS, TRAIN)
    return started


def test_a_renamed_template_files_real_photographs_under_their_own_data(kernel, reference_data, tmp_path):
    with tarfile.open(reference_data / "ward.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    only_ours = "ablation = dict.fromkeys(['Baseline', 'Ours'], mine)"
    kernel.run(f"{FIRST}\ndata = {[f'ward-ir={tmp_path}']}", ROWS, only_ours, TRAIN)
    plain = "nb.save_table(pd.DataFrame({'x': [1]}), 'plain')"
    kernel.run(SETUP.replace("start/your_paper", "start/renamed"), CAPTION, ENDS, COSTS, plain)
    saved = list(kernel.outputs.glob("[tf]*/*/*/start/renamed*"))
    assert {path.parts[-4:-2] for path in saved} == {("smoke", "ward-ir")} and len(saved) == 14
    for path in saved:
        if path.suffix == ".csv":
            assert pd.read_csv(path).made_with[0].startswith("Data: ward-ir. Scale: smoke.")


def test_a_timed_training_cell_gives_a_true_caption_and_is_never_refused(kernel):
    edited = f"{FIRST}\nmargin = 0.4"
    kernel.run(f"%%time\n{TRAIN}", edited, CAPTION)
    assert "margin 0.2, chosen" in kernel.caption() and "margin 0.4" not in kernel.caption()
    kernel.run(edited, SETUP, LOSS, ROWS, f"%%time\n{ABLATION}")
    assert "margin 0.4, not chosen" in kernel.caption()


@pytest.mark.parametrize("scratch", ["margin = 0.4", "for margin in (0.3, 0.4):\n    gap_weight = 2 * margin"])
def test_a_scratch_cell_does_not_reach_the_caption(scratch, kernel):
    kernel.run(scratch, ABLATION)
    assert "weight 0.5 and margin 0.2, chosen" in kernel.caption()
    assert "margin = 0.4" not in (kernel.outputs / "index.html").read_text(encoding="utf-8")


def test_a_parameter_can_be_added_or_renamed_before_saving(kernel):
    first = FIRST.replace("\nmargin = ", "\nmargin_ = ") + "\nseeds_used = 1"
    rows = ROWS.replace("margin=margin", "margin=margin_").replace("repeats[:1]", "repeats[:seeds_used]")
    assert not kernel.run(first, rows)
    kernel.run(first, SETUP, rows, ABLATION)
    assert "margin 0.2, chosen" in kernel.caption()


@pytest.mark.parametrize("name", ["scael", "dataset", "epochs"])
def test_a_parameter_that_nothing_reads_gets_a_message(name, kernel):
    assert f"reads the parameter {name}." in kernel.run(f"{FIRST}\n{name} = 1", ROWS)


def test_a_model_with_an_edited_loss_does_not_replace_the_first(kernel):
    kernel.run(CAPTION, EXPORT, LOSS.replace(".square()", ".abs()"), ROWS, ABLATION, EXPORT)
    assert len(list(kernel.outputs.glob("models/smoke/generated-sysu/start/your_paper/*/ours.pt2"))) == 2
