"""The two-stream non-local network of AGW and CMInfoNet."""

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
from reidkit.models.resnet import Backbone, Weights, resnet, stage_channels, stage_sizes

Pooling = Literal["clamped", "agw"]
NON_LOCAL_BLOCKS = {"cminfonet": (1, 1, 1, 1), "agw": (0, 2, 3, 0)}  # after how many of each stage's last blocks


def gem(maps: Tensor, pooling: Pooling = "clamped") -> Tensor:
    """Pools maps by their generalised mean (GeM), with p = 3.

    Args:
        maps: (N, C, H, W) Feature maps.
        pooling: "clamped" raises values to 1e-6, since a non-local block can emit negatives. "agw" adds 1e-12 to the
            mean, as AGW's code does, whose maps come from a ReLU.
    Returns:
        (N, C) The pooled vectors, in float32.
    """
    pixels = maps.permute(0, 2, 3, 1).float()  # so that the gradient comes back channels-last
    if pooling == "agw":
        return (pixels.pow(3).mean((1, 2)).clamp(min=0) + 1e-12).pow(1 / 3)
    return F.threshold(pixels, 1e-6, 1e-6).pow(3).mean((1, 2)).pow(1 / 3)


def neck(channels: int) -> nn.BatchNorm1d:
    """Builds a batch norm whose shift stays at zero."""
    norm = nn.BatchNorm1d(channels)
    norm.bias.requires_grad_(False)
    return norm


class SaliencyGates(nn.Module):
    """CMInfoNet's gates (Eq. 1): O = σ(gate) ⊙ O_N. `logits[stage]` is (2, H, W), visible first, and starts at zero.

    Args:
        sizes: The height and width of each stage's map.
    """

    def __init__(self, sizes: list[tuple[int, int]]) -> None:
        super().__init__()
        self.logits = nn.ParameterList(torch.zeros(2, *size) for size in sizes)

    def forward(self, maps: Tensor, stage: int, visible_rows: int) -> Tensor:
        """Multiplies one stage's maps (N, C, H, W), whose visible rows come first, by their modality's gate."""
        visible, infrared = self.logits[stage].sigmoid().to(maps.dtype)
        gates = [visible.expand(visible_rows, 1, -1, -1), infrared.expand(len(maps) - visible_rows, 1, -1, -1)]
        return maps * torch.cat(gates)


def partners(maps: Tensor, infrared_rows: int) -> Tensor:
    """Returns each row's partner in the other modality, for rows laid out as each visible view, then the infrared."""
    if not 0 < infrared_rows < len(maps) or len(maps) % infrared_rows:
        raise ReidkitError("In training, the consensus module pairs visible[i] with infrared[i]. Give equally many.")
    if len(maps) == 2 * infrared_rows:
        return maps.roll(infrared_rows, 0)
    *views, infrared = maps.split(infrared_rows)
    return torch.cat([*(infrared for _ in views), views[0]])


class NonLocalNet(nn.Module):
    """AGW's and CMInfoNet's network: a stem for each modality, shared stages with non-local blocks, GeM and a neck.

    It returns the maps "I1" (the first stage, before its non-local block), "O1" (after block and gate) and "last" (O₄).

    Args:
        people, pretrained, backbone, last_stride: As for `StripeNet`.
        image_size: The images' height and width, which size the gates.
        placement: "cminfonet" puts a non-local block after each stage, and "agw" five in stages 2 and 3.
        saliency: Adds the saliency gates (Eq. 1).
        consensus: Adds the consensus module, as a second path to the classifier with the map "consensus". It runs in
            training only, where `visible[i]` and `infrared[i]` must show the same identity.
        main, auxiliary: The forms of its two branches.
        test_consensus: Also runs it at test time, with each image as its own partner.
        pooling: The form of `gem`.
        agw_details: Follows AGW's code in drawing the neck's first scales, and in decaying the blocks' idle biases.
        pooled_scale: Multiplies the pooled vectors that the losses get, and so every distance in Eq. 10 and 11.
    """

    searched_option = "saliency"  # the gates are learnt in a first stage

    def __init__(
        self,
        people: int,
        image_size: tuple[int, int],
        pretrained: Weights = None,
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
            blocks = list(stage.children())
            layers = nn.Sequential()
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
        self.consensus = consensus
        self.test_consensus = test_consensus
        self.pooling = pooling
        self.pooled_scale = pooled_scale
        if consensus:
            self.backbone["consensus"] = Consensus(channels[-1], main, auxiliary)
            self.calibrated_neck = neck(channels[-1])

    def places(self) -> dict[str, list[nn.Module]]:
        """Names the two stems for `with_module`. The stages go by their own names."""
        return {"stem": [self.backbone["visible"], self.backbone["infrared"]]}

    def tapped_maps(self, visible: Tensor, infrared: Tensor) -> dict[str, Tensor]:
        """Runs the stems and the stages, and returns the maps "I1", "O1" and "last"."""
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

    def pooled_vectors(self, maps: Tensor) -> Tensor:
        """Pools maps (N, C, H, W) to vectors (N, C)."""
        return gem(maps, self.pooling)

    def forward(self, visible: Tensor, infrared: Tensor) -> Features:
        """Computes the features of two normalised batches (N, 3, H, W), with the visible rows first."""
        taps = self.tapped_maps(visible, infrared)
        last = taps["last"]
        pooled = self.pooled_vectors(last)
        calibrated = None
        if self.consensus and (self.training or self.test_consensus):
            auxiliary = partners(last, len(infrared)) if self.training else last
            taps["consensus"] = self.backbone["consensus"](last, auxiliary)
            calibrated = self.pooled_vectors(taps["consensus"])
        with torch.autocast(last.device.type, enabled=False):
            paths = [self.neck(pooled)]
            if calibrated is not None:
                paths.append(self.calibrated_neck(calibrated))
            embedding = F.normalize(paths[0 if self.training else -1], dim=1)
            logits = self.classify(torch.stack(paths, 1))
        if self.pooled_scale != 1:
            pooled = self.pooled_scale * pooled
            calibrated = None if calibrated is None else self.pooled_scale * calibrated
        return Features(embedding, logits, pooled=pooled, calibrated=calibrated, maps=taps)
