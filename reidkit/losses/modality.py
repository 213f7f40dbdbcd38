"""CMInfoNet's modality contrastive loss (Eq. 12)."""

from math import log
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features

Similarity = Literal["cosine", "mse", "js"]


def disagreement(first: Tensor, second: Tensor, similarity: Similarity) -> Tensor:
    """Φ, averaged over paired rows (N, C): 1 − cosine, the mean squared error, or the JS divergence of softmaxes."""
    if similarity == "cosine":
        return 1 - F.cosine_similarity(first, second).mean()
    if similarity == "mse":
        return F.mse_loss(first, second)
    both = torch.stack([first, second]).log_softmax(2)
    return (both.exp() * (both - (both.logsumexp(0) - log(2)))).sum(2).mean()


def modality_contrast(
    features: Features,
    similarity: Similarity = "cosine",
    balance: Annotated[float, Field(ge=0, le=1)] = 0.5,
    *,
    on_maps: bool = False,
) -> Tensor:
    """Eq. 12 on the pooled calibrated vectors (N, C). `balance` is λ: the share of the gradient that visible gets.

    `on_maps` compares whole calibrated maps (N, C·H·W), as the equation is printed, though the poses are unrelated.
    """
    compared = features.need("consensus").flatten(1) if on_maps else features.need("calibrated")
    visible, infrared = (compared[rows] for rows in features.pairs())
    towards_infrared = disagreement(visible, infrared.detach(), similarity)
    towards_visible = disagreement(infrared, visible.detach(), similarity)
    return balance * towards_infrared + (1 - balance) * towards_visible
