"""A list of labelled image files, held as columns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Images:
    """N images. Every array has shape (N,)."""

    paths: np.ndarray  # text, relative to `root`, with forward slashes
    person: np.ndarray  # int64: the data set's own identity number, never a label that restarts in each split
    camera: np.ndarray  # int64
    infrared: np.ndarray  # bool
    is_query: np.ndarray  # bool: true where the set fixes its queries; all false where the protocol picks them
    root: Path | None = None  # None when only the names are known
    simulated: bool = False  # the infrared rows are colour photographs, of which only the red channel is read
    pool: np.ndarray | None = None  # sorted paths, these among them, that several splits share and decode once

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Self:
        columns = ("paths", "person", "camera", "infrared", "is_query")
        return replace(self, pool=None, **{name: getattr(self, name)[rows] for name in columns})

    def __repr__(self) -> str:
        return f"Images({len(self):,} of {len(self.people):,} people, {self.infrared.sum():,} infrared)"

    @property
    def people(self) -> np.ndarray:
        """The distinct person numbers, ascending."""
        return np.unique(self.person)

    def ordered(self) -> Self:
        """By person, modality, camera and name, so that neither a file system's order nor a list's has any effect."""
        return self[np.lexsort((np.char.lower(self.paths), self.camera, self.infrared, self.person))]


Splits = dict[int, tuple[Images, Images]]  # split number -> training images, test images


def all_paths(splits: Splits) -> list[str]:
    """Each path of any split, once."""
    return list({path: None for halves in splits.values() for images in halves for path in images.paths.tolist()})
