import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torch import nn

import reidkit as rk
from reidkit.workbench.cli import main
from reidkit.workbench.exchange import exporting
from reidkit.workbench.exchange.model_card import model_card

BATCHES = ([0], [1], [0] * 6, [1] * 7, [1, 0, 0, 1, 1, 1, 0, 1, 0])


class Gate(nn.Module):
    """As people write them: with `len` and `view`."""

    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Linear(channels, channels)

    def forward(self, maps):
        return maps * self.gate(maps.mean((2, 3))).sigmoid().view(len(maps), -1, 1, 1)


class Plain(nn.Module):
    def __init__(self, habit=""):
        super().__init__()
        self.visible, self.infrared, self.habit = nn.Conv2d(3, 2, 16, 16), nn.Conv2d(3, 2, 16, 16), habit

    def forward(self, visible, infrared):
        if self.habit == "needs its size" and len(visible) == len(infrared):
            visible, infrared = torch.stack([visible, infrared])
        pooled = torch.cat([self.visible(visible), self.infrared(infrared)]).flatten(1)
        if self.habit == "mixes images":
            pooled = pooled + pooled.roll(1, 0)
        if self.habit == "branches" and pooled.sum() > 1e9:
            pooled = -pooled
        return rk.Features(pooled, pooled=pooled)


def plain(data, habit=""):
    return rk.presets.agw(data, "smoke").without("identity").with_network(Plain, habit=habit).vary(epochs=0)


def loaded(path):
    if path.suffix == ".pt2":
        return exporting.on_arrays(torch.export.load(path).module())
    session = onnxruntime.InferenceSession(path)
    return lambda images, infrared: session.run(["features"], {"images": images, "infrared": infrared})[0]


def assert_equals_embed(path, run, pixels):
    model = loaded(path)
    for batch in BATCHES:
        images, infrared = pixels[: len(batch)], np.array(batch, bool)
        expected = rk.embed(run, images, modality=np.where(infrared, "infrared", "visible"))
        np.testing.assert_allclose(model(images, infrared), expected, atol=2e-5)


@pytest.fixture
def pixels(smoke_sysu):
    return rk.data.pixels(smoke_sysu.test[~smoke_sysu.test.infrared][::9][:9], (96, 48))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(rk.presets.__all__) - {"agw"}))  # whose network is CAJ's
def test_every_preset_with_a_module_equals_embed_in_any_batch(name, smoke_sysu, train_one, pixels, tmp_path):
    """ONNX is converted from the same program, and takes twice as long, so two presets stand for it."""
    experiment = getattr(rk.presets, name)(smoke_sysu, "smoke").vary(flip_test=name == "caj")
    run = train_one(experiment.with_module("own", Gate, after="stem") if name == "lpgat" else experiment)
    path = rk.export(run, tmp_path / ("model.onnx" if name in ("caj", "lpgat") else "model.pt2"))
    assert_equals_embed(path, run, rk.data.as_pixels(pixels, run.image_size))
    assert "both modalities' streams" not in path.with_name(f"{path.name}.md").read_text()
    assert os.fsencode(os.path.dirname(rk.__file__)) not in path.read_bytes()  # noqa: PTH120


@pytest.mark.slow
def test_the_cards_own_code_gives_embed_without_reidkit(smoke_sysu, train_one, tmp_path):
    train, test = (replace(images, simulated=True, pool=None) for images in (smoke_sysu.train, smoke_sysu.test))
    run = train_one(plain(replace(smoke_sysu, all_splits={1: (train, test)})).vary(flip_test=True))
    rk.data.read_image(test.root / test.paths[~test.infrared][0]).resize((37, 111)).save(tmp_path / "crop.jpg")
    expected = rk.embed(run, tmp_path / "crop.jpg", modality="infrared")
    card = rk.export(run, tmp_path / "it's.pt2").with_suffix(".pt2.md").read_text()
    assert all(words in card for words in (run.key, "96 high by 48 wide", "mirror", "red channel", "not photographed"))
    code = re.search("```python\n(.*?)```", card, re.DOTALL)[1].replace("[False]", "[True]")
    script = f"import sys\nsys.modules['reidkit'] = None\n{code}\nnp.save('features.npy', features)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "did not appear" not in done.stderr, done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "features.npy"), expected, atol=1e-5)


