"""Speed-ups for a network's blocks, one by one: compiling them, and replaying each as two CUDA graphs.

Only blocks that hold none of the user's code are touched. All that lies between them runs as ordinary Python.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from reidkit.models import Expand, Fuse, NonLocal, NonLocalNet, StripGate, vit
from reidkit.training.loop import Trainer
from reidkit.training.randomness import keep_random_state

from . import cuda
from .overrides import Overrides

Forward = Callable[..., Tensor]
BLOCKS = (BasicBlock, Bottleneck, NonLocal, StripGate, Fuse, Expand, vit.Block)
LIBRARY_LAYERS = ("torch.nn.", "torchvision.", "reidkit.models.")


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """Returns the network's stems and blocks that are made of torch's and the package's layers alone."""

    def is_library_layer(layer: nn.Module) -> bool:
        forward = getattr(layer.forward, "func", layer.forward)
        in_library = type(layer).__module__.startswith(LIBRARY_LAYERS)
        return in_library and forward.__module__.startswith((*LIBRARY_LAYERS, "reidkit.training."))

    places: dict[str, list[nn.Module]] = getattr(network, "places", dict)()
    stems = places.get("stem", [])
    candidates = [layer for layer in network.modules() if type(layer) in BLOCKS or layer in stems]
    return [block for block in candidates if all(map(is_library_layer, block.modules()))]


def compiled(function: Forward) -> Forward:
    """Compiles a function to kernels that are not chosen by timing, and that draw torch's usual random numbers."""
    options: dict[str, Any] = {"deterministic": True, "fallback_random": True}
    fast = torch.compile(function, fullgraph=True, dynamic=False, options=options)

    def call(*inputs: Any) -> Tensor:
        # All blocks share one function, so it needs many variants. A second backward pass needs the buffers intact.
        with torch._dynamo.config.patch(recompile_limit=128), torch._functorch.config.patch(donated_buffer=False):
            return fast(*inputs)

    return call


def class_forward(block: nn.Module, *inputs: Tensor) -> Tensor:
    """Calls a block's own `forward`, whatever has replaced it."""
    return type(block).forward(block, *inputs)


def faster_blocks(trainer: Trainer, compile_them: bool, replay_them: bool) -> Overrides:
    """Returns the replacements for the blocks' `forward` methods."""
    network = trainer.network
    overrides: dict[tuple[Any, str], Callable[..., Any]] = {}
    forward: Forward = class_forward
    if compile_them:
        forward = compiled(class_forward)
        overrides[trainer.augment, "forward"] = partial(forward, trainer.augment)
        if type(network) is NonLocalNet:
            overrides[network, "pooled_vectors"] = compiled(network.pooled_vectors)
    pool = cuda.new_pool() if replay_them else None
    blocks = [FastBlock(block, partial(forward, block), pool) for block in blocks_of(network)]

    def new_pass(*arguments: Any) -> Any:
        for block in blocks:
            block.in_use = False
        return Trainer.forward(trainer, *arguments)

    overrides[trainer, "forward"] = new_pass
    return overrides | {(fast.block, "forward"): fast.forward for fast in blocks}


class FastBlock:
    """Runs a block the fast way once in each pass, if all is as it was at its first call. Other calls are plain."""

    def __init__(self, block: nn.Module, fast: Forward, pool: Any) -> None:
        self.block = block
        self.layers = list(block.modules())
        self.plain = block.forward
        self.fast = fast
        self.pool = pool  # for the backward graphs, or None if the block is not replayed
        self.first_conditions: object = None
        self.in_use = False

    def forward(self, *inputs: Any, **keywords: Any) -> Tensor:
        is_usual = self.block.training and torch.is_grad_enabled() and all(map(torch.is_tensor, inputs))
        if keywords or self.in_use or not is_usual or any(map(has_hooks, self.layers[1:])):
            return self.plain(*inputs, **keywords)
        conditions = self.conditions(inputs)
        if self.first_conditions is None:
            self.first_conditions = conditions
            if self.pool:
                self.fast = BlockGraphs(self.block, self.fast, inputs, self.pool)
        if conditions != self.first_conditions:
            return self.plain(*inputs)
        self.in_use = True
        return self.fast(*inputs)

    def conditions(self, inputs: tuple[Tensor, ...]) -> object:
        """Returns all that a graph takes for granted, and that the user's code could change."""
        found: list[object] = [torch.is_autocast_enabled(inputs[0].device.type)]
        found += [(given.shape, given.dtype, given.requires_grad) for given in inputs]
        for layer in self.layers:
            found += [value for value in vars(layer).values() if isinstance(value, int | float)]  # `training` too
            tensors = (*layer._parameters.values(), *layer._buffers.values())
            found += [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors if tensor is not None]
        return found


def has_hooks(layer: nn.Module) -> bool:
    """Returns true if a hook is on the layer, which a replay would not call."""
    return bool(layer._forward_pre_hooks or layer._forward_hooks or layer._backward_pre_hooks or layer._backward_hooks)


class BlockGraphs:
    """A block's forward and backward passes as two graphs. The caller gets copies, which it may keep or change."""

    output: Tensor

    def __init__(self, block: nn.Module, forward: Forward, examples: tuple[Tensor, ...], pool: Any) -> None:
        self.forward = forward
        self.inputs = [given.detach().clone().requires_grad_(given.requires_grad) for given in examples]
        self.weights = list(block.parameters())
        statistics = deepcopy(list(block.buffers()))
        with keep_random_state(examples[0].device):
            # The forward graph shares its memory with no other, so the activations stay until its next replay.
            self.replay_forward = cuda.capture(self.run_forward)
            self.replay_forward()
        if self.output.requires_grad:
            self.output_gradient = torch.zeros_like(self.output)
            with torch.autocast(self.output.device.type, enabled=False):
                self.replay_backward = cuda.capture(self.run_backward, pool)
        self.output = self.output.detach()
        for buffer, value in zip(block.buffers(), statistics, strict=True):
            buffer.copy_(value)

    @torch.enable_grad()
    def run_forward(self) -> None:
        """Runs the block on the graph's own inputs."""
        self.output = self.forward(*self.inputs)

    def run_backward(self) -> None:
        """Computes the gradient of each input and weight, or None where none is wanted."""
        tensors = [*self.inputs, *self.weights]
        wanted = [tensor for tensor in tensors if tensor.requires_grad]
        found = iter(torch.autograd.grad(self.output, wanted, self.output_gradient, True, allow_unused=True))
        self.gradients = [next(found) if tensor.requires_grad else None for tensor in tensors]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return Replay.apply(self, *inputs, *self.weights)


class Replay(torch.autograd.Function):
    """Lets autograd treat a block's two graphs as one operation."""

    @staticmethod
    def forward(ctx: Any, graphs: BlockGraphs, *tensors: Tensor) -> Tensor:
        ctx.graphs = graphs
        for fixed, given in zip(graphs.inputs, tensors, strict=False):
            fixed.copy_(given)
        graphs.replay_forward()
        return graphs.output.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("a replayed block has no second derivative")
        ctx.graphs.output_gradient.copy_(gradient)
        ctx.graphs.replay_backward()
        return None, *(None if found is None else found.clone() for found in ctx.graphs.gradients)
