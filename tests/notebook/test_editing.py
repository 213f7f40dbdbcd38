"""A reader edits the first cell, and reruns what looks relevant. `test_kernel.py` does so in a real kernel."""

import pandas as pd
import pytest

import reidkit as rk

FIRST = 'scale = "smoke"\nseed = 0\nseeds = []\ndata = []\nheld_out = False\ntau = 0.2'
SETUP = 'import pandas as pd\nimport reidkit as rk\nnb = rk.Notebook("mine/a", globals())'
LOAD = 'dataset = nb.load("sysu")\nrows = [len(dataset.train) * tau for _ in nb.seeds]'
SAVE = 'nb.save_table(pd.DataFrame({"x": rows}))'


@pytest.fixture
def run(shell, write_notebook):
    """Starts a notebook, and returns a function that runs cells until one fails, and gives that one's error."""
    write_notebook("a", SAVE, "def describe(width):\n    return dict(epochs=width)", runs=LOAD, parameters=FIRST)

    def run(*cells):
        for cell in cells:
            error = shell.run_cell(cell, store_history=True).error_in_exec
            if error:
                return str(error)
        return ""

    assert not run(FIRST, SETUP, LOAD)
    return run


def folders(outputs):
    return {path.relative_to(outputs / "tables").parts[:2] for path in outputs.glob("tables/*/*/mine/a.csv")}


def test_the_values_on_screen_are_used_without_the_setup_cell(run, shell, outputs, capsys):
    edited = FIRST.replace("seeds = []", 'seeds = "[4, 5]"').replace("False", "True")
    assert not run(edited.replace("data = []", 'data = ["generated-sysu"]'), LOAD, SAVE)
    assert shell.user_ns["nb"].seeds == shell.user_ns["seeds"] == [4, 5]
    assert folders(outputs) == {("smoke", "generated-sysu-held-out")} and not capsys.readouterr().err


@pytest.mark.slow
def test_scores_and_their_figures_are_filed_by_their_own_facts_whatever_the_first_cell_says(run, outputs):
    assert not run('runs = rk.train(rk.presets.lpgat(dataset, scale))\nscores = nb.evaluate(runs, "all-single")')
    edited = FIRST.replace("smoke", "demo").replace("False", "True").replace("seeds = []", "seeds = [7, 8]")
    saves = [
        "nb.save_table(rk.compare(scores), data='made-up')",
        "nb.save_figure(rk.report.plots.cmc(scores))",
    ]
    assert not run(saves[-1].replace("))", "), 'before')"), edited, SETUP, *saves)
    index = (outputs / "index.html").read_text(encoding="utf-8")
    assert not run("nb.save_table(rk.summarise(scores), 'summary')")
    assert {path.parts[-4:-2] for path in outputs.glob("[tf]*/*/*/mine/*")} == {("smoke", "generated-sysu")}
    assert set(pd.read_csv(outputs / "tables/smoke/generated-sysu/mine/a.csv").made_with) == {
        "Data: generated-sysu. Scale: smoke."
    }
    assert "seeds = [0]" in index and "[7, 8]" not in index and "demo" not in index
    assert "a_before.png" in index.partition("Earlier results")[0]  # it shows the same runs, so it is not out of date


@pytest.mark.parametrize(
    "scratch",
    [
        "data = dataset",
        "data = pd.DataFrame({'x': [1, 2]})",
        "data = [1, 2]",
        "scale = 2.5",
        "for tau in (1, 2):\n    pass",
        "held_out = dataset.held_out()",
    ],
)
def test_a_parameters_name_can_be_used_for_something_else(scratch, run, outputs, capsys):
    assert not run(SAVE.replace("}))", "}), 'before')"), scratch, SAVE)
    assert folders(outputs) == {("smoke", "generated-sysu")} and not capsys.readouterr().err


def test_a_loop_over_a_parameter_hides_nothing_in_the_book(run, outputs):
    assert not run("for tau in (1, 2):\n    nb.save_table(pd.DataFrame({'x': [tau]}), f'tau{tau}')")
    index = (outputs / "index.html").read_text(encoding="utf-8")
    assert "tau = 1" in index and "tau = 2" in index and "Earlier results" not in index


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (FIRST.replace("data", "dta"), "dta. Did you mean 'data'"),
        ('scael = "demo"', "scael. Did you mean 'scale'"),
        (f"{FIRST}\ntaau = 0.1", "taau. Did you mean 'tau'"),
        (f"{FIRST}\nepochs = 1", "epochs. It has no effect"),  # another cell has it as a keyword
        (f"{FIRST}\nwidth = 1", "width. It has no effect"),  # and this as a function's argument
        (f"{FIRST}\ndataset = ['ward']", "dataset."),  # another cell overwrites it before reading it
    ],
)
def test_a_parameter_that_nothing_reads_gets_one_message_and_blocks_nothing(cell, message, run, capsys):
    assert not run(cell, LOAD, SAVE, SETUP, LOAD)
    (line,) = capsys.readouterr().err.splitlines()
    assert f"reads the parameter {message}" in line


def test_scratch_cells_and_parameters_that_unsaved_cells_read_get_no_message(run, capsys):
    assert not run("x = 3", LOAD, f"{FIRST}\nwidth = 3", f"%%time\n{LOAD}\nrows *= width", SAVE)
    assert not capsys.readouterr().err


def test_data_that_names_only_another_set_is_refused_after_a_load_too(run):
    assert not run(FIRST.replace("data = []", 'data = ["generated-sysu"]'), LOAD)
    assert "reads sysu, but data names only regdb" in run(FIRST.replace("data = []", 'data = ["regdb=."]'), LOAD)


def test_a_whole_notebook_in_one_cell_can_be_edited(run, outputs):
    for first in (FIRST, FIRST.replace("False", "True")):
        assert not run("\n".join([first, SETUP, LOAD, SAVE]))
    assert folders(outputs) == {("smoke", "generated-sysu"), ("smoke", "generated-sysu-held-out")}


def test_a_new_seed_seeds_torch_without_the_setup_cell(run, shell):
    assert not run(FIRST.replace("seed = 0", "seed = 5"), LOAD, "import torch\nseeded = torch.initial_seed()")
    assert shell.user_ns["seeded"] == 5


def test_a_script_follows_its_parameters_too(outputs):
    values = {"scale": "smoke", "seed": 0, "n_seeds": 2}
    nb = rk.Notebook("mine/a", values)
    nb.load("sysu")
    values.update(scale="demo", seed=3)
    assert (nb.scale, nb.seeds) == ("demo", [3])
    assert nb.stem("tables") == outputs / "tables/demo/generated-sysu/mine/a"


def test_the_recipe_gives_each_value_once_with_the_rows_that_have_it(lpgat):
    rows = rk.repeat({"full": lpgat, "other": lpgat.without("graph").vary(rate=0.5, people_per_batch=3)}, [0, 1])
    assert rk.Notebook("mine/a", {"scale": "smoke"}).recipe(rows).frame.to_numpy().tolist() == [
        ["network", "StripeNet tiny", "all"],
        ["image size", "96×48", "all"],
        ["batch size", "64", "full"],
        ["batch size", "48", "other"],
        ["epochs", "2, each of 2 batches", "all"],
        ["learning rate", "0.01 (backbone 0.001)", "full"],
        ["learning rate", "0.5 (backbone 0.05)", "other"],
        ["loss weights", "c3l 0.5, graph 0.4, hc 0.5, identity 1", "full"],
        ["loss weights", "c3l 0.5, hc 0.5, identity 1", "other"],
    ]
