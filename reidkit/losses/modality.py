"""CMInfoNet's modality contrastive loss (Eq. 12)."""

from math import log
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import Share, full_precision

Similarity = Literal["cosine", "mse", "js"]


def disagreement(first: Tensor, second: Tensor, similarity: Similarity) -> Tensor:
    """Computes Φ of Eq. 12, averaged over paired rows (N, C)."""
    if similarity == "cosine":
        return 1 - F.cosine_similarity(first, second).mean()
    if similarity == "mse":
        return F.mse_loss(first, second)
    both = torch.stack([first, second]).log_softmax(2)
    return (both.exp() * (both - (both.logsumexp(0) - log(2)))).sum(2).mean()


@full_precision
def modality_contrast(
    features: Features, similarity: Similarity = "cosine", balance: Share = 0.5, *, on_maps: bool = False
) -> Tensor:
    """CMInfoNet's modality contrastive loss (Eq. 12), which pulls paired visible and infrared features together.

    Args:
        features: Needs `calibrated`, `labels` and `modality`. The images must pair up (see `Features.pairs`).
        similarity: Φ is 1 − cosine, the mean squared error, or the Jensen-Shannon divergence of softmaxes.
        balance: λ, the fraction of the gradient that the visible features get.
        on_maps: Compares the whole "consensus" maps, as the equation is printed, though their poses are unrelated.
    Returns:
        λ Φ(visible, infrared) + (1 − λ) Φ(infrared, visible), where each second argument gets no gradient.
    """
    compared = features.need("consensus").flatten(1) if on_maps else features.need("calibrated")
    visible, infrared = (compared[rows] for rows in features.pairs())
    towards_infrared = disagreement(visible, infrared.detach(), similarity)
    towards_visible = disagreement(infrared, visible.detach(), similarity)
    return balance * towards_infrared + (1 - balance) * towards_visible
