"""Whether the images that someone brings to be scored are a benchmark's whole test set."""

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.facts import SETS, WARD_SETS
from reidkit.workbench.data.naming import path_ending
from reidkit.workbench.scoring.protocols import Protocol

_OTHER_QUERIES = {"partial_body_images", "partial_ilids_probe_nocrop"}


def departure(protocol: Protocol) -> str:
    """Says how the protocol's images differ from the benchmark's, or returns "".

    A certain mistake is refused.
    """
    name = protocol.dataset
    images = protocol.images
    folders = np.array([path_ending(name, path).groupdict().get("folder", "") for path in images.paths.tolist()])
    training = np.count_nonzero(folders == "bounding_box_train")
    if training:
        raise ReidkitError(f"Expected only test images, but {training:,} are in bounding_box_train. Leave those out.")
    people = len(images.people)
    if people in SETS[name].everyone:
        wanted = "one split's test people, from that split's own model" if name == "regdb" else "the test people"
        raise ReidkitError(
            f"These are all {people} people of {name}, the training people included. Give only the images of {wanted}."
        )
    query_folders = np.unique(folders[protocol.queries]).tolist()
    if len(query_folders) > 1:
        raise ReidkitError(f"Expected one folder of queries, but found {' and '.join(query_folders)}. Keep one.")

    found = len(protocol.queries), len(images[protocol.queries].people), len(protocol.candidates)
    expected = SETS[name].sizes[protocol.name]
    if found != expected:
        return f"it has {_describe(*expected)}, and these paths give {_describe(*found)}"
    if query_folders[0] in _OTHER_QUERIES:
        return f"its queries are not those in {query_folders[0]}"
    if name in WARD_SETS and (images.person % 2).any():
        return "its test people are the even-numbered ones"
    return ""


def _describe(queries: int, people: int, gallery: int) -> str:
    """Puts the sizes of a protocol into words."""
    return f"{queries:,} queries of {people:,} people against {gallery:,} images"
