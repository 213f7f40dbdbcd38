"""Euclidean distances with a gradient that stays finite at zero."""

import torch
from torch import Tensor


def pairwise_distances(points: Tensor) -> Tensor:
    """Maps points (..., N, D) to distances (..., N, N). Coinciding points are 1e-6 apart, and get no gradient."""
    points = points - points.mean(-2, keepdim=True)  # smaller products lose less to rounding
    products = points @ points.mT
    lengths = products.diagonal(dim1=-2, dim2=-1)
    return torch.clamp(lengths[..., :, None] + lengths[..., None, :] - 2 * products, min=1e-12).sqrt()


def row_distances(first: Tensor, second: Tensor) -> Tensor:
    """Returns the distances (...) between matching rows of two tensors (..., D). The least is 1e-6 here too."""
    return (first - second).square().sum(-1).clamp(min=1e-12).sqrt()
