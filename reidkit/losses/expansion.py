"""DEEN's losses on each image's three pooled vectors: f⁰, its own, and f¹ and f², from the two branches."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.centres import centres, first_of_identity
from reidkit.losses.distances import pairwise_distances, row_distances


def centre_mining(features: Features, margin: NonNegativeFloat = 0.2) -> Tensor:
    """C¹ + C²: a branch's centre A′ should be near the other modality's own centre B.

    Near is by `margin` less than three others: the distance from A′ to its origin A, which passes no gradient, and, at
    half weight, those from A′ and from A to the nearest other person's. Both modalities take A's part in turn.
    """
    vectors, labels, infrared = features.need("expanded"), features.need("labels"), features.need("modality")
    both = torch.stack([centres(vectors.transpose(0, 1), labels, side) for side in (~infrared, infrared)])
    own, made = both[:, :1], both[:, 1:]  # (modality, branch, N, C)
    nearest = pairwise_distances(both).masked_fill(labels[:, None] == labels, float("inf")).amin(3)
    across = row_distances(made, own.flip(0)) + margin
    hinges = F.relu(across - row_distances(made, own).detach())
    hinges = hinges + (F.relu(across - nearest[:, 1:]) + F.relu(across - nearest[:, :1])) / 2
    people = first_of_identity(labels)
    return (hinges.mean(0) * people).sum() / people.sum()


def branch_overlap(features: Features) -> Tensor:
    """O: the raw dot product f¹·f², summed over images and divided by their three rows each."""
    _, first, second = features.need("expanded").unbind(1)
    return (first * second).sum(1).mean() / 3
