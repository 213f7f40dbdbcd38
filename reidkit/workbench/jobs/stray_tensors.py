"""Finds, without a GPU, the tensors that code would leave on the CPU if its input were on one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

GO_TO_SECOND = {"to", "type_as"}
FOLLOW_FIRST = {"copy_", "__setitem__", "expand_as", "view_as", "reshape_as", "new_tensor", "is_same_size"}
INDEXING = {"__getitem__", "index_put", "index_put_", "tensor_split"}


class StrayTensors(TorchFunctionMode):
    """Follows which tensors would be on the GPU, and notes in `fault` the first call that a GPU would refuse.

    Those are the `given` ones, those made with a `device`, and whatever comes of them.
    """

    def __init__(self, given: Iterable[Tensor]) -> None:
        super().__init__()
        self.places = WeakIdKeyDictionary()  # true for the GPU
        self.fault = ""
        for tensor in given:
            self.places[tensor] = True

    def on_gpu(self, tensor: Tensor) -> bool:
        """Says whether a tensor would be on the GPU. An unseen one is if it has a gradient from features or weights."""
        with torch._C.DisableTorchFunction():
            return self.places.get(tensor, tensor.requires_grad and not isinstance(tensor, nn.Parameter))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs one torch call, and records where its results would be."""
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        result = func(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        there = [self.on_gpu(tensor) for tensor in tensors]
        named = name == "to" and any(isinstance(argument, torch.device | str) for argument in args[1:])
        if name == "cpu":
            place = False
        elif named or kwargs.get("device") is not None:
            place = True
        elif name in GO_TO_SECOND | FOLLOW_FIRST and there:
            place = there[-1 if name in GO_TO_SECOND else 0]
        else:
            place = any(there)
            strays = [tensor for tensor, is_there in zip(tensors, there, strict=True) if tensor.dim() and not is_there]
            if place and not self.fault:
                if name in ("numpy", "__array__"):
                    self.fault = "it hands NumPy a tensor that is there. Call .cpu() on it first."
                elif strays and not (name in INDEXING and there[0]):
                    self.fault = (
                        f"`{name.strip('_')}` meets a tensor of shape {tuple(strays[0].shape)} that stays on the CPU. "
                        "Make it with device=features.embedding.device, or keep it in a module with register_buffer."
                    )
        if tensors and result is tensors[0] and place != there[0] and name in {"cpu", "as_tensor", *GO_TO_SECOND}:
            if place and isinstance(result, nn.Parameter):  # a module is being moved
                self.places[result] = True
            else:
                result = result.clone()  # a real move makes a copy
        for made in tree_leaves(result):
            if isinstance(made, Tensor) and made not in self.places:
                self.places[made] = place
        return result
