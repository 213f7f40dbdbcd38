import re
from urllib.parse import unquote

import nbformat
import papermill
import pytest
from nbclient.exceptions import DeadKernelError

import reidkit as rk
from reidkit.workbench.notebook import executing
from reidkit.workbench.notebook.executing import collect
from reidkit.workbench.notebook.library import select

OWN_LOSS = """
SCALE = 0.5

class Mine(rk.losses.PairedGraph):
    def forward(self, features):
        return SCALE * super().forward(features)

rows = {"<b>mine</b>": rk.presets.lpgat(nb.load("sysu"), scale).with_loss("graph", Mine).vary(tau=tau)}
"""
TABLE = """
assert set(rk.plan(rows).state) == {"done"}, "the kernel's key differs from the planner's"
nb.save_table(rk.compare(nb.evaluate(rk.train(rows), "all-single")))
"""


@pytest.mark.slow
def test_it_goes_on_past_failures_exits_non_zero_and_indexes_the_rest(write_notebook, reidkit, outputs):
    write_notebook("a_raises", "raise ValueError('<oops>')")
    write_notebook("b_killed", "import os\nos._exit(1)")
    write_notebook("c_unplannable", runs="rows = nonsense")
    write_notebook("d_diverges", runs=OWN_LOSS.replace("0.5", "float('inf')"))
    good = nbformat.read(path := write_notebook("e_good", "import beside", TABLE, runs=OWN_LOSS), 4)
    good.metadata.kernelspec.name = "a-private-kernel"
    nbformat.write(good, path)
    path.with_name("beside.py").touch()
    write_notebook("f_exits", "import sys\nsys.exit(0)", "pass")
    status, printed = reidkit("reproduce", "all", "-p", "tau", "0.1")
    assert status == 1 and sorted(re.findall(r"FAILED mine/(\w+)", printed.split("Results:")[1])) == [
        "a_raises",
        "b_killed",
        "c_unplannable",
        "d_diverges",
        "f_exits",
    ]
    executed = {path.name for path in outputs.glob("executed/**/*.ipynb")}
    assert executed == {"a_raises.failed.ipynb", "b_killed.failed.ipynb", "e_good.ipynb", "f_exits.failed.ipynb"}
    finished = [run for run in rk.runs.stored_runs() if run.state == "done"]
    assert [run.record["settings"]["losses"]["c3l"]["options"] for run in finished] == [{"tau": 0.1}]
    index = (outputs / "index.html").read_text(encoding="utf-8")
    assert index.count("This notebook failed") == 5
    assert "&lt;oops&gt;" in index and "&lt;b&gt;mine" in index and "<b>mine</b>" not in index
    links = [outputs / unquote(link) for link in re.findall(r'href="([^#"]+)"', index)]
    assert {".csv", ".md", ".tex", ".html", ".ipynb"} == {link.suffix for link in links} and all(
        link.exists() for link in links
    )


def test_only_a_failure_to_start_is_retried(write_notebook, monkeypatch):
    notebook, attempts = collect("mine/a", write_notebook("a"), {}), []

    def port_taken_once(*arguments, **options):
        attempts.append(1)
        if len(attempts) == 1:
            raise RuntimeError("Kernel died before replying to kernel_info")
        raise DeadKernelError("Kernel died")

    monkeypatch.setattr(papermill, "execute_notebook", port_taken_once)
    assert executing.execute_notebook(notebook, {}) == "DeadKernelError: Kernel died" and len(attempts) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lpgat/tabel3"], "Unknown notebook"),
        (["-p", "sead", "1"], "Did you mean 'seed'"),
        (["-p", "seed", "one"], "seed cannot be"),
        (["--data", "wardir"], "Did you mean 'ward-ir'"),
        (["--scale", "shrot"], "Did you mean 'short'"),
        (["--scale", "paper"], "agreement"),
        (["--scale", "smoke", "-p", "draw", "official"], "permutation"),
        (["--scale", "smoke", "--data", "regdb"], "None of the chosen notebooks uses"),
        (["--workers", "2", "--slurm"], "only one of"),
    ],
)
def test_mistakes_stop_it_before_any_training(arguments, message, reidkit, outputs):
    status, printed = reidkit("reproduce", *arguments)
    assert status == 1 and message in printed and not outputs.exists()


def test_names_choose_notebooks():
    assert list(select([])) == ["lpgat/table1_sysu", "cminfonet/table5_sysu"]
    assert list(select(["lpgat/table3"])) == ["lpgat/table3_ablation"]


def test_a_new_folder_is_found_and_totalled_apart(write_notebook, reidkit, without_estimates):
    for folder, seed in (("lpgat", 0), ("mine", 1)):
        path = write_notebook("a", runs=f'rows = rk.presets.agw(nb.load("sysu"), scale).vary(seed={seed})')
        (path.parents[1] / folder).mkdir(exist_ok=True)
        (path.parents[1] / folder / "a.ipynb").write_text(path.read_text().replace("mine/a", f"{folder}/a"))
    printed = reidkit("reproduce", "all", "--dry-run")[1]
    assert all(
        f"{group}: runs {n} " in printed for group, n in [("The papers", 1), ("Added by mine/", 1), ("In all", 2)]
    )


def test_a_dry_run_holds_people_out_of_a_set_that_is_not_there(outputs):
    ((name, path),) = select(["lpgat/fig5"]).items()
    whole, held_out = (
        next(iter(collect(name, path, {"scale": "paper", "values": [0.2], "held_out": flag}, True).jobs.values()))[0]
        for flag in (False, True)
    )
    assert whole.key != held_out.key and held_out.steps == pytest.approx(0.8 * whole.steps, rel=0.01)


@pytest.mark.slow
def test_a_dry_run_at_paper_scale_lists_the_papers_83_runs_and_13_searches(reidkit, outputs, without_estimates):
    status, printed = reidkit("reproduce", "all", "--scale", "paper", "--dry-run")
    assert status == 0 and not outputs.exists()
    assert "The papers: runs 83 (4,309,080 steps), searches 13 (44,680 step pairs)" in printed
