"""Which of a parent's weights a fine-tuned network starts from. None is dropped unless that was asked for."""

import warnings
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment import Experiment
from reidkit.experiment.recipe import Parent, is_under
from reidkit.training.network import build_network


def classifier_weights(network: nn.Module, for_more_people: nn.Module, size: tuple[int, int]) -> set[str]:
    """Those whose size follows the number of people. If none does, those that reach the logits alone."""
    own, other = network.state_dict(), for_more_people.state_dict()
    following = {name for name in own if name not in other or own[name].shape != other[name].shape}
    return following or behind_logits_alone(network, size)


def behind_logits_alone(network: nn.Module, size: tuple[int, int]) -> set[str]:
    weights, images = dict(network.requires_grad_().named_parameters()), torch.rand(2, 3, *size)
    features = network.train()(images, images)

    def behind(output: Tensor | None) -> set[str]:
        if output is None or not output.requires_grad:
            return set()
        found = torch.autograd.grad(output.sum(), list(weights.values()), retain_graph=True, allow_unused=True)
        return {name for name, gradient in zip(weights, found, strict=True) if gradient is not None}

    return behind(features.logits) - behind(features.embedding)


def inherited(experiment: Experiment, parent: Parent, weights: Mapping[str, Tensor], people: int) -> dict[str, Tensor]:
    """Those of the parent's `weights` that the experiment's network takes. Classifiers and new layers start afresh."""
    size = experiment.recipe.image_size
    network, larger = (build_network(experiment.network, experiment.modules, n, size) for n in (people, people + 1))
    every_name = [*weights, *network.state_dict()]
    for layer in parent.without:
        if experiment.gate_rate is None and not any(is_under(name, [layer]) for name in every_name):
            raise unknown("layer or module to leave behind:", layer, homes(every_name))
    classifiers = classifier_weights(network, larger, size)
    theirs, ours = (
        {name: value for name, value in held.items() if name not in classifiers and not is_under(name, parent.without)}
        for held in (weights, network.state_dict())
    )
    their_layers = {name.rpartition(".")[0] for name in weights}
    missing = [name for name in ours if name not in theirs and name.rpartition(".")[0] in their_layers]
    spare = [name for name in theirs if name not in ours and experiment.gate_rate is None]  # a search has fewer parts
    unfit = [name for name in theirs if name in ours and theirs[name].shape != ours[name].shape]
    for fault, names in {"have another shape in": unfit, "have no place in": spare, "are lacking for": missing}.items():
        if names:
            raise ReidkitError(
                f"{len(names)} weights of run {parent.key} {fault} this network, first {names[0]}. Give it the "
                "options, modules and image size that the run had, or leave those weights behind: "
                f"vary(weights=run.weights_without({', '.join(map(repr, (*parent.without, *homes(names)[:6])))}))."
            )
    taken = {name: value for name, value in theirs.items() if name in ours}
    if not taken:
        raise ReidkitError(f"No weight of run {parent.key} is left for this network to start from.")
    if experiment.gate_rate is None and (new := set(homes(ours.keys() - theirs)) - {*experiment.modules, "gates"}):
        warnings.warn(
            f"Run {parent.key} has no weights for {', '.join(sorted(new))}, so they start afresh.", stacklevel=2
        )
    return taken


def homes(names: Iterable[str]) -> list[str]:
    """The pieces or layers that these weights belong to."""

    def home(name: str) -> str:
        pieces = [part.removeprefix("then_") for part in name.split(".") if part.startswith("then_")]
        return pieces[-1] if pieces else ".".join(name.split(".")[: 1 + name.startswith("backbone.")])

    return list(dict.fromkeys(map(home, names)))
