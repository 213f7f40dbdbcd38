"""DNS's two ways to close the gap between the modalities. Both also act on its second feature ẑ."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.features import Features


def discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """The maximum mean discrepancy (MMD) of two sets (..., N, D), under the sum of five Gaussian kernels.

    Their widths are ¼ to 4 times the mean squared distance between the pooled rows, which passes no gradient.
    """
    rows, count = torch.cat([first, second], -2), first.shape[-2]
    rows = rows - rows.mean(-2, keepdim=True)  # smaller products lose less to rounding
    lengths = rows.square().sum(-1)
    squares = lengths[..., :, None] + lengths[..., None, :] - 2 * rows @ rows.mT
    width = squares.detach().sum((-2, -1), keepdim=True) / (2 * count * (2 * count - 1))
    kernel = torch.stack([(-squares / (c * width.clamp(min=1e-12))).exp() for c in (0.25, 0.5, 1, 2, 4)]).sum(0)
    means = kernel.unflatten(-1, (2, count)).mean(-1).unflatten(-2, (2, count)).mean(-2)
    return means[..., 0, 0] + means[..., 1, 1] - 2 * means[..., 0, 1]


def alignment(features: Features) -> Tensor:
    """A: 0.45 of the MMD between the modalities, for z and for ẑ, and 0.05 of that between z and ẑ, in each."""
    units = F.normalize(torch.stack([features.need("pooled"), features.need("second")]), dim=2)
    sets = units[:, torch.stack(features.pairs())]  # (feature, modality, N/2, C)
    return 0.45 * discrepancy(sets[:, 0], sets[:, 1]).sum() + 0.05 * discrepancy(sets[0], sets[1]).sum()


class Distillation(nn.Module):
    """D(y) + D(ẑ). Each modality has a classifier, and each classifier a shadow that follows it slowly.

    D is the KL divergence of a row's own classifier from the other modality's shadow, plus a quarter of each
    classifier's cross-entropy on its own rows.
    """

    shadows: Tensor

    def __init__(self, people: int, channels: Mapping[str, int]) -> None:
        super().__init__()
        both = nn.Linear(channels["neck"], 2 * people, bias=False).weight
        self.classifiers = both  # (2 · people, C), visible first
        self.register_buffer("shadows", both.detach().clone())

    def forward(self, features: Features) -> Tensor:
        if self.training:
            self.shadows.lerp_(self.classifiers.detach(), 0.2)
        rows = torch.stack(features.pairs())
        vectors = torch.stack([features.need("neck"), features.need("second")])[:, rows]  # (feature, modality, N/2, C)
        own = (vectors @ self.classifiers.unflatten(0, (2, -1)).mT).log_softmax(3)
        other = (vectors.detach() @ self.shadows.unflatten(0, (2, -1)).flip(0).mT).log_softmax(3)
        truth = own.gather(3, features.need("labels")[rows].expand(2, -1, -1)[..., None])
        return (own.exp() * (own - other)).sum(3).mean((1, 2)).sum() - 0.25 * truth.mean((2, 3)).sum()
