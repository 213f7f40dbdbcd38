import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import reidkit as rk
from reidkit.workbench.cli import main


def modules_after(code):
    script = f"import atexit, sys\natexit.register(lambda: print(*sys.modules))\n{code}"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy():
    assert not modules_after("from reidkit.workbench.cli import main\nmain(['--help'])") & {"torch", "numpy", "pandas"}


@pytest.mark.slow
def test_training_imports_without_jupyter():
    loaded = modules_after("import reidkit as rk\nrk.train, rk.evaluate, rk.presets")
    assert "torch" in loaded and not loaded & {"IPython", "ipywidgets", "papermill", "matplotlib", "submitit"}


@pytest.mark.slow
def test_a_kernel_does_not_import_what_only_executing_notebooks_needs():
    loaded = modules_after("import reidkit as rk\nrk.Notebook")
    assert "reidkit.workbench.notebook.context" in loaded and not loaded & {"nbformat", "nbconvert", "papermill"}


def test_output_that_the_stream_cannot_encode_is_escaped(tmp_path, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    main(["init", str(tmp_path / "项目"), "--minimal"])
    assert rb"\u9879\u76ee" in stream.buffer.getvalue()


def test_init_never_overwrites(reidkit, tmp_path):
    assert reidkit("init", tmp_path)[0] == 0
    edited, lost = tmp_path / "notebooks/start/tour.ipynb", tmp_path / "notebooks/lpgat/fig4_beta.ipynb"
    edited.write_text("mine")
    (tmp_path / "reidkit.toml").write_text("# mine")
    lost.unlink()
    status, printed = reidkit("init", tmp_path)
    assert status == 0 and f"Kept your {edited}" in printed and lost.exists()
    assert edited.read_text() == "mine" and (tmp_path / "reidkit.toml").read_text() == "# mine"


def test_refreshing_keeps_each_edit_and_passes_over_a_notebook_that_was_only_run(reidkit, tmp_path):
    reidkit("init", tmp_path)
    edited, run = tmp_path / "notebooks/start/tour.ipynb", tmp_path / "notebooks/lpgat/fig4_beta.ipynb"
    packaged, with_outputs = (
        edited.read_text(),
        run.read_text().replace('"execution_count": null', '"execution_count": 1'),
    )
    run.write_text(with_outputs)
    for seed in (1, 2):
        edited.write_text(packaged.replace("seed = 0", f"seed = {seed}"))
        assert reidkit("init", tmp_path, "--refresh")[0] == 0
    kept = sorted(tmp_path.glob("earlier-notebooks/**/*.ipynb"))
    assert [path.read_text() for path in kept] == [packaged.replace("seed = 0", f"seed = {seed}") for seed in (1, 2)]
    assert edited.read_text() == packaged and run.read_text() == with_outputs


def test_a_minimal_project_has_only_the_template(reidkit, tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit.workbench.notebook.library.TEMPLATE", "start/own_loss")
    assert "`reidkit reproduce start/own_loss`" in reidkit("init", tmp_path, "--minimal")[1]
    assert {path.name for path in tmp_path.rglob("*.*")} == {"own_loss.ipynb", "reidkit.toml"}


def test_check_names_damage_and_exits_non_zero(reidkit, smoke_sysu, tmp_path):
    root = shutil.copytree(smoke_sysu.train.root, tmp_path / "outer/inner")
    assert reidkit("check", "sysu", tmp_path)[0] == 0
    damaged = root / smoke_sysu.train.paths[0]
    damaged.write_bytes(damaged.read_bytes()[:700])
    status, printed = reidkit("check", "sysu", tmp_path)
    assert status == 1 and smoke_sysu.train.paths[0] in printed


def test_score_prints_the_scores_and_says_when_the_set_is_not_the_benchmark(reidkit, smoke_sysu, tmp_path):
    paths = smoke_sysu.test.paths
    features = np.random.default_rng(0).normal(size=(len(paths), 8))
    np.savez(tmp_path / "mine.npz", features=features, paths=paths)
    expected = rk.score(features, paths, dataset="sysu", protocol="all-single")
    command = ["score", tmp_path / "mine.npz", "--dataset", "sysu", "--protocol", "all-single"]
    status, printed = reidkit(*command)
    assert status == 0 and f"mAP {expected['mAP']:.2f}" in printed and "community draw" in printed
    assert expected["note"] and expected["note"] in printed
    assert json.loads(reidkit(*command, "--json")[1].splitlines()[0]) == expected
    assert reidkit(*command, "--draw", "official")[0] == 1


@pytest.mark.slow
def test_search_and_the_run_commands(reidkit, lpgat, smoke_sysu, train_one, tmp_path):
    first, second, root = train_one(lpgat), train_one(lpgat.vary(tau=0.1)), smoke_sysu.test.root
    sides = [
        "--query",
        root / "cam3",
        "--query-modality",
        "infrared",
        "--gallery",
        root / "cam1",
        "--gallery-modality",
        "visible",
    ]
    assert reidkit("search", "--run", first.key, *sides, "--out", tmp_path / "found")[0] == 0
    assert list(pd.read_csv(tmp_path / "found/matches.csv")) == ["query", "rank", "match", "similarity"]
    assert "tau: 0.2 -> 0.1" in reidkit("runs", "diff", first.key, second.key)[1]
    assert reidkit("runs", "remove", first.key)[0] == 0
    listed = reidkit("runs", "list")[1]
    assert second.key in listed and first.key not in listed
