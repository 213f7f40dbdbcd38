"""AGW's weighted triplet loss (WRT) and CMInfoNet's weighted quadruplet loss (WRQ, its Eq. 10-11)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
from reidkit.losses.checks import checked_labels, full_precision
from reidkit.losses.distances import pairwise_distances


def mining_weights(distances: Tensor, mask: Tensor, sign: float, agw_arithmetic: bool = False) -> Tensor:
    """Eq. 11: softmax(sign · d) over the masked entries of the last dimension. An empty row gets zeros.

    AGW's code adds 1e-6 to the denominator, and never shifts a negative exponent. So once the nearest negatives are
    about 14 away, their weights fall towards 0.
    """
    exponents = (sign * distances).masked_fill(~mask, torch.finfo(distances.dtype).min)
    if not agw_arithmetic:
        return exponents.softmax(-1) * mask
    powers = (exponents - exponents.amax(-1, keepdim=True).clamp(min=0)).exp()
    return powers / (powers.sum(-1, keepdim=True) + 1e-6)


def weighted_distance(distances: Tensor, mask: Tensor, sign: float, agw_arithmetic: bool = False) -> Tensor:
    """Averages the masked distances of the last dimension, favouring the far (`sign` +1) or the near (−1)."""
    return (mining_weights(distances, mask, sign, agw_arithmetic) * distances).sum(-1)


def path_distances(features: Features) -> Tensor:
    """Returns the distances (paths, N, N) between unnormalised pooled vectors: the plain ones, and any calibrated."""
    paths = [features.embedding if features.pooled is None else features.pooled]
    if features.calibrated is not None:
        paths.append(features.calibrated)
    return pairwise_distances(torch.stack(paths))


def soft_margin(distances: Tensor, same: Tensor, rival: Tensor, agw_arithmetic: bool) -> Tensor:
    """Returns softplus(Pᵢ − rivalᵢ), (paths, N). Pᵢ favours the far positives, which include the anchor, as in AGW."""
    return F.softplus(weighted_distance(distances, same, +1, agw_arithmetic) - rival)


@full_precision
def weighted_triplet(features: Features, *, agw_arithmetic: bool = False) -> Tensor:
    """AGW's weighted regularisation triplet loss (WRT).

    Args:
        features: Needs `pooled` or `embedding`, and `labels`. With `calibrated`, the two paths are averaged.
        agw_arithmetic: Adds 1e-6 to the softmax's denominator, as AGW's code does, which hides distant negatives.
    Returns:
        The mean of softplus(Pᵢ − Nᵢ), where Pᵢ favours anchor i's far positives, and Nᵢ its near negatives.
    """
    labels = checked_labels(features, identities=2)
    same = labels[:, None] == labels
    distances = path_distances(features)
    negative = weighted_distance(distances, ~same, -1, agw_arithmetic)
    return soft_margin(distances, same, negative, agw_arithmetic).mean()


@full_precision
def weighted_quadruplet(features: Features, printed_sign: bool = False, *, agw_arithmetic: bool = False) -> Tensor:
    """CMInfoNet's weighted regularisation quadruplet loss (WRQ, Eq. 10-11).

    Qᵢ is the weighted distance of the pairs whose identities differ from each other and from anchor i's.

    Args:
        features: Needs the same as `weighted_triplet`.
        printed_sign: Makes Qᵢ favour the far pairs, as Eq. 11 is printed, in place of the near ones.
        agw_arithmetic: The same as for `weighted_triplet`.
    Returns:
        WRT plus the mean of softplus(Pᵢ − Qᵢ). With only two identities there is no Qᵢ, and WRT is left.
    """
    labels = checked_labels(features, identities=2)
    same = labels[:, None] == labels
    distances = path_distances(features)
    others = (~same[:, :, None] & ~same[:, None, :] & ~same).flatten(1)  # (N, N·N): the pairs in each Qᵢ
    rival = weighted_distance(distances.flatten(1)[:, None], others, +1 if printed_sign else -1, agw_arithmetic)
    triplets = weighted_triplet(features, agw_arithmetic=agw_arithmetic)
    return triplets + (soft_margin(distances, same, rival, agw_arithmetic) * others.any(1)).mean()
