"""The one record that every network returns and every loss reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from reidkit.errors import ReidkitError

Change = Callable[[Tensor], Tensor]
DIMENSIONS = {"embedding": [2], "logits": [2, 3], "stripes": [3], "pooled": [2], "calibrated": [2]}
COLUMNS = ("labels", "modality", "slot", "view", "camera", "index")  # each holds one value for each row


@dataclass(frozen=True)
class Features:
    """Holds what a network computes for a batch of N rows, and what is known about each row.

    The network fills in what it has, and the training loop adds `labels` and the fields after it. In a loop of your
    own, give the fields that your losses read. Rows may be in any order. Half-precision features become float32, the
    fields from `labels` on may be lists or arrays, and a field of the wrong type or shape is refused by name.

    Args:
        embedding: (N, D) The feature that is compared at test time.
        logits: (N, identities), or (N, heads, identities) if there are several classifiers.
        stripes: (N, P, D) The local features of P stripes, before normalisation.
        pooled: (N, C) The pooled feature map, before the batch-norm neck.
        calibrated: (N, C) The pooled feature map after CMInfoNet's consensus module.
        maps: Any other tensors by name, (N, C, ...) each. "last" is the final feature map.
        labels: (N,) Each row's identity, as an integer from 0.
        modality: (N,) Booleans: true for infrared.
        slot: (N,) Integers. A visible and an infrared image that were sampled as a pair have the same one.
        view: (N,) 0 for an image's first row, and 1, 2, ... for further rows of the same image.
        slots: The number of pairs. The kit's loop sets it to vouch for its batch, whose values are then not checked,
            so that a GPU never waits. Leave it out in your own loop.
        camera: (N,) The number of the camera that took the image.
        index: (N,) The image's row in the training set.

    Example:
        import torch
        features = rk.Features(torch.randn(4, 8), labels=[0, 1, 0, 1], modality=[False, False, True, True])
        loss = rk.losses.cross_centre_contrast(features)
    """

    embedding: Tensor
    logits: Tensor | None = None
    stripes: Tensor | None = None
    pooled: Tensor | None = None
    calibrated: Tensor | None = None
    maps: Mapping[str, Tensor] = field(default_factory=dict)
    labels: Tensor | None = None
    modality: Tensor | None = None
    slot: Tensor | None = None
    view: Tensor | None = None
    slots: int | None = None
    camera: Tensor | None = None
    index: Tensor | None = None

    def __post_init__(self) -> None:
        """Checks each field, and converts it to the dtype that the losses expect."""
        if self.slot is None or self.view is None:
            object.__setattr__(self, "slots", None)
        for name, value in vars(self).items():
            if name == "embedding" or (name in DIMENSIONS and value is not None):
                self._check_shape(name, value, DIMENSIONS[name])
                object.__setattr__(self, name, at_least_float32(value))
            elif name in COLUMNS and value is not None:
                object.__setattr__(self, name, self._as_column(name, value))
        if not isinstance(self.maps, Mapping):
            raise ReidkitError(f"`maps` must be a dict from names to tensors. Found {type(self.maps).__name__}.")
        if not isinstance(self.maps, ChangedWhenRead):
            for name, value in self.maps.items():
                self._check_shape(f"maps[{name!r}]", value, [1, 2, 3, 4, 5])

    def _check_shape(self, name: str, value: object, dimensions: list[int]) -> None:
        """Refuses anything but a tensor with as many rows as the embedding."""
        if not isinstance(value, Tensor):
            raise ReidkitError(f"`{name}` must be a torch tensor. Found {type(value).__name__}.")
        if value.dim() not in dimensions or value.shape[0] != self.embedding.shape[0]:
            raise ReidkitError(
                f"`{name}` has the shape {tuple(value.shape)}. Expected {' or '.join(map(str, dimensions))} "
                f"dimension(s), and one row for each row of `embedding`, which is {tuple(self.embedding.shape)}."
            )

    def _as_column(self, name: str, value: Any) -> Tensor:
        """Returns `value` as (N,) on the embedding's device: bool for `modality`, and otherwise int64."""
        try:
            column = torch.as_tensor(value, device=self.embedding.device)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ReidkitError(f"`{name}` must be a tensor, an array or a list of numbers: {error}") from None
        self._check_shape(name, column, [1])
        if name == "modality":
            if column.dtype != torch.bool:  # Code bases differ in the number that they give to infrared.
                raise ReidkitError(f"`modality` must be true for infrared, as in `kind == 1`. Found {column.dtype}.")
            return column
        if column.is_floating_point() or column.dtype == torch.bool or (not self.slots and (column.long() < 0).any()):
            raise ReidkitError(f"`{name}` must hold integers from 0. Found {column.dtype}: {column.tolist()!s:.80}.")
        return column.long()

    def need(self, name: str) -> Tensor:
        """Returns the map or the field called `name`, or raises an error if it is missing."""
        if name in self.maps:
            return at_least_float32(self.maps[name])
        if getattr(self, name, None) is None:
            raise ReidkitError(f"This loss reads {name!r}, which is not among the fields or maps of its Features.")
        return getattr(self, name)

    def parts(self) -> Tensor:
        """Returns the local features as (P, N, D). Without stripes, the embedding counts as one stripe."""
        return self.embedding[None] if self.stripes is None else self.stripes.transpose(0, 1)

    def groups(self) -> tuple[Tensor, ...]:
        """Returns the row numbers of the visible images, of the infrared images, and then of each further view.

        Within a group, rows are sorted by `slot`, or else by `labels`.
        """
        group = self.need("modality").long()
        if self.view is not None:
            group = group + 2 * self.view
        rows = self.need("labels" if self.slot is None else "slot").argsort(stable=True)
        rows = rows[group[rows].argsort(stable=True)]
        return rows.split(self.slots or group.bincount(minlength=2).tolist())

    def by_modality(self) -> tuple[Tensor, Tensor]:
        """Returns the row numbers of the visible images and of the infrared images, in their first view."""
        visible, infrared, *_ = self.groups()
        if not len(visible) or not len(infrared):
            raise ReidkitError(f"`modality` has {len(visible)} visible and {len(infrared)} infrared. Expected both.")
        return visible, infrared

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Returns the same as `by_modality`, and checks that entry i of both is one identity."""
        visible, infrared = self.by_modality()
        for column in (self.labels, self.slot):
            if not self.slots and column is not None and not column[visible].equal(column[infrared]):
                raise ReidkitError(
                    f"This loss pairs each visible image with an infrared one. `modality` has {len(visible)} visible "
                    f"and {len(infrared)} infrared, and their `labels` (and `slot`, if given) do not match one to "
                    "one. Sample equally many images of an identity in each modality, and mark repeats with `view`."
                )
        return visible, infrared

    def apply(self, change: Change) -> "Features":
        """Returns a copy with `change` applied to every tensor: `features.apply(lambda t: t[rows])` selects rows."""
        changed = self.apply_when_read(change)
        return replace(changed, maps=dict(changed.maps))

    def apply_when_read(self, change: Change) -> "Features":
        """Works like `apply`, but changes a map only when it is read. Maps are large, and most losses read none."""
        changed: dict[str, Any] = {
            name: change(value) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        if self.slots and len(changed["embedding"]) != len(self.embedding):
            changed["slots"] = None  # This is no longer the batch that the loop vouched for.
        return replace(self, maps=ChangedWhenRead(self.maps, change), **changed)


def at_least_float32(tensor: Tensor) -> Tensor:
    """Converts to float32, unless the tensor is float32 or float64 already."""
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


class ChangedWhenRead(Mapping[str, Tensor]):
    """A mapping that applies `change` to each tensor the first time that it is read."""

    def __init__(self, originals: Mapping[str, Tensor], change: Change) -> None:
        self.originals = originals
        self.change = change
        self.read: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.read:
            with torch.enable_grad():  # The first reader may be inside no_grad, and the next one not.
                self.read[name] = self.change(self.originals[name])
        return self.read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.originals)

    def __len__(self) -> int:
        return len(self.originals)
