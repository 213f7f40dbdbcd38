"""Whether the images that someone brings to be scored are a benchmark's whole test set."""

import numpy as np

from reidkit.data.naming import role_folders
from reidkit.errors import ReidkitError
from reidkit.scoring.protocols import Protocol

# (set, start of the protocol's name) -> queries, the people among them, and images that a gallery may hold
_SIZES = {
    ("sysu", "all"): (3803, 96, 6775),
    ("sysu", "indoor"): (3803, 96, 2939),
    ("regdb", "visible"): (2060, 206, 2060),
    ("regdb", "infrared"): (2060, 206, 2060),
    ("llcm", "visible"): (8680, 351, 7166),
    ("llcm", "infrared"): (7166, 351, 8680),
    ("market", "standard"): (3368, 750, 15913),
    ("occluded-duke", "standard"): (2210, 519, 17661),
    ("occluded-reid", "standard"): (1000, 200, 1000),
    ("partial-reid", "standard"): (300, 60, 300),
    ("partial-ilids", "standard"): (119, 119, 119),
    ("ward", "standard"): (787, 35, 1608),
    ("ward-ir", "standard"): (787, 35, 1608),
}
# People in the training and test sets together. SYSU-MM01 also has folders for 22 who are in neither.
_EVERYONE = {"sysu": (491, 513), "regdb": (412,), "llcm": (1064,), "ward": (70,), "ward-ir": (70,)}
_OTHER_QUERIES = {"partial_body_images", "partial_ilids_probe_nocrop"}


def departure(protocol: Protocol) -> str:
    """How the protocol's images differ from the benchmark's, or "". What can only be a mistake is refused."""
    name, images = protocol.dataset, protocol.images
    folders = role_folders(name, images.paths)
    if training := np.count_nonzero(folders == "bounding_box_train"):
        raise ReidkitError(f"Expected only test images, but {training:,} are in bounding_box_train. Leave those out.")
    if (people := len(np.unique(images.person))) in _EVERYONE.get(name, ()):
        wanted = "one split's test people, from that split's own model" if name == "regdb" else "the test people"
        raise ReidkitError(
            f"These are all {people} people of {name}, the training people included. Give only the images of {wanted}."
        )
    query_folders = np.unique(folders[protocol.queries]).tolist()
    if len(query_folders) > 1:
        raise ReidkitError(f"Expected one folder of queries, but found {' and '.join(query_folders)}. Keep one.")

    found = (len(protocol.queries), len(np.unique(images.person[protocol.queries])), len(protocol.candidates))
    if found != (expected := _SIZES[name, protocol.name.partition("-")[0]]):
        return f"it has {_describe(*expected)}, and these paths give {_describe(*found)}"
    if query_folders[0] in _OTHER_QUERIES:
        return f"its queries are not those in {query_folders[0]}"
    if name in ("ward", "ward-ir") and (images.person % 2).any():
        return "its test people are the even-numbered ones"
    return ""


def _describe(queries: int, people: int, gallery: int) -> str:
    return f"{queries:,} queries of {people:,} people against {gallery:,} images"
