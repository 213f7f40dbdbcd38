"""How a speed-up acts: it replaces methods of single objects, and only while a step is being taken."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

Overrides = Mapping[tuple[Any, str], Callable[..., Any]]  # from an object and a method's name to its replacement


@contextmanager
def overriding(overrides: Overrides) -> Iterator[None]:
    """Replaces the methods inside the block, and leaves the objects as they were afterwards."""
    earlier = {(owner, name): owner.__dict__[name] for owner, name in overrides if name in owner.__dict__}
    try:
        for (owner, name), method in overrides.items():
            owner.__dict__[name] = method
        yield
    finally:
        for owner, name in overrides:
            owner.__dict__.pop(name, None)
        for (owner, name), method in earlier.items():
            owner.__dict__[name] = method
