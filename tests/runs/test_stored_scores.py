import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageFile

import reidkit as rk
from reidkit.workbench.data.decoding import strictly
from reidkit.workbench.fingerprint import libraries
from reidkit.workbench.identity.key import embedding_code, loop_code
from reidkit.workbench.runs import stored_scores
from reidkit.workbench.scoring import draws, protocols

QUIET = {"progress": False}


class Stripes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(12, 8)

    def forward(self, visible, infrared):
        pooled = self.mix(torch.nn.functional.adaptive_avg_pool2d(torch.cat([visible, infrared]), 2).flatten(1))
        return rk.Features(pooled, pooled=pooled)


def own(data):
    return rk.presets.agw(data, "smoke").without("identity").with_network(Stripes).vary(epochs=1)


@pytest.fixture(scope="module")
def first_machine(tmp_path_factory, smoke_sysu):
    folder, mine = tmp_path_factory.mktemp("first") / "outputs", own(smoke_sysu)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REIDKIT_OUTPUTS", str(folder))
        rows = {"Mine": mine, "Mirror": mine.vary(flip_test=True), "Faster": mine.vary(rate=0.05)}
        runs = rk.train(rk.repeat(rows, [0, 1]), **QUIET)
        return folder, runs["Mine"][0].key, rk.evaluate(runs)


@pytest.fixture
def copied(first_machine, outputs):
    """The first run's key and every row's scores, with a copy of their outputs folder."""
    shutil.copytree(first_machine[0], outputs, ignore=shutil.ignore_patterns("features"))
    return first_machine[1:]


def test_the_outputs_folder_alone_redraws_tables_and_curves(copied, monkeypatch, tmp_path):
    key, scores = copied
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "no cache"))
    monkeypatch.setattr(Image, "open", None)
    rows = rk.runs.stored_rows()
    order = ["label", "seed", "protocol"]
    again = rk.evaluate(rows)
    pd.testing.assert_frame_equal(*(frame.sort_values(order, ignore_index=True) for frame in (again, scores)))
    assert list(rows) == ["Mine", "Mirror", "Faster"] and rk.compare(again).to_csv() == rk.compare(scores).to_csv()
    assert rk.report.plots.loss_curves(rows).axes and not (tmp_path / "no cache").exists()
    by_key, expected = (
        rk.evaluate(rk.open_run(key), "all-single"),
        scores.query("run == @key and protocol == 'all-single'"),
    )
    assert by_key.label.tolist() == ["Mine", "Mirror"] and by_key.mAP.tolist() == expected.mAP.tolist()
    assert by_key.mAP.nunique() == 2 and by_key.flip_test.tolist() == [False, True]
    assert rk.evaluate({"Renamed": rk.open_run(key)}, "all-single").mAP.tolist() == [by_key.mAP[0]]
    assert "Mine; Mirror" in set(rk.list_runs().labels) and not rk.runs.stored_rows(scale="demo")
    with pytest.raises(rk.ReidkitError, match="Did you mean 'Mirror'"):
        rk.runs.stored_rows("Miror")


def test_training_alone_stores_the_label_and_the_scores(smoke_sysu, train_one):
    run = train_one(own(smoke_sysu))
    stored = rk.evaluate(rk.open_run(run.key))
    shutil.rmtree(run.folder / "scores")
    pd.testing.assert_frame_equal(stored, rk.evaluate({"it": run}))


@pytest.mark.parametrize("asked", [{"draw": "official"}, {"protocols": "standard"}, {"data": "regdb"}])
def test_no_stored_score_stands_for_another(copied, asked):
    with pytest.raises(rk.ReidkitError, match="no stored scores"):
        rk.evaluate(rk.open_run(copied[0]), **asked)


def nothing_removed(_protocol, queries, gallery):
    return np.zeros((len(queries), len(gallery)), bool)


@pytest.mark.parametrize("change", [(draws, "TRIALS", 3), (protocols.Protocol, "removed", nothing_removed)])
def test_scores_follow_the_scoring_code(copied, smoke_sysu, monkeypatch, change):
    key, scores = copied
    monkeypatch.setattr(*change)
    with pytest.raises(rk.ReidkitError, match="out of date: the code changed"):
        rk.evaluate(rk.open_run(key))
    again = rk.evaluate({"Mine": rk.open_run(key, Stripes)}, data=smoke_sysu)
    assert again.mAP[0] != scores.mAP[0] and rk.evaluate({"Mine": rk.open_run(key)}).equals(again)


def test_scores_do_not_follow_the_versions_of_libraries(monkeypatch):
    before = stored_scores.scoring_code()
    monkeypatch.setattr(libraries, "version", lambda _: "99")
    libraries.with_version.cache_clear()
    try:
        assert stored_scores.scoring_code() == before
    finally:
        libraries.with_version.cache_clear()


