"""PMT's two losses for its second stage."""

import torch
from torch import Tensor

from reidkit.features import Features
from reidkit.losses.centres import centres, first_of_identity
from reidkit.losses.checks import Share, checked_labels, full_precision
from reidkit.losses.distances import pairwise_distances


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Averages the masked entries of the last dimension. A row with none gives 0."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


@full_precision
def modality_balance(features: Features, progress: float, first_stage: Share = 0.0) -> Tensor:
    """PMT's loss M, which asks that an identity's images be as close across the modalities as within one.

    Args:
        features: Needs `pooled`, `labels` and `modality`, with each identity in both modalities.
        progress: The fraction of training that is done.
        first_stage: The loss is 0 until `progress` reaches this.
    Returns:
        The mean of (u − w)²: a row's mean distance to its identity's other rows across, u, and within, w (0 if none).
    """
    labels = checked_labels(features, in_both=True)
    infrared = features.need("modality")
    distances = pairwise_distances(features.need("pooled"))
    same = labels[:, None] == labels
    across = infrared[:, None] != infrared
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    gaps = masked_mean(distances, same & across) - masked_mean(distances, same & ~across & ~itself)
    return gaps.square().mean() * float(progress >= first_stage)


@full_precision
def centre_ratio(features: Features, progress: float, first_stage: Share = 0.0) -> Tensor:
    """PMT's loss D, which pulls rows to their identity's centre and pushes near negatives away from it.

    Args:
        features: Needs `pooled` and `labels`.
        progress: The fraction of training that is done.
        first_stage: The loss is 0 until `progress` reaches this.
    Returns:
        The mean distance from a row to its centre, over that from a centre to its nearer-than-average negatives.
    """
    labels = checked_labels(features, identities=2)
    rows = features.need("pooled")
    own = centres(rows, labels, torch.ones_like(labels, dtype=torch.bool))
    distances = pairwise_distances(torch.cat([own, rows]))[: len(rows), len(rows) :]  # from row i's centre to row j
    negatives = labels[:, None] != labels
    near = negatives & (distances < masked_mean(distances, negatives)[:, None])
    between = masked_mean(masked_mean(distances, near), first_of_identity(labels))
    return distances.diagonal().mean() / between.clamp(min=1e-6) * float(progress >= first_stage)
