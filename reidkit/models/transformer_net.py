"""PMT's network (Lu et al., AAAI 2023): one vision transformer for both modalities."""

from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.models.heads import neck_and_classifier
from reidkit.models.vit import Transformer, VisionTransformer


class TransformerNet(nn.Module):
    """16×16 patches every `stride` pixels, a transformer, a neck and a classifier. `pooled` is the class token."""

    def __init__(
        self,
        people: int,
        image_size: tuple[int, int],
        pretrained: Mapping[str, Tensor] | None = None,
        backbone: Transformer = "vit_base",
        stride: PositiveInt = 12,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.03,
        drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    ) -> None:
        super().__init__()
        self.backbone = VisionTransformer(backbone, image_size, stride, dropout, drop_path)
        if pretrained is not None:
            self.backbone.load_pretrained(pretrained)
        self.neck, self.classify = neck_and_classifier(self.backbone.cls_token.shape[2], people, scale_spread=0.0)

    def places(self) -> dict[str, list[nn.Module]]:
        """For `with_module`. A block gives tokens (N, T, D)."""
        return {f"block{number}": [block] for number, block in enumerate(self.backbone.blocks, 1)}

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        token, last = self.backbone(torch.cat([visible, infrared]))
        with torch.autocast(token.device.type, enabled=False):
            pooled = token.float()
            normed = self.neck(pooled)
            return Features(F.normalize(normed, dim=1), self.classify(normed), pooled=pooled, maps={"last": last})
