"""A damaged or partial set is named as such, and never loads."""

import json
import os
import shutil

import pytest
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data import check, load_data


def refusal(name, root):
    with pytest.raises(ReidkitError) as error:
        load_data(name, root)
    assert check(name, root).problems
    return str(error.value)


def test_a_sound_tree_shows_its_counts_beside_the_expected_ones(tree):
    root = tree("sysu")
    report = check("sysu", root)
    people = str(json.loads((root / "generated.json").read_text())["counts"]["train_people"])
    assert report.problems == []
    assert ["training", "people", people, people] in [line.split() for line in str(report).splitlines()]


def test_an_image_truncated_after_the_first_opening_is_named(tree):
    root = tree("sysu")
    victim = root / load_data("sysu", root).test.paths[5]
    victim.write_bytes(victim.read_bytes()[:-200])
    assert f"{victim} cannot be read" in refusal("sysu", root)


def test_a_listed_image_that_is_absent_is_named(tree):
    root = tree("regdb")
    victim = next(root.glob("Thermal/*/*.bmp"))
    victim.unlink()
    assert f"{victim} is missing" in refusal("regdb", root)


@pytest.mark.parametrize(
    ("name", "removed", "message"),
    [
        ("sysu", "cam6", "Camera 6 is missing"),
        ("sysu", "exp/val_id.txt", "exp/val_id.txt is missing"),
        ("regdb", "idx/test_visible_7.txt", "idx/test_visible_7.txt is missing"),
        ("llcm", "test_nir", "test_nir is missing"),
        ("market", "query", "query is missing"),
        ("market", "query/*", "test images instead of"),
        ("partial-ilids", "Gallery", "Gallery is missing"),
    ],
)
def test_a_missing_part_is_named(tree, name, removed, message):
    root = tree(name)
    victim = next(root.glob(removed))
    shutil.rmtree(victim) if victim.is_dir() else victim.unlink()
    assert message in refusal(name, root)


def test_every_regdb_split_is_counted(tree):
    file = tree("regdb") / "idx/test_thermal_9.txt"
    file.write_text(file.read_text().split("\n", 1)[1])
    assert "Split 9 has" in refusal("regdb", file.parents[1])


def test_people_on_both_sides_are_named(tree):
    root = tree("sysu")
    person = load_data("sysu", root).test.person[0]
    (root / "exp/val_id.txt").write_text(f"{person}," + (root / "exp/val_id.txt").read_text())
    assert f"both trains and tests on person {person}." in refusal("sysu", root)


@pytest.mark.parametrize(("content", "message"), [(b"1,2,x", "has 'x'"), (b"1,2,\xe9", "has 'é'")])
def test_a_garbled_list_is_named(tree, content, message):
    root = tree("sysu")
    (root / "exp/test_id.txt").write_bytes(content)
    assert message in refusal("sysu", root)


def test_a_generated_tree_never_passes_for_the_benchmark(tree):
    root = tree("sysu")
    data = load_data("sysu", root, scale="paper")
    assert (data.label, data.generated, data.population) == ("generated-sysu", True, "generated-sysu")
    (root / "generated.json").write_text("{")
    assert "generated.json is damaged" in refusal("sysu", root)
    (root / "generated.json").unlink()
    assert "training people instead of 395" in refusal("sysu", root)


def test_one_set_given_for_another_of_the_same_layout(tree):
    root = tree("occluded-duke")
    assert "describes occluded-duke" in refusal("market", root)
    (root / "generated.json").unlink()
    assert "Expected market paths" in refusal("market", root)


@pytest.mark.slow
def test_unconverted_dukemtmc_is_recognised(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "a.jpg")
    for folder, images in {"bounding_box_train": 16522, "query": 2228, "bounding_box_test": 1}.items():
        (tmp_path / folder).mkdir()
        for frame in range(images):
            os.link(tmp_path / "a.jpg", tmp_path / folder / f"{len(folder):04d}_c1_f{frame:07d}.jpg")
    with pytest.raises(ReidkitError, match="DukeMTMC-reID, not yet converted"):
        load_data("occluded-duke", tmp_path)
