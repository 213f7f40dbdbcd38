"""DEEN's network (Zhang and Wang, CVPR 2023): stages fused with their inputs, and three embeddings of each image."""

from copy import deepcopy
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.models.heads import Dropout, neck_and_classifier
from reidkit.models.resnet import Backbone, Weights, resnet, stage_channels


class Attention(nn.Module):
    """high + BN(conv(Y)), where Y mixes queries from `high` with keys and values from `low`, without a softmax.

    The BN scale starts at zero, which makes it the identity.
    """

    def __init__(self, high: int, low: int, inner: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(high, inner, 1)
        self.key = nn.Conv2d(low, inner, 1)
        self.value = nn.Conv2d(low, inner, 1)
        self.expand = nn.Conv2d(inner, high, 1)
        self.norm = nn.BatchNorm2d(high)
        nn.init.zeros_(self.norm.weight)

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        """Adds to `high` what it attends to in `low`."""
        mixed = self.mix(self.query(high), self.key(low), self.value(low))
        return high + self.norm(self.expand(mixed))

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Computes Y."""
        raise NotImplementedError


class ChannelAttention(Attention):
    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Computes Y = (Q Kᵀ / c) V, where each of the c channels is a row. All three are (N, c, H, W)."""
        affinity = (query.flatten(2) / query.shape[1]) @ key.flatten(2).mT
        return (value.flatten(2).mT @ affinity.mT).mT.unflatten(2, query.shape[2:])  # transposed to stay channels-last


class PositionAttention(Attention):
    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Computes Y = (V Kᵀ / n) Q, where each half of a channel is a row, and K has n columns.

        The authors' code multiplies Kᵀ by Q first, which gives the same through a far larger matrix.
        """
        if query.shape[2] * query.shape[3] % 2 or key.shape[2] * key.shape[3] % 2:
            raise ReidkitError("DEEN halves each map, so it needs an even number of positions. Change image_size.")
        queries, keys, values = (maps.reshape(maps.shape[0], 2 * maps.shape[1], -1) for maps in (query, key, value))
        mixed = (values / keys.shape[2]) @ keys.mT @ queries
        return mixed.view(query.shape).contiguous(memory_format=torch.channels_last)


class Fuse(nn.Module):
    """DEEN's fusion, in which a stage's output (N, C, H, W) attends to its input (N, c, tH, tW).

    Args:
        high, low: The numbers of channels C and c.
        stride: The stage's stride t.
    """

    def __init__(self, high: int, low: int, stride: int) -> None:
        super().__init__()
        self.channel = ChannelAttention(high, low, low)
        self.position = PositionAttention(high, low, low // 2)
        self.stride = stride

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        """Attends over channels, and then over positions."""
        strided = low[:, :, :: self.stride, :: self.stride]  # all that the authors' strided convolutions let through
        return self.position(self.channel(high, strided), low)


class Branch(nn.Module):
    """The mean of three dilated convolutions, then ReLU and a convolution back to (N, C, H, W)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        dilated = [nn.Conv2d(channels, channels // 4, 3, padding=gap, dilation=gap, bias=False) for gap in (1, 2, 3)]
        self.dilated = nn.ModuleList(dilated)
        self.expand = nn.Conv2d(channels // 4, channels, 1)
        for conv in (*dilated, self.expand):
            nn.init.kaiming_normal_(conv.weight)

    def forward(self, maps: Tensor) -> Tensor:
        """Computes new maps of the same shape."""
        near, middle, far = (conv(maps) for conv in self.dilated)
        return self.expand(F.relu((near + middle + far) / 3))


class Expand(nn.Module):
    """DEEN's expansion, which adds two more versions of each map.

    Args:
        channels: The number of channels C.
        dropout: The dropout probability on the result.
    """

    def __init__(self, channels: int, dropout: float = 0.01) -> None:
        super().__init__()
        self.branches = nn.ModuleList([Branch(channels), Branch(channels)])
        self.dropout = nn.Dropout(dropout)

    def forward(self, maps: Tensor) -> Tensor:
        """Maps (N, C, H, W) to (3N, C, H, W): the maps themselves, and then each branch's."""
        return self.dropout(torch.cat([maps, *(branch(maps) for branch in self.branches)]))


def side_by_side(rows: Tensor, blocks: int) -> Tensor:
    """Maps (blocks · N, C) to (blocks · N, blocks, C): for each row, all the rows of its image."""
    return rows.unflatten(0, (blocks, -1)).transpose(0, 1).repeat(blocks, 1, 1)


class ExpansionNet(nn.Module):
    """DEEN's network: a stem for each modality, and shared stages of which the last gets three rows for each image.

    The embedding joins six unit vectors: f⁰, f¹ and f², each before and after the neck. Training returns all 3N rows,
    and testing f⁰'s. In the map "expanded", (rows, 3, C), each row has its image's three pooled vectors.

    Args:
        people, pretrained, backbone, last_stride: As for `StripeNet`.
        stages: How many of the ResNet's stages are used.
        fusion: Fuses each stage but the last with its input.
        expansion: Adds the two branches before the last stage.
        dropout: The dropout probability after them.
    """

    def __init__(
        self,
        people: int,
        pretrained: Weights = None,
        backbone: Backbone = "resnet50",
        last_stride: Literal[1, 2] = 1,
        stages: Literal[3, 4] = 4,
        fusion: bool = True,
        expansion: bool = True,
        dropout: Dropout = 0.01,
    ) -> None:
        super().__init__()
        stem, *shared = resnet(backbone, last_stride, pretrained)
        channels = [stem[0].out_channels, *stage_channels(backbone)]  # type: ignore[index]
        self.backbone = nn.ModuleDict({"visible": stem, "infrared": deepcopy(stem)})
        self.backbone.update({f"stage{number + 1}": shared[number] for number in range(stages)})
        self.neck, self.classify = neck_and_classifier(channels[stages], people)
        # Optional parts are always drawn, so that ablations start from the same weights.
        fuses = {f"fuse{n}": Fuse(channels[n], channels[n - 1], min(n, 2)) for n in range(1, stages)}
        expand = Expand(channels[stages - 1], dropout)
        if fusion:
            self.backbone.update(fuses)
        if expansion:
            self.backbone["expand"] = expand
        self.stages = stages
        self.fusion = fusion
        self.expansion = expansion

    def places(self) -> dict[str, list[nn.Module]]:
        """Names the two stems for `with_module`. The stages go by their own names."""
        return {"stem": [self.backbone["visible"], self.backbone["infrared"]]}

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        """Computes the features of two normalised batches (N, 3, H, W), with the visible rows first."""
        maps = torch.cat([self.backbone["visible"](visible), self.backbone["infrared"](infrared)])
        images = maps.shape[0]
        blocks = 3 if self.expansion else 1
        for number in range(1, self.stages):
            high = self.backbone[f"stage{number}"](maps)
            maps = self.backbone[f"fuse{number}"](high, maps) if self.fusion else high
        last = self.backbone[f"stage{self.stages}"](self.backbone["expand"](maps) if self.expansion else maps)
        with torch.autocast(last.device.type, enabled=False):
            pooled = last.permute(0, 2, 3, 1).float().mean((1, 2))
            normed = self.neck(pooled)
            logits = self.classify(normed)
            units = F.normalize(torch.stack([pooled, normed], 1), dim=2)
        taps = {"last": last}
        if self.expansion:
            taps["expanded"] = side_by_side(pooled, blocks)
        features = Features(side_by_side(units.flatten(1), blocks).flatten(1), logits, pooled=pooled, maps=taps)
        return features if self.training else features.apply(lambda rows: rows[:images])
