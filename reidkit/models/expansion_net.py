"""DEEN's network (Zhang and Wang, CVPR 2023): stages fused with their inputs, and three embeddings of each image."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.models.heads import neck_and_classifier
from reidkit.models.resnet import Backbone, resnet, stage_channels


class Attention(nn.Module):
    """high + BN(conv(Y)), where Y mixes queries from `high` with keys and values from `low`, without a softmax.

    The BN scale starts at zero, which makes it the identity.
    """

    def __init__(self, high: int, low: int, inner: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, inner, 1) for channels in (high, low, low))
        self.expand, self.norm = nn.Conv2d(inner, high, 1), nn.BatchNorm2d(high)
        nn.init.zeros_(self.norm.weight)

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        return high + self.norm(self.expand(self.mix(self.query(high), self.key(low), self.value(low))))

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        raise NotImplementedError


class ChannelAttention(Attention):
    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Y = (Q Kᵀ / c) V, where each of the c channels is a row. All three are (N, c, H, W)."""
        affinity = (query.flatten(2) / query.shape[1]) @ key.flatten(2).mT
        return (value.flatten(2).mT @ affinity.mT).mT.unflatten(2, query.shape[2:])  # transposed to stay channels-last


class PositionAttention(Attention):
    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Y = (V Kᵀ / n) Q, where each half of a channel is a row, and K has n columns.

        The authors' code multiplies Kᵀ by Q first, which gives the same through a far larger matrix.
        """
        if query.shape[2] * query.shape[3] % 2 or key.shape[2] * key.shape[3] % 2:
            raise ReidkitError("DEEN halves each map, so it needs an even number of positions. Change image_size.")
        queries, keys, values = (maps.reshape(maps.shape[0], 2 * maps.shape[1], -1) for maps in (query, key, value))
        mixed = (values / keys.shape[2]) @ keys.mT @ queries
        return mixed.view(query.shape).contiguous(memory_format=torch.channels_last)


class Fuse(nn.Module):
    """A stage's output (N, C, H, W) attends to its input (N, c, tH, tW): over channels, then over positions."""

    def __init__(self, high: int, low: int, stride: int) -> None:
        super().__init__()
        self.channel, self.position = ChannelAttention(high, low, low), PositionAttention(high, low, low // 2)
        self.stride = stride

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        strided = low[:, :, :: self.stride, :: self.stride]  # all that the authors' strided convolutions let through
        return self.position(self.channel(high, strided), low)


class Branch(nn.Module):
    """The mean of three dilated convolutions, then ReLU and a convolution back to (N, C, H, W)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        dilated = [nn.Conv2d(channels, channels // 4, 3, padding=gap, dilation=gap, bias=False) for gap in (1, 2, 3)]
        self.dilated, self.expand = nn.ModuleList(dilated), nn.Conv2d(channels // 4, channels, 1)
        for conv in (*dilated, self.expand):
            nn.init.kaiming_normal_(conv.weight)

    def forward(self, maps: Tensor) -> Tensor:
        near, middle, far = (conv(maps) for conv in self.dilated)
        return self.expand(F.relu((near + middle + far) / 3))


class Expand(nn.Module):
    """(N, C, H, W) to (3N, C, H, W): the maps themselves, then what each of two branches makes of them."""

    def __init__(self, channels: int, dropout: float = 0.01) -> None:
        super().__init__()
        self.branches, self.dropout = nn.ModuleList([Branch(channels), Branch(channels)]), nn.Dropout(dropout)

    def forward(self, maps: Tensor) -> Tensor:
        return self.dropout(torch.cat([maps, *(branch(maps) for branch in self.branches)]))


def side_by_side(rows: Tensor, blocks: int) -> Tensor:
    """(blocks · N, C) to (blocks · N, blocks, C): for each row, all the rows of its image."""
    return rows.unflatten(0, (blocks, -1)).transpose(0, 1).repeat(blocks, 1, 1)


class ExpansionNet(nn.Module):
    """A stem per modality and shared `stages`. All but the last are fused, and the last gets three rows an image.

    The embedding joins six unit vectors: f⁰, f¹ and f², each before and after the neck. Training returns all 3N rows,
    and testing f⁰'s. In the map "expanded", (rows, 3, C), each row has its image's three pooled vectors.
    """

    def __init__(
        self,
        people: int,
        pretrained: Mapping[str, Tensor] | None = None,
        backbone: Backbone = "resnet50",
        last_stride: Literal[1, 2] = 1,
        stages: Literal[3, 4] = 4,
        fusion: bool = True,
        expansion: bool = True,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.01,
    ) -> None:
        super().__init__()
        stem, *shared = resnet(backbone, last_stride, pretrained)
        channels = [stem[0].out_channels, *stage_channels(backbone)]  # type: ignore[index]
        self.backbone = nn.ModuleDict({"visible": stem, "infrared": deepcopy(stem)})
        self.backbone.update({f"stage{number + 1}": shared[number] for number in range(stages)})
        self.neck, self.classify = neck_and_classifier(channels[stages], people)
        # Optional parts are always drawn, so that ablations start from the same weights.
        fuses = {f"fuse{n}": Fuse(channels[n], channels[n - 1], min(n, 2)) for n in range(1, stages)}
        expand = {"expand": Expand(channels[stages - 1], dropout)}
        self.backbone.update((fuses if fusion else {}) | (expand if expansion else {}))
        self.stages, self.fusion, self.expansion = stages, fusion, expansion

    def places(self) -> dict[str, list[nn.Module]]:
        """For `with_module`, beside the stages, which go by their own names."""
        return {"stem": [self.backbone["visible"], self.backbone["infrared"]]}

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        maps = torch.cat([self.backbone["visible"](visible), self.backbone["infrared"](infrared)])
        images, blocks = maps.shape[0], 3 if self.expansion else 1
        for number in range(1, self.stages):
            high = self.backbone[f"stage{number}"](maps)
            maps = self.backbone[f"fuse{number}"](high, maps) if self.fusion else high
        last = self.backbone[f"stage{self.stages}"](self.backbone["expand"](maps) if self.expansion else maps)
        with torch.autocast(last.device.type, enabled=False):
            pooled = last.permute(0, 2, 3, 1).float().mean((1, 2))
            normed = self.neck(pooled)
            logits = self.classify(normed)
            units = F.normalize(torch.stack([pooled, normed], 1), dim=2)
        taps = {"last": last} | ({"expanded": side_by_side(pooled, blocks)} if self.expansion else {})
        features = Features(side_by_side(units.flatten(1), blocks).flatten(1), logits, pooled=pooled, maps=taps)
        return features if self.training else features.apply(lambda rows: rows[:images])
