from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import reidkit as rk


class Shaped(nn.Module):
    def __init__(self, grid=(2, 2), activation=torch.relu, powers={1: 1.0}):  # noqa: B006
        super().__init__()
        self.body, self.activation, self.power = nn.Conv2d(3, 4, 8, 8), activation, powers[1]
        self.grid = grid if isinstance(grid, tuple) else None

    def forward(self, visible, infrared):
        maps = self.activation(self.body(torch.cat([visible, -infrared]))) * self.power
        pooled = nn.functional.adaptive_avg_pool2d(maps, self.grid).flatten(1)
        return rk.Features(pooled, pooled=pooled)


class Shift(nn.Module):
    def __init__(self, channels, size=1.0):
        super().__init__()
        self.shift, self.size = nn.Parameter(torch.rand(channels, 1, 1)), size

    def forward(self, maps):
        return maps + self.size * self.shift


def shaped(data, **options):
    return rk.presets.agw(data, "smoke").without("identity").with_network(Shaped, **options).vary(epochs=0)


def test_every_form_of_an_image_gives_its_sets_features(smoke_sysu, train_one, tmp_path, monkeypatch):
    monkeypatch.setattr(rk.runs.embedding, "CHUNK", 4)  # so that these few span chunks
    run, test = train_one(shaped(smoke_sysu).vary(flip_test=True)), smoke_sysu.test
    rows = np.concatenate([np.flatnonzero(test.infrared)[:3], np.flatnonzero(~test.infrared)[:3]])[[0, 3, 1, 2, 4, 5]]
    expected, paths = rk.embed(run, test)[rows], [test.root / path for path in test.paths[rows]]
    modality = np.where(test.infrared[rows], "infrared", "visible")
    (tmp_path / "crops").mkdir()
    for number, path in enumerate(paths):
        rk.data.read_image(path).save(tmp_path / "crops" / f"{number}.png")
    pixels = rk.data.pixels(test[rows], run.image_size)
    for images in (paths, tmp_path / "crops", map(Image.open, paths), pixels):
        np.testing.assert_allclose(rk.embed([run], images, modality=modality), expected, atol=1e-5)
    np.testing.assert_allclose(rk.embed(run, str(paths[0]), modality="thermal"), expected[:1], atol=1e-5)
    with torch.no_grad():
        np.testing.assert_allclose(run.network()(pixels, test.infrared[rows]), expected, atol=1e-5)
    for message, (images, how) in {
        "Say what the images are": (paths, None),
        "each of the 6 images. Found 5": (paths, modality[:5]),
        "each of the 5 images. Found 6": (paths[:5], modality),
        "Did you mean 'visible'": (paths, "visibel"),
        "at least one image": ([], "visible"),
        "uint8": (pixels / 255, "visible"),
        "whole set": (smoke_sysu, None),
        "their own modalities": (test, "visible"),
    }.items():
        with pytest.raises(rk.ReidkitError, match=message):
            rk.embed(run, images, modality=how)
    for wrong in [(pixels / 255, test.infrared[rows]), (pixels, test.infrared[rows] * 1), (pixels, [True])]:
        with pytest.raises(rk.ReidkitError, match="uint8 images"):
            run.network()(*wrong)


def test_a_run_on_simulated_infrared_reads_the_red_channel(smoke_sysu, train_one):
    train, test = (replace(images, simulated=True, pool=None) for images in (smoke_sysu.train, smoke_sysu.test))
    run = train_one(shaped(replace(smoke_sysu, all_splits={1: (train, test)})))
    colour = replace(test[np.flatnonzero(~test.infrared)[:2]], infrared=np.array([True, False]))
    expected, pixels = rk.embed(run, colour), rk.data.pixels(replace(colour, simulated=False), run.image_size)
    assert (pixels[0, ..., 0] != pixels[0, ..., 1]).any()
    np.testing.assert_allclose(rk.embed(run, replace(colour, simulated=False)), expected, atol=1e-6)
    np.testing.assert_allclose(rk.embed(run, pixels, modality=["infrared", "visible"]), expected, atol=1e-6)
    np.testing.assert_allclose(run.network()(pixels, colour.infrared).detach(), expected, atol=1e-6)


def test_a_run_of_one_modality_needs_none_named_and_refuses_the_other(train_one):
    market = rk.load_data("market", scale="smoke")
    run, path = train_one(shaped(market)), market.test.root / market.test.paths[0]
    np.testing.assert_allclose(rk.embed(run, path), rk.embed(run, market.test[:1]), atol=1e-6)
    with pytest.raises(rk.ReidkitError, match="never seen infrared"):
        rk.embed(run, path, modality="infrared")


