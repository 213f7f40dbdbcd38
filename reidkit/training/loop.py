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
from reidkit.training.batched import BatchedChores
from reidkit.training.model import Model
from reidkit.training.optimiser import make_optimiser, parameters_of, rate_at, set_rates
from reidkit.training.sampling import Pools, draw_batches, epoch_length, image_pools, seed_draws, stream
from reidkit.training.winograd import fewer_products

Batch = tuple[Tensor, Tensor, Tensor]  # uint8 pixels (N, H, W, 3), labels (N,), augmentation choices (N, 8)
Step = Callable[[Batch], Tensor]


class Trainer:
    """Trains one experiment. `pixels(rows)` gives training images on `device`. `frozen` weights are set and kept."""

    def __init__(
        self,
        experiment: Experiment,
        pixels: Callable[[np.ndarray], Iterator[Tensor]],
        device: torch.device,
        precision: torch.dtype,
        pretrained: Mapping[str, Tensor] | None = None,
        frozen: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.recipe, self.pixels, self.device, self.precision = experiment.recipe, pixels, device, precision
        people, self.labels = np.unique(experiment.data.train.person, return_inverse=True)
        self.infrared = experiment.data.train.infrared
        self.pools = image_pools(self.labels, self.infrared, self.recipe)
        self.steps_per_epoch = epoch_length(self.infrared, self.recipe)
        self.model = Model(experiment, len(people), pretrained).place(device)
        self.network, self.augment = self.model.network, Augment(self.recipe).to(device)
        for name, value in (frozen or {}).items():
            self.network.get_parameter(name).requires_grad_(False).copy_(value)
        self.optimisers, self.has_own_optimiser = self.make_optimisers(experiment), bool(experiment.optimiser)
        self.scaler = torch.GradScaler(device.type, enabled=precision == torch.float16)
        self.chores = BatchedChores(self.network if experiment.network.is_packaged else None)
        self.steps_done = 0
        self.begin(0)

    def make_optimisers(self, experiment: Experiment) -> list[torch.optim.Optimizer]:
        return [make_optimiser(self.model, experiment, self.device)]

    def steps(self, step: Step | None = None) -> Iterator[Tensor]:
        """Takes every step that is left, and yields its log. `step` stands in for `self.step` with a replay of it."""
        for epoch in range(self.steps_done // self.steps_per_epoch, self.recipe.epochs):
            for batch in self.batches(epoch):
                self.begin(self.steps_done)
                log = (step or self.step)(batch)
                self.steps_done += 1
                yield log

    def begin(self, number: int) -> None:
        """Sets the clock and the rates for the run's step `number`, counted from 0."""
        self.number, self.clock = number, self.clock_at(number)
        set_rates(self.optimisers[0], lambda share: self.rate(self.clock, share))

    def clock_at(self, number: int) -> dict[str, float]:
        epochs, length = self.recipe.epochs, self.steps_per_epoch
        epoch, step = divmod(number, length)
        progress = number / max(epochs * length, 1)
        return {"progress": progress, "epoch": epoch, "epochs": epochs, "step": step, "steps_per_epoch": length}

    def rate(self, clock: Mapping[str, Any], share: float = 1.0) -> float:
        if self.model.schedule is None:
            return rate_at(self.recipe, clock["epoch"]) * share
        return self.recipe.rate * share * self.model.schedule.factor(clock, share=share)

    def batches(self, epoch: int) -> Iterator[Batch]:
        return self.draw(self.pools, "weights", epoch)

    def draw(self, pools: Pools, purpose: str, epoch: int) -> Iterator[Batch]:
        random = stream(self.recipe.seed, f"{purpose} sampling", epoch)
        rows = draw_batches(pools, self.recipe, self.steps_per_epoch, random)
        choices: Any = draw_choices(self.infrared[rows], self.recipe, purpose, epoch)
        labels, choices = (torch.from_numpy(array).to(self.device) for array in (self.labels[rows], choices))
        return zip(self.pixels(rows), labels, choices, strict=True)

    def step(self, batch: Batch) -> Tensor:
        """One step, with fixed shapes and no wait for the device. Returns each loss, then spread and separation."""
        return self.update(batch, self.optimisers[0])

    def update(self, batch: Batch, optimiser: torch.optim.Optimizer) -> Tensor:
        optimiser.zero_grad()
        features = self.features(batch)
        terms = self.losses(features)
        first, *others = (times(self.weight(name), value) for name, value in terms.items())
        total: Any = times(self.recipe.loss_scale, sum(others, first))
        self.scaler.scale(total).backward(inputs=parameters_of(optimiser))
        if self.recipe.clip_norm:
            self.scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(parameters_of(optimiser), self.recipe.clip_norm)
        self.scaler.step(optimiser)
        self.scaler.update()
        return torch.stack([*terms.values(), *spread_and_separation(features)]).detach()

    def features(self, batch: Batch) -> Features:
        images, slots = self.augmented(batch), self.recipe.people_per_batch * self.recipe.images_per_person
        self.reseed("network")
        reduced = torch.autocast(self.device.type, self.precision, self.precision != torch.float32, cache_enabled=False)
        with self.chores.done_for_a_pass(self.precision), fewer_products(*self.chores.convolutions), reduced:
            features = self.network(images[:-slots], images[-slots:])
        return self.labelled(features.apply_when_read(lambda tensor: tensor.float()), batch[1])

    def augmented(self, batch: Batch) -> Tensor:
        """float32 (N, 3, H, W): each view of the visible images, then the infrared ones."""
        pixels, labels, choices = batch
        images = self.augment(pixels, choices)
        for name, augmentation in self.model.augmenting.items():
            self.reseed(name)
            infrared, _, view = self.model.rows(len(labels))
            shape, images = images.shape, augmentation(images, labels, infrared, view=view, **self.clock)
            if not isinstance(images, Tensor) or images.shape != shape:
                raise ReidkitError(f"The augmentation {name!r} must return images of shape {tuple(shape)}.")
        return images

    def labelled(self, features: Features, labels: Tensor) -> Features:
        copies, odd = divmod(len(features.embedding), len(labels))
        if odd or not copies:
            raise ReidkitError(f"A network must return a row for each of {len(labels)} images, once or several times.")
        infrared, slot, view = self.model.rows(len(features.embedding))
        labels = labels.repeat(copies) if copies > 1 else labels
        return replace(features, labels=labels, modality=infrared, slot=slot, view=view, slots=self.model.slots)

    def losses(self, features: Features) -> dict[str, Tensor]:
        """Each loss, before weighting."""
        terms = {}
        for name, (loss, _) in self.model.objective.items():
            self.reseed(name)
            terms[name] = scalar(name, loss(features, **self.clock))
        return terms

    def weight(self, name: str) -> float:
        weight = self.model.objective[name][1]
        return weight.factor(self.clock) if callable(weight) else weight

    def reseed(self, name: str) -> None:
        """Gives each piece its own random numbers at each step, so that a resumed run needs no random state."""
        seed_draws(self.recipe.seed, f"draws of {name}", self.number, self.device)


def times(factor: float, value: Tensor) -> Tensor:
    return value if factor == 1 else factor * value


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
