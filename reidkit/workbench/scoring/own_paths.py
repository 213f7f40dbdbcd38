"""Which of a loaded set's test images some paths name."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.workbench.data.dataset import Dataset
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.naming import as_text, loose_path


def named_images(dataset: Dataset, paths: Iterable[Any]) -> Images:
    """The test images in the order of `paths`. Each is the image whose own path ends most like it."""
    listed = [*dataset.test.paths.tolist(), *dataset.train.paths.tolist()]
    exact = {path: row for row, path in enumerate(listed)}
    by_ending = defaultdict(list)
    for row, path in enumerate(listed):
        for ending in _endings(posixpath.join(dataset.test.root or "", path)):
            by_ending[ending].append(row)

    named: dict[int, str] = {}
    for path in as_text(paths):
        fitting = [exact[path]] if path in exact else next(filter(None, map(by_ending.get, _endings(path))), [])
        fitting = [row for row in fitting if _agree(path, listed[row])]
        if len(fitting) != 1:
            raise ReidkitError(
                f"{path!r} names {len(fitting) or 'none'} of the images of {dataset.label}. "
                f"Write each path as the set does, such as {listed[0]!r}."
            )
        if (row := fitting[0]) >= len(dataset.test):
            raise ReidkitError(f"Expected only test images, but {path!r} is for training. Leave those out.")
        if row in named:
            raise ReidkitError(f"Expected each image once, but {named[row]!r} and {path!r} are the same image.")
        named[row] = path
    return dataset.test[list(named)]


def _endings(path: str) -> list[str]:
    """a/b/c, then b/c, then c."""
    parts = loose_path(path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _agree(path: str, listed: str) -> bool:
    """Whether one is the other with more folders in front. A file's name alone does not make two folders one."""
    first, second = ([part for part in loose_path(text).split("/") if part != ".."] for text in (path, listed))
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))
