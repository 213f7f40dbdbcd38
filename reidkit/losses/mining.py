"""AGW's weighted triplet loss (WRT) and CMInfoNet's weighted quadruplet loss (WRQ, its Eq. 10-11)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features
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
    return (mining_weights(distances, mask, sign, agw_arithmetic) * distances).sum(-1)


def path_distances(features: Features) -> Tensor:
    """(paths, N, N) distances between unnormalised pooled vectors: the plain path, and the calibrated one if any."""
    paths = [features.embedding if features.pooled is None else features.pooled]
    if features.calibrated is not None:
        paths.append(features.calibrated)
    return pairwise_distances(torch.stack(paths))


def soft_margin(distances: Tensor, same: Tensor, rival: Tensor, agw_arithmetic: bool) -> Tensor:
    """softplus(Pᵢ − rivalᵢ), (paths, N). Pᵢ favours the far positives, which include the anchor, as in AGW."""
    return F.softplus(weighted_distance(distances, same, +1, agw_arithmetic) - rival)


def weighted_triplet(features: Features, *, agw_arithmetic: bool = False) -> Tensor:
    """WRT: the mean of softplus(Pᵢ − Nᵢ) over anchors and paths. Nᵢ favours the anchor's near negatives."""
    distances, labels = path_distances(features), features.need("labels")
    same = labels[:, None] == labels
    return soft_margin(distances, same, weighted_distance(distances, ~same, -1, agw_arithmetic), agw_arithmetic).mean()


def weighted_quadruplet(features: Features, printed_sign: bool = False, *, agw_arithmetic: bool = False) -> Tensor:
    """WRQ: WRT plus the mean of softplus(Pᵢ − Qᵢ).

    Qᵢ is the weighted distance of the pairs whose identities differ from each other and from the anchor's. It favours
    the near pairs; `printed_sign` favours the far ones, as Eq. 11 is printed. Under three identities only WRT is left.
    """
    distances, labels = path_distances(features), features.need("labels")
    same = labels[:, None] == labels
    strangers = (~same[:, :, None] & ~same[:, None, :] & ~same).flatten(1)  # (N, N·N)
    rival = weighted_distance(distances.flatten(1)[:, None], strangers, +1 if printed_sign else -1, agw_arithmetic)
    triplets = weighted_triplet(features, agw_arithmetic=agw_arithmetic)
    return triplets + (soft_margin(distances, same, rival, agw_arithmetic) * strangers.any(1)).mean()
