"""Copies are found by their pixels, in whichever roles would inflate a score."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from reidkit.errors import ReidkitError
from reidkit.workbench.data import SETS, Images, check, digest, load_data, picture_digests


def images_of(root, *names):
    zeros = np.zeros(len(names), int)
    return Images(np.array(names), zeros, zeros, zeros > 0, zeros > 0, root)


def copy_picture(images, row, onto, onto_row):
    """In another format, whatever the name says, so that no byte is shared."""
    with Image.open(images.root / images.paths[row]) as picture:
        picture.save(onto.root / onto.paths[onto_row], "PNG")


def test_a_picture_s_digest_follows_its_pixels_alone(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (8, 4), np.uint8)
    (notes := PngImagePlugin.PngInfo()).add_text("Author", "someone")
    Image.fromarray(values).save(tmp_path / "a.png")
    Image.fromarray(values).save(tmp_path / "noted.png", pnginfo=notes)
    Image.fromarray(values).convert("RGB").save(tmp_path / "colour.bmp")
    Image.fromarray(values.reshape(4, 8)).save(tmp_path / "wide.png")
    Image.fromarray(values ^ 1).save(tmp_path / "other.png")
    digests = picture_digests(images_of(tmp_path, "a.png", "noted.png", "colour.bmp", "wide.png", "other.png"))
    assert (len(set(digests[:3])), len(set(digests))) == (1, 3)


@pytest.mark.parametrize("padding", [0, 3])
def test_a_set_s_digest_is_that_of_its_files_unless_a_fill_was_left_out(tmp_path, padding):
    Image.fromarray(np.pad(np.arange(7000, 7200, dtype="u2").reshape(20, 10), padding)).save(tmp_path / "a.png")
    of_files = json.dumps([[hashlib.sha256((tmp_path / "a.png").read_bytes()).hexdigest()], [0], [False], False])
    assert (digest(images_of(tmp_path, "a.png")) == hashlib.sha256(of_files.encode()).hexdigest()) == (not padding)


@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market"])
def test_a_training_picture_among_the_test_images(tree, name):
    data = load_data(name, root := tree(name))
    copy_picture(data.train, 0, data.test, 3)
    with pytest.raises(ReidkitError, match=f"both training and testing.*{data.test.paths[3]} = {data.train.paths[0]}"):
        load_data(name, root)


@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market", "partial-ilids"])
def test_a_query_among_its_true_matches(tree, name):
    test = load_data(name, root := tree(name)).test
    is_query = test.is_query | test.infrared
    query = np.flatnonzero(is_query)[-1]
    match = np.flatnonzero(~is_query & (test.person == test.person[query]) & (test.camera != test.camera[query]))[0]
    copy_picture(test, query, test, match)
    with pytest.raises(ReidkitError, match="1 picture is both a query and its own true match"):
        load_data(name, root)


def test_copies_that_inflate_nothing_pass(tree):
    data = load_data("market", root := tree("market"))
    test = data.test
    pairs = (test.person[:, None] == test.person) & (test.camera[:, None] == test.camera)
    query, same_camera = np.argwhere(pairs & test.is_query[:, None] & ~test.is_query)[0]
    copy_picture(test, query, test, same_camera)
    copy_picture(data.train, 0, data.train, -1)
    findings = check("market", root)
    assert findings.problems == findings.notes == []


def test_holding_people_out_finds_copies_that_training_alone_could_ignore(tree):
    train = load_data("sysu", root := tree("sysu")).train
    copy_picture(train, 0, train, np.flatnonzero(train.person == train.people[1])[0])
    data = load_data("sysu", root)
    with pytest.raises(ReidkitError, match="in both training and testing"):
        data.held_out()


def test_a_real_benchmark_may_have_a_few_copies_of_its_own(tree, monkeypatch):
    data = load_data("sysu", root := tree("sysu"))
    (root / "generated.json").unlink()
    monkeypatch.setitem(SETS, "sysu", replace(SETS["sysu"], counts={"test images": len(data.test)}))
    copy_picture(data.train, 0, data.test, 0)
    with pytest.warns(UserWarning, match="1 picture is in both .* may be the benchmark's own"):
        assert len(load_data("sysu", root).test) == len(data.test)
    for row in range(len(data.test) // 10):
        shutil.copy(root / data.train.paths[row], root / data.test.paths[row])
    with pytest.raises(ReidkitError, match="pictures are in both training and testing"):
        load_data("sysu", root)