@pytest.mark.parametrize("column", ["paths", "camera"])
def test_scores_follow_the_test_images(copied, smoke_sysu, column):
    key, scores = copied
    test = smoke_sysu.test
    changed = replace(test, pool=None, **{column: np.roll(getattr(test, column), 3)})
    data = replace(smoke_sysu, all_splits={1: (smoke_sysu.train, changed)})
    again = rk.evaluate({"Mine": rk.open_run(key, Stripes)}, "all-single", data=data)
    assert again.mAP[0] != scores.mAP[0]
    assert rk.evaluate({"Mine": rk.open_run(key)}).equals(again)  # and none of the earlier images' is left


def test_an_edited_or_misplaced_score_is_named_and_then_mended(copied, smoke_sysu, outputs):
    key, scores = copied
    theirs = outputs / "runs" / scores.run.iloc[-1] / "scores"
    files = sorted((outputs / "runs" / key / "scores").iterdir())
    note = json.loads(files[0].read_text())
    note["scores"]["mAP"] += 1
    shared = next(file for file in files if (theirs / file.name).exists())
    for file, content in [(files[0], json.dumps(note)), (files[1], "{"), (shared, (theirs / shared.name).read_text())]:
        file.write_text(content)
        with pytest.raises(rk.ReidkitError, match=f"{file.name} is damaged"):
            rk.evaluate(rk.open_run(key))
        rk.evaluate(rk.open_run(key, Stripes).rows, data=smoke_sysu)
        assert rk.evaluate(rk.open_run(key)).mAP.tolist() == scores[scores.run == key].mAP.tolist()


def test_scores_open_from_a_few_files(copied, outputs):
    key, scores = copied
    for path in outputs.glob("runs/*/*.*"):
        if path.name != "run.json":
            path.unlink()
    assert sorted(rk.evaluate(rk.runs.stored_rows()).mAP) == sorted(scores.mAP)
    assert set(rk.list_runs().state) == {"scores only"}
    run = rk.open_run(key, Stripes)
    for needs_a_file in (run.weights, run.network, lambda: run.history, lambda: run.training_pictures):
        with pytest.raises(rk.ReidkitError, match="is missing"):
            needs_a_file()


def test_weights_are_read_once_for_scoring_and_never_for_a_list_or_stored_scores(copied, smoke_sysu, monkeypatch):
    opened = []
    path_open = Path.open
    monkeypatch.setattr(Path, "open", lambda path, *a, **k: opened.append(path.name) or path_open(path, *a, **k))
    rk.list_runs()
    rk.evaluate(copied[0])
    assert "run.json" in opened and "weights.safetensors" not in opened
    rk.evaluate(rk.open_run(copied[0], Stripes).rows, data=[smoke_sysu, smoke_sysu])
    assert opened.count("weights.safetensors") == 1


def test_runs_are_accepted_as_keys_lists_and_dicts(copied):
    key = copied[0]
    expected = rk.evaluate(rk.open_run(key))
    assert rk.evaluate(key[:6]).equals(expected) and rk.evaluate([key]).equals(expected)
    assert rk.evaluate({"Mine": [key]}).equals(expected[expected.label == "Mine"])
    for wrong in (3, [], {"Mine": None}, "", "../runs"):
        with pytest.raises(rk.ReidkitError):
            rk.evaluate(wrong)


class SparseInTests(torch.nn.Module):
    def forward(self, maps):
        return maps if self.training else maps.clamp(min=float(os.environ["FLOOR"]))


def test_stored_scores_and_features_are_checked_like_new_ones(agw, smoke_sysu, train_one, monkeypatch):
    monkeypatch.setenv("FLOOR", "0")
    run = train_one(agw.with_module("sparse", SparseInTests, after="stage4").vary(epochs=0))
    assert len(list(run.folder.glob("scores/*"))) == 4 and list(run.folder.glob("features/*"))
    monkeypatch.setenv("FLOOR", "0.5")
    for use in (rk.evaluate, lambda run: rk.embed(run, smoke_sysu.test)):
        with pytest.raises(rk.ReidkitError, match="no longer gives the features"):
            use(run)


def test_training_again_completes_what_a_kill_left_undone(copied, smoke_sysu, outputs):
    key, scores = copied
    folder = outputs / "runs" / key
    for path in sorted(folder.glob("scores/*"))[1:]:
        path.unlink()
    (folder / "resume.pt").write_text("left behind")
    rk.train({"Mine": own(smoke_sysu), "Mirror": own(smoke_sysu).vary(flip_test=True)})
    assert rk.evaluate(key).mAP.tolist() == scores[scores.run == key].mAP.tolist()
    assert not (folder / "resume.pt").exists()


