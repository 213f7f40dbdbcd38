"""Each data set's rules: which images query, which are searched, and which are removed from a ranking."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data.dataset import Dataset
from reidkit.workbench.data.facts import DIRECTIONS, PROTOCOLS, STANDARD
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.naming import plain_name
from reidkit.workbench.scoring.draws import community_galleries, official_galleries

DRAWS = ("community", "official")
JUNK = -1  # Market-1501's person number for crops that count neither way

# (same_person, query_camera, gallery_camera), broadcast against one another -> true where the pair is removed
Removal = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def same_person_and_camera(same_person: np.ndarray, query_camera: np.ndarray, gallery_camera: np.ndarray) -> np.ndarray:
    """The usual rule. It removes nothing where queries and gallery share no camera, as in RegDB and WARD."""
    return same_person & (query_camera == gallery_camera)


def same_room(same_person: np.ndarray, query_camera: np.ndarray, gallery_camera: np.ndarray) -> np.ndarray:
    """SYSU-MM01's cameras 2 and 3 share a room, so a camera 3 query sees nobody in camera 2."""
    return (query_camera == 3) & (gallery_camera == 2)


@dataclass(frozen=True, eq=False)
class Protocol:
    """One way to test on a set. Arrays hold row numbers of `images`, in an order that ignores how the rows came."""

    dataset: str
    name: str
    draw: str  # "community", "official", or "fixed" where the whole gallery is searched
    images: Images = field(repr=False)
    queries: np.ndarray = field(repr=False)
    candidates: np.ndarray = field(repr=False)  # all that a gallery may hold
    galleries: list[np.ndarray] = field(repr=False)  # one for each trial
    removal: Removal = field(repr=False)
    cmc_by_identity: bool  # whether Rank-k counts different people or images

    def removed(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """(Q,) and (G,) rows -> (Q, G), true where the gallery image is left out of the query's ranking."""
        person, camera = self.images.person, self.images.camera
        return self.removal(person[queries, None] == person[gallery], camera[queries, None], camera[gallery])

    def dropped(self) -> int:
        """How many queries have no true match left, and so are not scored. It is the same in every trial."""
        person, camera = self.images.person.tolist(), self.images.camera.tolist()
        seen_by: dict[int, set[int]] = {}
        for row in self.galleries[0].tolist():
            seen_by.setdefault(person[row], set()).add(camera[row])
        folders = Counter((person[row], camera[row]) for row in self.queries.tolist())
        return sum(
            count
            for (who, where), count in folders.items()
            if self.removal(np.array(True), np.array(where), np.array([*seen_by.get(who, ())])).all()
        )


def build_protocol(
    name: str,
    images: Images,
    protocol: str,
    draw: str = "community",
    permutations: str | os.PathLike[str] | None = None,
) -> Protocol:
    """Apply a protocol of set `name` to its test images. Any other name has "standard" and both directions."""
    if protocol not in (known := PROTOCOLS.get(name, (STANDARD, *DIRECTIONS))):
        raise unknown(f"{name} protocol", protocol, known)
    _check_draw(name, draw, permutations)

    cameras = (1, 2) if protocol.startswith("indoor") else (1, 2, 4, 5)
    if name == "sysu":
        is_query, is_candidate = images.infrared, np.isin(images.camera, cameras)
    elif protocol in DIRECTIONS:
        is_query = images.infrared == (protocol == "infrared-to-visible")
        is_candidate = ~is_query
    else:
        is_query = images.is_query
        is_candidate = ~is_query & ~((images.person == JUNK) & (name == "market"))

    file_names = [plain_name(path) for path in images.paths.tolist()]
    order = np.lexsort((images.paths, np.array(file_names, dtype=str), images.camera, images.person))
    queries, candidates = order[is_query[order]], order[is_candidate[order]]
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
        draw, galleries = "fixed", [candidates]
    removal = same_room if name == "sysu" else same_person_and_camera
    return Protocol(name, protocol, draw, images, queries, candidates, galleries, removal, cmc_by_identity=is_drawn)


def trials_of(
    dataset: Dataset,
    protocol: str | None = None,
    draw: str = "community",
    permutations: str | os.PathLike[str] | None = None,
) -> Protocol:
    """The queries and galleries of a protocol (by default the set's first), as row numbers into `dataset.test`."""
    check_test_part(dataset)
    return build_protocol(dataset.rules, dataset.test, protocol or dataset.protocols[0], draw, permutations)


def check_test_part(dataset: Dataset) -> None:
    if not len(dataset.test):
        raise ReidkitError(
            f"{dataset.label} has no test images. Score on another set, as in rk.evaluate(runs, data=other), "
            "or train on its .held_out()."
        )


def _check_draw(name: str, draw: str, permutations: str | os.PathLike[str] | None) -> None:
    if draw not in DRAWS:
        raise unknown("draw", draw, DRAWS)
    if draw == "official" and name != "sysu":
        raise ReidkitError(f'Only sysu has an official draw, and this set is {name}. Leave out draw="official".')
    if draw == "official" and not permutations:
        raise ReidkitError(
            "The official draw needs rand_perm_cam.mat from SYSU-MM01's authors, which is not in the data archive. "
            'Give its path as permutations, or permutations="download".'
        )
    if draw != "official" and permutations:
        raise ReidkitError('Only the official draw reads permutations. Add draw="official", or leave them out.')
