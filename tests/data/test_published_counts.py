"""Trees with the real names, each a link to one tiny image, load as the benchmarks."""

import os
import tarfile

import pytest
from PIL import Image
from scipy.io import loadmat

from reidkit.workbench.data import check, load_data
from reidkit.workbench.scoring import trials_of


@pytest.fixture
def lists(reference_data, tmp_path):
    with tarfile.open(reference_data / "lists.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def fill(root, paths):
    paths = list(paths)
    for folder in {path.rpartition("/")[0] for path in paths}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(paths):
        if index % 1000 == 0:  # file systems limit the links to one file
            original = root / path
            Image.new("RGB", (1, 1)).save(original)
        else:
            os.link(original, f"{root}/{path}")


def listed(*files):
    return [line.split()[0] for file in files for line in file.read_text().splitlines()]


def sizes(data, protocol):
    trials = trials_of(data, protocol)
    return len(trials.queries), len(trials.galleries[0]), trials.dropped()


@pytest.mark.slow
def test_sysu(lists):
    root = lists / "SYSU-MM01"
    fill(
        root,
        (
            f"cam{camera}/{person:04d}/{shot + 1:04d}.jpg"
            for camera, people in enumerate(loadmat(root / "rand_perm_cam.mat")["rand_perm_cam"].ravel(), 1)
            for person, table in enumerate(people.ravel(), 1)
            for shot in range(table.size // 10)
        ),
    )
    data = load_data("sysu", root, scale="paper")
    assert (data.label, data.generated) == ("sysu", False)
    assert (len(data.train.people), len(data.train), data.train.infrared.sum()) == (395, 34167, 11909)
    assert sizes(data, "all-multi") == (3803, 3010, 0)
    assert sizes(data, "indoor-single") == (3803, 112, 3803 - 2208)
    assert data.test.paths[trials_of(data, "all-single").galleries[0][0]] == "cam1/0006/0025.jpg"


def test_regdb(lists):
    root = lists / "RegDB"
    fill(root, listed(*root.glob("idx/*_1.txt")))
    data = load_data("regdb", lists)
    assert (285 in data.train.person, 88 in data.test.person) == (True, True)
    for split in map(data.with_split, range(1, 11)):
        assert (len(split.train), sizes(split, "visible-to-infrared")) == (4120, (2060, 2060, 0))


@pytest.mark.slow
def test_llcm(lists):
    root = lists / "LLCM"
    tests = listed(root / "idx/test_vis.txt", root / "idx/test_nir.txt")
    fill(root, [*listed(*root.glob("idx/train_*")), *(f"test_{p[:3]}/cam{p[16]}/{p[4:]}" for p in tests)])
    data = load_data("llcm", root)
    assert (len(data.train.people), len(data.train)) == (713, 16946 + 13975)
    assert sizes(data, "infrared-to-visible") == (7166, 484, 0)
    assert sizes(data, "visible-to-infrared") == (8680, 619, 10)


@pytest.mark.slow
def test_occluded_duke(lists):
    root = lists / "Occluded_Duke"
    folders = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
    fill(root, (f"{folder}/{name}" for part, folder in folders.items() for name in listed(root / f"{part}.list")))
    data = load_data("occluded-duke", root)
    assert (len(data.train), sizes(data, "standard")) == (15618, (2210, 17661, 0))


@pytest.mark.slow
def test_market(tmp_path):
    people = {
        "bounding_box_train": [1 + n % 751 for n in range(12936)],
        "query": [752 + n % 750 for n in range(3368)],
        "bounding_box_test": [752 + n % 750 for n in range(13115)] + [0] * 2798 + [-1] * 3819,
    }
    fill(
        tmp_path,
        (
            f"{folder}/{-1 if person < 0 else f'{person:04d}'}_c{1 + n // 750 % 6}s1_{n:06d}_01.jpg"
            for folder, persons in people.items()
            for n, person in enumerate(persons)
        ),
    )
    assert sizes(load_data("market", tmp_path), "standard") == (3368, 15913, 0)


@pytest.mark.parametrize(
    ("name", "pattern", "people", "shots"),
    [
        ("occluded-reid", "{0}_body_images/{2:03d}/{2:03d}_{3:02d}.tif", 200, 5),
        ("partial-reid", "{0}_body_images/{2:03d}_{3:03d}.jpg", 60, 5),
        ("partial-ilids", "{1}/{2}.jpg", 119, 1),
    ],
)
def test_test_only_sets(tmp_path, name, pattern, people, shots):
    sides = ("occluded", "Probe"), ("whole", "Gallery")
    paths = [pattern.format(*side, p + 1, s + 1) for side in sides for p in range(people) for s in range(shots)]
    fill(tmp_path, paths)
    assert sizes(load_data(name, tmp_path), "standard") == (people * shots, people * shots, 0)
    (tmp_path / paths[-1]).unlink()
    assert f"{people * shots - 1} gallery images instead of {people * shots:,}" in check(name, tmp_path).problems[0]