def test_stored_rows_are_what_training_last_returned(copied, smoke_sysu):
    def found(label):
        return [(run.seed, run.record["values"]["rate"]) for run in rk.runs.stored_rows(label)[label]]

    mine = own(smoke_sysu)
    rk.train({"Mine": mine.vary(rate=0.05)})
    assert found("Mine") == [(0, 0.05)]
    rk.train({"Mine": mine.vary(rate=0.05, seed=1)})  # as another machine might
    assert found("Mine") == [(0, 0.05), (1, 0.05)]
    (run,) = rk.train({"Mine": mine})["Mine"]  # seed 1 was returned with it before, but not now
    assert found("Mine") == [(0, 0.01)]
    assert list(rk.runs.stored_rows()) == ["Mine", "Mirror", "Faster"]
    for note in run.folder.glob("rows/*"):
        note.write_text("{")
    assert found("Faster") == [(0, 0.05), (1, 0.05)]
    with pytest.raises(rk.ReidkitError, match="is damaged"):
        found("Mine")


def pull(features):
    return float(os.environ["PULL"]) * features.pooled.std(0).mean()


def test_merged_folders_pool_only_runs_that_behaved_alike(smoke_sysu, outputs, monkeypatch):
    mine = own(smoke_sysu).with_loss("pull", pull)
    for seed, strength in enumerate(["1", "-5", "1"]):
        monkeypatch.setenv("PULL", strength)
        monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs.with_name(f"machine {seed}")))
        rk.train({"Mine": mine.vary(seed=seed)})
        shutil.copytree(outputs.with_name(f"machine {seed}"), outputs, dirs_exist_ok=True)
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs))
    first, other, third = (rk.evaluate(run).experiment[0] for run in rk.runs.stored_rows()["Mine"])
    assert first == third != other
    runs = rk.train(rk.repeat({"Mine": mine}, [0, 1, 2]))["Mine"]
    assert all(run.history.pull[0] > 0 for run in runs) and rk.evaluate(runs).experiment.nunique() == 1
    assert len(rk.list_runs()) == 4


def test_other_camera_labels_make_another_run_if_own_code_could_read_them(copied, smoke_sysu, key_of):
    train = replace(smoke_sysu.train, camera=np.roll(smoke_sysu.train.camera, 1))
    relabelled = replace(smoke_sysu, all_splits={1: (train, smoke_sysu.test)})
    assert key_of(own(smoke_sysu)) == copied[0] != key_of(own(relabelled))
    assert key_of(rk.presets.agw(smoke_sysu, "smoke")) == key_of(rk.presets.agw(relabelled, "smoke"))


def test_writers_at_once_lose_nothing(smoke_sysu, train_one):
    run = train_one(own(smoke_sysu))
    shutil.rmtree(run.folder / "scores")
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda name: rk.evaluate({name: run}, name).mAP[0], smoke_sysu.protocols))
    assert set(run.rows) == {"it", *smoke_sysu.protocols} and rk.evaluate(run.rows["it"]).mAP.tolist() == found


@pytest.mark.parametrize("lenient", [False, True])
def test_keys_and_scores_stay_current_while_an_image_is_being_read(lenient, smoke_sysu, monkeypatch):
    def digests():
        return stored_scores.scoring_code(), embedding_code().digest, loop_code(own(smoke_sysu)).digest

    before = digests()
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    with strictly("another thread's image"):
        assert digests() == before


def test_one_model_on_every_split_of_another_set_and_on_several_sets(copied, smoke_sysu):
    key, regdb = copied[0], rk.load_data("regdb", scale="smoke")
    run, stored = {"Mine": rk.open_run(key, Stripes)}, {"Mine": rk.open_run(key)}
    scores = rk.evaluate(run, ["all-single", "visible-to-infrared"], data=[smoke_sysu, regdb], splits="all")
    assert scores.split.tolist() == [1, *range(1, 11)] and set(scores.train_split) == {1}
    third = rk.score(
        rk.embed(run["Mine"], regdb.with_split(3).test), regdb.with_split(3).test.paths, "regdb", "visible-to-infrared"
    )
    assert scores.mAP[3] == third["mAP"] != scores.mAP[2]
    assert rk.evaluate(stored, data=regdb.label).mAP.tolist() == scores.mAP[1:].tolist()
    assert rk.evaluate(stored, data=regdb.label, splits=[3]).mAP.tolist() == [third["mAP"]]
    assert set(rk.evaluate(stored).data) == {smoke_sysu.label}
    for wrong in ({"splits": [11]}, {"splits": "every"}, {"splits": []}, {"protocols": ["visible-to-infrared", "x"]}):
        with pytest.raises(rk.ReidkitError):
            rk.evaluate(run, data=[regdb, regdb.with_split(2)], **wrong)
    with pytest.raises(rk.ReidkitError, match="Expected data="):
        rk.evaluate(run, data=[regdb, 3])
