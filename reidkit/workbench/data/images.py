"""A list of labelled image files, held as columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Images:
    """N images and their labels.

    Every array has shape (N,), and `images[rows]` selects some of them.
    """

    paths: np.ndarray  # text, relative to `root`, with forward slashes
    # int64: the data set's own identity number, never a label that restarts in each split
    person: np.ndarray
    camera: np.ndarray  # int64
    infrared: np.ndarray  # bool
    # True where the set fixes its queries; all false where the protocol picks them.
    is_query: np.ndarray
    root: Path | None = None  # None when only the names are known
    # The infrared rows are colour photographs, of which only the red channel is read.
    simulated: bool = False
    # Sorted paths, these among them, that several splits share and decode once.
    pool: np.ndarray | None = None
    # In an own set: the user's text for each number.
    person_names: dict[int, str] = field(default_factory=dict)
    camera_names: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Self:
        columns = ("paths", "person", "camera", "infrared", "is_query")
        return replace(self, pool=None, **{name: getattr(self, name)[rows] for name in columns})

    def __repr__(self) -> str:
        return f"Images({len(self):,} of {len(self.people):,} people, {self.infrared.sum():,} infrared)"

    @property
    def people(self) -> np.ndarray:
        """The distinct identity numbers, in ascending order."""
        return np.unique(self.person)

    def person_name(self, number: int) -> str:
        """Returns the name to show for a value of `person`: the user's own text, or else the number."""
        return self.person_names.get(number, str(number))

    def camera_name(self, number: int) -> str:
        """Returns the name to show for a value of `camera`: the user's own text, or else the number."""
        return self.camera_names.get(number, str(number))

    def ordered(self) -> Self:
        """Sorts by identity, modality, camera and name, so that the order on a disk or in a list has no effect."""
        return self[np.lexsort((np.char.lower(self.paths), self.camera, self.infrared, self.person))]


Splits = dict[int, tuple[Images, Images]]  # split number -> training images, test images


def all_paths(splits: Splits) -> list[str]:
    """Returns each path of any split, once and in order."""
    return sorted({path for halves in splits.values() for images in halves for path in images.paths.tolist()})


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    """Returns the items under each value of `key(item)`, in their own order.

    An absent key gives an empty list.
    """
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
