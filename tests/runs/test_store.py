import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import reidkit as rk
from reidkit.runs import RunFolder
from reidkit.scoring.embedding import embed_pixels


def test_a_rerun_trains_nothing(cminfonet, train_one, monkeypatch):
    first = train_one(cminfonet)
    monkeypatch.setattr("reidkit.runs.fit.fit", None)
    assert train_one(cminfonet).record == first.record
    plan = rk.plan({"again": cminfonet})
    assert plan.state.tolist() == ["done", "done"] and plan.minutes.sum() == 0


def test_the_plan_costs_a_shared_run_once(lpgat, outputs):
    long = lpgat.vary(epochs=500)
    plan = rk.plan({"a": long, "b": long.vary(beta=2.0)})
    assert plan.state.tolist() == ["missing"] * 2 and plan.steps.tolist() == [1000] * 2
    assert plan.minutes[0] > 0 == plan.minutes[1] and plan.MB[0] > 0 and not list(outputs.glob("runs/*"))


@pytest.mark.parametrize("method", ["lpgat", "cminfonet"])
def test_a_run_opened_by_key_scores_the_same(method, request, smoke_sysu, train_one):
    run = train_one(request.getfixturevalue(method))
    opened, pixels = rk.open_run(run.key[:6]), rk.data.pixels(smoke_sysu.test, run.image_size)
    fresh = embed_pixels(rk.runs.load_network(opened), pixels, smoke_sysu.test.infrared)
    np.testing.assert_array_equal(fresh, rk.embed(run, smoke_sysu.test))
    assert rk.evaluate(opened, data=smoke_sysu).equals(rk.evaluate(run))
    assert {"torch", "python", "reidkit"} <= opened.record["versions"].keys() and opened.record["hardware"]


def test_listing_comparing_and_removing(lpgat, train_one):
    first, second = train_one(lpgat), train_one(lpgat.vary(tau=0.1, seed=3))
    assert sorted(rk.list_runs().seed) == [0, 3]
    differences = rk.diff_runs(first.key, second.key)
    assert differences.loc["losses.c3l.options.tau"].tolist() == [0.2, 0.1]
    assert set(differences.index) == {"losses.c3l.options.tau", "recipe.seed"}
    with RunFolder(first.folder).lock(), pytest.raises(rk.ReidkitError, match="being trained"):
        rk.remove_run(first.key)
    for ambiguous in ("", "..", "*"):
        with pytest.raises(rk.ReidkitError, match="No run"):
            rk.remove_run(ambiguous)
    rk.remove_run(first.key)
    assert rk.list_runs().run.tolist() == [second.key]


def test_damaged_and_newer_runs_are_named(lpgat, train_one):
    run = train_one(lpgat)
    (run.folder / "weights.safetensors").write_bytes(b"half")
    with pytest.raises(rk.ReidkitError, match=r"weights\.safetensors is missing or has changed"):
        rk.evaluate(run)
    (run.folder / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(rk.ReidkitError, match="Upgrade reidkit"):
        train_one(lpgat)
    assert rk.list_runs().state.tolist() == ["unreadable"]


@pytest.mark.filterwarnings("ignore:The network's code has changed")
@pytest.mark.parametrize("method", ["lpgat", "cminfonet"])
def test_runs_of_format_1_open_whole(method, smoke_sysu, outputs):
    """The files in format1/ are as that format wrote them, and never change. Only the weights' values are made up."""
    stored = Path(__file__).parent / "format1" / method
    record, shapes = (json.loads((stored / name).read_text()) for name in ("run.json", "shapes.json"))
    folder = shutil.copytree(stored, outputs / "runs" / record["key"])
    random = torch.Generator().manual_seed(0)
    weights = {name: torch.rand(shape, generator=random) / 10 for name, shape in shapes.items()}
    save_file(weights, folder / "weights.safetensors")
    run = rk.open_run(record["key"])
    assert rk.list_runs().state.tolist() == ["done"] and len(run.history) == record["steps"]
    assert run.weights().keys() == shapes.keys() and rk.evaluate(run, "all-single", data=smoke_sysu).mAP[0] > 0
