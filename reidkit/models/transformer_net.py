"""PMT's network (Lu et al., 2022): one vision transformer for both modalities."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.models.heads import Dropout, neck_and_classifier
from reidkit.models.resnet import Weights
from reidkit.models.vit import Transformer, VisionTransformer


class TransformerNet(nn.Module):
    """PMT's network: a vision transformer, a neck and a classifier. `pooled` is the class token.

    Args:
        people: The number of training identities.
        image_size: The images' height and width.
        pretrained: A transformer's weights under timm's or Google's names, or None for random weights.
        backbone: Which transformer.
        stride: The distance in pixels between its 16×16 patches.
        dropout: The dropout probability.
        drop_path: The probability that an image skips the last block. It rises from 0 at the first.
    """

    def __init__(
        self,
        people: int,
        image_size: tuple[int, int],
        pretrained: Weights = None,
        backbone: Transformer = "vit_base",
        stride: PositiveInt = 12,
        dropout: Dropout = 0.03,
        drop_path: Dropout = 0.1,
    ) -> None:
        super().__init__()
        self.backbone = VisionTransformer(backbone, image_size, stride, dropout, drop_path)
        if pretrained is not None:
            self.backbone.load_pretrained(pretrained)
        self.neck, self.classify = neck_and_classifier(self.backbone.cls_token.shape[2], people, scale_spread=0.0)

    def places(self) -> dict[str, list[nn.Module]]:
        """Names the blocks for `with_module`. Each gives tokens (N, T, D)."""
        return {f"block{number}": [block] for number, block in enumerate(self.backbone.blocks, 1)}

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        """Computes the features of two normalised batches (N, 3, H, W), with the visible rows first."""
        token, last = self.backbone(torch.cat([visible, infrared]))
        with torch.autocast(token.device.type, enabled=False):
            pooled = token.float()
            normed = self.neck(pooled)
            return Features(F.normalize(normed, dim=1), self.classify(normed), pooled=pooled, maps={"last": last})
