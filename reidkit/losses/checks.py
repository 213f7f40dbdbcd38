"""What makes the losses safe in anyone's training loop: float32 arithmetic, and a batch that fits the equation."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeVar

import torch
from pydantic import Field
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.features import Features

Share = Annotated[float, Field(ge=0, le=1)]
Loss = TypeVar("Loss", bound=Callable)


def full_precision(loss: Loss) -> Loss:
    """Makes a loss switch autocast off, because distances computed in 16 bits are mostly rounding error."""

    @wraps(loss)
    def without_autocast(*arguments: Any, **options: Any) -> Any:
        for features in (*arguments, *options.values()):
            if isinstance(features, Features):
                with torch.autocast(features.embedding.device.type, enabled=False):
                    return loss(*arguments, **options)
        raise ReidkitError("A loss takes one record, such as rk.Features(embedding, labels=labels, modality=infrared).")

    return without_autocast  # type: ignore[return-value]


def checked_labels(features: Features, identities: int = 1, in_both: bool = False, classes: int = 0) -> Tensor:
    """Returns the labels (N,), after checking that the batch has what a loss needs.

    That is at least `identities` identities, each of them in both modalities if `in_both`, and labels below
    `classes` if it is given. The kit's own batches always have that, so they are not read back from the GPU.
    """
    labels = features.need("labels")
    if features.slots:
        return labels
    present = set(labels.tolist())
    if len(present) < identities:
        raise ReidkitError(f"This loss needs at least {identities} identities, but `labels` holds {len(present)}.")
    if classes and max(present) >= classes:
        raise ReidkitError(f"`labels` holds {max(present)}. Number the {classes} identities from 0 to {classes - 1}.")
    if in_both:
        infrared = features.need("modality")
        lonely = set(labels[infrared].tolist()) ^ set(labels[~infrared].tolist())
        if lonely:
            raise ReidkitError(
                f"This loss needs each identity in both modalities, but `modality` has only one for the `labels` "
                f"{sorted(lonely)}. Sample visible and infrared images of the same identities."
            )
    return labels
