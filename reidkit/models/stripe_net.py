"""LPGAT's local feature extractor (its section 3.2)."""

from copy import deepcopy
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.models.resnet import Backbone, Weights, resnet, stage_channels


class StripeNet(nn.Module):
    """LPGAT's network: a ResNet for each modality, and for each of P stripes a shared embedding and classifier.

    Args:
        people: The number of training identities.
        pretrained: A ResNet's weights under torchvision's names, or None for random weights.
        backbone: Which ResNet.
        last_stride: The stride of its fourth stage.
        stripes: P, the number of horizontal stripes that are average-pooled.
        width: D, the length of each stripe's feature.
        shared_from: The first stage that both modalities use: 0 is the stem, and 5 shares nothing.
    """

    def __init__(
        self,
        people: int,
        pretrained: Weights = None,
        backbone: Backbone = "resnet50",
        last_stride: Literal[1, 2] = 1,
        stripes: PositiveInt = 6,
        width: PositiveInt = 512,
        shared_from: Annotated[int, Field(ge=0, le=5)] = 5,
    ) -> None:
        super().__init__()
        stages = list(resnet(backbone, last_stride, pretrained))
        own = nn.Sequential(*stages[:shared_from])
        shared = nn.Sequential(*stages[shared_from:])
        self.backbone = nn.ModuleDict({"visible": own, "infrared": deepcopy(own), "shared": shared})
        channels = stage_channels(backbone)[-1]
        self.embed = nn.Parameter(torch.randn(stripes, channels, width) * (2 / width) ** 0.5)  # Kaiming, fan-out
        self.embed_bias = nn.Parameter(torch.zeros(stripes, 1, width))
        self.norm = nn.BatchNorm1d(stripes * width)
        self.classify = nn.Parameter(torch.randn(stripes, width, people) * 0.001)
        self.classify_bias = nn.Parameter(torch.zeros(stripes, 1, people))

    def places(self) -> dict[str, list[nn.Module]]:
        """Names the stem and the stages for `with_module`. An unshared one is there once for each modality."""
        pairs = zip(self.backbone["visible"].children(), self.backbone["infrared"].children(), strict=True)
        stages = [*map(list, pairs), *([stage] for stage in self.backbone["shared"].children())]
        return dict(zip(("stem", "stage1", "stage2", "stage3", "stage4"), stages, strict=False))

    def own_stages(self, visible: Tensor, infrared: Tensor) -> Tensor:
        """Passes each modality through its own stages, and returns the maps (N, C, H, W) with the visible first."""
        return torch.cat([self.backbone["visible"](visible), self.backbone["infrared"](infrared)])

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        """Computes the features of two normalised batches (N, 3, H, W), with the visible rows first."""
        maps = self.backbone["shared"](self.own_stages(visible, infrared))
        with torch.autocast(maps.device.type, enabled=False):
            return self.head(maps.float())

    def head(self, maps: Tensor) -> Features:
        """Turns maps into stripes (N, P, D), logits (N, P, people) and an embedding (N, P·D) of length √P."""
        count = len(self.embed)
        if maps.shape[2] % count:
            raise ReidkitError(f"A map {maps.shape[2]} rows high has no {count} equal stripes. Change image_size.")
        pooled = maps.permute(0, 2, 3, 1).reshape(len(maps), count, -1, maps.shape[1]).mean(2)  # (N, P, C)
        stripes = torch.baddbmm(self.embed_bias, pooled.transpose(0, 1), self.embed).transpose(0, 1)
        stripes = self.norm(stripes.flatten(1)).unflatten(1, (count, -1))
        logits = torch.baddbmm(self.classify_bias, F.leaky_relu(stripes, 0.1).transpose(0, 1), self.classify)
        embedding = F.normalize(stripes, dim=2).flatten(1)
        return Features(embedding, logits.transpose(0, 1), stripes, maps={"last": maps})
