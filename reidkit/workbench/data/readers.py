"""The benchmarks' layouts.

A reader lists one layout's files, and `parse_paths` reads each image's identity, camera and role from its path.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError, check_known

from .facts import SETS
from .folders import by_plain_path, entries, images_in, listed_paths, listed_people, locate, walk
from .images import Images, Splits
from .paths import as_text, is_image, plain_path

REGDB_SPLITS = range(1, 11)
_QUERY_FOLDERS = {"query", "probe", "occluded_body_images", "partial_body_images", "partial_ilids_probe_nocrop"}


def read_sysu(name: str, root: Path) -> Splits:
    """Reads SYSU-MM01.

    Both papers train on the training and validation identities. Those in no list are left out.
    """
    train, val, test = (listed_people(locate(root, f"exp/{part}_id.txt")) for part in ("train", "val", "test"))
    names = {f"cam{number}" for number in range(1, 7)}
    cameras = [path for key, path in entries(root).items() if key in names]
    return {1: (_of_people(name, root, cameras, train | val), _of_people(name, root, cameras, test))}


def read_regdb(name: str, root: Path) -> Splits:
    """Reads RegDB's ten splits, which divide one pool of images in ten ways."""
    on_disk = _on_disk(root, locate(root, "Visible"), locate(root, "Thermal"))
    lists = {
        (split, half): _listed(root, on_disk, f"idx/{half}_visible_{split}.txt", f"idx/{half}_thermal_{split}.txt")
        for split in REGDB_SPLITS
        for half in ("train", "test")
    }
    everything = _labelled(name, root, set().union(*lists.values()))
    pool = np.sort(everything.paths)
    halves = {key: replace(everything[np.isin(everything.paths, paths)], pool=pool) for key, paths in lists.items()}
    return {split: (halves[split, "train"], halves[split, "test"]) for split in REGDB_SPLITS}


def read_llcm(name: str, root: Path) -> Splits:
    """Reads LLCM as its authors' code does: training follows the lists, and testing the `test_*` folders."""
    on_disk = _on_disk(root, locate(root, "vis"), locate(root, "nir"))
    train = _listed(root, on_disk, "idx/train_vis.txt", "idx/train_nir.txt")
    folders = [locate(root, "test_vis"), locate(root, "test_nir")]
    cameras = [camera for folder in folders for camera in next(walk(folder)).below]
    test = _of_people(name, root, cameras, listed_people(locate(root, "idx/test_id.txt")))
    return {1: (_labelled(name, root, train), test)}


def read_market(name: str, root: Path) -> Splits:
    """Reads Market-1501, or Occluded-DukeMTMC, which has the same folders."""
    folders = ("bounding_box_train", "query", "bounding_box_test")
    train, query, gallery = (images_in(root, locate(root, folder)) for folder in folders)
    return {1: (_labelled(name, root, train), _labelled(name, root, query + gallery))}


def read_test_only(name: str, root: Path) -> Splits:
    """Reads Occluded-REID, Partial-REID or Partial-iLIDS, as published or as repacked into `query` and `gallery`."""
    queries = locate(root, "occluded_body_images", "Probe", "query")
    gallery = locate(root, "whole_body_images", "Gallery")
    test = _labelled(name, root, _on_disk(root, queries, gallery).values())
    return {1: (test[:0], test)}


def read_ward(name: str, root: Path) -> Splits:
    """Reads WARD. Odd-numbered identities are for training, and even-numbered ones for testing."""
    paths = by_plain_path(images_in(root, root)).values()
    images = replace(_labelled(name, root, paths), simulated=name == "ward-ir")
    is_test = images.person % 2 == 0
    images = replace(images, is_query=images.is_query & is_test)
    return {1: (images[~is_test], images[is_test])}


READERS = {
    "sysu": read_sysu,
    "regdb": read_regdb,
    "llcm": read_llcm,
    "market": read_market,
    "test_only": read_test_only,
    "ward": read_ward,
}


def _labelled(name: str, root: Path, paths: Iterable[str]) -> Images:
    """Labels the images at these paths, and puts them in order."""
    return replace(parse_paths(name, paths), root=root).ordered()


def _of_people(name: str, root: Path, cameras: list[Path], people: set[int]) -> Images:
    """Returns the images in the `<camera>/<identity>` folders of these identities."""
    paths = []
    for camera in cameras:
        for person, folder in entries(camera).items():
            if person.isdecimal() and int(person) in people:
                paths += images_in(root, folder)
    return _labelled(name, root, paths)


def _on_disk(root: Path, *folders: Path) -> dict[str, str]:
    """Returns the images in these folders and their subfolders, by plain path."""
    return by_plain_path(path for folder in folders for path in images_in(root, folder, depth=1))


def _listed(root: Path, on_disk: dict[str, str], *lists: str) -> list[str]:
    """Returns the listed files as they are spelt on disk.

    One that is absent stays as listed, for the check to name.
    """
    paths = [path for file in lists for path in listed_paths(locate(root, file))]
    return [on_disk.get(plain_path(path), path) for path in paths]


def parse_paths(name: str, paths: Iterable) -> Images:
    """Reads the labels that a benchmark's paths hold.

    Only a path's end is read, so no prefix can mislead.

    Args:
        name: The benchmark, such as "sysu".
        paths: One path for each image. The files need not exist.

    Returns:
        The labelled images, in the order given.

    Example:
        images = rk.data.parse_paths("sysu", ["cam1/0006/0001.jpg", "cam3/0006/0002.jpg"])
        print(images.person, images.camera, images.infrared)
    """
    check_known("data set", name, among=SETS)
    facts = SETS[name]
    texts = as_text(paths)
    seen: dict[tuple, str] = {}
    labels = []
    for text in texts:
        ending = path_ending(name, text)
        image = *ending.groups(), ending[0].rpartition("/")[2]
        if image in seen:
            raise ReidkitError(
                f"Expected each image once, but {seen[image]!r} and {text!r} are the same {name} image. "
                "Remove the repeats."
            )
        seen[image] = text
        fields = ending.groupdict()
        is_query = fields.get("folder") in _QUERY_FOLDERS
        infrared = fields.get("modality") in ("thermal", "nir")
        # A set without cameras gets one for each modality or role.
        camera = int(fields.get("camera", 2 if infrared or is_query else 1))
        infrared |= camera in facts.infrared_cameras
        is_query |= camera == facts.query_camera
        labels.append((int(fields["person"]), camera, infrared, is_query))
    people, cameras, modalities, roles = np.array(labels, np.int64).reshape(-1, 4).T.copy()
    return Images(np.array(texts, str), people, cameras, modalities == 1, roles == 1)


def path_ending(name: str, path: str) -> re.Match[str]:
    """Matches the end of a path with the pattern of the set `name`, whose groups are the labels."""
    ending = re.search(f"(?x)/{SETS[name].ending}$", "/" + plain_path(path))
    if not ending or not is_image(path):
        raise ReidkitError(
            f"Expected {name} paths that end like {SETS[name].example!r}, but found {path!r}. "
            "Keep the set's own folder and file names, and check the name of the data set."
        )
    return ending
