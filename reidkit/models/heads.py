"""The neck and the classifier that AGW's descendants share."""

from torch import nn


def neck_and_classifier(
    channels: int, people: int, scale_spread: float = 0.01, train_shift: bool = False
) -> tuple[nn.BatchNorm1d, nn.Linear]:
    """A batch norm whose scale starts near 1 and whose shift stays at 0, and a classifier without bias."""
    neck, classify = nn.BatchNorm1d(channels), nn.Linear(channels, people, bias=False)
    nn.init.normal_(neck.weight, 1.0, scale_spread)
    neck.bias.requires_grad_(train_shift)
    nn.init.normal_(classify.weight, std=0.001)
    return neck, classify
