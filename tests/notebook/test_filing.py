"""Nothing is lost, nothing old passes for new, and a caption says what is shown."""

import re
import subprocess

import pandas as pd
import pytest
from matplotlib.figure import Figure

import reidkit as rk
from reidkit.workbench.notebook.filing import results

SAVE = 'import pandas as pd\nnb.save_table(pd.DataFrame({"withdrawn": [tau]}), "old")'


def notebook(**parameters):
    return rk.Notebook("mine/a", {"scale": "smoke", "seed": 0} | parameters)


def numbers(outputs):
    return sorted(pd.read_csv(path).x[0] for path in outputs.rglob("*.csv"))


def test_a_trial_takes_the_documented_path_and_the_result_before_it_is_kept_once(outputs):
    for seeds, x in [([0, 1, 2], 111), ([], 222), ([], 333), ([0, 1, 2], 111), ([0, 1, 2], 111), ([], 333)]:
        notebook(seeds=seeds).save_table(pd.DataFrame({"x": [x]}))
        assert pd.read_csv(outputs / "tables/smoke/made-up/mine/a.csv").x[0] == x
    assert numbers(outputs) == [111, 222, 333]
    index = (outputs / "index.html").read_text(encoding="utf-8")
    assert ">333<" in index and ">111<" not in index and "seeds = [0, 1, 2]" in index.partition("Earlier results")[2]


def test_a_table_without_a_record_is_kept_too(outputs):
    rk.report.Table.from_frame(pd.DataFrame({"x": [1]}), "").save(outputs / "tables/smoke/made-up/mine/a")
    notebook().save_table(pd.DataFrame({"x": [2]}))
    assert numbers(outputs) == [1, 2]


def test_a_figure_from_other_parameters_is_not_shown_beside_a_new_table(outputs):
    notebook(tau=0.1).save_figure(Figure((1, 1)))
    notebook(tau=0.1).save_table(pd.DataFrame({"x": [1]}))
    assert "<img" in (outputs / "index.html").read_text(encoding="utf-8")
    notebook(tau=0.2).save_table(pd.DataFrame({"x": [1]}))
    assert "<img" not in (outputs / "index.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_failure_stays_marked_and_a_withdrawn_table_goes(write_notebook, reidkit, outputs, without_kernels):
    def index_after(name):
        reidkit("reproduce", name)
        return (outputs / "index.html").read_text(encoding="utf-8")

    write_notebook("first", SAVE)
    write_notebook("second", SAVE)
    assert index_after("mine").count("withdrawn") == 2
    diverges = 'rows = rk.presets.agw(rk.load_data("sysu", scale=scale), scale).vary(rate=1e30)'
    write_notebook("first", SAVE, runs=diverges)
    index_after("mine/first")
    write_notebook("second")
    index = index_after("mine/second")
    assert "mine/first</a> failed" in index and "withdrawn" not in index and len(list(outputs.rglob("*_old.csv"))) == 2
    write_notebook("first", SAVE)
    assert "failed" not in (index := index_after("mine/first").partition("<main>")[2]) and "withdrawn" in index


def test_captions_and_folders_say_what_is_shown(outputs):
    nb = notebook()
    sysu, _ = nb.load("sysu"), nb.load("regdb")
    for data in (None, sysu, "made-up", "own photographs"):
        nb.save_table(pd.DataFrame({"x": [1]}), data=data, note="Seed 3.")
    assert {path.parts[-3]: pd.read_csv(path).made_with[0] for path in outputs.rglob("*.csv")} == {
        folder: f"Data: {words}. Scale: smoke. Seed 3."
        for folder, words in {
            "generated-sysu+generated-regdb": "generated-sysu, generated-regdb",
            "generated-sysu": "generated-sysu",
            "made-up": "made up for this example",
            "own-photographs": "own photographs",
        }.items()
    }
    assert len(results(outputs)[0]) == 4


def test_each_choice_of_the_parameters_has_its_own_folder(outputs):
    first, second, again = (notebook(query=query).folder("searches") for query in ("day", "night", "day"))
    assert first == again != second


@pytest.mark.parametrize("folder", ["outputs", "."])
def test_git_ignores_the_outputs_and_nothing_else(folder, lpgat, tmp_path, monkeypatch):
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(tmp_path / folder))
    (tmp_path / folder / "published").mkdir(parents=True)
    (tmp_path / folder / "published/mine.md").touch()
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    rk.train(lpgat.vary(epochs=0))
    notebook().save_figure(Figure((1, 1)))
    (notebook().folder("searches") / "sheet.png").touch()
    listed = subprocess.run(["git", "status", "--short", "-uall"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.fullmatch(r"\?\? (outputs/)?published/mine.md\n", listed)
