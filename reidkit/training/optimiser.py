"""The optimisers and the rate schedule. Their state exists from the start, so it can be restored in place."""

import torch
from torch import nn

from reidkit.experiment import Recipe


def rate_at(recipe: Recipe, epoch: int) -> float:
    """Linear warm-up, stepped once an epoch, and a tenfold drop at each of `decay_epochs`. Epochs count from 0."""
    warmed = min(1.0, (epoch + 1) / max(recipe.warmup_epochs, 1))
    return recipe.rate * warmed * 0.1 ** sum(epoch >= boundary for boundary in recipe.decay_epochs)


def weight_optimiser(model: nn.Module, recipe: Recipe, device: torch.device) -> torch.optim.SGD:
    """Fused Nesterov SGD for the network and the losses. Rates are tensors, so a replayed graph sees them change."""
    trainable = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    backbone = [trainable.pop(name) for name in list(trainable) if name.startswith("network.backbone.")]
    groups = [
        {"params": weights, "share": share, "lr": torch.zeros((), device=device)}
        for weights, share in ((backbone, recipe.backbone_rate), (list(trainable.values()), 1.0))
        if weights
    ]
    sgd = torch.optim.SGD(groups, momentum=recipe.momentum, weight_decay=recipe.weight_decay, nesterov=True, fused=True)
    for weight in parameters_of(sgd):
        sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


def gate_optimiser(gates: nn.Module, rate: float) -> torch.optim.Adam:
    """Adam without weight decay, for the search."""
    adam = torch.optim.Adam(gates.requires_grad_().parameters(), rate)
    for gate in parameters_of(adam):
        adam.state[gate] = {
            "step": torch.zeros(()),
            "exp_avg": torch.zeros_like(gate),
            "exp_avg_sq": torch.zeros_like(gate),
        }
    return adam


def parameters_of(optimiser: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def set_rate(sgd: torch.optim.Optimizer, rate: float) -> None:
    for group in sgd.param_groups:
        group["lr"].fill_(rate * group["share"])
