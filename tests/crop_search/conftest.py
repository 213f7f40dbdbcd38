import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

import reidkit as rk


@pytest.fixture(scope="session")
def run():
    """Stored in the session's outputs folder, where its key finds it."""
    return rk.train(rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke"))["lpgat"][0]


@pytest.fixture(scope="session")
def crop():
    """Writes a picture of coloured blocks, the same one for the same seed."""

    def write(path, seed=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        blocks = np.random.default_rng(seed).integers(0, 256, (4, 2, 3), np.uint8)
        Image.fromarray(blocks).resize((32, 64), Image.Resampling.NEAREST).save(path, "PNG")
        return path

    return write


@pytest.fixture
def folders(tmp_path, crop):
    """query/ holds q0.png and q1.png, which are copies of g0.png and g1.png among the five in gallery/."""
    for number in range(5):
        crop(tmp_path / "gallery" / f"g{number}.png", number)
    (tmp_path / "query").mkdir()
    for number in range(2):
        shutil.copy(tmp_path / "gallery" / f"g{number}.png", tmp_path / "query" / f"q{number}.png")
    return tmp_path


@pytest.fixture
def search(run, folders):
    folder_of = {name: folders / name for name in ("query", "gallery", "out")}
    return partial(rk.search, run=run, **folder_of, query_modality="visible", gallery_modality="visible", top=2)


@pytest.fixture
def no_embedding(monkeypatch):
    monkeypatch.setattr("reidkit.workbench.crop_search.pipeline.load_network", lambda _: pytest.fail("embedding began"))
