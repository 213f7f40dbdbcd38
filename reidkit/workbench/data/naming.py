"""What a benchmark's path says about its image: the identity, the camera, the modality and whether it is a query."""

import re
from collections.abc import Iterable

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.facts import SETS, Benchmark, benchmark
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.paths import as_text, is_image, plain_path

_QUERY_FOLDERS = {"query", "probe", "occluded_body_images", "partial_body_images", "partial_ilids_probe_nocrop"}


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
    facts = benchmark(name)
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
        labels.append(_labels(facts, ending.groupdict()))
    person, camera, infrared, is_query = np.array(labels, np.int64).reshape(-1, 4).T.copy()
    return Images(np.array(texts, str), person, camera, infrared == 1, is_query == 1)


def path_ending(name: str, path: str) -> re.Match[str]:
    """Matches the end of a path with the pattern of the set `name`, whose groups are the labels."""
    ending = re.search(f"(?x)/{SETS[name].ending}$", "/" + plain_path(path))
    if not ending or not is_image(path):
        raise ReidkitError(
            f"Expected {name} paths that end like {SETS[name].example!r}, but found {path!r}. "
            "Keep the set's own folder and file names, and check the name of the data set."
        )
    return ending


def _labels(facts: Benchmark, fields: dict[str, str]) -> tuple[int, int, bool, bool]:
    """Returns the identity, camera, infrared and is_query.

    A set without cameras gets one for each modality or role.
    """
    is_query = fields.get("folder") in _QUERY_FOLDERS
    infrared = fields.get("modality") in ("thermal", "nir")
    camera = int(fields.get("camera", 2 if infrared or is_query else 1))
    infrared |= camera in facts.infrared_cameras
    is_query |= camera == facts.query_camera
    return int(fields["person"]), camera, infrared, is_query
