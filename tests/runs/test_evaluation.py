import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import reidkit as rk
from reidkit.workbench.runs import embedding


class TwoFaced(torch.nn.Module):
    """Its streams could hardly differ more, and nothing trains them."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, visible, infrared):
        return rk.Features(self.scale * torch.cat([visible.mean((1, 3)), -infrared.mean((1, 3))]))


@pytest.fixture(scope="module")
def regdb():
    return rk.load_data("regdb", scale="smoke")


def test_each_image_takes_its_own_stream_in_both_directions(regdb, train_one):
    run = train_one(
        rk.presets.agw(regdb, "smoke").without("identity").with_network(TwoFaced).vary(epochs=0, splits=[1])
    )
    pixels = rk.data.pixels(regdb.test, run.image_size) / 255
    rows = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).mean((2, 3))
    expected = np.where(regdb.test.infrared[:, None], -rows, rows)
    np.testing.assert_allclose(rk.embed(run, regdb.test), expected, atol=1e-5)
    for row in rk.evaluate(run).itertuples():
        assert row.mAP == pytest.approx(
            rk.score(expected, regdb.test.paths, dataset="regdb", protocol=row.protocol)["mAP"]
        )
    with pytest.raises(rk.ReidkitError, match="network of your own"):
        rk.embed(rk.open_run(run.key), regdb.test)


def test_regdb_gets_a_model_and_a_search_for_each_split_and_refuses_the_others(regdb, outputs):
    runs = rk.train({"ours": rk.presets.cminfonet(regdb, "smoke")})
    assert len({run.record["search"] for run in runs["ours"]}) == 2
    scores = rk.evaluate(runs)
    assert scores.split.tolist() == [1, 1, 2, 2] and "2 of 10" in rk.compare(scores, "cminfonet/table6").to_markdown()
    for run in (runs["ours"][0], rk.open_run(runs["ours"][0].key)):
        with pytest.raises(rk.ReidkitError, match=r"trained on \d+ of the test people"):
            rk.evaluate(run, data=regdb.with_split(2))


def test_held_out_people_are_scored_only_by_runs_that_left_them_out(smoke_sysu, lpgat, train_one):
    held_out = smoke_sysu.held_out()
    assert rk.evaluate(train_one(rk.presets.lpgat(held_out, "smoke"))).data.tolist() == ["generated-sysu-held-out"]
    with pytest.raises(rk.ReidkitError, match="test people"):
        rk.evaluate(train_one(lpgat), data=held_out)


def test_all_four_protocols_embed_each_image_once(lpgat, smoke_sysu, train_one, monkeypatch):
    pixels, counts = rk.data.pixels, []
    monkeypatch.setattr(rk.data, "pixels", lambda images, size: counts.append(len(images)) or pixels(images, size))
    scores = rk.evaluate(run := train_one(lpgat))
    assert len(scores) == 4 and set(scores.draw) == {"community"} and rk.evaluate(run).equals(scores)
    assert counts == [len(smoke_sysu.train), len(smoke_sysu.test)]


def test_test_switches_reuse_the_run_change_the_score_and_are_marked(lpgat, train_one):
    rows = {"plain": lpgat, "flip": lpgat.vary(flip_test=True), "rerank": lpgat.vary(rerank=True)}
    scores = rk.evaluate(rk.train(rows), "all-single")
    assert scores.run.nunique() == 1 and scores.mAP.nunique() == 3
    assert scores.switches.tolist() == ["", "flip averaging", "re-ranking"]


def test_flip_averaging_gives_an_image_and_its_mirror_one_feature(lpgat, smoke_sysu, train_one):
    run, pixels = train_one(lpgat), rk.data.pixels(smoke_sysu.test, (96, 48))[:3]
    plain, mirrored = (
        embedding.embed_pixels(rk.runs.load_network(run), p, np.zeros(3, bool), flip=True)
        for p in (pixels, pixels[:, :, ::-1])
    )
    np.testing.assert_allclose(plain, mirrored, atol=1e-6)


def test_wrong_or_incomplete_weights_are_errors(lpgat, train_one, tmp_path):
    with pytest.raises(rk.ReidkitError, match="no weights file"):
        train_one(lpgat.vary(weights=tmp_path / "mistyped.safetensors"))
    save_file({"conv1.weight": torch.zeros(8, 3, 7, 7)}, tmp_path / "few.safetensors")
    with pytest.raises(rk.ReidkitError, match="Missing key"):
        train_one(lpgat.vary(weights=tmp_path / "few.safetensors"))


def test_the_official_draw_never_falls_back(lpgat, train_one):
    with pytest.raises(rk.ReidkitError, match="permutation"):
        rk.evaluate(train_one(lpgat), draw="official")


def test_training_pictures_are_recognised_under_any_names(agw, smoke_sysu, train_one, tmp_path):
    train = smoke_sysu.train
    columns = {"path": [train.root / path for path in train.paths], "person": [f"site-{n}" for n in train.person]}
    columns |= {"camera": train.camera, "modality": np.where(train.infrared, "ir", "rgb"), "split": "test"}
    pd.DataFrame(columns).to_csv(tmp_path / "renamed.csv", index=False)
    run = train_one(agw)
    for same in (run, rk.open_run(run.key)):
        with pytest.raises(rk.ReidkitError, match=f"trained on {len(train)} of the test images"):
            rk.evaluate(same, data=rk.load_data(tmp_path / "renamed.csv"))


def test_only_true_repeats_share_an_experiment(agw, outputs):
    rows = {"a": agw, "seed": agw.vary(seed=1, precision="float32"), "other": agw.vary(seed=1, rate=0.02)}
    scores = rk.evaluate(rk.train(rows), "all-single")
    assert scores.experiment[0] == scores.experiment[1] != scores.experiment[2]
    assert scores.rate.tolist() == [0.01, 0.01, 0.02] and scores.switches.tolist() == ["", "", "rate=0.02"]
