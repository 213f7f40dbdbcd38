"""One reader for each folder layout. A reader lists the files; `naming` reads their labels from the paths."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from reidkit.workbench.data.folders import by_plain_path, entries, images_in, listed_paths, listed_people, locate
from reidkit.workbench.data.images import Images, Splits
from reidkit.workbench.data.naming import parse_paths, plain_path

REGDB_SPLITS = range(1, 11)


def read_sysu(name: str, root: Path) -> Splits:
    """Both papers train on the training and validation people. People in no list are left out."""
    train, val, test = (listed_people(locate(root, f"exp/{part}_id.txt")) for part in ("train", "val", "test"))
    cameras = [Path(entry) for key, entry in entries(root).items() if key in {f"cam{n}" for n in range(1, 7)}]
    return {1: (_of_people(name, root, cameras, train | val), _of_people(name, root, cameras, test))}


def read_regdb(name: str, root: Path) -> Splits:
    on_disk = _on_disk(root, locate(root, "Visible"), locate(root, "Thermal"))
    lists = {
        (split, part): _listed(root, on_disk, f"idx/{part}_visible_{split}.txt", f"idx/{part}_thermal_{split}.txt")
        for split in REGDB_SPLITS
        for part in ("train", "test")
    }
    everything = _labelled(name, root, {path for paths in lists.values() for path in paths})
    rows, pool = {path: row for row, path in enumerate(everything.paths.tolist())}, np.sort(everything.paths)
    parts = {
        key: replace(everything[sorted({rows[path] for path in paths})], pool=pool) for key, paths in lists.items()
    }
    return {split: (parts[split, "train"], parts[split, "test"]) for split in REGDB_SPLITS}


def read_llcm(name: str, root: Path) -> Splits:
    """As the authors' code does, training reads the lists and testing reads the `test_*` folders."""
    on_disk = _on_disk(root, locate(root, "vis"), locate(root, "nir"))
    train = _listed(root, on_disk, "idx/train_vis.txt", "idx/train_nir.txt")
    folders = [locate(root, "test_vis"), locate(root, "test_nir")]
    cameras = [Path(entry) for folder in folders for entry in entries(folder).values() if entry.is_dir()]
    test = _of_people(name, root, cameras, listed_people(locate(root, "idx/test_id.txt")))
    return {1: (_labelled(name, root, train), test)}


def read_market(name: str, root: Path) -> Splits:
    """Market-1501, and Occluded-DukeMTMC, which has the same folders."""
    train, query, gallery = (
        images_in(root, locate(root, folder)) for folder in ("bounding_box_train", "query", "bounding_box_test")
    )
    return {1: (_labelled(name, root, train), _labelled(name, root, query + gallery))}


def read_test_only(name: str, root: Path) -> Splits:
    """Occluded-REID, Partial-REID and Partial-iLIDS, as published or as repacked into `query` and `gallery`."""
    folders = locate(root, "occluded_body_images", "Probe", "query"), locate(root, "whole_body_images", "Gallery")
    test = _labelled(name, root, _on_disk(root, *folders).values())
    return {1: (test[:0], test)}


def read_ward(name: str, root: Path) -> Splits:
    """Odd-numbered people train and even-numbered people test."""
    images = replace(_labelled(name, root, by_plain_path(images_in(root, root)).values()), simulated=name == "ward-ir")
    train, test = images[images.person % 2 == 1], images[images.person % 2 == 0]
    return {1: (replace(train, is_query=np.zeros(len(train), bool)), test)}


def _labelled(name: str, root: Path, paths: Iterable[str]) -> Images:
    return replace(parse_paths(name, list(paths)), root=root).ordered()


def _of_people(name: str, root: Path, cameras: list[Path], people: set[int]) -> Images:
    """The images in these people's `<camera>/<person>` folders."""
    folders = [
        e.path for camera in cameras for key, e in entries(camera).items() if key.isdecimal() and int(key) in people
    ]
    return _labelled(name, root, (path for folder in folders for path in images_in(root, folder)))


def _on_disk(root: Path, *folders: Path) -> dict[str, str]:
    return by_plain_path(path for folder in folders for path in images_in(root, folder, depth=1))


def _listed(root: Path, on_disk: dict[str, str], *lists: str) -> list[str]:
    """The listed files as they are spelt on disk. One that is absent stays as listed, for the check to name."""
    paths = [path for file in lists for path in listed_paths(locate(root, file))]
    return [on_disk.get(plain_path(path), path) for path in paths]
