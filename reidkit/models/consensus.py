"""CMInfoNet's cross-modality consensus module."""

from typing import Literal

from torch import Tensor, nn

Branch = Literal["global", "single"]


class Consensus(nn.Module):
    """Eq. 8-9: Ô = σ(Conv(main) ⊗ Conv(auxiliary)) ⊗ main, on maps (N, C, H, W) paired row by row.

    A "global" branch is average-pooled and a "single" one is not, which gives the four forms of Table II.
    """

    def __init__(self, channels: int, main: Branch = "global", auxiliary: Branch = "single") -> None:
        super().__init__()
        self.main, self.auxiliary = (
            nn.Sequential(
                nn.AdaptiveAvgPool2d(1) if form == "global" else nn.Identity(), nn.Conv2d(channels, channels, 1)
            )
            for form in (main, auxiliary)
        )

    def gate(self, main: Tensor, auxiliary: Tensor) -> Tensor:
        """σ(C) of Eq. 9: (N, C, H, W), or (N, C, 1, 1) when both branches are global."""
        return (self.main(main).float() * self.auxiliary(auxiliary).float()).sigmoid()

    def forward(self, main: Tensor, auxiliary: Tensor) -> Tensor:
        return self.gate(main, auxiliary) * main
