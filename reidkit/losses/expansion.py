"""DEEN's losses on each image's three pooled vectors: f⁰, its own, and f¹ and f², from the two branches."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.centres import centres, first_of_identity
from reidkit.losses.checks import checked_labels, full_precision
from reidkit.losses.distances import pairwise_distances, row_distances


@full_precision
def centre_mining(features: Features, margin: NonNegativeFloat = 0.2) -> Tensor:
    """DEEN's loss that pulls a branch's centre A′ towards the other modality's original centre B.

    The distance from A′ to B should be less than three others: that from A′ to its original A, which passes no
    gradient, and, at half weight, those from A′ and from A to the nearest other identity's.

    Args:
        features: Needs the map "expanded" (N, 3, C), `labels` and `modality`, with each identity in both modalities.
        margin: By how much it should be less.
    Returns:
        The hinge losses, averaged over identities and modalities, and summed over the two branches.
    """
    labels = checked_labels(features, identities=2, in_both=True)
    infrared = features.need("modality")
    vectors = features.need("expanded")
    both = torch.stack([centres(vectors.transpose(0, 1), labels, side) for side in (~infrared, infrared)])
    originals = both[:, :1]  # (modality, 1, N, C)
    branches = both[:, 1:]  # (modality, 2, N, C)
    nearest = pairwise_distances(both).masked_fill(labels[:, None] == labels, torch.inf).amin(3)
    across = row_distances(branches, originals.flip(0)) + margin
    hinges = F.relu(across - row_distances(branches, originals).detach())
    hinges = hinges + (F.relu(across - nearest[:, 1:]) + F.relu(across - nearest[:, :1])) / 2
    counted = first_of_identity(labels)
    return (hinges.mean(0) * counted).sum() / counted.sum()


@full_precision
def branch_overlap(features: Features) -> Tensor:
    """DEEN's loss that makes its two branches differ.

    Args:
        features: Needs the map "expanded" (N, 3, C).
    Returns:
        The mean dot product f¹·f², divided by 3 because DEEN's code counts three rows for each image.
    """
    _, first, second = features.need("expanded").unbind(1)
    return (first * second).sum(1).mean() / 3
