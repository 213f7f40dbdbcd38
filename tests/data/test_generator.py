import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench import synthetic
from reidkit.workbench.data import check, load_data
from reidkit.workbench.scoring import trials_of
from reidkit.workbench.synthetic import cameras, generated_root, write_tree
from reidkit.workbench.synthetic.cameras import Camera, photograph
from reidkit.workbench.synthetic.people import PRINTED, Material, invent_person
from reidkit.workbench.synthetic.stand_ins import WRITERS

CROWD = [invent_person("crowd", number) for number in range(1500)]


def contents(root):
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*") if file.is_file()}


def shot(person, spectrum="visible", moment="noon", night=False, **options):
    return np.asarray(photograph(person, Camera("street", spectrum, night=night), moment, **options), float)


def dressed_in(person, colour):
    return replace(person, colours=dict.fromkeys(Material, colour))


@pytest.mark.parametrize("name", WRITERS)
def test_the_real_readers_accept_every_stand_in(name):
    root = generated_root(name, "smoke")
    assert check(name, root).problems == []
    data = load_data(name, root)
    assert data.label == f"generated-{name}"
    counts = {"train_people": len(set(data.train.person)), "train_images": len(data.train)}
    counts |= {"test_people": 6, "test_images": len(data.test)}
    manifest = json.loads((root / "generated.json").read_text())
    assert manifest == {"format": 1, "name": name, "scale": "smoke", "counts": counts}
    for protocol in data.protocols:
        assert (trials_of(data, protocol).dropped() > 0) == protocol.startswith("indoor")


@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market", "occluded-duke"])
def test_the_smallest_sets_still_fill_a_batch(name):
    data = load_data(name, scale="smoke")
    assert len(set(data.held_out().train.person)) >= 10
    for person in set(data.train.person):
        for infrared in set(data.train.infrared):
            assert np.sum((data.train.person == person) & (data.train.infrared == infrared)) >= 4


def test_multi_shot_galleries_and_regdb_splits_differ():
    assert len({frozenset(rows) for rows in trials_of(load_data("sysu", scale="smoke"), "all-multi").galleries}) == 10
    regdb = load_data("regdb", scale="smoke")
    assert len({frozenset(regdb.with_split(split).test.person) for split in regdb.splits}) == 10


def test_market_has_distractors_and_junk():
    gallery = generated_root("market", "smoke") / "bounding_box_test"
    assert {"0000", "-1"} < {file.name.partition("_")[0] for file in gallery.iterdir()}


@pytest.mark.slow
def test_racing_processes_share_one_tree_with_the_same_bytes_as_ours(tmp_path):
    code = "from reidkit.workbench.synthetic import generated_root; print(generated_root('regdb', 'smoke'))"
    settings = [os.environ | {"REIDKIT_CACHE": str(tmp_path), "PYTHONHASHSEED": seed} for seed in "12"]
    racers = [subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE) for env in settings]
    (root,) = {Path(os.fsdecode(racer.communicate()[0].strip())) for racer in racers}
    assert [racer.returncode for racer in racers] == [0, 0]
    assert [folder for folder in (tmp_path / "generated").iterdir() if folder.is_dir()] == [root]
    assert contents(root) == contents(generated_root("regdb", "smoke"))


def test_an_interrupted_tree_is_never_used(tmp_path, monkeypatch):
    def fill_the_disk(tree):
        tree.shoot("Probe/999.jpg", "test", 999, tree.camera(1))
        raise OSError(28, "No space left on device")

    whole = contents(generated_root("partial-ilids", "smoke"))
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(ReidkitError, match="No space left"):
        patch.setitem(WRITERS, "partial-ilids", fill_the_disk)
        generated_root("partial-ilids", "smoke")
    assert contents(generated_root("partial-ilids", "smoke")) == whole


def test_editing_the_generator_leaves_the_cached_tree_behind(tmp_path, monkeypatch):
    before = generated_root("partial-ilids", "smoke")
    source = shutil.copytree(Path(synthetic.__file__).parent, tmp_path / "generator")
    monkeypatch.setattr(synthetic, "__file__", str(source / "__init__.py"))
    assert generated_root("partial-ilids", "smoke") == before
    (source / "prints.py").write_text("edited")
    assert generated_root("partial-ilids", "smoke") != before


