"""CMInfoNet's cross-modality consensus module."""

from typing import Literal

from torch import Tensor, nn

Branch = Literal["global", "single"]


def consensus_branch(channels: int, form: Branch) -> nn.Sequential:
    """Builds one branch of Eq. 8: a 1×1 convolution, after average pooling if it is "global"."""
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(1) if form == "global" else nn.Identity(), nn.Conv2d(channels, channels, 1)
    )


class Consensus(nn.Module):
    """CMInfoNet's consensus (Eq. 8-9): Ô = σ(Conv(main) ⊗ Conv(auxiliary)) ⊗ main, on maps paired row by row.

    Args:
        channels: The number of channels C of both maps (N, C, H, W).
        main, auxiliary: A "global" branch is average-pooled and a "single" one is not (the four forms of Table II).
    """

    def __init__(self, channels: int, main: Branch = "global", auxiliary: Branch = "single") -> None:
        super().__init__()
        self.main = consensus_branch(channels, main)
        self.auxiliary = consensus_branch(channels, auxiliary)

    def gate(self, main: Tensor, auxiliary: Tensor) -> Tensor:
        """Computes σ(C) of Eq. 9: (N, C, H, W), or (N, C, 1, 1) when both branches are global."""
        return (self.main(main).float() * self.auxiliary(auxiliary).float()).sigmoid()

    def forward(self, main: Tensor, auxiliary: Tensor) -> Tensor:
        """Calibrates each row of `main` by the same row of `auxiliary`, which shows the same identity."""
        return self.gate(main, auxiliary) * main
