"""The triplet losses of CAJ, DEEN and PMT. All work on unnormalised pooled vectors."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.mining import path_distances, weighted_distance


def squared_triplet(features: Features, agw_arithmetic: bool = True) -> Tensor:
    """CAJ's: the mean of softplus(sign(δ) · min(δ², 88)), where δ is the weighted triplet's Pᵢ − Nᵢ.

    With AGW's arithmetic an untrained network is at the cap, where there is no gradient.
    """
    distances, labels = path_distances(features), features.need("labels")
    same = labels[:, None] == labels
    positive = weighted_distance(distances, same, +1, agw_arithmetic)
    gaps = positive - weighted_distance(distances, ~same, -1, agw_arithmetic)
    return F.softplus(gaps.sign() * gaps.square().clamp(max=88)).mean()


def hard_triplet(features: Features, margin: NonNegativeFloat = 0.3, within_modality: bool = False) -> Tensor:
    """The mean of max(0, farthest positive − nearest negative + margin). `within_modality` mines only there."""
    distances, labels, infrared = path_distances(features), features.need("labels"), features.need("modality")
    same, allowed = labels[:, None] == labels, (infrared[:, None] == infrared) | (not within_modality)
    farthest = (distances * (same & allowed)).amax(-1)
    nearest = distances.masked_fill(same | ~allowed, float("inf")).amin(-1)
    return F.relu(farthest - nearest + margin).mean()


def progressive_triplet(
    features: Features,
    progress: float,
    margin: NonNegativeFloat = 0.1,
    first_stage: Annotated[float, Field(ge=0, le=1)] = 0.25,
) -> Tensor:
    """PMT's: the sum of each modality's own hard triplet for the first share of training, then one over all rows."""
    if progress < first_stage:
        return 2 * hard_triplet(features, margin, within_modality=True)
    return hard_triplet(features, margin)
