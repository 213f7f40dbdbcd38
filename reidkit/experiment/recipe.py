"""The settings that belong to no particular network or loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from reidkit.errors import ReidkitError

Side = Annotated[int, Field(ge=16, le=1024)]
FOLLOW_EPOCHS = ("warmup_epochs", "decay_epochs")


def converted(name: str, value: Any, kind: Any) -> Any:
    """Returns `value` as the type `kind`, so that 2 and 2.0 make one run, or raises an error that names the setting."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:  # Inside a tuple, since pydantic takes no config for a dataclass or a model itself.
        return TypeAdapter(tuple[kind], config=config).validate_python([value])[0]
    except ValidationError as error:
        raise ReidkitError(f"{name} cannot be {value!r:.120}: {error.errors()[0]['msg'].lower()}.") from None


def moved(marks: Any, epochs: int, new_epochs: int) -> Any:
    """Moves an epoch, or several, to lie as far through `new_epochs` as through `epochs`. None of them becomes 0."""
    if not isinstance(marks, int):
        return tuple(moved(mark, epochs, new_epochs) for mark in marks)
    if 0 in (marks, epochs, new_epochs):
        return marks
    return max(1, round(marks * new_epochs / epochs))


@dataclass(frozen=True, eq=False)
class Parent:
    """A finished run as the start of another: what `vary(weights=run)` keeps of it."""

    key: str
    file: Path
    checksum: str
    has_gates: bool
    without: tuple[str, ...]  # the components and layers whose weights are left behind
    repeats: str  # equal for parents that differ only in seed and split
    words: str  # likewise, for tables
    lineage: list[dict[str, Any]]  # whom it trained on, then whom each of its ancestors did
    pictures: set[str]

    def __repr__(self) -> str:
        return self.words


def as_weights(value: Any) -> Any:
    """Converts the setting `weights`: a path becomes text, and a run, or a list of one run, becomes a `Parent`."""
    run = value[0] if isinstance(value, list) and len(value) == 1 else value
    if hasattr(run, "weights_without"):
        return run.weights_without()
    if not isinstance(value, str | Path | Parent):
        raise ValueError("expected 'imagenet', 'random', a file, or one run such as runs[label][0]")
    return str(value) if isinstance(value, Path) else value


class Settings(BaseModel):
    """An immutable group of settings, each checked against its type."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with those of `changes` that are its own fields."""
        update = {}
        for name, field in type(self).model_fields.items():
            if name in changes:
                update[name] = converted(name, changes[name], field.rebuild_annotation())
        return self.model_copy(update=update)


class Recipe(Settings):
    """How a run is trained. The defaults are what both papers share.

    Add a new field at the end, with a default that trains as before. It is in a run's key only at another value.
    """

    seed: NonNegativeInt = 0
    weights: Annotated[str | InstanceOf[Parent], BeforeValidator(as_weights)] = "imagenet"
    image_size: tuple[Side, Side] = (288, 144)  # height, width
    padding: NonNegativeInt = 10  # zeros added on each side before the random crop
    channel_augmentation: bool = False
    random_erasing: bool = False
    people_per_batch: Annotated[int, Field(ge=2)] = 4  # identities
    images_per_person: PositiveInt  # in each modality
    with_replacement: bool
    epochs: NonNegativeInt  # 0 stores the untrained network
    steps_per_epoch: PositiveInt | None = None  # None: about one pass over the larger modality
    rate: PositiveFloat  # the learning rate
    backbone_rate: NonNegativeFloat = 0.1  # the fraction of `rate` for weights whose names start with "backbone."
    warmup_epochs: NonNegativeInt = 0
    decay_epochs: tuple[NonNegativeInt, ...]  # the learning rate falls tenfold at the start of each, counting from 0
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9  # Nesterov
    weight_decay: NonNegativeFloat = 5e-4
    loss_scale: PositiveFloat = 1.0  # multiplies the weighted sum of the losses
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    visible_views: PositiveInt = 1  # how often a batch shows each visible image, each time augmented afresh
    clip_norm: PositiveFloat | None = None  # the largest norm that the whole gradient may have
    rate_shares: dict[str, NonNegativeFloat] = {}  # fractions of `rate`, by the start of a network weight's name
    log_gradients: bool = False  # logs each loss's share of the gradient after every epoch; the weights are the same


class Testing(Settings):
    """Switches that change scores but not training, and so are no part of a run's key."""

    flip_test: bool = False
    rerank: bool = False
    rank_by: Literal["cosine", "dot"] = "cosine"


class SearchSchedule(Settings):
    """The settings of CMInfoNet's gate search."""

    search_epochs: PositiveInt = 10
    gate_rate: PositiveFloat = 1e-3  # Adam's learning rate
