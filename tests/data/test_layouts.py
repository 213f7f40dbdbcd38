"""Sets as people have them give the same result as a clean copy."""

import re
import shutil

import pytest
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data import SETS, check, load_data

STAND_INS = [name for name in SETS if not name.startswith("ward")]


def clean(name):
    return load_data(name, scale="smoke")


@pytest.mark.parametrize("name", STAND_INS)
def test_a_nested_littered_renamed_read_only_copy_equals_the_clean_one(name, tree, tmp_path, essence):
    root = tree(name, "my data [1]/行人 数据/set/set")
    shutil.copytree(root, tmp_path / "my data [1]/__MACOSX/set")
    for index, path in enumerate(sorted(root.rglob("*"), reverse=True)):
        if path.is_dir():
            for junk in ("Thumbs.db", ".DS_Store", "._0001.jpg", "__MACOSX/0001.jpg", ".ipynb_checkpoints/0001.jpg"):
                (path / junk).parent.mkdir(exist_ok=True)
                (path / junk).write_bytes(b"junk")
            path.rename(path.with_name(path.name.swapcase()))
        elif path.suffix == ".txt":
            text = path.read_text().replace("/", "\\").replace(",", ", ").replace("\n", " \r\n\r\n")
            path.write_text(text, encoding="utf-8-sig", newline="")
        elif path.suffix != ".json" and index % 3:
            path.rename(path.with_suffix(path.suffix.upper() if index % 3 == 1 else path.suffix * 2))
    before = {path: path.chmod(0o555) or path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}

    assert essence(load_data(name, tmp_path / "my data [1]")) == essence(clean(name))
    assert {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))} == before
    for path in before:
        path.chmod(0o755)


def test_sysu_trains_on_train_and_val_and_ignores_unlisted_people(tree):
    root = tree("sysu")
    shutil.copytree(next((root / "cam3").iterdir()), root / "cam3/0500")
    listed = {part: (root / f"exp/{part}_id.txt").read_text().split(",") for part in ("train", "val", "test")}
    data = load_data("sysu", root)
    assert set(data.train.person) == set(map(int, listed["train"] + listed["val"]))
    assert set(data.test.person) == set(map(int, listed["test"]))


def test_regdb_people_are_folder_numbers_and_each_split_follows_its_lists():
    data = clean("regdb")
    assert data.splits == tuple(range(1, 11))
    for split in map(data.with_split, data.splits):
        listed = (data.test.root / f"idx/test_thermal_{split.split}.txt").read_text().split()[::2]
        thermal = split.test[split.test.infrared]
        assert dict(zip(thermal.paths, thermal.person, strict=True)) == {p: int(p.split("/")[1]) for p in listed}


def test_occluded_reid_counts_a_jpeg_beside_each_tiff_once(tree, essence):
    root = tree("occluded-reid")
    for path in list(root.rglob("*.tif")):
        with Image.open(path) as image:
            image.save(path.with_suffix(".jpg"))
    assert essence(load_data("occluded-reid", root)) == essence(clean("occluded-reid"))


@pytest.mark.parametrize(
    ("name", "folders", "suffix"),
    [
        ("occluded-reid", {"occluded_body_images": "query", "whole_body_images": "gallery"}, ""),
        ("partial-ilids", {"Probe": "query", "Gallery": "gallery"}, "_001"),
    ],
)
def test_flat_repacks_equal_the_originals(name, folders, suffix, tree, tmp_path, essence):
    original, repack = tree(name), tmp_path / "repack"
    for old, new in folders.items():
        (repack / new).mkdir(parents=True)
        for path in (original / old).rglob("*.*"):
            path.rename(repack / new / f"{path.stem}{suffix}{path.suffix}")
    shutil.copy(original / "generated.json", repack)
    assert essence(load_data(name, repack)) == essence(clean(name))


def test_partial_reid_queries_are_the_occluded_pictures():
    test = clean("partial-reid").test
    assert {path.split("/")[0] for path in test.paths[test.is_query]} == {"occluded_body_images"}
    assert {path.split("/")[0] for path in test.paths[~test.is_query]} == {"whole_body_images"}


@pytest.mark.parametrize("name", ["occluded-reid", "partial-reid", "partial-ilids"])
def test_test_only_sets_have_no_training_images(name):
    assert len(clean(name).train) == 0


def test_each_set_is_found_in_a_folder_that_holds_them_all(tree, tmp_path):
    folders = ["SYSU-MM01/ori_data", "RegDB", "LLCM", "market1501/Market-1501-v15.09.15", "Occluded_Duke"]
    folders += ["Occluded_REID", "Partial-REID_Dataset", "Partial_iLIDS"]
    roots = {name: tree(name, folder) for name, folder in zip(STAND_INS, folders, strict=True)}
    (tmp_path / "loop").symlink_to(tmp_path)
    assert {name: load_data(name, tmp_path).test.root for name in roots} == roots


def test_two_copies_under_one_folder_are_both_named(tree, tmp_path):
    first, second = tree("sysu", "SYSU-MM01"), tree("sysu", "old/backup")
    with pytest.raises(ReidkitError, match=re.escape(f"2 folders could be SYSU-MM01: {first}, {second}")):
        load_data("sysu", tmp_path)


@pytest.mark.parametrize(
    ("path", "cause"), [("absent", "does not exist"), ("a.zip", "unpack it"), (".", "cam1 to cam6")]
)
def test_a_wrong_path_is_explained(tmp_path, path, cause):
    (tmp_path / "a.zip").touch()
    assert cause in check("sysu", tmp_path / path).problems[0]


def test_the_search_of_a_vast_folder_gives_up(tree, tmp_path, monkeypatch):
    tree("sysu")
    monkeypatch.setattr("reidkit.workbench.data.folders.MAX_FOLDERS", 10)
    assert "Name one nearer" in check("market", tmp_path).problems[0]
