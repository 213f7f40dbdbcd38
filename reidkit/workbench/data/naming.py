"""What a benchmark's path says about its image: the identity, the camera, the modality and whether it is a query."""

import re
from collections.abc import Iterable

import numpy as np

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.paths import as_text, is_image, plain_path

_QUERY_FOLDERS = {"query", "probe", "occluded_body_images", "partial_body_images", "partial_ilids_probe_nocrop"}

_PERSON = r"(?P<person>-1|[0-9]{1,9})"
# Many codebases put a folder for each identity between a role's folder and its files.
_BOXES = r"(?P<folder>query|gallery|bounding_box_test|bounding_box_train)(?:/-?[0-9]+)?"
_BODIES = r"(?P<folder>query|gallery|(?:occluded|partial|whole)_body_images)(?:/[0-9]+)?"
_PROBES = r"(?P<folder>query|gallery|probe|partial_ilids_probe_nocrop)(?:/[0-9]+)?"
_WARD = (r"(?P<person>[0-9]{4})000(?P<camera>[1-3])[0-9]{4}", "000200030001.png")

# For each set, how a path ends (in lower case, without its extension), and an example.
_ENDINGS = {
    "sysu": (rf"cam(?P<camera>[1-6])/{_PERSON}/[0-9]{{1,9}}", "cam1/0006/0001.jpg"),
    "regdb": (rf"(?P<modality>visible|thermal)/{_PERSON}/[^/]+", "Visible/1/male_front_v_00007_1.bmp"),
    "llcm": (rf"{_PERSON}_c0?(?P<camera>[1-9])_\w+_(?P<modality>vis|nir)", "0891_c05_s181957_f20790_vis.jpg"),
    "market": (rf"{_BOXES}/{_PERSON}_c(?P<camera>[1-9])s\w+", "query/0810_c4s4_037210_00.jpg"),
    "occluded-duke": (rf"{_BOXES}/{_PERSON}_c(?P<camera>[1-9])_f\w+", "query/0005_c2_f0046985.jpg"),
    "occluded-reid": (rf"{_BODIES}/{_PERSON}_[0-9]+", "occluded_body_images/002/002_01.tif"),
    "partial-reid": (rf"{_BODIES}/{_PERSON}_[0-9]+", "occluded_body_images/001_001.jpg"),
    "partial-ilids": (rf"{_PROBES}/{_PERSON}(?:_[0-9]+)?", "Probe/1.jpg"),
    "ward": _WARD,
    "ward-ir": _WARD,
}
_INFRARED_CAMERAS = {"sysu": (3, 6), "ward-ir": (3,)}


def parse_paths(name: str, paths: Iterable) -> Images:
    """Reads the labels that a benchmark's paths hold. Only a path's end is read, so no prefix can mislead.

    Args:
        name: The benchmark, such as "sysu".
        paths: One path for each image. The files need not exist.

    Returns:
        The labelled images, in the order given.

    Example:
        images = rk.data.parse_paths("sysu", ["cam1/0006/0001.jpg", "cam3/0006/0002.jpg"])
        print(images.person, images.camera, images.infrared)
    """
    if name not in _ENDINGS:
        raise unknown("data set", name, _ENDINGS)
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
        labels.append(_labels(name, ending.groupdict()))
    person, camera, infrared, is_query = np.array(labels, np.int64).reshape(-1, 4).T.copy()
    return Images(np.array(texts, str), person, camera, infrared == 1, is_query == 1)


def path_ending(name: str, path: str) -> re.Match[str]:
    """Matches the end of a path with the pattern of the set `name`, whose groups are the labels."""
    pattern, example = _ENDINGS[name]
    ending = re.search(f"/{pattern}$", "/" + plain_path(path))
    if not ending or not is_image(path):
        raise ReidkitError(
            f"Expected {name} paths that end like {example!r}, but found {path!r}. "
            "Keep the set's own folder and file names, and check the name of the data set."
        )
    return ending


def _labels(name: str, fields: dict[str, str]) -> tuple[int, int, bool, bool]:
    """Returns the identity, camera, infrared and is_query. A set without cameras gets one for each modality or role."""
    is_query = fields.get("folder") in _QUERY_FOLDERS
    infrared = fields.get("modality") in ("thermal", "nir")
    camera = int(fields.get("camera", 2 if infrared or is_query else 1))
    infrared |= camera in _INFRARED_CAMERAS.get(name, ())
    is_query |= name in ("ward", "ward-ir") and camera == 3
    return int(fields["person"]), camera, infrared, is_query
