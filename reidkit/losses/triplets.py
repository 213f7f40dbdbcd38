"""The triplet losses of CAJ, DEEN and PMT. All work on unnormalised pooled vectors."""

from math import inf

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import Share, checked_labels, full_precision
from reidkit.losses.mining import path_distances, weighted_distance


@full_precision
def squared_triplet(features: Features, agw_arithmetic: bool = True) -> Tensor:
    """CAJ's triplet loss, which squares the difference δ = Pᵢ − Nᵢ of `weighted_triplet`.

    Args:
        features: Needs `pooled` or `embedding`, and `labels`.
        agw_arithmetic: As for `weighted_triplet`. An untrained network is then at the cap, and gets no gradient.
    Returns:
        The mean of softplus(sign(δ) · min(δ², 88)).
    """
    labels = checked_labels(features, identities=2)
    same = labels[:, None] == labels
    distances = path_distances(features)
    positive = weighted_distance(distances, same, +1, agw_arithmetic)
    gaps = positive - weighted_distance(distances, ~same, -1, agw_arithmetic)
    return F.softplus(gaps.sign() * gaps.square().clamp(max=88)).mean()


@full_precision
def hard_triplet(features: Features, margin: NonNegativeFloat = 0.3, within_modality: bool = False) -> Tensor:
    """The batch-hard triplet loss, as DEEN uses it.

    Args:
        features: Needs `pooled` or `embedding`, and `labels`.
        margin: How much nearer the positive should be than the negative.
        within_modality: Compares an anchor only with rows of its own `modality`.
    Returns:
        The mean of max(0, farthest positive − nearest negative + margin).
    """
    labels = checked_labels(features, identities=2, in_both=within_modality)
    positives = labels[:, None] == labels
    negatives = ~positives
    if within_modality:
        infrared = features.need("modality")
        positives &= infrared[:, None] == infrared
        negatives &= infrared[:, None] == infrared
    distances = path_distances(features)
    farthest = (distances * positives).amax(-1)
    nearest = distances.masked_fill(~negatives, inf).amin(-1)
    return F.relu(farthest - nearest + margin).mean()


@full_precision
def progressive_triplet(
    features: Features, progress: float, margin: NonNegativeFloat = 0.1, first_stage: Share = 0.25
) -> Tensor:
    """PMT's triplet loss, which compares images within each modality first, and across them later.

    Args:
        features: Needs `pooled` or `embedding`, `labels` and `modality`. In the first stage, the images must pair up.
        progress: The fraction of training that is done.
        margin: The margin of `hard_triplet`.
        first_stage: The fraction of training that the first stage takes.
    Returns:
        In the first stage, the sum of the two modalities' own `hard_triplet`. Afterwards, that of all rows.
    """
    if progress < first_stage:
        features.pairs()  # Twice the mean is that sum only if the modalities have equally many rows.
        return 2 * hard_triplet(features, margin, within_modality=True)
    return hard_triplet(features, margin)
