"""CMInfoNet's mutual information bottleneck (Eq. 2-7)."""

from collections.abc import Mapping

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features


def js_estimate(joint: Tensor, shuffled: Tensor) -> Tensor:
    """Eq. 5, from a critic's scores (N,) of true and of shuffled pairs. Chance is −2 ln 2, and the limit is 0."""
    return -F.softplus(-joint).mean() - F.softplus(shuffled).mean()


def scale_gradient(value: Tensor, factor: float) -> Tensor:
    """The same values, with the gradient that flows back through them multiplied by `factor`."""
    fixed = value.detach()
    return torch.add(fixed, value - fixed, alpha=factor)


def derangement(features: Features) -> Tensor:
    """(N,) For each row, another row of the same modality, at random."""
    rows = torch.stack(features.pairs())
    rows = rows.gather(1, torch.rand(rows.shape, device=rows.device).argsort(1))
    return torch.empty_like(rows).flatten().scatter(0, rows.flatten(), rows.roll(1, 1).flatten())


def map_encoder(channels: int) -> nn.Sequential:
    """The paper's two MIB blocks: (N, C, H, W) to (N, 128)."""
    return nn.Sequential(
        *(nn.Conv2d(channels, 64, 3, 2, 1), nn.BatchNorm2d(64), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(64, 64, 3, 2, 1), nn.BatchNorm2d(64), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(64, 64, 3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        *(nn.Linear(64, 128), nn.BatchNorm1d(128), nn.LeakyReLU(0.2)),
    )


class Critic(nn.Module):
    """T of Eq. 5. Its hidden layer matters: a linear score of the joined codes could never beat chance."""

    def __init__(self, other_channels: int, middle_channels: int) -> None:
        super().__init__()
        self.encode_other, self.encode_middle = map_encoder(other_channels), map_encoder(middle_channels)
        self.score = nn.Sequential(nn.Linear(256, 128), nn.LeakyReLU(0.2), nn.Linear(128, 1))

    def forward(self, other: Tensor, middle: Tensor, shuffle: Tensor) -> Tensor:
        """The estimate Î(other; middle), from two maps (N, C, H, W) and the row order (N,) that breaks their pairs."""
        other, middle = self.encode_other(other), self.encode_middle(middle)
        joint, shuffled = (self.score(torch.cat([other, codes], 1)) for codes in (middle, middle[shuffle]))
        return js_estimate(joint, shuffled)


class Bottleneck(nn.Module):
    """Eq. 7: the network minimises α Î(I₁; O₁) − β Î(O₁; O₄) while both critics maximise their estimates.

    The value returned is the critics' loss, −Î(I₁; O₁) − Î(O₁; O₄). One backward pass serves all three players,
    because the gradient is reversed between O₁ and the first critic. `weight` (λ_ib), α and β scale only the
    gradient that enters the network: critics scaled by 0.0005 would lose to weight decay and stay at chance.
    """

    applies_own_weight = True

    def __init__(
        self, channels: Mapping[str, int], weight: float, alpha: NonNegativeFloat = 1.0, beta: NonNegativeFloat = 1.0
    ) -> None:
        super().__init__()
        if missing := {"I1", "O1", "last"} - channels.keys():
            raise ReidkitError(f"It reads the maps {', '.join(sorted(missing))}, which the network does not return.")
        self.input_critic = Critic(channels["I1"], channels["O1"])
        self.output_critic = Critic(channels["last"], channels["O1"])
        self.compress, self.preserve = weight * alpha, weight * beta

    def estimates(self, features: Features) -> tuple[Tensor, Tensor]:
        """Î(I₁; O₁) and Î(O₁; O₄), Eq. 5 and 6."""
        first, middle, last = features.need("I1"), features.need("O1"), features.need("last")
        shuffle = derangement(features)
        return (
            self.input_critic(first.detach(), scale_gradient(middle, -self.compress), shuffle),
            self.output_critic(scale_gradient(last, self.preserve), scale_gradient(middle, self.preserve), shuffle),
        )

    def forward(self, features: Features) -> Tensor:
        with_input, with_output = self.estimates(features)
        return -with_input - with_output
