"""DNS's two ways to close the gap between the modalities. Both also act on its second feature ẑ."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import checked_labels, full_precision


def discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """Computes the maximum mean discrepancy (MMD) of two sets (..., N, D), with the sum of five Gaussian kernels.

    Their widths are ¼ to 4 times the mean squared distance between the pooled rows, which passes no gradient.
    """
    count = first.shape[-2]
    rows = torch.cat([first, second], -2)
    rows = rows - rows.mean(-2, keepdim=True)  # smaller products lose less to rounding
    lengths = rows.square().sum(-1)
    squares = lengths[..., :, None] + lengths[..., None, :] - 2 * rows @ rows.mT
    width = squares.detach().sum((-2, -1), keepdim=True) / (2 * count * (2 * count - 1))
    width = width.clamp(min=1e-12)
    kernel = torch.stack([(-squares / (factor * width)).exp() for factor in (0.25, 0.5, 1, 2, 4)]).sum(0)
    means = kernel.unflatten(-1, (2, count)).mean(-1).unflatten(-2, (2, count)).mean(-2)
    return means[..., 0, 0] + means[..., 1, 1] - 2 * means[..., 0, 1]


@full_precision
def alignment(features: Features) -> Tensor:
    """DNS's loss that aligns distributions of features by their maximum mean discrepancy (MMD).

    Args:
        features: Needs `pooled` (z), the map "second" (ẑ), `labels` and `modality`. The images must pair up.
    Returns:
        0.45 of the MMD between the modalities, for z and for ẑ, plus 0.05 of that between z and ẑ, in each modality.
    """
    units = F.normalize(torch.stack([features.need("pooled"), features.need("second")]), dim=2)
    sets = units[:, torch.stack(features.pairs())]  # (feature, modality, N/2, C)
    return 0.45 * discrepancy(sets[:, 0], sets[:, 1]).sum() + 0.05 * discrepancy(sets[0], sets[1]).sum()


class Distillation(nn.Module):
    """DNS's distillation loss. Each modality has a classifier, and each classifier a moving average, its shadow.

    For the maps "neck" and "second", the loss is the KL divergence of a row's own classifier from the other
    modality's shadow, plus a quarter of each classifier's cross-entropy on its own rows. The images must pair up.

    Args:
        people: The number of training identities.
        channels: The length of each map's vectors, of which "neck" is read.
    """

    shadows: Tensor

    def __init__(self, people: int, channels: Mapping[str, int]) -> None:
        super().__init__()
        self.classifiers = nn.Linear(channels["neck"], 2 * people, bias=False).weight  # (2 · people, C), visible first
        self.register_buffer("shadows", self.classifiers.detach().clone())

    @full_precision
    def forward(self, features: Features) -> Tensor:
        """Moves the shadows if it is training, and computes the loss."""
        labels = checked_labels(features, classes=len(self.classifiers) // 2)
        rows = torch.stack(features.pairs())
        if self.training:
            self.shadows.lerp_(self.classifiers.detach(), 0.2)
        vectors = torch.stack([features.need("neck"), features.need("second")])[:, rows]  # (feature, modality, N/2, C)
        own = (vectors @ self.classifiers.unflatten(0, (2, -1)).mT).log_softmax(3)
        other = (vectors.detach() @ self.shadows.unflatten(0, (2, -1)).flip(0).mT).log_softmax(3)
        truth = own.gather(3, labels[rows].expand(2, -1, -1)[..., None])
        return (own.exp() * (own - other)).sum(3).mean((1, 2)).sum() - 0.25 * truth.mean((2, 3)).sum()
