"""The optimiser, its groups of weights and the recipe's rate schedule."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Recipe


def rate_at(recipe: Recipe, epoch: int) -> float:
    """Linear warm-up, stepped once an epoch, and a tenfold drop at each of `decay_epochs`. Epochs count from 0."""
    warmed = min(1.0, (epoch + 1) / max(recipe.warmup_epochs, 1))
    return recipe.rate * warmed * 0.1 ** sum(epoch >= boundary for boundary in recipe.decay_epochs)


def weight_groups(model: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """The trainable weights, by their `share` of the rate: that of the longest prefix of their names."""
    shares = {f"network.{p}": share for p, share in ({"backbone.": recipe.backbone_rate} | recipe.rate_shares).items()}
    groups: dict[str, list[Tensor]] = {prefix: [] for prefix in (*shares, "")}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            groups[max(filter(name.startswith, groups), key=len)].append(weight)
    if idle := [prefix for prefix in recipe.rate_shares if not groups[f"network.{prefix}"]]:
        raise ReidkitError(f"rate_shares has {idle[0]!r}, which starts the name of no trainable weight of the network.")
    return [{"params": weights, "share": shares.get(prefix, 1.0)} for prefix, weights in groups.items() if weights]


def make_optimiser(model: nn.Module, experiment: Experiment, device: torch.device) -> torch.optim.Optimizer:
    """The experiment's own, or fused Nesterov SGD whose rates and state are tensors that a replayed graph can share."""
    recipe = experiment.recipe
    groups = weight_groups(model, recipe)
    if experiment.optimiser:
        return experiment.optimiser.build(params=groups, lr=recipe.rate)
    groups = [group | {"lr": torch.zeros((), device=device)} for group in groups]
    sgd = torch.optim.SGD(groups, momentum=recipe.momentum, weight_decay=recipe.weight_decay, nesterov=True, fused=True)
    for weight in parameters_of(sgd):
        sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


def parameters_of(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def set_rates(optimiser: torch.optim.Optimizer, rate_for_share: Callable[[float], float]) -> None:
    for group in optimiser.param_groups:
        rate = rate_for_share(group["share"])
        if not isinstance(group["lr"], Tensor):
            group["lr"] = rate
        elif rate != group.get("rate"):  # an unchanged rate costs the device nothing
            group["lr"].fill_(rate)
        group["rate"] = rate
