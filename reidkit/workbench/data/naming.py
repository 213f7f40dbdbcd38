"""What a path says about its image: the person, the camera, the modality and whether it is a query."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data.images import Images

_EXTENSIONS = re.compile(r"(\.(jpe?g|png|bmp|tiff?|webp))+$")
CLUTTER = {"thumbs.db", "desktop.ini", ".ds_store", "__macosx", ".ipynb_checkpoints"}
_QUERY_FOLDERS = {"query", "probe", "occluded_body_images", "partial_body_images", "partial_ilids_probe_nocrop"}

_PERSON = r"(?P<person>-1|[0-9]{1,9})"
_BOXES = r"(?P<folder>query|gallery|bounding_box_test|bounding_box_train)"
_BODIES = r"(?P<folder>query|gallery|(?:occluded|partial|whole)_body_images)"
_PROBES = r"(?P<folder>query|gallery|probe|partial_ilids_probe_nocrop)"
_WARD = (r"(?P<person>[0-9]{4})000(?P<camera>[1-3])[0-9]{4}", "000200030001.png")

# For each set, how a path ends (in lower case, without its extension), and an example.
_ENDINGS = {
    "sysu": (rf"cam(?P<camera>[1-6])/{_PERSON}/[0-9]{{1,9}}", "cam1/0006/0001.jpg"),
    "regdb": (rf"(?P<modality>visible|thermal)/{_PERSON}/[^/]+", "Visible/1/male_front_v_00007_1.bmp"),
    "llcm": (rf"{_PERSON}_c0?(?P<camera>[1-9])_\w+_(?P<modality>vis|nir)", "0891_c05_s181957_f20790_vis.jpg"),
    "market": (rf"{_BOXES}/{_PERSON}_c(?P<camera>[1-9])s\w+", "query/0810_c4s4_037210_00.jpg"),
    "occluded-duke": (rf"{_BOXES}/{_PERSON}_c(?P<camera>[1-9])_f\w+", "query/0005_c2_f0046985.jpg"),
    "occluded-reid": (rf"{_BODIES}/(?:[0-9]+/)?{_PERSON}_[0-9]+", "occluded_body_images/002/002_01.tif"),
    "partial-reid": (rf"{_BODIES}/{_PERSON}_[0-9]+", "occluded_body_images/001_001.jpg"),
    "partial-ilids": (rf"{_PROBES}/{_PERSON}(?:_[0-9]+)?", "Probe/1.jpg"),
    "ward": _WARD,
    "ward-ir": _WARD,
}
_INFRARED_CAMERAS = {"sysu": (3, 6), "ward-ir": (3,)}


def loose_path(path: str | os.PathLike[str]) -> str:
    """The path whatever its case, its kind of slash, and the way that its accents are stored."""
    return posixpath.normpath(unicodedata.normalize("NFC", os.fspath(path)).lower().replace("\\", "/"))


def is_image(path: str | os.PathLike[str]) -> bool:
    """False for other kinds of file, and for the hidden copies that macOS and Jupyter leave among images."""
    *folders, name = loose_path(path).split("/")
    return bool(_EXTENSIONS.search(name)) and not name.startswith(".") and CLUTTER.isdisjoint(folders)


def plain_path(path: str) -> str:
    """The loose path without its extension, which also varies from one copy of a set to the next."""
    return _EXTENSIONS.sub("", loose_path(path))


def plain_name(path: str) -> str:
    return plain_path(path.rpartition("/")[2])


def parse_paths(name: str, paths: Iterable[Any]) -> Images:
    """Label the images of set `name`, in the order given. Only a path's end is read, so no prefix can mislead."""
    if name not in _ENDINGS:
        raise unknown("data set", name, _ENDINGS)
    texts = as_text(paths)
    seen: dict[str, str] = {}
    labels = []
    for text in texts:
        found = _ending(name, text)
        if found[1] in seen:
            raise ReidkitError(
                f"Expected each image once, but {seen[found[1]]!r} and {text!r} are the same {name} image. "
                "Remove the repeats."
            )
        seen[found[1]] = text
        labels.append(_labels(name, found.groupdict()))
    person, camera, infrared, is_query = np.array(labels, dtype=np.int64).reshape(-1, 4).T.copy()
    return Images(np.array(texts, dtype=str), person, camera, infrared.astype(bool), is_query.astype(bool))


def role_folders(name: str, paths: np.ndarray) -> np.ndarray:
    """The lower-case folder that gives each image its role, such as "query"; "" in a set that has none."""
    if "<folder>" not in _ENDINGS[name][0]:
        return np.full(len(paths), "")
    return np.array([_ending(name, path)["folder"] for path in paths.tolist()])


def _ending(name: str, path: str) -> re.Match[str]:
    ending, example = _ENDINGS[name]
    found = re.search(f"/({ending})$", "/" + plain_path(path))
    if not found or not is_image(path):
        raise ReidkitError(
            f"Expected {name} paths that end like {example!r}, but found {path!r}. "
            "Keep the set's own folder and file names, and check the name of the data set."
        )
    return found


def as_text(paths: Iterable[Any]) -> list[str]:
    if isinstance(paths, str | bytes):
        raise ReidkitError(f"Expected a list of paths, one for each image, but found the single text {paths[:80]!r}.")
    try:
        return [os.fsdecode(path).replace("\\", "/") for path in paths]
    except TypeError as error:
        raise ReidkitError(f"Expected a flat list of paths, one for each image: {error}.") from error


def _labels(name: str, fields: dict[str, str]) -> tuple[int, int, bool, bool]:
    """Person, camera, infrared and is_query. A set without cameras gets one for each modality or role."""
    is_query = fields.get("folder") in _QUERY_FOLDERS
    infrared = fields.get("modality") in ("thermal", "nir")
    camera = int(fields.get("camera", 2 if infrared or is_query else 1))
    infrared |= camera in _INFRARED_CAMERAS.get(name, ())
    is_query |= name in ("ward", "ward-ir") and camera == 3
    return int(fields["person"]), camera, infrared, is_query
