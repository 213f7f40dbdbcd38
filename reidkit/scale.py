"""The sizes at which an experiment can run."""

from typing import Literal, get_args

from reidkit.errors import unknown

Scale = Literal["smoke", "demo", "short", "paper"]
SCALES: tuple[Scale, ...] = get_args(Scale)


def checked_scale(scale: str) -> Scale:
    """Returns `scale`, or raises an error if it is not one of the scales."""
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    return SCALES[SCALES.index(scale)]
