"""A reader edits the first cell, and reruns what looks relevant."""

import pytest

import reidkit as rk

FIRST = 'scale = "smoke"\nseed = 0\nseeds = []\ndata = []\nheld_out = False\ntau = 0.2'
SETUP = 'import pandas as pd\nfrom math import pi\nimport reidkit as rk\nnb = rk.Notebook("mine/a", globals())'
LOAD = 'dataset = nb.load("sysu")\nrows = [len(dataset.train) * tau for _ in nb.seeds]'
SAVE = 'nb.save_table(pd.DataFrame({"x": rows}) * pi)'


@pytest.fixture
def run(shell, write_notebook):
    """Starts a notebook, and returns a function that runs cells until one fails, and gives that one's error."""
    write_notebook("a", SAVE, runs=LOAD, parameters=FIRST)

    def run(*cells):
        return next((str(error) for cell in cells if (error := shell.run_cell(cell).error_in_exec)), "")

    assert not run(FIRST, SETUP, LOAD)
    return run


def folders(outputs):
    return {path.relative_to(outputs / "tables").parts[:2] for path in outputs.glob("tables/*/*/mine/a.csv")}


def test_the_values_on_screen_are_used_without_the_setup_cell(run, shell, outputs):
    edited = FIRST.replace("seeds = []", 'seeds = "[4, 5]"').replace("False", "True")
    assert not run(edited.replace("data = []", 'data = ["generated-sysu"]'), LOAD, SAVE)
    assert shell.user_ns["nb"].seeds == shell.user_ns["seeds"] == [4, 5]
    assert folders(outputs) == {("smoke", "generated-sysu-held-out")}


@pytest.mark.parametrize(
    "edit", [("smoke", "demo"), ("0\n", "1\n"), ("[]", "[1, 2]"), ("False", "True"), ("0.2", "0.3")]
)
@pytest.mark.parametrize("setup", [[], [SETUP]])
def test_what_was_made_under_earlier_values_is_not_filed(edit, setup, run, outputs, capsys):
    error = run(FIRST.replace(*edit, 1), *setup, SAVE)
    assert "Nothing was saved. `rows` was made when" in error and not folders(outputs)
    assert "Traceback" not in "".join(capsys.readouterr())
    assert not run(FIRST, SAVE) and folders(outputs) == {("smoke", "generated-sysu")}


@pytest.mark.parametrize(
    ("before", "after", "value"),
    [
        ([], ["copy = list(rows)"], "copy"),
        (["def get():\n    return rows"], [], "get()"),
        (["found = {}", "found['x'] = rows"], [LOAD], "found['x']"),
        (["found = []", "found.append(rows[0])"], [LOAD], "found"),
        ([], ["rows = 1 / 0"], "rows"),
    ],
)
def test_nor_is_what_came_from_it(before, after, value, run):
    run(*before, "tau = 0.5", *after)
    assert "tau was 0.2, and it is now 0.5" in run(f'nb.save_table(pd.DataFrame({{"x": {value}}}))')


def test_running_everything_again_is_never_refused(run, capsys):
    cells = [
        "def get():\n    return rows",
        LOAD,
        "if tau < 0.3:\n    low = rows",
        "rows = low if tau < 0.3 else get()",
        SAVE,
    ]
    assert not run(*cells, FIRST.replace("0.2", "0.5"), *cells) and not capsys.readouterr().err


def test_a_parameters_name_can_be_used_for_something_else(run, shell, outputs):
    assert not run("for seed in range(3):\n    pass", "data = dataset", SAVE, SETUP, SAVE)
    assert shell.user_ns["nb"].seeds == [0] and folders(outputs) == {("smoke", "generated-sysu")}


def test_a_mistyped_name_stops_the_notebook_until_it_is_mended(run, capsys):
    assert not run(FIRST.replace("data", "dta")) and "Did you mean 'data'" in capsys.readouterr().err
    assert "Did you mean 'data'" in run(LOAD) and "Did you mean 'data'" in run(SETUP)
    assert not run(f"{FIRST}\nwidth = 3", LOAD, SAVE)


def test_a_whole_notebook_in_one_cell_can_be_edited(run, outputs):
    for first in (FIRST, FIRST.replace("False", "True")):
        assert not run("\n".join([first, SETUP, LOAD, SAVE]))
    assert folders(outputs) == {("smoke", "generated-sysu"), ("smoke", "generated-sysu-held-out")}


def test_a_script_follows_its_parameters_too(outputs):
    values = {"scale": "smoke", "seed": 0, "n_seeds": 2}
    nb = rk.Notebook("mine/a", values)
    nb.load("sysu")
    values.update(scale="demo", seed=3)
    assert (nb.scale, nb.seeds) == ("demo", [3])
    with pytest.raises(rk.ReidkitError, match="load them again"):
        nb.stem("tables")
