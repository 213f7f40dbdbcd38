"""The two-stream non-local network of AGW and CMInfoNet."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.models.consensus import Branch, Consensus
from reidkit.models.nonlocal_block import NonLocal
from reidkit.models.resnet import Backbone, resnet, stage_channels, stage_sizes

Pooling = Literal["clamped", "agw"]
NON_LOCAL_BLOCKS = {"cminfonet": (1, 1, 1, 1), "agw": (0, 2, 3, 0)}  # after how many of each stage's last blocks


def gem(maps: Tensor, pooling: Pooling = "clamped") -> Tensor:
    """Generalised-mean pooling with p = 3: (N, C, H, W) to (N, C).

    A non-local block can emit negatives, so "clamped" raises values to 1e-6. "agw" adds 1e-12 to the mean, as AGW's
    code does, whose maps come from a ReLU.
    """
    pixels = maps.permute(0, 2, 3, 1).float()  # so that the gradient comes back channels-last
    if pooling == "agw":
        return (pixels.pow(3).mean((1, 2)).clamp(min=0) + 1e-12).pow(1 / 3)
    return F.threshold(pixels, 1e-6, 1e-6).pow(3).mean((1, 2)).pow(1 / 3)


def neck(channels: int) -> nn.BatchNorm1d:
    """Batch normalisation whose shift stays at zero."""
    norm = nn.BatchNorm1d(channels)
    norm.bias.requires_grad_(False)
    return norm


class SaliencyGates(nn.Module):
    """CMInfoNet Eq. 1: O = σ(gate) ⊙ O_N. `logits[stage]` is (2, H, W), visible first, and starts at zero."""

    def __init__(self, sizes: list[tuple[int, int]]) -> None:
        super().__init__()
        self.logits = nn.ParameterList(torch.zeros(2, *size) for size in sizes)

    def forward(self, maps: Tensor, stage: int, visible_rows: int) -> Tensor:
        visible, infrared = self.logits[stage].sigmoid().to(maps.dtype)
        gates = [visible.expand(visible_rows, 1, -1, -1), infrared.expand(len(maps) - visible_rows, 1, -1, -1)]
        return maps * torch.cat(gates)


class NonLocalNet(nn.Module):
    """A stem per modality, four shared stages with non-local blocks, GeM, a BN neck and a classifier.

    The tapped maps are "I1" (the first stage, before its non-local block), "O1" (after block and gate) and
    "last" (O₄). The consensus module needs a partner of the same identity, so it runs in training only, as a second
    path to the classifier, with the map "consensus". `test_consensus` gives each test image itself as its partner.
    `agw_details` follows AGW's code in drawing the neck's first scales, and in decaying the blocks' idle biases.
    `pooled_scale` multiplies the pooled vectors that the losses get, and so every distance in Eq. 10 and 11. The
    logits and the embedding do not depend on it.
    """

    searched_option = "saliency"  # the gates are learnt in a first stage

    def __init__(
        self,
        people: int,
        image_size: tuple[int, int],
        pretrained: Mapping[str, Tensor] | None = None,
        backbone: Backbone = "resnet50",
        last_stride: Literal[1, 2] = 2,
        placement: Literal["cminfonet", "agw"] = "cminfonet",
        saliency: bool = False,
        consensus: bool = False,
        main: Branch = "global",
        auxiliary: Branch = "single",
        test_consensus: bool = False,
        *,
        pooling: Pooling = "clamped",
        agw_details: bool = False,
        pooled_scale: PositiveFloat = 1.0,
    ) -> None:
        super().__init__()
        if test_consensus and not consensus:
            raise ReidkitError("test_consensus needs the consensus module. Set consensus=True, or turn both off.")
        stem, *stages = resnet(backbone, last_stride, pretrained)
        channels = stage_channels(backbone)
        self.backbone = nn.ModuleDict({"visible": stem, "infrared": deepcopy(stem)})
        for number, (stage, count) in enumerate(zip(stages, NON_LOCAL_BLOCKS[placement], strict=True)):
            blocks, layers = list(stage.children()), nn.Sequential()
            for position, block in enumerate(blocks):
                layers.append(block)
                if position >= len(blocks) - count:
                    layers.append(NonLocal(channels[number], decay_bias=agw_details))
            self.backbone[f"stage{number + 1}"] = layers
        self.neck = neck(channels[-1])
        self.classify = nn.Linear(channels[-1], people, bias=False)
        nn.init.normal_(self.classify.weight, std=0.001)
        if agw_details:
            nn.init.normal_(self.neck.weight, 1.0, 0.01)
        # Optional parts come last, so that ablations start from the same weights.
        self.gates = SaliencyGates(stage_sizes(image_size, last_stride)) if saliency else None
        self.consensus, self.test_consensus = consensus, test_consensus
        self.pooling, self.pooled_scale = pooling, pooled_scale
        if consensus:
            self.backbone["consensus"] = Consensus(channels[-1], main, auxiliary)
            self.calibrated_neck = neck(channels[-1])

    def places(self) -> dict[str, list[nn.Module]]:
        """For `with_module`, beside the stages, which go by their own names."""
        return {"stem": [self.backbone["visible"], self.backbone["infrared"]]}

    def tapped_maps(self, visible: Tensor, infrared: Tensor) -> dict[str, Tensor]:
        maps = torch.cat([self.backbone["visible"](visible), self.backbone["infrared"](infrared)])
        taps: dict[str, Tensor] = {}
        for stage in range(4):
            for layer in self.backbone[f"stage{stage + 1}"].children():
                if stage == 0 and isinstance(layer, NonLocal):
                    taps["I1"] = maps
                maps = layer(maps)
            taps.setdefault("I1", maps)
            if self.gates is not None:
                maps = self.gates(maps, stage, len(visible))
            taps["O1" if stage == 0 else "last"] = maps
        return taps

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        taps = self.tapped_maps(visible, infrared)
        last = taps["last"]
        pooled, calibrated = gem(last, self.pooling), None
        if self.consensus and (self.training or self.test_consensus):
            taps["consensus"] = self.backbone["consensus"](last, last.roll(len(visible), 0) if self.training else last)
            calibrated = gem(taps["consensus"], self.pooling)
        with torch.autocast(last.device.type, enabled=False):
            paths = [self.neck(pooled)] + ([] if calibrated is None else [self.calibrated_neck(calibrated)])
            embedding = F.normalize(paths[0 if self.training else -1], dim=1)
            logits = self.classify(torch.stack(paths, 1))
        if self.pooled_scale != 1:
            pooled = self.pooled_scale * pooled
            calibrated = None if calibrated is None else self.pooled_scale * calibrated
        return Features(embedding, logits, pooled=pooled, calibrated=calibrated, maps=taps)
