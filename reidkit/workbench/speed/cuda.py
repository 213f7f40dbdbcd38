"""CUDA graphs and streams. A graph records a function's kernels once, and replays them without running Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor

from reidkit.models import StripeNet


@cache
def side_stream(device: int, purpose: str) -> torch.cuda.Stream:
    """Returns the same stream every time, since cuBLAS never frees the memory that it takes for a stream."""
    return torch.cuda.Stream(device)


@contextmanager
def on_side_stream(purpose: str) -> Iterator[None]:
    """Runs the block's kernels on another stream, after the earlier kernels and before the later ones."""
    main = torch.cuda.current_stream()
    side = side_stream(torch.cuda.current_device(), purpose)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        main.wait_stream(side)


def on_two_streams(network: StripeNet, visible: Tensor, infrared: Tensor) -> Tensor:
    """Does `StripeNet.own_stages`, with the two backbones running at the same time."""
    main = torch.cuda.current_stream()
    side = side_stream(torch.cuda.current_device(), "infrared")
    side.wait_stream(main)
    with torch.cuda.stream(side):
        infrared = network.backbone["infrared"](infrared)
    visible = network.backbone["visible"](visible)
    main.wait_stream(side)
    return torch.cat([visible, infrared])


def new_pool() -> Any:
    """Returns a handle for memory that several graphs may share."""
    return torch.cuda.graph_pool_handle()


def capture(work: Callable[[], object], pool: Any = None) -> Callable[[], None]:
    """Runs `work` once to warm up, records it, and returns a function that replays it.

    A replay writes to the tensors that the recorded call made. It may overwrite those of other graphs in its `pool`.
    """
    pool = pool or new_pool()
    graph = torch.cuda.CUDAGraph()
    with on_side_stream("capture"):
        work()
        torch.cuda.empty_cache()  # the graph has its own memory
        graph.capture_begin(pool, capture_error_mode="thread_local")  # the user's other threads may go on using CUDA
        try:
            work()
        finally:
            end_capture(graph, pool)
    return graph.replay


def end_capture(graph: torch.cuda.CUDAGraph, pool: Any) -> None:
    """Ends a capture. If CUDA has invalidated it, torch would leave its allocator and its generator in capture mode."""
    try:
        graph.capture_end()
    except RuntimeError as error:
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
        capture(lambda: torch.zeros(1, device="cuda"))  # one that succeeds resets the generator
        raise RuntimeError("the step waits for the GPU, as .item() does, so it cannot be recorded") from error
