"""AGW's non-local block."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class NonLocal(nn.Module):
    """AGW's non-local block: x + BN(W y), with y_i = q_i · mean_j(k_j v_j) over all pixels j.

    Queries, keys and values have one channel each and there is no softmax, so multiplying keys by values first is
    exact, and the pixel-by-pixel matrix is never formed. The BN scale starts at zero, which makes it the identity.

    Args:
        channels: The number of channels C of the maps (N, C, H, W).
        decay_bias: Gives W's bias, which BN cancels, a gradient of zero in place of none, so weight decay reaches it.
    """

    def __init__(self, channels: int, *, decay_bias: bool = False) -> None:
        super().__init__()
        self.decay_bias = decay_bias
        self.project = nn.Conv2d(channels, 3, 1)
        self.expand = nn.Conv2d(1, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, maps: Tensor) -> Tensor:
        """Adds the attended values to the maps."""
        pixels = maps.permute(0, 2, 3, 1)
        query, key, value = F.linear(pixels, self.project.weight.flatten(1), self.project.bias).float().unbind(3)
        attended, slope, offset = self.as_line(query * (key * value).mean((1, 2), keepdim=True))
        change = F.linear(attended[..., None], slope[:, None], offset)
        return (pixels + change).permute(0, 3, 1, 2)

    def as_line(self, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Writes BN(W y) as y · slope + offset. Maps y (N, H, W) to a centred y, a slope (C,) and an offset (C,).

        Every channel of W y is a line in y, so y's mean and variance give all of BN's statistics. That saves passes
        over the map, and keeps a small y from being rounded away beside W's bias in reduced precision.
        """
        norm: Any = self.norm
        weight = self.expand.weight.flatten()
        bias: Any = self.expand.bias
        if not self.training:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            return y, scale * weight, scale * (bias - norm.running_mean) + norm.bias
        variance, mean = torch.var_mean(y, correction=0)
        with torch.no_grad():
            norm.running_mean.lerp_(weight * mean + bias, norm.momentum)
            norm.running_var.lerp_(weight.square() * variance * y.numel() / (y.numel() - 1), norm.momentum)
            norm.num_batches_tracked += 1
        offset = norm.bias + 0 * bias if self.decay_bias else norm.bias
        return y - mean, norm.weight * weight * (weight.square() * variance + norm.eps).rsqrt(), offset