def test_the_card_reads_thermal_and_transparent_crops_as_reidkit_does(smoke_sysu, train_one, tmp_path):
    run = train_one(plain(smoke_sysu))
    card = model_card(run, tmp_path / "model.onnx", 1, 0, False)
    names = {}
    exec(re.search("```python\n(.*?)\npaths = ", card, re.DOTALL)[1], names)
    values = np.random.default_rng(0).integers(7000, 7400, (40, 20))
    Image.fromarray(np.pad(values, 3).astype("u2")).save(tmp_path / "padded.png")
    Image.fromarray(values.astype("f4")).save(tmp_path / "turned.tif", tiffinfo={274: 6})
    Image.fromarray(values.astype("u1").reshape(20, 10, 4)).save(tmp_path / "clear.png")
    for name in ("padded.png", "turned.tif", "clear.png"):
        assert np.array_equal(names["read_crop"](tmp_path / name), rk.data.prepare(tmp_path / name, run.image_size))
    Image.fromarray(values.astype("u2")).save(tmp_path / "key.png", transparency=7001)
    with pytest.raises(ValueError, match="may misread"):
        names["read_crop"](tmp_path / "key.png")


@pytest.mark.parametrize("habit", ["", "needs its size"])
@pytest.mark.parametrize("suffix", [".pt2", pytest.param(".onnx", marks=pytest.mark.slow)])
def test_a_file_refuses_wrong_inputs_and_takes_no_images(smoke_sysu, train_one, pixels, tmp_path, suffix, habit):
    path = rk.export(train_one(plain(smoke_sysu, habit)), tmp_path / f"model{suffix}")
    model, flags = loaded(path), np.zeros(len(pixels), bool)
    assert model(pixels[:0], flags[:0]).shape == (0, model(pixels, flags).shape[1])
    for wrong in [
        (pixels / np.float32(255), flags),
        (pixels, flags.astype(np.int64)),
        (pixels, flags[:1]),
        (pixels[:1], flags),
        (pixels[:, 2:], flags),
    ]:
        with pytest.raises(Exception, match=r"(?i)mismatch|guard|expected|invalid|concat|reshape"):
            model(*wrong)
    if suffix == ".pt2":
        assert not [node for node in torch.export.load(path).graph.nodes if node.kwargs.get("device")]


def test_a_network_that_reads_its_streams_size_is_exported_the_slower_way(smoke_sysu, train_one, pixels, tmp_path):
    run = train_one(plain(smoke_sysu, "needs its size"))
    assert_equals_embed(rk.export(run, tmp_path / "model.pt2"), run, pixels)
    assert "both modalities' streams" in (tmp_path / "model.pt2.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("habit", "why"), [("mixes images", "differ from rk.embed"), ("branches", "data-dependent")])
def test_an_export_that_would_differ_is_refused_and_replaces_nothing(
    smoke_sysu, train_one, tmp_path, habit, why, capfd
):
    (path := tmp_path / "model.pt2").write_text("earlier")
    with pytest.raises(rk.ReidkitError, match=f"^Run .* cannot be exported.*{why}.*$"):
        rk.export(train_one(plain(smoke_sysu, habit)), path)
    assert path.read_text() == "earlier" and not list(tmp_path.glob("*.md")) and capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_the_command(agw, train_one, pixels, tmp_path):
    run = train_one(agw.vary(flip_test=True, epochs=0))
    for message, arguments in {"ends in .pt2": ["m.pth"], "Did you mean 'it'": ["m.pt2", "--label", "its"]}.items():
        with pytest.raises(SystemExit, match=message):
            main(["export", run.key, *arguments])
    main(["export", run.key[:6], str(tmp_path / "new" / "model.pt2"), "--label", "it"])
    assert_equals_embed(tmp_path / "new" / "model.pt2", run, pixels)
