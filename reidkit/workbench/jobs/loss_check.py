"""A seconds-long trial of a new loss, before hours are spent training with it."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from reidkit.errors import ReidkitError, check_known, reason
from reidkit.experiment import Experiment
from reidkit.features import Features
from reidkit.training.loop import Trainer, scalar
from reidkit.training.randomness import CPU, seed_draws
from reidkit.workbench.hardware.device import noise_images, training_on
from reidkit.workbench.identity.key import code_of

GO_TO_SECOND = {"to", "type_as"}
FOLLOW_FIRST = {"copy_", "__setitem__", "expand_as", "view_as", "reshape_as", "new_tensor", "is_same_size"}
INDEXING = {"__getitem__", "index_put", "index_put_", "tensor_split"}


def value_and_gradient(loss: Callable, name: str, features: Features, seed: int = 0) -> tuple[float, float]:
    """Returns the loss, and the norm of its gradient with respect to the features."""
    leaves = []

    def leaf(tensor: Tensor) -> Tensor:
        leaves.append(tensor.detach().clone().requires_grad_())
        return leaves[-1].clone()

    seed_draws(seed, "loss check")
    value = scalar(name, deepcopy(loss)(with_floats(features, leaf)))
    gradients = torch.autograd.grad(value, leaves, allow_unused=True) if value.requires_grad else ()
    return value.item(), sum(g.double().square().sum().item() for g in gradients if g is not None) ** 0.5


def with_floats(features: Features, change: Callable) -> Features:
    """Applies `change` to the features, and leaves the labels and the other integer fields as they are."""
    return features.apply(lambda tensor: change(tensor) if tensor.is_floating_point() else tensor)


def fault_on_a_gpu(loss: Any, features: Features) -> str:
    """Says why the loss would fail once the features and its own weights were on a GPU, or returns ""."""
    loss = deepcopy(loss)
    features = features.apply(Tensor.clone)
    moved = [value for value in (*vars(features).values(), *features.maps.values()) if isinstance(value, Tensor)]
    module = loss.func.call
    if isinstance(module, nn.Module):
        moved += [*module.parameters(), *module.buffers()]
    with StrayTensors(moved) as strays:
        loss(features)
    return f"it would fail on a GPU: {strays.fault}" if strays.fault else ""


def trials(loss: Callable, name: str, features: Features) -> pd.DataFrame:
    """Tries the loss on four versions of a batch. Each row has a trial's value, gradient norm and fault, if any."""
    labels = features.need("labels")
    first_of_identity = (labels[:, None] == labels).long().argmax(1)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    batches = {
        "ordinary batch": features,
        "duplicate images": with_floats(features, lambda tensor: tensor[first_of_identity]),
        "shuffled batch": features.apply(lambda tensor: tensor[order]),
        "reduced precision": with_floats(features, lambda tensor: tensor.bfloat16().float()),
    }
    ordinary, again = (value_and_gradient(loss, name, features, seed)[0] for seed in (0, 1))
    noise = 10 * abs(ordinary - again)  # A loss that uses random numbers may differ by chance.
    rows = []
    for trial, batch in batches.items():
        try:
            value, gradient = value_and_gradient(loss, name, batch)
        except Exception as error:
            rows.append((trial, np.nan, np.nan, f"it raised {reason(error)}. Group rows by label, not by position."))
            continue
        fault = ""
        if not np.isfinite([value, gradient]).all():
            fault = "the value or gradient is not finite. Guard square roots, logarithms and divisions against zero."
        elif batch is features and not gradient:
            fault = "no gradient reaches the features. Look for .detach(), .item() or a margin that is already met."
        elif batch is features:
            fault = fault_on_a_gpu(loss, batch)
        elif trial == "shuffled batch" and not np.isclose(value, ordinary, rtol=1e-3, atol=1e-6 + noise):
            fault = "the value depends on the order of the rows. Group by `labels` and `modality`, not by position."
        elif trial == "reduced precision" and not np.isclose(value, ordinary, rtol=0.1, atol=1e-3 + noise):
            fault = "rounding the features to bfloat16 moves the value by over 10%."
        rows.append((trial, value, gradient, fault))
    return pd.DataFrame(rows, columns=["passed", "value", "gradient length", "fault"])


def check_loss(experiment: Experiment, name: str) -> pd.DataFrame:
    """Tries a loss on the untrained network's features of one batch of noise, and raises an error if a trial fails.

    The trials are an ordinary batch, duplicate images, shuffled rows and rounded features. They take seconds.

    Args:
        experiment: An experiment that has the loss.
        name: The loss's name there.
    Returns:
        The loss's value and the norm of its gradient in each trial.

    Example:
        lpgat = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
        rk.check_loss(lpgat, "c3l")
    """
    if not isinstance(experiment, Experiment):
        raise ReidkitError(f"Expected one Experiment, such as a preset with your loss. Found {experiment!r:.80}.")
    check_known("loss", name, among=list(experiment.active_losses))
    code_of(experiment.losses[name].loss)  # This refuses code that a run's key could not cover.
    alone = replace(experiment, losses={name: experiment.losses[name]})
    with training_on(CPU):
        trainer = Trainer(alone, noise_images(alone.recipe.image_size, CPU), CPU, torch.float32)
        with torch.no_grad():
            features = trainer.features(next(trainer.batches(0)))
        loss, _ = trainer.model.objective[name]
        for step in (0, max(alone.recipe.epochs * trainer.steps_per_epoch - 1, 0)):  # A loss may start late.
            results = trials(partial(loss, **trainer.clock_at(step)), name, features)
            faults = results.pop("fault")
            if results[["value", "gradient length"]].to_numpy().any():
                break
    failed = [f"{trial}: {fault}" for trial, fault in zip(results.passed, faults, strict=True) if fault]
    if failed:
        raise ReidkitError("\n".join([f"The loss {name!r} failed {len(failed)} of {len(results)} trials.", *failed]))
    return results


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
