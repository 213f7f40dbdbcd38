"""DNS's network (Jiang et al., ECCV 2024): gates on rows and columns, and a second feature for training."""

from copy import deepcopy
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.models.heads import Dropout, neck_and_classifier
from reidkit.models.nonlocal_net import gem
from reidkit.models.resnet import Backbone, Weights, resnet, stage_channels


class StripGate(nn.Module):
    """DNS's gate: x[h, w] · g[h] · g′[w], where g and g′ read the row and column means of x′ = x + r[h] · s[w].

    r and s are softmaxes of the row and column maxima. Each sums to 1, so x′ need not be formed: it adds r / W to the
    row means and s / H to the column means.

    Args:
        channels: The number of channels C of the maps (N, C, H, W).
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = max(8, channels // 32)
        self.squeeze = nn.Sequential(nn.Conv2d(channels, inner, 1, bias=False), nn.BatchNorm2d(inner), nn.Hardswish())
        self.rows = nn.Conv2d(inner, channels, 1, bias=False)
        self.columns = nn.Conv2d(inner, channels, 1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        """Multiplies the maps by their row and column gates."""
        height, width = maps.shape[2:]
        rows = maps.mean(3) + maps.amax(3).softmax(2) / width
        columns = maps.mean(2) + maps.amax(2).softmax(2) / height
        rows, columns = self.squeeze(torch.cat([rows, columns], 2)[..., None]).split([height, width], 2)
        return maps * self.rows(rows).sigmoid() * self.columns(columns).sigmoid().mT


class SecondFeature(nn.Module):
    """DNS's second feature ẑ, which only its losses use."""

    def __init__(self, channels: int, dropout: float = 0.01) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 4 * channels),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(4 * channels, channels),
            nn.Dropout(dropout),
        )

    def forward(self, mean: Tensor) -> Tensor:
        """Computes ẑ = MLP(u + softmax(u)), (N, C), from a map's mean u (N, C)."""
        return self.mlp(mean + mean.softmax(1))


class GatedNet(nn.Module):
    """DNS's network: a stem and two stages for each modality, two shared stages that end in gates, GeM and a neck.

    Beside "last", the maps hold two vectors (N, C): "neck", which is y before it is scaled to unit length, and, in
    training only, "second", which is ẑ.

    Args:
        people, pretrained, backbone, last_stride: As for `StripeNet`.
        gating: Adds the two gates.
        dropout: The dropout probability in the second feature.
    """

    def __init__(
        self,
        people: int,
        pretrained: Weights = None,
        backbone: Backbone = "resnet50",
        last_stride: Literal[1, 2] = 1,
        gating: bool = True,
        dropout: Dropout = 0.01,
    ) -> None:
        super().__init__()
        *own, stage3, stage4 = resnet(backbone, last_stride, pretrained)
        stream = nn.Sequential(*own)
        channels = stage_channels(backbone)
        self.backbone = nn.ModuleDict({"visible": stream, "infrared": deepcopy(stream)})
        self.backbone.update({"stage3": stage3, "stage4": stage4, "second": SecondFeature(channels[3], dropout)})
        self.neck, self.classify = neck_and_classifier(channels[3], people, train_shift=True)
        for number in (3, 4):  # last, so that the ablation starts from the same weights
            self.backbone[f"gate{number}"] = StripGate(channels[number - 1]) if gating else nn.Identity()

    def places(self) -> dict[str, list[nn.Module]]:
        """Names for `with_module` the layers that are there once for each modality."""
        pairs = zip(self.backbone["visible"].children(), self.backbone["infrared"].children(), strict=True)
        return dict(zip(("stem", "stage1", "stage2"), map(list, pairs), strict=False))

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        """Computes the features of two normalised batches (N, 3, H, W), with the visible rows first."""
        last = torch.cat([self.backbone["visible"](visible), self.backbone["infrared"](infrared)])
        for name in ("stage3", "gate3", "stage4", "gate4"):
            last = self.backbone[name](last)
        taps = {"last": last}
        if self.training:
            taps["second"] = self.backbone["second"](last.permute(0, 2, 3, 1).float().mean((1, 2)))
        with torch.autocast(last.device.type, enabled=False):
            pooled = gem(F.relu(last), "agw")
            normed = self.neck(pooled)
            taps["neck"] = normed
            return Features(F.normalize(normed, dim=1), self.classify(normed), pooled=pooled, maps=taps)
