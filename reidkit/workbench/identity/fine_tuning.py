"""Which of a parent's weights a fine-tuned network starts from. None is dropped unless that was asked for."""

import warnings
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment import Experiment
from reidkit.experiment.recipe import Parent
from reidkit.training.network import build_network


def is_under(weight: str, layers: Iterable[str]) -> bool:
    """Says whether a weight's name passes through any of these layers or inserted modules, or is one of them."""
    return any(f".{prefix}{layer}." in f".{weight}." for layer in layers for prefix in ("", "then_"))


def classifier_weights(network: nn.Module, for_more_people: nn.Module, size: tuple[int, int]) -> set[str]:
    """Names the weights whose size follows the number of identities, or else those that reach only the logits."""
    other = for_more_people.state_dict()
    own = network.state_dict()
    following = {name for name in own if name not in other or own[name].shape != other[name].shape}
    if following:
        return following

    weights = dict(network.requires_grad_().named_parameters())
    images = torch.rand(2, 3, *size)
    features = network.train()(images, images)

    def behind(output: Tensor | None) -> set[str]:
        """Names the weights on which an output depends."""
        if output is None or not output.requires_grad:
            return set()
        found = torch.autograd.grad(output.sum(), list(weights.values()), retain_graph=True, allow_unused=True)
        return {name for name, gradient in zip(weights, found, strict=True) if gradient is not None}

    return behind(features.logits) - behind(features.embedding)


def inherited(experiment: Experiment, parent: Parent, weights: Mapping[str, Tensor], people: int) -> dict[str, Tensor]:
    """Chooses the parent's `weights` that the experiment's network takes. Classifiers and new layers start afresh."""
    size = experiment.recipe.image_size
    network, larger = (build_network(experiment.network, experiment.modules, n, size) for n in (people, people + 1))
    is_search = experiment.gate_rate is not None  # whose network has fewer layers than its run's
    every_name = [*weights, *network.state_dict()]
    for layer in parent.without:
        if not is_search and not any(is_under(name, [layer]) for name in every_name):
            raise unknown("layer or module to leave behind:", layer, layers_of(every_name))

    classifiers = classifier_weights(network, larger, size)
    wanted = {name for name in every_name if name not in classifiers and not is_under(name, parent.without)}
    theirs = {name: value for name, value in weights.items() if name in wanted}
    ours = {name: value for name, value in network.state_dict().items() if name in wanted}
    taken = {name: value for name, value in theirs.items() if name in ours}
    new = [name for name in ours if name not in theirs]
    their_layers = {name.rpartition(".")[0] for name in weights}
    faults = {
        "have another shape in": [name for name in taken if theirs[name].shape != ours[name].shape],
        "have no place in": [name for name in theirs if name not in ours and not is_search],
        "are lacking for": [name for name in new if name.rpartition(".")[0] in their_layers],
    }
    for fault, names in faults.items():
        if names:
            raise ReidkitError(
                f"{len(names)} weights of run {parent.key} {fault} this network, first {names[0]}. Give it the "
                "options, modules and image size that the run had, or leave those weights behind: "
                f"vary(weights=run.weights_without({', '.join(map(repr, (*parent.without, *layers_of(names)[:6])))}))."
            )
    if not taken:
        raise ReidkitError(f"No weight of run {parent.key} is left for this network to start from.")
    unexpected = sorted(set(layers_of(new)) - {*experiment.modules, "gates"})
    if unexpected and not is_search:
        warnings.warn(
            f"Run {parent.key} has no weights for {', '.join(unexpected)}, so they start afresh.", stacklevel=2
        )
    return taken


def layers_of(weights: Iterable[str]) -> list[str]:
    """Names the inserted modules or the top layers that these weights belong to, each once."""
    layers = []
    for name in weights:
        path = name.split(".")
        inserted = [step.removeprefix("then_") for step in path if step.startswith("then_")]
        depth = 2 if path[0] == "backbone" else 1
        layers.append(inserted[-1] if inserted else ".".join(path[:depth]))
    return list(dict.fromkeys(layers))
