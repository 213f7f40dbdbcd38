"""LPGAT's losses on identity centres. Both work on unit-length stripes, and average over the stripes (Eq. 12).

A centre is held once for each image of its identity, so that shapes never depend on the labels.
"""

from math import inf

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import checked_labels, full_precision


def centres(parts: Tensor, labels: Tensor, members: Tensor) -> Tensor:
    """Eq. 9. Row i of the result (P, N, D) is the mean of `parts` (P, N, D) over the `members` (N,) with i's label."""
    mask = ((labels[:, None] == labels) & members).to(parts.dtype)
    return (mask / mask.sum(1, keepdim=True)) @ parts


def first_of_identity(labels: Tensor) -> Tensor:
    """Returns (N,) booleans that are true for the first row of each identity."""
    return ~(labels[:, None] == labels).tril(-1).any(1)


@full_precision
def hetero_centre(features: Features) -> Tensor:
    """The hetero-centre (HC) loss, which pulls each identity's visible and infrared centres together.

    Args:
        features: Needs `stripes` or `embedding`, `labels` and `modality`, with each identity in both modalities.
    Returns:
        The squared distance between the two centres, summed over the identities.
    """
    labels = checked_labels(features, in_both=True)
    infrared = features.need("modality")
    parts = F.normalize(features.parts(), dim=2)
    gaps = (centres(parts, labels, ~infrared) - centres(parts, labels, infrared)).square().sum(2)
    return (gaps * first_of_identity(labels)).sum(1).mean()


@full_precision
def cross_centre_contrast(features: Features, tau: PositiveFloat = 0.2) -> Tensor:
    """LPGAT's C3L (Eq. 8-11), in which each feature picks its own identity among the other modality's centres.

    Args:
        features: Needs `stripes` or `embedding`, `labels` and `modality`, with each identity in both modalities.
        tau: The temperature τ of the softmax.
    Returns:
        The mean cross-entropy of the visible anchors, plus that of the infrared anchors.
    """
    labels = checked_labels(features, in_both=True)
    infrared = features.need("modality")
    parts = F.normalize(features.parts(), dim=2)
    repeated = ~first_of_identity(labels)
    directions = []
    for anchors in (~infrared, infrared):
        logits = parts @ centres(parts, labels, ~anchors).mT / tau  # (P, N, N): the diagonal is the own centre
        losses = logits.masked_fill(repeated, -inf).logsumexp(2) - logits.diagonal(dim1=1, dim2=2)
        directions.append((losses.mean(0) * anchors).sum() / anchors.sum())
    return directions[0] + directions[1]
