"""CMInfoNet's mutual information bottleneck (Eq. 2-7)."""

from collections.abc import Mapping

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.losses.checks import full_precision


def js_estimate(joint: Tensor, shuffled: Tensor) -> Tensor:
    """Estimates mutual information by the Jensen-Shannon bound (Eq. 5).

    Args:
        joint: (N,) A critic's scores of true pairs.
        shuffled: (N,) Its scores of shuffled pairs.
    Returns:
        The estimate. Chance is −2 ln 2, and the upper limit is 0.
    """
    return -F.softplus(-joint).mean() - F.softplus(shuffled).mean()


def scale_gradient(value: Tensor, factor: float) -> Tensor:
    """Returns the same values, with the gradient that flows back through them multiplied by `factor`."""
    fixed = value.detach()
    return torch.add(fixed, value - fixed, alpha=factor)


def derangement(features: Features) -> Tensor:
    """Shuffles the rows of a batch at random, so that none stays in its place.

    Args:
        features: Needs `labels` and `modality`.
    Returns:
        (N,) For each row, the number of another row of the same modality and view.
    """
    groups = features.groups()
    sizes = [len(rows) for rows in groups]
    if 1 in sizes:
        raise ReidkitError("Images are shuffled within their `modality` and `view`, so none can be alone in its own.")
    noise = torch.rand(sum(sizes), device=features.embedding.device)
    partners = torch.empty_like(noise, dtype=torch.long)
    for rows, keys in zip(groups, noise.split(sizes), strict=True):
        shuffled = rows[keys.argsort()]
        partners.scatter_(0, shuffled, shuffled.roll(1))
    return partners


def map_encoder(channels: int) -> nn.Sequential:
    """Builds the paper's two encoding blocks, which map (N, C, H, W) to (N, 128)."""
    return nn.Sequential(
        nn.Conv2d(channels, 64, 3, 2, 1),
        nn.BatchNorm2d(64),
        nn.LeakyReLU(0.2),
        nn.Conv2d(64, 64, 3, 2, 1),
        nn.BatchNorm2d(64),
        nn.LeakyReLU(0.2),
        nn.Conv2d(64, 64, 3, 2, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 128),
        nn.BatchNorm1d(128),
        nn.LeakyReLU(0.2),
    )


class Critic(nn.Module):
    """T of Eq. 5. Its hidden layer matters: a linear score of the joined codes could never beat chance."""

    def __init__(self, other_channels: int, middle_channels: int) -> None:
        super().__init__()
        self.encode_other = map_encoder(other_channels)
        self.encode_middle = map_encoder(middle_channels)
        self.score = nn.Sequential(nn.Linear(256, 128), nn.LeakyReLU(0.2), nn.Linear(128, 1))

    def forward(self, other: Tensor, middle: Tensor, shuffle: Tensor) -> Tensor:
        """Estimates Î(other; middle) from two maps (N, C, H, W) and the row order (N,) that breaks their pairs."""
        other = self.encode_other(other)
        middle = self.encode_middle(middle)
        unrelated = middle[shuffle]
        joint = self.score(torch.cat([other, middle], 1))
        shuffled = self.score(torch.cat([other, unrelated], 1))
        return js_estimate(joint, shuffled)


class Bottleneck(nn.Module):
    """CMInfoNet's bottleneck (Eq. 7): the network minimises α Î(I₁; O₁) − β Î(O₁; O₄), and two critics maximise each Î.

    Called on `Features`, it returns the critics' loss, −Î(I₁; O₁) − Î(O₁; O₄). Add that to your objective unweighted.
    One backward pass serves all three players, because the gradient is reversed between O₁ and the first critic.

    Args:
        channels: The number of channels in each of the maps "I1", "O1" and "last" (O₄).
        weight: λ_ib. Like α and β, it scales only the gradient that enters the network: critics scaled by 0.0005
            would lose to weight decay and stay at chance.
        alpha: α, the weight of forgetting the input.
        beta: β, the weight of keeping what the output needs.
    """

    applies_own_weight = True

    def __init__(
        self, channels: Mapping[str, int], weight: float, alpha: NonNegativeFloat = 1.0, beta: NonNegativeFloat = 1.0
    ) -> None:
        super().__init__()
        if not {"I1", "O1", "last"} <= channels.keys():
            raise ReidkitError(f"It reads the maps I1, O1 and last, but the network returns {sorted(channels)}.")
        self.input_critic = Critic(channels["I1"], channels["O1"])
        self.output_critic = Critic(channels["last"], channels["O1"])
        self.compress = weight * alpha
        self.preserve = weight * beta

    @full_precision
    def estimates(self, features: Features) -> tuple[Tensor, Tensor]:
        """Returns Î(I₁; O₁) and Î(O₁; O₄), by Eq. 5 and 6."""
        first = features.need("I1")
        middle = features.need("O1")
        last = features.need("last")
        shuffle = derangement(features)
        return (
            self.input_critic(first.detach(), scale_gradient(middle, -self.compress), shuffle),
            self.output_critic(scale_gradient(last, self.preserve), scale_gradient(middle, self.preserve), shuffle),
        )

    def forward(self, features: Features) -> Tensor:
        """Computes the critics' loss."""
        with_input, with_output = self.estimates(features)
        return -with_input - with_output
