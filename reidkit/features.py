"""The one record that every network returns and every loss reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace

import torch
from torch import Tensor

from reidkit.errors import ReidkitError


@dataclass(frozen=True)
class Features:
    """What a network makes of N images, one row an image. Only `embedding` is used at test time.

    The network fills in what it has. The training loop adds `labels`, `modality` and `slot`, and hands the
    losses float32.
    """

    embedding: Tensor  # (N, D) the test feature
    logits: Tensor | None = None  # (N, people), or (N, heads, people) with several classifiers
    stripes: Tensor | None = None  # (N, P, D) local features, before normalisation
    pooled: Tensor | None = None  # (N, C) the pooled map, before the neck
    calibrated: Tensor | None = None  # (N, C) the pooled map after the consensus module
    maps: dict[str, Tensor] = field(default_factory=dict)  # (N, C, H, W) each; "last" is the final one
    labels: Tensor | None = None  # (N,) int64, from 0
    modality: Tensor | None = None  # (N,) bool: true for infrared
    slot: Tensor | None = None  # (N,) a visible and an infrared image drawn as a pair share a slot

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
        """Row numbers of the visible and of the infrared images, (N/2,) each. Entry i of both is one person."""
        order = (self.need("labels") if self.slot is None else self.slot).argsort(stable=True)
        visible, infrared = order[self.need("modality")[order].long().argsort(stable=True)].view(2, -1)
        return visible, infrared

    def apply(self, change: Callable[[Tensor], Tensor]) -> "Features":
        """A copy with `change` applied to every tensor: `features.apply(lambda t: t[order])` shuffles it."""
        tensors = {f.name: change(v) for f in fields(self) if isinstance(v := getattr(self, f.name), torch.Tensor)}
        return replace(self, maps={name: change(value) for name, value in self.maps.items()}, **tensors)
