"""The identity loss of every method."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import checked_labels, full_precision


@full_precision
def identity(features: Features, *, label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0) -> Tensor:
    """The identity loss, which classifies each image as one of the training identities.

    Args:
        features: Needs `logits` and `labels`.
        label_smoothing: The fraction of each target that is spread evenly over all identities.
    Returns:
        The cross-entropy, averaged over the images and the classifier heads (stripes, or consensus paths).
    """
    logits = features.need("logits")
    labels = checked_labels(features, classes=logits.shape[-1])
    logits = logits.reshape(len(labels), -1, logits.shape[-1])  # (N, heads, identities)
    targets = labels[:, None].expand(-1, logits.shape[1])
    return F.cross_entropy(logits.transpose(1, 2), targets, label_smoothing=label_smoothing)
