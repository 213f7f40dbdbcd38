"""Each data set's rules: which images query, which are searched, and which are removed from a ranking."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError, check_known
from reidkit.workbench.data.dataset import Dataset
from reidkit.workbench.data.facts import DIRECTIONS, PROTOCOLS, STANDARD
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.paths import plain_name

from .draws import community_galleries, official_galleries

DRAWS = ("community", "official")
JUNK = -1  # Market-1501's identity number for crops that count neither way

# (same_person, query_camera, gallery_camera), broadcast against one another -> true where the pair
# is removed
Removal = Callable[..., np.ndarray]


def same_person_and_camera(same_person: np.ndarray, query_camera: np.ndarray, gallery_camera: np.ndarray) -> np.ndarray:
    """Applies the usual rule.

    It removes nothing where queries and gallery share no camera, as in RegDB and WARD.
    """
    return same_person & (query_camera == gallery_camera)


def same_room(same_person: np.ndarray, query_camera: np.ndarray, gallery_camera: np.ndarray) -> np.ndarray:
    """Applies SYSU-MM01's rule.

    Cameras 2 and 3 share a room, so a camera 3 query sees nobody in camera 2.
    """
    return (query_camera == 3) & (gallery_camera == 2)


@dataclass(frozen=True, eq=False)
class Protocol:
    """One way to test on a set.

    Arrays hold row numbers of `images`, in an order that ignores how the rows came.
    """

    dataset: str
    name: str
    draw: str  # "community", "official", or "fixed" where the whole gallery is searched
    images: Images
    queries: np.ndarray
    candidates: np.ndarray  # all that a gallery may hold
    galleries: list[np.ndarray]  # one for each trial
    removal: Removal
    cmc_by_identity: bool  # whether Rank-k counts different identities or images

    def __repr__(self) -> str:
        return f"Protocol({self.dataset}, {self.name}, {self.draw} draw)"

    def removed(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Returns a mask (Q, G) for rows (Q,) and (G,), true where the image is left out of the query's ranking."""
        person = self.images.person
        camera = self.images.camera
        return self.removal(person[queries, None] == person[gallery], camera[queries, None], camera[gallery])

    def has_match(self) -> np.ndarray:
        """Returns (Q,) booleans, true where a query has a true match left. They are the same in every trial."""
        person = self.images.person
        gallery = self.galleries[0]
        found = np.zeros(len(self.queries), bool)
        for identity in self.images.people:
            own = person[self.queries] == identity
            found[own] = ~self.removed(self.queries[own], gallery[person[gallery] == identity]).all(axis=1)
        return found

    def dropped(self) -> int:
        """Counts the queries that have no true match left, and so are not scored."""
        return int(np.sum(~self.has_match()))


def build_protocol(
    name: str, images: Images, protocol: str, draw: str = "community", permutations: str | Path | None = None
) -> Protocol:
    """Applies a protocol to a set's test images.

    Args:
        name: The set whose rules apply. One that is not a benchmark has "standard" and both
            directions.
        images: The test images, such as those from `rk.data.parse_paths`.
        protocol: The protocol's name, such as "all-single".
        draw: How SYSU-MM01's galleries are sampled: "community" or "official".
        permutations: For the official draw, the path of rand_perm_cam.mat, or "download".

    Returns:
        The protocol, with `.queries`, `.galleries` and `.removed(queries, gallery)`.
    """
    known = PROTOCOLS.get(name, (STANDARD, *DIRECTIONS))
    check_known(f"{name} protocol", protocol, among=known)
    _check_draw(name, draw, permutations)

    cameras = (1, 2) if protocol.startswith("indoor") else (1, 2, 4, 5)
    if name == "sysu":
        is_query = images.infrared
        is_candidate = np.isin(images.camera, cameras)
    elif protocol in DIRECTIONS:
        is_query = images.infrared == (protocol == "infrared-to-visible")
        is_candidate = ~is_query
    else:
        is_query = images.is_query
        is_candidate = ~is_query
        if name == "market":
            is_candidate &= images.person != JUNK

    file_names = [plain_name(path) for path in images.paths.tolist()]
    order = np.lexsort((images.paths, np.array(file_names, dtype=str), images.camera, images.person))
    queries = order[is_query[order]]
    candidates = order[is_candidate[order]]
    if not len(queries) or not len(candidates):
        raise ReidkitError(
            f"The {protocol} protocol of {name} needs queries and a gallery, but these images give {len(queries)} "
            f"queries and {len(candidates)} gallery images. Give all of the test images together."
        )

    shots = 10 if protocol.endswith("multi") else 1
    is_drawn = name in ("sysu", "llcm")
    if permutations:
        galleries = official_galleries(images, candidates, shots, cameras, permutations)
    elif is_drawn:
        galleries = community_galleries(images, candidates, shots)
    else:
        draw = "fixed"
        galleries = [candidates]
    removal = same_room if name == "sysu" else same_person_and_camera
    return Protocol(name, protocol, draw, images, queries, candidates, galleries, removal, cmc_by_identity=is_drawn)


def trials_of(
    dataset: Dataset, protocol: str | None = None, draw: str = "community", permutations: str | Path | None = None
) -> Protocol:
    """Returns the queries and galleries of one of a loaded set's protocols.

    Args:
        dataset: A set from `rk.load_data`.
        protocol: One of `dataset.protocols`. The default is the first.
        draw: How SYSU-MM01's galleries are sampled: "community" or "official".
        permutations: For the official draw, the path of rand_perm_cam.mat, or "download".

    Returns:
        The protocol. Its `.queries` and `.galleries` hold row numbers of `dataset.test`.

    Example:
        trials = rk.scoring.trials_of(rk.load_data("sysu", scale="smoke"), "indoor-single")
        print(len(trials.queries), len(trials.galleries))
    """
    check_test_part(dataset)
    return build_protocol(dataset.rules, dataset.test, protocol or dataset.protocols[0], draw, permutations)


def check_test_part(dataset: Dataset) -> None:
    """Refuses a set that has only training images."""
    if not len(dataset.test):
        raise ReidkitError(
            f"{dataset.label} has no test images. Score on another set, as in rk.evaluate(runs, data=other), "
            "or train on its .held_out()."
        )


def _check_draw(name: str, draw: str, permutations: str | Path | None) -> None:
    """Refuses a draw that the set does not have, or that lacks its file."""
    check_known("draw", draw, among=DRAWS)
    if draw == "official" and name != "sysu":
        raise ReidkitError(f'Only sysu has an official draw, and this set is {name}. Leave out draw="official".')
    if draw == "official" and not permutations:
        raise ReidkitError(
            "The official draw needs rand_perm_cam.mat from SYSU-MM01's authors, which is not in the data archive. "
            'Give its path as permutations, or permutations="download".'
        )
    if draw != "official" and permutations:
        raise ReidkitError('Only the official draw reads permutations. Add draw="official", or leave them out.')
