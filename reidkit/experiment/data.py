"""What the core needs to know of a data set. `rk.load_data` returns one."""

from typing import Any, Protocol, Self, runtime_checkable

from reidkit.errors import ReidkitError


@runtime_checkable
class Data(Protocol):
    """A data set. Its `train` images have the columns `person`, `camera` and `infrared`, each of shape (N,)."""

    @property
    def name(self) -> str: ...  # the set that this is, or that its generated images substitute for

    @property
    def label(self) -> str: ...  # what tables call it

    @property
    def generated(self) -> bool: ...

    @property
    def split(self) -> int: ...

    @property
    def splits(self) -> tuple[int, ...]: ...

    @property
    def train(self) -> Any: ...

    def with_split(self, split: int) -> Self: ...

    def how_to_obtain(self) -> str: ...


def checked_data(data: Data) -> Data:
    """Returns `data`, or raises an error if it is not a data set."""
    if not isinstance(data, Data):
        raise ReidkitError(f'Expected a data set, such as rk.load_data("sysu"). Found {data!r:.80}.')
    return data
