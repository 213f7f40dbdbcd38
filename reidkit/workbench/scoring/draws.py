"""Drawing the ten galleries of SYSU-MM01 and LLCM.

A folder is the images of one person from one camera. Both draws take `candidates`: rows of
`images`, ordered by person, camera and file name.
"""

import random
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.config import cache_folder
from reidkit.workbench.data.images import Images, grouped
from reidkit.workbench.data.paths import plain_name

TRIALS = 10
PERMUTATIONS_URL = (
    "https://raw.githubusercontent.com/wuancong/SYSU-MM01/0499112/evaluation/data_split/rand_perm_cam.mat"
)
PERMUTATIONS_SHA256 = "90402382dd587e05b615dcee35637fee9ad61e56e26ac86988a00a43997ac0a7"


def _folders(images: Images, candidates: np.ndarray) -> dict[tuple[int, int], list[int]]:
    """Returns the rows of each folder, by identity and camera."""
    return grouped(candidates.tolist(), lambda row: (images.person[row], images.camera[row]))


def community_galleries(images: Images, candidates: np.ndarray, shots: int) -> list[np.ndarray]:
    """Draws as AGW and its descendants do: trial t seeds Python's generator with t, then samples each folder."""
    folders = _folders(images, candidates).values()
    return [
        np.concatenate([generator.sample(rows, min(shots, len(rows))) for rows in folders])
        for generator in map(random.Random, range(TRIALS))
    ]


def official_galleries(
    images: Images, candidates: np.ndarray, shots: int, cameras: tuple[int, ...], permutations: str | Path
) -> list[np.ndarray]:
    """Draws as SYSU-MM01's authors do: trial t takes the first image numbers in row t of each folder's table."""
    path = _download_permutations() if permutations == "download" else Path(permutations).expanduser()
    tables = _read_permutations(path)
    folders = _folders(images, candidates)
    drawn = []
    for camera in cameras:
        for person in images.people:
            rows = folders[person, camera]
            row_of = {int(plain_name(images.paths[row])): row for row in rows}
            table = tables.get((person, camera), np.empty((TRIALS, 0), int))
            if table.shape[1] != len(rows) or (np.sort(table) != sorted(row_of)).any():
                raise ReidkitError(
                    f"{path} does not fit these images: it shuffles {table.shape[1]} images, numbered from 1, of "
                    f"person {person} in camera {camera}, and the {len(rows)} found there are not those. "
                    'The official draw needs the whole, real SYSU-MM01 test set; draw="community" works on any.'
                )
            drawn.append(np.array([[row_of[number] for number in trial[:shots]] for trial in table], dtype=np.int64))
    return list(np.hstack(drawn))


def _read_permutations(path: Path) -> dict[tuple[int, int], np.ndarray]:
    """Reads each folder's table (10, images), by identity and camera.

    A row is one trial's order of image numbers.
    """
    from scipy.io import loadmat

    try:
        with path.open("rb") as file:
            cameras = loadmat(file)["rand_perm_cam"].ravel()
        return {
            (person, camera): table.reshape(TRIALS, -1).astype(np.int64)
            for camera, people in enumerate(cameras, start=1)
            for person, table in enumerate(people.ravel(), start=1)
            if table.size
        }
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file
        raise ReidkitError(
            f"Expected SYSU-MM01's rand_perm_cam.mat at {path}, but could not read it ({error}). "
            'Give the path of an intact copy, or permutations="download".'
        ) from error


def _download_permutations() -> Path:
    """Returns the authors' file, and downloads it first unless it is in the cache."""
    import pooch

    try:
        return Path(pooch.retrieve(PERMUTATIONS_URL, PERMUTATIONS_SHA256, "rand_perm_cam.mat", cache_folder()))
    except Exception as error:  # a broken transfer raises errors of many kinds
        raise ReidkitError(
            f"Could not download an intact {PERMUTATIONS_URL} ({error}). "
            "Fetch it another way and give its path as permutations."
        ) from error
