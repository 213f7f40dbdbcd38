"""Winograd's 3×3 convolution (Lavin and Gray, CVPR 2016), for CPUs that train in float32.

Along each axis, a tile of m outputs takes m + 2 products in place of 3m. It is made of matrix products alone, so
autograd differentiates it. It rounds to under one part in 100,000.
"""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from .overrides import Overrides, overriding

POINTS = (0, 1, -1, 2, -0.5, 0.5, -2)
LEAST_WORK = 1_000_000  # channels² × positions. Under it, the transforms cost more than the products save.


def evaluation(points: int, coefficients: int) -> np.ndarray:
    """Returns the matrix (points, coefficients) that evaluates a polynomial at the first POINTS and at infinity."""
    return np.vstack([np.vander(POINTS[: points - 1], coefficients, increasing=True), np.eye(coefficients)[-1]])


@cache
def transforms(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns an axis's matrices: the kernel's (points, 3), and the input's and output's (points · tiles, length)."""
    tile = 6 if length >= 12 else 3
    points = tile + 2
    tiles = math.ceil(length / tile)
    padded = np.eye(length, tiles * tile + 2, 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, points, axis=1)[:, ::tile]  # (length, tiles, points)
    inward = windows @ np.linalg.inv(evaluation(points, points))
    outward = windows[..., 1:-1] @ evaluation(points, tile).T
    return evaluation(points, 3), inward.T.reshape(-1, length), outward.T.reshape(-1, length)


def each(matrix: np.ndarray, batch: Tensor) -> Tensor:
    """Returns `matrix @ batch`, without the copies that broadcasting makes."""
    return torch.bmm(batch.new_tensor(matrix).expand(len(batch), -1, -1), batch)


class Products(torch.autograd.Function):
    """`tiles @ kernels.mT`. Autograd's own gradient for the kernels comes transposed, and is slow to copy back."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, kernels)
        return tiles @ kernels.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        tiles, kernels = ctx.saved_tensors
        return gradient @ kernels, gradient.mT @ tiles


def convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """Returns `conv2d(maps, weight, padding=1)` for maps (N, C, H, W) and a weight (O, C, 3, 3)."""
    n, c, height, width = maps.shape
    o = len(weight)
    kernel_rows, rows_in, rows_out = transforms(height)
    kernel_columns, columns_in, columns_out = transforms(width)
    p = len(kernel_rows)  # a tile has p × q points
    q = len(kernel_columns)
    down = len(rows_in) // p  # a map has down × across tiles
    across = len(columns_in) // q
    # Transform the kernels and the tiles, multiply them point by point, and transform the products back.
    kernels = each(np.kron(kernel_rows, kernel_columns), weight.permute(0, 2, 3, 1).reshape(o, 9, c)).transpose(0, 1)
    tiles = each(rows_in, maps.permute(0, 2, 3, 1).reshape(n, height, width * c))
    tiles = each(columns_in, tiles.view(-1, width, c)).view(n, p, down, q, across, c).permute(1, 3, 0, 2, 4, 5)
    tiles = Products.apply(tiles.reshape(p * q, -1, c), kernels).view(p, q, n, down, across, o)
    tiles = each(columns_out.T, tiles.permute(2, 0, 3, 1, 4, 5).reshape(-1, q * across, o))
    return each(rows_out.T, tiles.view(n, p * down, width * o)).view(n, height, width, o).permute(0, 3, 1, 2)


def kernel_shapes(weights: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Returns the shapes of the transformed kernels, and of their gradients, for weights of these shapes."""
    pairs = [shape[:2] for shape in weights if shape[2:] == (3, 3)]
    return [shape for o, c in pairs for points in (25, 40, 64) for shape in ((o, points, c), (points, o, c))]


def faster_forward(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """Convolves in Winograd's way if that pays. It does not on a small map, or one with more rows than channels."""
    channels, height, width = maps.shape[-3:]
    pays = maps.dim() == 4 and height <= channels and len(maps) and channels**2 * height * width >= LEAST_WORK
    exact = maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return convolve(maps, layer.weight) if pays and exact else nn.Conv2d.forward(layer, maps)


def is_plain(layer: nn.Module) -> bool:
    """Returns true for a 3×3 convolution on the CPU with stride 1, padding 1 and no bias."""
    if type(layer) is not nn.Conv2d or not layer.weight.is_cpu:
        return False
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode, layer.bias
    return shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros", None)


def faster_convolutions(layers: Iterable[Any]) -> Overrides:
    return {(layer, "forward"): partial(faster_forward, layer) for layer in layers if is_plain(layer)}


def in_residual_blocks(network: nn.Module) -> Overrides:
    """Returns the replacements for the convolutions of a network's residual blocks."""
    blocks = [layer for layer in network.modules() if type(layer) in (BasicBlock, Bottleneck)]
    return faster_convolutions(layer for block in blocks for layer in block.children())


def fewer_products(network: nn.Module) -> AbstractContextManager[None]:
    """Inside this `with` block, 3×3 convolutions are Winograd's wherever that is faster on a CPU in float32.

    Args:
        network: The module whose convolutions to replace.
    """
    return overriding(faster_convolutions(network.modules()))
