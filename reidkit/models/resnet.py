"""A ResNet as five separate stages, so that networks can choose what to share and where to tap."""

from collections.abc import Mapping
from math import ceil
from typing import Literal

from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from reidkit.errors import ReidkitError

Backbone = Literal["tiny", "resnet18", "resnet50"]
Weights = Mapping[str, Tensor] | None
SHAPES = {  # block, blocks in each stage, width of the stem
    "tiny": (BasicBlock, (1, 1, 1, 1), 8),
    "resnet18": (BasicBlock, (2, 2, 2, 2), 64),
    "resnet50": (Bottleneck, (3, 4, 6, 3), 64),
}


def stage_channels(backbone: Backbone) -> list[int]:
    """Returns the number of channels after each of the four stages."""
    block, _, width = SHAPES[backbone]
    return [width * 2**stage * block.expansion for stage in range(4)]


def stage_sizes(image_size: tuple[int, int], last_stride: int) -> list[tuple[int, int]]:
    """Returns the sizes of the four stages' maps: 72×36, 36×18, 18×9 and 9×5 for 288×144 with last stride 2."""
    height, width = image_size
    return [(ceil(height / stride), ceil(width / stride)) for stride in (4, 8, 16, 16 * last_stride)]


def resnet(backbone: Backbone, last_stride: int, pretrained: Weights) -> nn.Sequential:
    """Builds the stem and the four stages. `pretrained` has torchvision's keys."""
    block, depths, width = SHAPES[backbone]
    conv = nn.Conv2d(3, width, 7, 2, 3, bias=False)
    norm = nn.BatchNorm2d(width)
    stages = nn.Sequential(nn.Sequential(conv, norm, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)))
    for depth, out, stride in zip(depths, stage_channels(backbone), (1, 2, 2, last_stride), strict=True):
        shortcut = None
        if width != out:
            shortcut = nn.Sequential(nn.Conv2d(width, out, 1, stride, bias=False), nn.BatchNorm2d(out))
        inner = out // block.expansion
        first = block(width, inner, stride, shortcut)
        stages.append(nn.Sequential(first, *[block(out, inner) for _ in range(1, depth)]))
        width = out
    if pretrained is not None:
        named = nn.ModuleDict({"conv1": conv, "bn1": norm} | {f"layer{n}": stages[n] for n in range(1, 5)})
        try:
            named.load_state_dict({key: value for key, value in pretrained.items() if not key.startswith("fc.")})
        except RuntimeError as error:
            raise ReidkitError(f"The weights are not a {backbone} with torchvision's keys: {error!s:.400}") from error
    return stages
