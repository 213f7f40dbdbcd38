"""Chores that each layer of a ResNet does for itself, done for all layers at once. The numbers stay the same.

A GPU takes longer to launch such a small operation than to do it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck


def converted(tensors: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    copies = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
    if copies:
        torch._foreach_copy_(copies, list(tensors))
    return copies


class Reduce(torch.autograd.Function):
    """Autocast's rounding of weights, and its widening of their gradients, in one operation each."""

    @staticmethod
    def forward(ctx: Any, precision: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        return tuple(converted(weights, precision))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        widened = iter(converted([gradient for gradient in gradients if gradient is not None], torch.float32))
        return None, *(None if gradient is None else next(widened) for gradient in gradients)


class BatchedChores:
    """For a network that runs each residual block once, under autocast, as the package's own do."""

    def __init__(self, network: nn.Module | None = None) -> None:
        blocks = [m for m in network.modules() if type(m) in (BasicBlock, Bottleneck)] if network is not None else []
        shortcuts: list[Any] = [block.downsample for block in blocks if block.downsample is not None]
        layers = [layer for holder in (*blocks, *shortcuts) for layer in holder.children()]
        self.convolutions: list[Any] = [c for c in layers if type(c) is nn.Conv2d and c.weight.requires_grad]
        self.norms: list[Any] = [norm for norm in layers if type(norm) is nn.BatchNorm2d]

    @contextmanager
    def done_for_a_pass(self, precision: torch.dtype) -> Iterator[None]:
        """Within it, the convolutions hold weights in `precision`, and the batch norms have counted the batch."""
        convolutions = self.convolutions if precision != torch.float32 else []
        norms = [norm for norm in self.norms if norm.training]
        weights, counts = [c.weight for c in convolutions], [norm.num_batches_tracked for norm in norms]

        def hold(weights: Sequence[Tensor], counts: Sequence[Tensor | None]) -> None:
            for convolution, weight in zip(convolutions, weights, strict=True):
                convolution._parameters["weight"] = weight
            for norm, count in zip(norms, counts, strict=True):
                norm._buffers["num_batches_tracked"] = count

        if counts:
            torch._foreach_add_(counts, 1)
        try:
            hold(Reduce.apply(precision, *weights) if weights else [], [None] * len(norms))
            yield
        finally:
            hold(weights, counts)
