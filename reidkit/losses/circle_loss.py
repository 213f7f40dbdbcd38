"""Circle loss (Sun et al., CVPR 2020), as DNS uses it."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features


def circle(
    features: Features, margin: NonNegativeFloat = 0.45, gamma: PositiveFloat = 64.0, divide_by_rows: bool = False
) -> Tensor:
    """R = mean softplus(log Σ_pos exp(−γ α (s − 1 + m)) + log Σ_neg exp(γ β (s − m))), on the embeddings' cosines s.

    α = max(0, 1 + m − s) and β = max(0, s + m) pass no gradient. DNS divides this mean by the number of rows again.
    """
    units, labels = F.normalize(features.embedding, dim=1), features.need("labels")
    cosines, same = units @ units.T, labels[:, None] == labels
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    pull = -gamma * F.relu(1 + margin - cosines.detach()) * (cosines - 1 + margin)
    push = gamma * F.relu(cosines.detach() + margin) * (cosines - margin)
    positives = pull.masked_fill(~same | itself, float("-inf")).logsumexp(1)
    mean = F.softplus(positives + push.masked_fill(same, float("-inf")).logsumexp(1)).mean()
    return mean / len(labels) if divide_by_rows else mean
