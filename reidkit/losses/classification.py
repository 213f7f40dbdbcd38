"""The identity loss of all three methods."""

from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features


def identity(features: Features) -> Tensor:
    """Cross-entropy of logits (N, heads, people), averaged over images and heads (stripes, or consensus paths)."""
    labels, logits = features.need("labels"), features.need("logits")
    logits = logits.reshape(len(labels), -1, logits.shape[-1])
    return F.cross_entropy(logits.transpose(1, 2), labels[:, None].expand(-1, logits.shape[1]))
