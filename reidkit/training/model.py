"""An experiment's network and losses, built under its seed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.features import Features
from reidkit.training.sampling import torch_seed


def feature_sizes(network: nn.Module, image_size: tuple[int, int]) -> dict[str, Any]:
    """What a loss's constructor may ask about the network, read off one blank pair of images."""
    blank = torch.zeros(1, 3, *image_size)
    with torch.no_grad():
        features = network.eval()(blank, blank)
    if not isinstance(features, Features) or features.embedding.shape[:-1] != (2,):
        raise ReidkitError("A network must return rk.Features whose embedding is (N, D), the visible rows first.")
    stripes, _, width = features.parts().shape
    return {"stripes": stripes, "width": width, "channels": {name: m.shape[1] for name, m in features.maps.items()}}


class Model(nn.Module):
    """Everything that has weights. `objective` holds each loss by name, with the factor that the loop applies."""

    def __init__(self, experiment: Experiment, people: int, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__()
        recipe = experiment.recipe
        torch.default_generator.manual_seed(torch_seed(recipe.seed, "network"))
        self.network: Any = experiment.network.build(people=people, image_size=recipe.image_size, pretrained=pretrained)
        sizes = feature_sizes(self.network, recipe.image_size)
        self.losses, self.objective = nn.ModuleDict(), {}
        for name, term in experiment.active_losses.items():
            torch.default_generator.manual_seed(torch_seed(recipe.seed, f"weights of {name}"))
            loss = term.loss.build(people=people, weight=term.weight, **sizes)
            if isinstance(loss, nn.Module):
                self.losses[f"of_{name}"] = loss
            self.objective[name] = loss, 1.0 if getattr(loss, "applies_own_weight", False) else term.weight
        if not self.objective:
            raise ReidkitError("This experiment has no loss with a weight above 0, so there is nothing to train.")
        self.train()
