"""The one training loop. It knows no method by name, and everything in it is part of a run's key."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.features import Features
from reidkit.training.augmentation import Augment, draw_choices
from reidkit.training.model import Model
from reidkit.training.network import keep_stems_in_float32
from reidkit.training.optimiser import make_optimiser, parameters_of, rate_at, set_rates
from reidkit.training.randomness import keep_random_state, seed_draws, stream
from reidkit.training.sampling import Batch, Pools, draw_batches, epoch_length, image_pools
from reidkit.training.statistics import batch_statistics

Step = Callable[[Batch], Tensor]


class Trainer:
    """Trains one experiment. Start reading at `update`, which is the training step.

    It has `.model`, `.optimisers`, `.steps()`, `.batches(epoch)` and `.features(batch)`.

    Args:
        experiment: What to train.
        pixels: Takes rows of the training set (steps, N), and yields each step's uint8 images (N, H, W, 3).
        device: Where to train. `pixels` must put the images there.
        precision: The type in which the network computes. Weights and losses are always float32.
        pretrained: The backbone's first weights, or None for random ones.
        frozen: Weights of the network, by name, that take these values and are not trained.
    """

    def __init__(
        self,
        experiment: Experiment,
        pixels: Callable[[np.ndarray], Iterator[Tensor]],
        device: torch.device,
        precision: torch.dtype,
        pretrained: Mapping[str, Tensor] | None = None,
        frozen: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.experiment = experiment
        self.recipe = experiment.recipe
        self.pixels = pixels
        self.device = device
        self.precision = precision

        images = experiment.data.train
        people, self.labels = np.unique(images.person, return_inverse=True)
        _, self.cameras = np.unique(images.camera, return_inverse=True)
        self.pools = image_pools(self.labels, images.infrared, self.recipe)
        self.steps_per_epoch = epoch_length(images.infrared, self.recipe)
        self.augment = Augment(self.recipe).to(device)

        self.model = Model(experiment, len(people), pretrained).place(device)
        self.network = self.model.network
        for name, value in (frozen or {}).items():
            self.network.get_parameter(name).requires_grad_(False).copy_(value)
        if precision == torch.bfloat16:
            keep_stems_in_float32(self.network)

        self.optimisers = self.make_optimisers()
        # Small gradients vanish in float16, so the scaler multiplies the loss first. Otherwise it does nothing.
        self.scaler = torch.GradScaler(device.type, init_scale=256, enabled=precision == torch.float16)
        self.steps_done = 0
        self.begin(0)

    def update(self, images: Tensor, batch: Batch, optimiser: torch.optim.Optimizer) -> Tensor:
        """Takes one gradient step on `images`. Returns each loss before weighting, then `batch_statistics`."""
        # Forward: the network's features, and the weighted sum of their losses.
        features = self.forward(images, batch)
        losses = self.losses(features)
        total: Any = sum(self.weight(name) * value for name, value in losses.items())
        total = self.recipe.loss_scale * total

        # Backward: the gradient for the weights that this optimiser trains.
        weights = parameters_of(optimiser)
        optimiser.zero_grad()
        self.scaler.scale(total).backward(inputs=weights)
        if self.recipe.clip_norm:
            self.scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(weights, self.recipe.clip_norm)

        # Update the weights.
        self.scaler.step(optimiser)
        self.scaler.update()
        return torch.stack([*losses.values(), *batch_statistics(features)]).detach()

    def step(self, batch: Batch) -> Tensor:
        """Augments a batch, and trains on it."""
        return self.update(self.augmented(batch), batch, self.optimisers[0])

    def steps(self, step: Step | None = None) -> Iterator[Tensor]:
        """Takes every step that is left, and yields its log. A `step` that is given replaces `self.step`."""
        step = step or self.step
        for epoch in range(self.steps_done // self.steps_per_epoch, self.recipe.epochs):
            for batch in self.batches(epoch):
                self.begin(self.steps_done)
                with keep_random_state(self.device):
                    log = step(batch)
                self.steps_done += 1
                yield log

    def batches(self, epoch: int) -> Iterator[Batch]:
        """Yields an epoch's batches, which depend only on the seed and the epoch's number."""
        return self.draw(self.pools, "weights", epoch)

    def draw(self, pools: Pools, purpose: str, epoch: int) -> Iterator[Batch]:
        """Yields batches from `pools`. Each `purpose` has its own random numbers."""
        random = stream(self.recipe.seed, f"{purpose} sampling", epoch)
        rows = draw_batches(pools, self.recipe, self.steps_per_epoch, random)
        choices = draw_choices(self.experiment.data.train.infrared[rows], self.recipe, purpose, epoch)
        columns = (self.labels[rows], choices, self.cameras[rows], rows)
        on_device = [torch.from_numpy(column).to(self.device) for column in columns]
        return map(Batch, self.pixels(rows), *on_device)

    def augmented(self, batch: Batch) -> Tensor:
        """Returns the augmented images (N, 3, H, W): each view of the visible ones, then the infrared ones."""
        images = self.augment(batch.pixels, batch.choices)
        infrared, _, view = self.model.rows(len(images))
        shape = tuple(images.shape)
        for name, augmentation in self.model.augmenting.items():
            self.reseed(name)
            images = augmentation(images, batch.labels, infrared, view=view, **self.clock)
            if not isinstance(images, Tensor) or images.shape != shape:
                raise ReidkitError(f"The augmentation {name!r} must return images of shape {shape}.")
        return images

    def forward(self, images: Tensor, batch: Batch) -> Features:
        """Runs the network, and returns its features in float32 with each row's identity and modality."""
        visible = images[: -self.model.slots]
        infrared = images[-self.model.slots :]
        self.reseed("network")
        mixed = self.precision != torch.float32
        with torch.autocast(self.device.type, self.precision, enabled=mixed, cache_enabled=False):
            features = self.network(visible, infrared)
        return self.model.labelled(features.apply_when_read(lambda tensor: tensor.float()), batch)

    def features(self, batch: Batch) -> Features:
        """Returns what the losses would get for a batch, without taking a step."""
        with keep_random_state(self.device):
            return self.forward(self.augmented(batch), batch)

    def losses(self, features: Features) -> dict[str, Tensor]:
        """Returns each loss by name, before weighting."""
        values = {}
        for name, (loss, _) in self.model.objective.items():
            self.reseed(name)
            values[name] = scalar(name, loss(features, **self.clock))
        return values

    def weight(self, name: str) -> float:
        """Returns a loss's weight at this step."""
        _, weight = self.model.objective[name]
        return weight.factor(self.clock) if callable(weight) else weight

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        """Builds the optimisers. The first trains the weights, and follows the learning-rate schedule."""
        return [make_optimiser(self.model, self.experiment, self.device)]

    def begin(self, number: int) -> None:
        """Sets the training progress and the learning rates for the run's step `number`, counted from 0."""
        self.number = number
        self.clock = self.clock_at(number)
        set_rates(self.optimisers[0], lambda share: self.rate(self.clock, share))

    def clock_at(self, number: int) -> dict[str, float]:
        """Returns the training progress at step `number`, under the names that components may ask for."""
        epoch, step = divmod(number, self.steps_per_epoch)
        return {
            "progress": number / max(self.recipe.epochs * self.steps_per_epoch, 1),
            "epoch": epoch,
            "epochs": self.recipe.epochs,
            "step": step,
            "steps_per_epoch": self.steps_per_epoch,
        }

    def rate(self, clock: Mapping[str, Any], share: float = 1.0) -> float:
        """Returns the learning rate of weights that get the fraction `share` of the full rate."""
        if self.model.schedule is None:
            return rate_at(self.recipe, clock["epoch"]) * share
        return self.recipe.rate * share * self.model.schedule.factor(clock, share=share)

    def reseed(self, name: str) -> None:
        """Gives a component its own random numbers for this step, so that a checkpoint needs no random state."""
        seed_draws(self.recipe.seed, f"draws of {name}", self.number, self.device)


def scalar(name: str, value: Any) -> Tensor:
    """Checks that the loss `name` returned one number, and returns it in float32."""
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise ReidkitError(f"The loss {name!r} must return a tensor that holds one number. Found {value!r:.80}.")
    return value.reshape(()).float()
