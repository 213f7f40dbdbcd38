"""The one training loop. It knows no method by name, and everything in it is part of a run's key."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.features import Features
from reidkit.losses.distances import pairwise_distances
from reidkit.training.augmentation import Augment, draw_choices
from reidkit.training.model import Model
from reidkit.training.optimiser import gate_optimiser, parameters_of, rate_at, set_rate, weight_optimiser
from reidkit.training.sampling import draw_batches, epoch_length, image_pools, split_for_search, stream, torch_seed

Batch = tuple[Tensor, Tensor, Tensor]  # uint8 pixels (N, H, W, 3), labels (N,), augmentation choices (N, 8)


class Trainer:
    """Trains one experiment. `pixels(rows)` gives training images on `device`; `gates` come from the search."""

    def __init__(
        self,
        experiment: Experiment,
        pixels: Callable[[np.ndarray], Iterator[Tensor]],
        device: torch.device,
        precision: torch.dtype,
        pretrained: Mapping[str, Tensor] | None = None,
        gates: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.recipe, self.pixels, self.device, self.precision = experiment.recipe, pixels, device, precision
        people, self.labels = np.unique(experiment.data.train.person, return_inverse=True)
        self.infrared = experiment.data.train.infrared
        self.model = Model(experiment, len(people), pretrained).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network, self.augment = self.model.network, Augment(self.recipe).to(device)
        if gates is not None:
            self.network.gates.load_state_dict(gates)
        if gates is not None or experiment.gate_rate is not None:
            self.network.gates.requires_grad_(False)
        pools = image_pools(self.labels, self.infrared, self.recipe)
        self.pools = {"weights": pools}
        self.optimisers: dict[str, Any] = {"weights": weight_optimiser(self.model, self.recipe, device)}
        if experiment.gate_rate is not None:  # a search alternates two steps, on separate images
            self.pools["weights"], self.pools["gates"] = split_for_search(pools, self.recipe.seed)
            self.optimisers["gates"] = gate_optimiser(self.network.gates, experiment.gate_rate)
        self.scaler = torch.GradScaler(device.type, enabled=precision == torch.float16)
        self.steps_per_epoch = epoch_length(self.infrared, self.recipe)

    def epoch(self, epoch: int, step: Callable[[Batch, int], Tensor]) -> Iterator[Tensor]:
        """Takes the epoch's steps through `step`, which is `self.step` or a replay of it, and yields their logs."""
        set_rate(self.optimisers["weights"], rate_at(self.recipe, epoch))
        gate_batches = self.batches(epoch, "gates") if "gates" in self.optimisers else None
        for number, batch in enumerate(self.batches(epoch, "weights"), epoch * self.steps_per_epoch):
            log = step(batch, number)
            if gate_batches is not None:
                self.step(next(gate_batches), number, "gates")
            yield log

    def batches(self, epoch: int, learner: str) -> Iterator[Batch]:
        random = stream(self.recipe.seed, f"{learner} sampling", epoch)
        rows = draw_batches(self.pools[learner], self.recipe, self.steps_per_epoch, random)
        choices: Any = draw_choices(self.infrared[rows], self.recipe, learner, epoch)
        labels, choices = (torch.from_numpy(array).to(self.device) for array in (self.labels[rows], choices))
        return zip(self.pixels(rows), labels, choices, strict=True)

    def step(self, batch: Batch, number: int | None, learner: str = "weights") -> Tensor:
        """One update, with fixed shapes and no wait for the device. Returns each loss, then spread and separation."""
        optimiser = self.optimisers[learner]
        optimiser.zero_grad()
        self.reseed("network", number)
        features = self.features(batch)
        terms = {}
        for name, (loss, _) in self.model.objective.items():
            self.reseed(name, number)
            terms[name] = scalar(name, loss(features))
        total: Any = self.recipe.loss_scale * sum(
            factor * terms[name] for name, (_, factor) in self.model.objective.items()
        )
        self.scaler.scale(total).backward(inputs=parameters_of(optimiser))
        self.scaler.step(optimiser)
        self.scaler.update()
        return torch.stack([*terms.values(), *spread_and_separation(features)]).detach()

    def features(self, batch: Batch) -> Features:
        pixels, labels, choices = batch
        visible, infrared = self.augment(pixels, choices).chunk(2)
        with torch.autocast(self.device.type, self.precision, self.precision != torch.float32, cache_enabled=False):
            features = self.network(visible, infrared)
        row = torch.arange(len(labels), device=self.device)
        features = features.apply(torch.Tensor.float)
        return replace(features, labels=labels, modality=row >= len(visible), slot=row % len(visible))

    def reseed(self, name: str, number: int | None) -> None:
        """Gives each module its own random numbers at each step, so that a resumed run needs no random state."""
        if number is not None:
            on_gpu = self.device.type == "cuda"
            generator = torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
            generator.manual_seed(torch_seed(self.recipe.seed, f"draws of {name}", number))


def scalar(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise ReidkitError(f"The loss {name!r} must return a tensor that holds one number. Found {value!r:.80}.")
    return value.reshape(()).float()


@torch.no_grad()
def spread_and_separation(features: Features) -> tuple[Tensor, Tensor]:
    """The mean distance between different people's features, and its ratio to that within one person."""
    distances = pairwise_distances(features.embedding if features.pooled is None else features.pooled)
    same = features.need("labels")[:, None] == features.need("labels")
    between = (distances * ~same).sum() / (~same).sum()
    return between, between / ((distances * same).sum() / (same.sum() - len(same)))
