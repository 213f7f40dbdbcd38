"""What the log says of each batch, beside its losses."""

import torch
from torch import Tensor

from reidkit.features import Features
from reidkit.losses.distances import pairwise_distances

STATISTICS = ("spread", "separation", "accuracy")


@torch.no_grad()
def batch_statistics(features: Features) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the spread, the separation and the training accuracy.

    The spread is the mean distance between the features of different identities. The separation is the spread over
    the mean distance within an identity. The accuracy is from 0 to 1, or NaN for a network without logits.
    """
    labels = features.need("labels")
    distances = pairwise_distances(features.embedding if features.pooled is None else features.pooled)
    same = labels[:, None] == labels
    between = (distances * ~same).sum() / (~same).sum()
    within = (distances * same).sum() / (same.sum() - len(same))
    accuracy = torch.full_like(between, torch.nan)
    if features.logits is not None:
        votes = features.logits.reshape(len(labels), -1, features.logits.shape[-1]).mean(1)
        accuracy = (votes.argmax(1) == labels).float().mean()
    return between, between / within, accuracy
