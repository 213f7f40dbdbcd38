"""LPGAT's graphs (Eq. 1-7). They shape the features in training and play no part at test time."""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.losses.checks import full_precision
from reidkit.losses.classification import identity
from reidkit.losses.distances import pairwise_distances


def attention(source: Tensor, target: Tensor) -> Tensor:
    """Eq. 2: (..., U, U). qᵀ[g_n, g_m] splits into `source` = q₁ᵀg_n and `target` = q₂ᵀg_m, each (..., U)."""
    return F.leaky_relu(source[..., :, None] + target[..., None, :], 0.2).softmax(-1)


def context(nodes: Tensor, beta: float) -> Tensor:
    """Eq. 4: k = exp(−distance) + β, from nodes (..., U, D) to (..., U, U)."""
    return torch.exp(-pairwise_distances(nodes)) + beta


class GraphHead(nn.Module):
    """The weights of one graph per stripe: q (P, 2, D), and w (P, 2, D, outputs), each as its two halves."""

    def __init__(self, stripes: int, width: int, outputs: int) -> None:
        super().__init__()
        self.q = nn.Parameter(torch.empty(stripes, 2, width))
        self.w = nn.Parameter(torch.empty(stripes, 2, width, outputs))
        for weight, fan_out in ((self.q, 1), (self.w, outputs)):
            bound = (6 / (2 * width + fan_out)) ** 0.5  # Xavier
            nn.init.uniform_(weight, -bound, bound)

    def unit_parts(self, features: Features) -> Tensor:
        """Returns the local features (P, N, D) at unit length, after checking that they fit the weights."""
        parts = features.parts()
        if parts.shape[::2] != self.q.shape[::2]:
            raise ReidkitError(
                f"This graph was built for (stripes, width) = {tuple(self.q.shape[::2])}, but the features have "
                f"{tuple(parts.shape[::2])}. Give `stripes` as (N, stripes, width), or `embedding` counts as one."
            )
        return F.normalize(parts, dim=2)

    def project(self, points: Tensor) -> Tensor:
        """Maps (P, ..., D) to (P, ..., 2 + 2·outputs): the products with both halves of q, then of w."""
        weights = torch.cat([self.q.mT, self.w[:, 0], self.w[:, 1]], 2)
        return torch.einsum("p...d,pdk->p...k", points, weights)

    def update(self, projected: Tensor, k: Tensor | float) -> Tensor:
        """Eq. 3, 5 and 6, from projected nodes (P, ..., U, 2 + 2·outputs) to e (P, ..., U, outputs).

        Eq. 5 is linear, so w is applied before the neighbours are summed. Rows are not renormalised after k.
        """
        from_neighbours, from_itself = projected[..., 2:].chunk(2, -1)
        return F.elu((attention(projected[..., 0], projected[..., 1]) * k) @ from_neighbours + from_itself)


class PairedGraph(GraphHead):
    """LPGAT's paired graph (Eq. 1-7), whose nodes are an anchor minus each image of the other modality.

    There is one graph for each stripe and anchor. Called on `Features` with `labels` and `modality`, it returns the
    mean cross-entropy of "same identity?" over all nodes. Only each image's first `view` takes part.

    Args:
        stripes: The number P of local features. Use 1 for features that have only an `embedding`.
        width: The length D of one local feature.
        beta: β of Eq. 4, which is added to the contextual weight k.
        contextual: False sets k = 1, which gives ordinary graph attention.
        absolute: Takes the nodes' absolute values in Eq. 2, 3, 5 and 6.
        anchors: The modality of the anchors. "both" averages the two directions.
    """

    def __init__(
        self,
        stripes: int,
        width: int,
        beta: NonNegativeFloat = 2.0,
        contextual: bool = True,
        absolute: bool = False,
        anchors: Literal["visible", "infrared", "both"] = "visible",
    ) -> None:
        super().__init__(stripes, width, outputs=2)
        self.beta = beta
        self.contextual = contextual
        self.absolute = absolute
        self.anchors = anchors

    def logits(self, anchors: Tensor, others: Tensor) -> Tensor:
        """Computes e of Eq. 6, (P, A, U, 2), from unit features (P, A, D) and (P, U, D). Output 1 means a match."""
        if self.absolute:
            nodes = self.project((anchors[:, :, None] - others[:, None]).abs())
        else:  # Eq. 1 is linear too, so the (P, A, U, D) nodes are never formed
            nodes = self.project(anchors)[:, :, None] - self.project(others)[:, None]
        k = context(others, self.beta)[:, None] if self.contextual else 1.0  # the anchor cancels in g_n − g_m
        return self.update(nodes, k)

    @full_precision
    def forward(self, features: Features) -> Tensor:
        """Computes the loss of Eq. 7."""
        parts = self.unit_parts(features)
        labels = features.need("labels")
        visible, infrared = features.by_modality()
        directions = {"visible": (visible, infrared), "infrared": (infrared, visible)}
        losses = []
        for name, (anchors, others) in directions.items():
            if self.anchors in (name, "both"):
                logits = self.logits(parts[:, anchors], parts[:, others])
                same = (labels[anchors, None] == labels[others]).long().expand(len(parts), -1, -1)
                losses.append(F.cross_entropy(logits.flatten(0, 2), same.flatten()))
        return torch.stack(losses).mean()


class SingleGraph(GraphHead):
    """The "GAT" of LPGAT's Table 3: for each stripe, one graph of all N features, classified by identity.

    Args:
        stripes: The number P of local features.
        width: The length D of one local feature.
        people: The number of training identities.
    """

    def __init__(self, stripes: int, width: int, people: int) -> None:
        super().__init__(stripes, width, outputs=people)

    @full_precision
    def forward(self, features: Features) -> Tensor:
        """Computes the identity loss of the updated nodes."""
        logits = self.update(self.project(self.unit_parts(features)), k=1.0)
        return identity(replace(features, logits=logits.transpose(0, 1)))
