"""What a step costs: operations, memory and time."""

import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

NO_WORK = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "as_strided_"}


class Meter(TorchDispatchMode):
    """Counts the operations that do work, and the most bytes that the tensors made under it hold at once.

    Tensors of the shapes in `shares` count for only that share of their bytes.
    """

    def __init__(self, shares: Mapping[tuple[int, ...], float] | None = None) -> None:
        super().__init__()
        self.shares = shares or {}
        self.operations = self.bytes = self.peak_bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.operations += not (func.is_view or func._opname in NO_WORK or func.namespace != "aten")
        if not (func.is_view or func._schema.is_mutable or func._opname == "_unsafe_view"):
            for tensor in tree_leaves(result):
                if isinstance(tensor, Tensor) and tensor.layout == torch.strided:
                    storage = tensor.untyped_storage()
                    size = int(storage.nbytes() * self.shares.get(tensor.shape, 1))
                    self.add(size)
                    weakref.finalize(storage, self.add, -size)
        return result

    def add(self, size: int) -> None:
        self.bytes += size
        self.peak_bytes = max(self.peak_bytes, self.bytes)


def clock(device: torch.device) -> float:
    """Returns the time, once the device has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def seconds_each(step: Callable[[], object], device: torch.device, most: int, enough_seconds: float = 1e9) -> float:
    """Returns the mean time of up to `most` calls. As in training, nothing waits for the device between them."""
    started = clock(device)
    count = 0
    while count < most and (not count or time.perf_counter() - started < enough_seconds):
        step()
        count += 1
    return (clock(device) - started) / count
