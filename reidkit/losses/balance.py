"""PMT's two losses for its second stage. Each is 0 for the share `first_stage` of training."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from reidkit.features import Features
from reidkit.losses.centres import centres, first_of_identity
from reidkit.losses.distances import pairwise_distances

Share = Annotated[float, Field(ge=0, le=1)]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Over the last dimension. An empty row gives 0."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def modality_balance(features: Features, progress: float, first_stage: Share = 0.0) -> Tensor:
    """M = mean (uᵢ − wᵢ)²: a row's mean distance to its person in the other modality, u, and in its own, w."""
    distances, labels = pairwise_distances(features.need("pooled")), features.need("labels")
    same, across = labels[:, None] == labels, features.need("modality")[:, None] != features.need("modality")
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    gaps = masked_mean(distances, same & across) - masked_mean(distances, same & ~across & ~itself)
    return gaps.square().mean() * (progress >= first_stage)


def centre_ratio(features: Features, progress: float, first_stage: Share = 0.0) -> Tensor:
    """D: the mean distance from a row to its person's centre, over that from a centre to its near strangers.

    A stranger is near if it is nearer than the strangers' mean.
    """
    rows, labels = features.need("pooled"), features.need("labels")
    own = centres(rows, labels, torch.ones_like(labels, dtype=torch.bool))
    distances = pairwise_distances(torch.cat([own, rows]))[: len(rows), len(rows) :]  # from row i's centre to row j
    strangers = labels[:, None] != labels
    near = strangers & (distances < masked_mean(distances, strangers)[:, None])
    between = masked_mean(masked_mean(distances, near), first_of_identity(labels))
    return distances.diagonal().mean() / between.clamp(min=1e-6) * (progress >= first_stage)
