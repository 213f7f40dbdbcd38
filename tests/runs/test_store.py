import json

import numpy as np
import pytest

import reidkit as rk
from reidkit.workbench.runs import RunFolder
from reidkit.workbench.scoring.embedding import embed_pixels


def test_a_rerun_trains_nothing(cminfonet, train_one, monkeypatch):
    first = train_one(cminfonet)
    monkeypatch.setattr("reidkit.workbench.jobs.fit.fit", None)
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


def test_listing_comparing_and_removing(lpgat, train_one, unscored):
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


def zeroed(content):
    return content[: len(content) // 2] + bytes(16) + content[len(content) // 2 + 16 :]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("weights.safetensors", zeroed),
        ("weights.safetensors", lambda _: b""),
        ("history.csv", lambda content: content[:119]),
        ("pictures.txt", lambda _: b""),
        ("run.json", lambda content: content.replace(b'"collapsed": false', b'"collapsed": true')),
        ("run.json", lambda _: b'{"format": 1}'),
        ("run.json", lambda _: b"[]"),
    ],
)
def test_a_damaged_run_is_named_and_harms_no_other(name, damage, agw, train_one, unscored):
    rows = {"hurt": agw.vary(epochs=1), "new": agw.vary(epochs=0)}
    run = train_one(rows["hurt"])
    rk.evaluate(run, "all-single")  # cached features must not hide it
    (run.folder / name).write_bytes(damage((run.folder / name).read_bytes()))
    with pytest.raises(rk.ReidkitError, match=rf"1 of 2 runs failed.*\nhurt .* is damaged: .*{name}"):
        rk.train(rows)
    with pytest.raises(rk.ReidkitError, match="is damaged"):
        rk.evaluate(rk.open_run(run.key) if name == "run.json" else run)
    assert rk.plan(rows).state.tolist() == ["damaged", "done"]
    listed = "unreadable" if name == "run.json" else "damaged"
    if damage is not zeroed:  # a list reads no weights, so it sees only their size
        assert sorted(rk.list_runs().state) == sorted(["done", listed])
    rk.remove_run(run.key)
    assert train_one(rows["hurt"]).key == run.key


def test_a_newer_format_is_refused(agw, train_one):
    run = train_one(agw)
    (run.folder / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(rk.ReidkitError, match="Upgrade reidkit"):
        train_one(agw)
