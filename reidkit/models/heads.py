"""The neck and the classifier that AGW's descendants share."""

from typing import Annotated

from pydantic import Field
from torch import nn

Dropout = Annotated[float, Field(ge=0, lt=1)]


def neck_and_classifier(
    channels: int, people: int, scale_spread: float = 0.01, train_shift: bool = False
) -> tuple[nn.BatchNorm1d, nn.Linear]:
    """Builds a batch norm whose scale starts near 1 and whose shift stays at 0, and a classifier without bias."""
    neck = nn.BatchNorm1d(channels)
    classify = nn.Linear(channels, people, bias=False)
    nn.init.normal_(neck.weight, 1.0, scale_spread)
    neck.bias.requires_grad_(train_shift)
    nn.init.normal_(classify.weight, std=0.001)
    return neck, classify