def test_own_networks_and_modules_open_by_key_as_classes_or_instances(smoke_sysu, train_one):
    pixels, mine = rk.data.pixels(smoke_sysu.test[:2], (96, 48)), shaped(smoke_sysu, grid=(3, 1))
    embed = partial(rk.embed, images=pixels, modality="visible")
    run = train_one(mine.with_module("shift", Shift, after="body", size=2.0).with_module("act", nn.Tanh, after="body"))
    for network, shift in [(Shaped, Shift), (Shaped(grid=(3, 1)), Shift(4, 2.0))]:
        np.testing.assert_array_equal(embed(rk.open_run(run.key, network=network, shift=shift)), embed(run))
    for message, classes in {
        "shift=Shift": {"network": Shaped},
        "Did you mean 'shift'": {"network": Shaped, "shfit": Shift},
        "no longer gives the features": {"network": Shaped, "shift": Shift(4)},
        "do not fit": {"network": Shaped, "shift": Shift(1)},
        "Expected a torch module": {"network": "Shaped", "shift": Shift},
    }.items():
        with pytest.raises(rk.ReidkitError, match=message):
            embed(rk.open_run(run.key, **classes))
    layers = lambda: nn.Sequential(nn.Conv2d(4, 4, 1), nn.Tanh())  # noqa: E731
    run = train_one(mine.with_module("more", layers(), after="body"))
    np.testing.assert_array_equal(embed(rk.open_run(run.key, Shaped, more=layers())), embed(run))


@pytest.mark.parametrize("options", [{"activation": torch.tanh}, {"activation": nn.GELU()}, {"powers": {1: 2.0}}])
def test_an_option_that_the_record_cannot_hold_is_asked_for(smoke_sysu, train_one, options):
    run, images = train_one(shaped(smoke_sysu, **options)), smoke_sysu.test[:2]
    with pytest.raises(rk.ReidkitError, match=r"functools\.partial"):
        rk.embed(rk.open_run(run.key, Shaped), images)
    np.testing.assert_array_equal(
        rk.embed(rk.open_run(run.key, partial(Shaped, **options)), images), rk.embed(run, images)
    )


class Mixing(nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.habit = habit

    def forward(self, maps):
        if self.habit == "only in training" and not self.training:
            return maps
        if self.habit == "batch statistics":
            return nn.functional.batch_norm(maps, None, None, training=True)
        if self.habit == "earlier rows":
            return maps.cumsum(0)
        return maps + maps.mean(0)


@pytest.mark.parametrize("habit", ["mean", "batch statistics", "earlier rows"])
def test_a_network_that_mixes_its_batch_is_refused_by_every_route(smoke_sysu, train_one, tmp_path, habit):
    run = train_one(shaped(smoke_sysu).with_module("mix", Mixing, after="body", habit=habit))
    folder = smoke_sysu.test.root / "cam1"
    modalities = {"query_modality": "visible", "gallery_modality": "visible"}
    for use in (
        partial(rk.evaluate, run),
        partial(rk.embed, run, smoke_sysu.test),
        partial(rk.embed, run, folder, modality="visible"),
        partial(rk.search, run, folder, folder, **modalities, out=tmp_path / "found"),
    ):
        with pytest.raises(rk.ReidkitError, match="different features in different batches"):
            use()


def test_monitoring_refuses_it_too_and_mixing_in_training_alone_is_allowed(smoke_sysu, train_one):
    mixing = shaped(smoke_sysu).vary(epochs=1).with_module("mix", Mixing, after="body", habit="mean")
    with pytest.raises(rk.ReidkitError, match="different features in different batches"):
        train_one(mixing, monitor_every=1)
    assert len(rk.evaluate(train_one(mixing.vary(habit="only in training"), monitor_every=1))) == 4


def own_test_set(images, folder, quality):
    """An own set that tests on these images, saved again under other names."""
    rows = ["path,person,camera,modality,split"]
    for row, path in enumerate(images.paths):
        rk.data.read_image(images.root / path).save(folder / f"{row}.jpg", quality=quality)
        rows.append(
            f"{row}.jpg,P{images.person[row]},{images.camera[row]},{'ir' if images.infrared[row] else 'rgb'},test"
        )
    (folder / "own.csv").write_text("\n".join(rows))
    return rk.load_data(folder / "own.csv")


def test_a_run_is_not_scored_on_near_copies_of_its_training_images(smoke_sysu, train_one, tmp_path):
    run = rk.open_run(train_one(shaped(smoke_sysu)).key, Shaped)
    assert len(rk.evaluate(run, data=own_test_set(smoke_sysu.test, tmp_path, 80))) == 2
    with pytest.raises(rk.ReidkitError, match=f"trained on {len(smoke_sysu.train)} of the test images, or near copies"):
        rk.evaluate(run, data=own_test_set(smoke_sysu.train, tmp_path, 80))


def test_a_network_that_is_loaded_from_a_run_keeps_what_it_has_seen(agw, smoke_sysu, train_one, tmp_path):
    first = train_one(agw)
    elsewhere = rk.presets.agw(rk.load_data("regdb", scale="smoke"), "smoke").vary(splits=[1], epochs=0)
    second = train_one(elsewhere.with_network(rk.runs.load_network(first)))
    assert [ancestor["key"] for ancestor in second.record["ancestors"]] == [first.key]
    with pytest.raises(rk.ReidkitError, match="or one that it started from, trained on"):
        rk.evaluate(second, data=own_test_set(smoke_sysu.train, tmp_path, 90))
