"""Circle loss (Sun et al., CVPR 2020), as DNS uses it."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import checked_labels, full_precision


@full_precision
def circle(
    features: Features, margin: NonNegativeFloat = 0.45, gamma: PositiveFloat = 64.0, divide_by_rows: bool = False
) -> Tensor:
    """Circle loss on the embeddings' cosines s, with fixed weights α = max(0, 1 + m − s) and β = max(0, s + m).

    Args:
        features: Needs `embedding` and `labels`.
        margin: The margin m.
        gamma: The scale γ.
        divide_by_rows: Divides the mean by the number of rows once more, as DNS's code does.
    Returns:
        The mean of softplus(log Σ_positives exp(−γ α (s − 1 + m)) + log Σ_negatives exp(γ β (s − m))).
    """
    labels = checked_labels(features, identities=2)
    units = F.normalize(features.embedding, dim=1)
    cosines = units @ units.T
    same = labels[:, None] == labels
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    pull = -gamma * F.relu(1 + margin - cosines.detach()) * (cosines - 1 + margin)
    push = gamma * F.relu(cosines.detach() + margin) * (cosines - margin)
    positives = pull.masked_fill(~same | itself, -torch.inf).logsumexp(1)
    negatives = push.masked_fill(same, -torch.inf).logsumexp(1)
    mean = F.softplus(positives + negatives).mean()
    return mean / len(labels) if divide_by_rows else mean
