"""Runs that the released version stored open whole, give their old scores and stay current."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import reidkit as rk

RELEASE = "8e76e9f"
ROWS = """
def gap(features):
    return features.embedding.mean(0).square().sum() + rk.losses.identity(features)

data = rk.load_data("sysu", scale="smoke")
lpgat, cminfonet, agw = (preset(data, "smoke") for preset in (rk.presets.lpgat, rk.presets.cminfonet, rk.presets.agw))
rows = {
    "lpgat": lpgat,
    "cminfonet": cminfonet,
    "gat": lpgat.without("graph").with_loss("gat", rk.losses.SingleGraph, weight=0.4).vary(tau=0.1),
    "own": cminfonet.with_loss("gap", gap),
    "agw": agw,
}
halted = cminfonet.vary(seed=1)
"""
TRAIN = """
rk.evaluate(rk.train(rows), "all-single").to_csv("scores.csv")
from reidkit.running.progress import Progress
Progress.update = lambda _, job, steps: job.kind == "run" and steps == 3 and os._exit(0)
rk.train(halted)
"""


@pytest.fixture(scope="module")
def released_outputs(tmp_path_factory, smoke_sysu):
    folder, checkout = tmp_path_factory.mktemp("released"), Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", RELEASE, "reidkit"], cwd=checkout, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks commit {RELEASE}")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    (folder / "train.py").write_text(f"import os\nimport reidkit as rk\n{ROWS}{TRAIN}")
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    environment = (
        os.environ | threads | {"REIDKIT_OUTPUTS": str(folder / "outputs"), "REIDKIT_CACHE": str(folder / "cache")}
    )
    subprocess.run([sys.executable, "train.py"], cwd=folder, env=environment, check=True)
    return folder


@pytest.mark.filterwarnings("error:The code has changed")
def test_the_releases_runs_keep_their_keys_scores_and_checkpoints(released_outputs, cell, outputs, monkeypatch):
    shutil.copytree(released_outputs / "outputs", outputs)
    old, made = pd.read_csv(released_outputs / "scores.csv"), cell(ROWS)
    plan = rk.plan(made["rows"]).query("kind == 'run'")
    assert plan.state.tolist() == ["done"] * 4 + ["missing"] and plan.run.tolist()[:4] == old.run.tolist()[:4]
    as_released = made["agw"].vary(agw_arithmetic=False, pooling="clamped", agw_details=False)
    assert rk.plan(as_released).run.tolist() == old.run.tolist()[4:]

    scores = rk.evaluate([rk.open_run(key) for key in old.run], "all-single", data=made["data"])
    pd.testing.assert_frame_equal(scores[["R1", "mAP", "mINP"]], old[["R1", "mAP", "mINP"]], atol=0.05)
    assert scores.changes.map(json.loads).tolist() == [
        *(made["rows"][label].changes for label in ("lpgat", "cminfonet", "gat", "own")),
        {"pooling": "clamped", "agw_details": False, "agw_arithmetic": False},
    ]
    assert not scores.other_code.any() and len(rk.open_run(old.run[0]).epochs) == 2

    (resumed,) = rk.train(made["halted"])["cminfonet"]
    assert resumed.record["resumed_at"] == [1] and resumed.record["experiment"] == scores.experiment[1]
    if not torch.cuda.is_available():
        monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "afresh"))
        (unbroken,) = rk.train(made["halted"])["cminfonet"]
        torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("method", "released_features"),
    [("lpgat", [-0.07441, -0.02417, 0.04356, -0.06435]), ("cminfonet", [-0.0337, -0.2389, 0.164, -0.1915])],
)
def test_runs_of_format_1_open_whole(method, released_features, smoke_sysu, outputs):
    """The files in format1/ are as that format wrote them, and never change. Only the weights' values are made up.

    The expected values are the first four of the first test image's features, as the release computed them.
    """
    stored = Path(__file__).parent / "format1" / method
    record, shapes = (json.loads((stored / name).read_text()) for name in ("run.json", "shapes.json"))
    folder = shutil.copytree(stored, outputs / "runs" / record["key"])
    random = torch.Generator().manual_seed(0)
    weights = {
        name: (torch.rand(shape, generator=random) - 0.5 * ("var" not in name)) / 4 for name, shape in shapes.items()
    }
    save_file(weights, folder / "weights.safetensors")
    run = rk.open_run(record["key"])
    assert rk.list_runs().state.tolist() == ["done"] and len(run.history) == record["steps"]
    assert run.weights().keys() == shapes.keys() and record.items() <= run.record.items()
    assert rk.embed(run, smoke_sysu.test)[0, :4] == pytest.approx(released_features, rel=1e-2)
    (folder / "history.csv").write_text("step\n1\n")
    assert rk.list_runs().state.tolist() == ["damaged"]
