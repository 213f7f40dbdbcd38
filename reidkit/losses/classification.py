"""The identity loss of every method."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features


def identity(features: Features, *, label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0) -> Tensor:
    """Cross-entropy of logits (N, heads, people), averaged over images and heads (stripes, or consensus paths)."""
    labels, logits = features.need("labels"), features.need("logits")
    logits = logits.reshape(len(labels), -1, logits.shape[-1])
    targets = labels[:, None].expand(-1, logits.shape[1])
    return F.cross_entropy(logits.transpose(1, 2), targets, label_smoothing=label_smoothing)