@pytest.mark.parametrize(
    ("name", "scale", "message"),
    [("sysy", "smoke", "Did you mean 'sysu'"), ("sysu", "paper", "real data set"), ("sysu", "smoke", "holds files")],
)
def test_bad_requests_write_nothing(tmp_path, name, scale, message):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(ReidkitError, match=message):
        write_tree(name, tmp_path, scale)
    assert contents(tmp_path) == {Path("mine.txt"): b"keep"}


def test_sets_have_different_people():
    assert all(invent_person("sysu", number) != invent_person("market", number) for number in range(50))


@pytest.mark.parametrize("brightness", ["near_infrared", "warmth"])
def test_colour_does_not_predict_infrared_brightness(brightness):
    for material in Material:
        colours = np.array([person.colours[material] for person in CROWD])
        levels = [getattr(person, brightness)[material] for person in CROWD]
        assert np.abs(np.corrcoef(levels, colours.T)[0, 1:]).max() < 0.1, material


def test_a_print_stays_visible_in_infrared_but_may_be_reversed():
    for cloth, ink in PRINTED.items():
        visible = np.array([sum(person.colours[ink]) - sum(person.colours[cloth]) for person in CROWD])
        infrared = np.array([person.near_infrared[ink] - person.near_infrared[cloth] for person in CROWD])
        assert np.abs(infrared).min() > 0.25
        assert 0.45 < np.mean(visible * infrared > 0) < 0.55


@pytest.mark.parametrize("spectrum", ["near-infrared", "thermal"])
def test_infrared_pictures_are_grey_and_show_cut_but_not_colour(spectrum):
    person = replace(CROWD[0], top_print="plain")
    picture = shot(person, spectrum)
    assert picture.shape == (128, 64, 3)
    assert (picture == picture[..., :1]).all()
    assert np.array_equal(picture, shot(dressed_in(person, (255, 0, 0)), spectrum))
    assert not np.array_equal(shot(person), shot(dressed_in(person, (255, 0, 0))))
    assert np.abs(picture - shot(replace(person, top_print="hoops"), spectrum)).max() > 20


def test_night_is_dark():
    assert shot(CROWD[0], night=True).mean() < 0.7 * shot(CROWD[0]).mean()


def test_the_background_belongs_to_the_moment_and_not_the_person():
    def corner(person, moment):
        return shot(person, moment=moment)[:10, :6]

    assert all(np.array_equal(corner(CROWD[0], "noon"), corner(person, "noon")) for person in CROWD[1:20])
    assert not np.array_equal(corner(CROWD[0], "noon"), corner(CROWD[0], "dusk"))


def test_an_obstacle_hides_part_of_the_person():
    def area(person, moment, framing):
        black, white = (shot(dressed_in(person, (n, n, n)), moment=moment, framing=framing) for n in (0, 255))
        return np.sum((white - black).mean(axis=2) > 50)

    in_view = [area(CROWD[n], str(n), "occluded") / area(CROWD[n], str(n), "whole") for n in range(30)]
    assert 0.5 < np.mean(in_view) < 0.8
    assert min(in_view) > 0.2


@pytest.mark.parametrize("name", ["occluded-duke", "occluded-reid", "partial-reid", "partial-ilids"])
def test_every_query_is_occluded_and_most_of_the_gallery_is_not(name, tmp_path, monkeypatch):
    def black_out(canvas, random, share):
        canvas.paint.rectangle((0, 0, *canvas.materials.size), Material.OBSTACLE)
        canvas.shade.rectangle((0, 0, *canvas.materials.size), 0)
        return 0, 0, 1, 1

    monkeypatch.setattr(cameras, "draw_obstacle", black_out)
    write_tree(name, tmp_path, "smoke")
    test = load_data(name, tmp_path).test
    hidden = np.array([np.mean(Image.open(tmp_path / path)) < 10 for path in test.paths])
    assert hidden[test.is_query].all()
    assert hidden[~test.is_query].mean() < 0.5


def test_a_partial_picture_is_a_crop_of_the_occluded_one():
    for moment in map(str, range(12)):
        occluded, partial = (shot(CROWD[0], moment=moment, framing=framing) for framing in ("occluded", "partial"))
        height, width, _ = partial.shape
        assert partial.size < 0.7 * occluded.size
        assert any(np.array_equal(partial, side) for side in (occluded[:height, :width], occluded[:height, -width:]))
