"""The optimiser, its groups of weights and the recipe's learning-rate schedule."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Recipe


def rate_at(recipe: Recipe, epoch: int) -> float:
    """Returns the learning rate: a linear warm-up, and a tenfold decay at each of `decay_epochs`.

    Args:
        recipe: Holds the full rate and the schedule.
        epoch: Counted from 0. The rate is the same for a whole epoch.
    """
    warmed = min(1.0, (epoch + 1) / max(recipe.warmup_epochs, 1))
    decays = sum(epoch >= boundary for boundary in recipe.decay_epochs)
    return recipe.rate * warmed * 0.1**decays


def weight_groups(model: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """Groups the trainable weights by their `share` of the learning rate. The longest matching prefix decides."""
    in_network = {"backbone.": recipe.backbone_rate} | recipe.rate_shares
    shares = {f"network.{prefix}": share for prefix, share in in_network.items()} | {"": 1.0}
    groups: dict[str, list[Tensor]] = {prefix: [] for prefix in shares}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            groups[max(filter(name.startswith, groups), key=len)].append(weight)
    for prefix in recipe.rate_shares:
        if not groups[f"network.{prefix}"]:
            raise ReidkitError(f"rate_shares has {prefix!r}, which starts the name of no trainable weight.")
    return [{"params": weights, "share": shares[prefix]} for prefix, weights in groups.items() if weights]


def make_optimiser(model: nn.Module, experiment: Experiment, device: torch.device) -> torch.optim.Optimizer:
    """Builds the experiment's optimiser, or else Nesterov SGD."""
    recipe = experiment.recipe
    groups = weight_groups(model, recipe)
    if experiment.optimiser:
        return experiment.optimiser.build(params=groups, lr=recipe.rate)
    # The learning rates and the momentum are tensors from the start, so that they can be changed in place.
    groups = [group | {"lr": torch.zeros((), device=device)} for group in groups]
    sgd = torch.optim.SGD(groups, momentum=recipe.momentum, weight_decay=recipe.weight_decay, nesterov=True, fused=True)
    for weight in parameters_of(sgd):
        sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


def parameters_of(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    """Returns the weights that an optimiser trains."""
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def set_rates(optimiser: torch.optim.Optimizer, rate_for_share: Callable[[float], float]) -> None:
    """Sets the learning rate of each group of weights from its share."""
    for group in optimiser.param_groups:
        rate = rate_for_share(group["share"])
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate
