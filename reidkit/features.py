"""The one record that every network returns and every loss reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import torch
from torch import Tensor

from reidkit.errors import ReidkitError

Change = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Features:
    """What a network makes of a batch, in N rows. Only `embedding` is used at test time.

    The network fills in what it has. The training loop adds `labels` and the fields after it, and hands the losses
    float32. An image has one row, unless the recipe shows it twice or the network returns its batch several times over.
    """

    embedding: Tensor  # (N, D) the test feature
    logits: Tensor | None = None  # (N, people), or (N, heads, people) with several classifiers
    stripes: Tensor | None = None  # (N, P, D) local features, before normalisation
    pooled: Tensor | None = None  # (N, C) the pooled map, before the neck
    calibrated: Tensor | None = None  # (N, C) the pooled map after the consensus module
    maps: Mapping[str, Tensor] = field(default_factory=dict)  # any others, (N, C, ...) each; "last" is the final map
    labels: Tensor | None = None  # (N,) int64, from 0
    modality: Tensor | None = None  # (N,) bool: true for infrared
    slot: Tensor | None = None  # (N,) a visible and an infrared image drawn as a pair share a slot
    view: Tensor | None = None  # (N,) 0 for an image's first row, then 1, 2, ...
    slots: int | None = None  # how many pairs were drawn
    camera: Tensor | None = None  # (N,) int64: the camera that took the image
    index: Tensor | None = None  # (N,) int64: the image's row in the training set

    def need(self, name: str) -> Tensor:
        """The field or tapped map `name`, or an error if the network does not make it."""
        value = self.maps[name] if name in self.maps else getattr(self, name, None)
        if value is None:
            raise ReidkitError(f"This loss reads {name!r}, which the network does not return with these settings.")
        return value

    def parts(self) -> Tensor:
        """(P, N, D) local features, stripe first. A network without stripes counts as one stripe."""
        return self.embedding[None] if self.stripes is None else self.stripes.transpose(0, 1)

    def pairs(self) -> tuple[Tensor, Tensor]:
        """The first rows of the visible and of the infrared images, (slots,) each. Entry i of both is one person."""
        order = (self.need("labels") if self.slot is None else self.slot).argsort(stable=True)
        block = self.need("modality").long()
        if self.slots and self.view is not None and len(order) > 2 * self.slots:
            block = block + 2 * self.view
        visible, infrared = order[block[order].argsort(stable=True)][: self.slots and 2 * self.slots].view(2, -1)
        return visible, infrared

    def apply(self, change: Change) -> "Features":
        """A copy with `change` applied to every tensor: `features.apply(lambda t: t[order])` shuffles it."""
        changed = self.apply_when_read(change)
        return replace(changed, maps=dict(changed.maps))

    def apply_when_read(self, change: Change) -> "Features":
        """As `apply`, but a map is changed only if it is read. The maps are large, and most losses read none."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        tensors: dict[str, Any] = {name: change(v) for name, v in values.items() if isinstance(v, Tensor)}
        return replace(self, maps=ChangedWhenRead(self.maps, change), **tensors)


class ChangedWhenRead(Mapping[str, Tensor]):
    def __init__(self, originals: Mapping[str, Tensor], change: Change) -> None:
        self.originals, self.change = originals, change
        self.read: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.read:
            with torch.enable_grad():  # the first reader may be inside no_grad, and the next one not
                self.read[name] = self.change(self.originals[name])
        return self.read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.originals)

    def __len__(self) -> int:
        return len(self.originals)
