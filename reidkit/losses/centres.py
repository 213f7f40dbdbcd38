"""LPGAT's losses on identity centres. Both work on unit-length stripes, and average over the stripes (Eq. 12).

A centre is held once for each image of its identity, so that shapes never depend on the labels.
"""

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features


def centres(parts: Tensor, labels: Tensor, members: Tensor) -> Tensor:
    """Eq. 9. Row i of the result (P, N, D) is the mean of `parts` (P, N, D) over the `members` (N,) with i's label."""
    mask = ((labels[:, None] == labels) & members).to(parts.dtype)
    return (mask / mask.sum(1, keepdim=True)) @ parts


def first_of_identity(labels: Tensor) -> Tensor:
    """(N,) bool: true for one row of each identity."""
    return ~(labels[:, None] == labels).tril(-1).any(1)


def hetero_centre(features: Features) -> Tensor:
    """L_HC: the squared distance between an identity's visible and infrared centres, summed over identities."""
    parts, labels, infrared = F.normalize(features.parts(), dim=2), features.need("labels"), features.need("modality")
    gaps = (centres(parts, labels, ~infrared) - centres(parts, labels, infrared)).square().sum(2)
    return (gaps * first_of_identity(labels)).sum(1).mean()


def cross_centre_contrast(features: Features, tau: PositiveFloat = 0.2) -> Tensor:
    """C³L, Eq. 8-11: each feature picks its own identity among the other modality's centres.

    Each direction is a mean over its anchors, and the two are added.
    """
    parts, labels, infrared = F.normalize(features.parts(), dim=2), features.need("labels"), features.need("modality")
    repeated = ~first_of_identity(labels)
    directions = []
    for anchors in (~infrared, infrared):
        logits = parts @ centres(parts, labels, ~anchors).mT / tau  # (P, N, N): the diagonal is the own centre
        losses = logits.masked_fill(repeated, float("-inf")).logsumexp(2) - logits.diagonal(dim1=1, dim2=2)
        directions.append((losses.mean(0) * anchors).sum() / anchors.sum())
    return directions[0] + directions[1]
