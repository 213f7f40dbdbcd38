"""A seconds-long trial of a new loss, before hours are spent training with it."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment import Experiment
from reidkit.features import Features
from reidkit.training.loop import Trainer, scalar
from reidkit.training.sampling import seed_draws
from reidkit.workbench.hardware.device import noise_images, training_on
from reidkit.workbench.identity.key import code_of
from reidkit.workbench.jobs.stray_tensors import StrayTensors

Loss = Callable[[Features], Tensor]


def value_and_gradient(loss: Loss, name: str, features: Features, seed: int = 0) -> tuple[float, float]:
    """The loss, and the length of its gradient with respect to the features. The latter is NaN if any part is."""
    leaves: list[Tensor] = []

    def leaf(tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        leaves.append(tensor.detach().clone().requires_grad_())
        return leaves[-1].clone()

    seed_draws(seed, "loss check")
    value = scalar(name, deepcopy(loss)(features.apply(leaf)))
    gradients = torch.autograd.grad(value, leaves, allow_unused=True) if value.requires_grad else ()
    return value.item(), sum(g.double().square().sum().item() for g in gradients if g is not None) ** 0.5


def with_floats(features: Features, change: Callable[[Tensor], Tensor]) -> Features:
    return features.apply(lambda tensor: change(tensor) if tensor.is_floating_point() else tensor)


def fault_on_a_gpu(loss: Any, features: Features) -> str:
    """Training moves the features, and a module's parameters and buffers."""
    loss, given = deepcopy(loss), list[Tensor]()
    features = features.apply(lambda tensor: given.append(tensor.clone()) or given[-1])  # type: ignore[func-returns-value]
    if isinstance(module := loss.func.call, nn.Module):
        given += [*module.parameters(), *module.buffers()]
    with StrayTensors(given) as strays:
        loss(features)
    return strays.fault and f"it would fail on a GPU: {strays.fault}"


def trials(loss: Loss, name: str, features: Features) -> Iterator[tuple[str, float, float, str]]:
    """Each trial's name, value and gradient length, and what is wrong if anything is."""
    labels = features.need("labels")
    first_of_person = (labels[:, None] == labels).long().argmax(1)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    batches = {
        "ordinary batch": features,
        "duplicate images": with_floats(features, lambda tensor: tensor[first_of_person]),
        "shuffled batch": features.apply(lambda tensor: tensor[order]),
        "reduced precision": with_floats(features, lambda tensor: tensor.bfloat16().float()),
    }
    ordinary, again = (value_and_gradient(loss, name, features, seed)[0] for seed in (0, 1))
    noise = 10 * abs(ordinary - again)  # a loss that draws random numbers may differ by chance
    for trial, batch in batches.items():
        try:
            value, gradient = value_and_gradient(loss, name, batch)
        except Exception as error:
            yield (
                trial,
                np.nan,
                np.nan,
                f"it raised {type(error).__name__}: {error}. Group rows by label, not position.",
            )
            continue
        fault = ""
        if not np.isfinite([value, gradient]).all():
            fault = "the value or gradient is not finite. Guard square roots, logarithms and divisions against zero."
        elif trial == "ordinary batch" and not gradient:
            fault = "no gradient reaches the features. Look for .detach(), .item() or a margin that is already met."
        elif trial == "ordinary batch":
            fault = fault_on_a_gpu(loss, batch)
        elif trial == "shuffled batch" and not np.isclose(value, ordinary, rtol=1e-3, atol=1e-6 + noise):
            fault = "the value depends on the order of the rows. Group by `labels` and `modality`, not by position."
        elif trial == "reduced precision" and not np.isclose(value, ordinary, rtol=0.1, atol=1e-3 + noise):
            fault = "rounding the features to bfloat16 moves the value by over 10%."
        yield trial, value, gradient, fault


def check_loss(experiment: Experiment, name: str) -> pd.DataFrame:
    """Tries the loss `name` on the untrained network's features of one batch of noise. Raises if a trial fails."""
    if name not in experiment.active_losses:
        raise unknown("loss", name, experiment.active_losses)
    code_of(experiment.losses[name].loss)  # refuses code that a run's key could not cover
    alone, cpu = replace(experiment, losses={name: experiment.losses[name]}), torch.device("cpu")
    with training_on(cpu):
        trainer = Trainer(alone, noise_images(alone.recipe.image_size, cpu), cpu, torch.float32)
        with torch.no_grad():
            features = trainer.features(next(trainer.batches(0)))
        for number in (0, max(alone.recipe.epochs * trainer.steps_per_epoch - 1, 0)):  # a loss may start late
            clock = trainer.clock_at(number)
            results = list(trials(partial(trainer.model.objective[name][0], **clock), name, features))
            if any(value or gradient for _, value, gradient, _ in results):
                break
    if faults := [f"{trial}: {fault}" for trial, _, _, fault in results if fault]:
        raise ReidkitError("\n".join([f"The loss {name!r} failed {len(faults)} of {len(results)} trials.", *faults]))
    return pd.DataFrame([result[:3] for result in results], columns=["passed", "value", "gradient length"])
