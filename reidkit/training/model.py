"""An experiment's network, losses and augmentations, built under its seed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part
from reidkit.experiment.part import CLOCK
from reidkit.features import Features
from reidkit.training.network import blank_features, build_network, channels_last, check_row_order, place_network
from reidkit.training.randomness import CPU, keep_random_state, seed_draws
from reidkit.training.sampling import Batch


class Component:
    """A built loss, augmentation, loss weight or schedule. A call passes on only the keywords that it asks for."""

    def __init__(self, part: Part, **available: Any) -> None:
        self.call = part.build(**available)
        self.name = part.name
        self.asks = part.asks
        self.is_packaged = part.is_packaged

    def __call__(self, first: Any, *others: Any, **known: Any) -> Any:
        if not self.is_packaged and isinstance(first, Features):  # ordinary code calls .view, which needs this layout
            first = first.apply_when_read(Tensor.contiguous)
        elif not self.is_packaged and isinstance(first, Tensor):
            first = first.contiguous()
        return self.call(first, *others, **{name: known[name] for name in self.asks})

    def factor(self, clock: Mapping[str, Any], **known: Any) -> float:
        """Returns the value of a loss weight or a schedule at this point of training."""
        value = float(self(clock["progress"], **clock, **known))
        if not 0 <= value < math.inf:
            raise ReidkitError(f"{self.name} gave {value} at progress {clock['progress']:.3g}. Expected 0 or more.")
        return value


class Model(nn.Module):
    """Everything that has weights: a new `.network`, its `.losses`, and the `.objective` of (loss, weight) by name.

    Args:
        experiment: What to build. Its seed fixes the first weights.
        people: The number of training identities.
        pretrained: The backbone's first weights, or None for random ones.
    """

    @keep_random_state()
    def __init__(self, experiment: Experiment, people: int, pretrained: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        recipe = experiment.recipe
        self.seed = recipe.seed
        self.image_size = recipe.image_size
        self.slots = recipe.people_per_batch * recipe.images_per_person  # pairs of a visible and an infrared image
        self.views = recipe.visible_views
        self.device = CPU
        self.known_rows: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

        self.network: Any = build_network(
            experiment.network, experiment.modules, people, self.image_size, pretrained, self.seed
        )
        if not experiment.network.is_packaged:
            check_row_order(self.network, self.image_size, self.views * self.slots, self.slots)
        features = blank_features(self.network, self.image_size)
        stripes, _, width = features.parts().shape
        sizes = {
            "people": people,
            "image_size": self.image_size,
            "stripes": stripes,
            "width": width,
            "embedding_size": features.embedding.shape[1],
            "channels": {name: maps.shape[1] for name, maps in features.maps.items()},
        }

        self.losses = nn.ModuleDict()
        self.objective: dict[str, tuple[Component, float | Component]] = {}
        for name, term in experiment.active_losses.items():
            weight = Component(term.weight) if isinstance(term.weight, Part) else term.weight
            loss = self.build(name, term.loss, self.losses, weight=weight, **sizes)
            applies_own_weight = "weight" in term.loss.role.built_with
            self.objective[name] = (loss, 1.0 if applies_own_weight else weight)
        if not self.objective:
            raise ReidkitError("This experiment has no loss with a weight above 0, so there is nothing to train.")

        self.augmentations = nn.ModuleDict()
        self.augmenting = {
            name: self.build(name, part, self.augmentations, **sizes) for name, part in experiment.augmentations.items()
        }
        self.schedule = Component(experiment.schedule) if experiment.schedule else None
        self.train()
        self.size_lazy_layers(features)

    def build(self, name: str, part: Part, holder: nn.ModuleDict, **sizes: Any) -> Component:
        """Builds a component with its own random numbers. If it is a module, `holder` registers its weights."""
        seed_draws(self.seed, f"weights of {name}")
        try:
            component = Component(part, **sizes)
        except (ReidkitError, KeyError) as error:
            raise ReidkitError(f"Cannot build {name!r} for this network: {error} Try without({name!r}).") from error
        if isinstance(component.call, nn.Module):
            holder[f"of_{name}"] = component.call
        return component

    def size_lazy_layers(self, blank: Features) -> None:
        """Calls each loss with a layer such as `nn.LazyLinear` once, since the optimiser needs its weights."""
        infrared, slot, _ = self.rows((self.views + 1) * self.slots)
        features = blank.apply_when_read(lambda pair: pair[infrared.long()])
        features = self.labelled(features, Batch(slot, slot % 2, slot, infrared.long(), slot))
        for name, (loss, _) in self.objective.items():
            if isinstance(loss.call, nn.Module) and any(map(nn.parameter.is_lazy, loss.call.parameters())):
                seed_draws(self.seed, f"lazy weights of {name}")
                loss(features, **dict.fromkeys(CLOCK, 1))

    @property
    def follows_progress(self) -> bool:
        """True if a loss, or its weight, depends on how far training has got."""
        pairs = self.objective.values()
        return any(callable(weight) or set(loss.asks) & set(CLOCK) for loss, weight in pairs)

    def place(self, device: torch.device) -> Self:
        """Moves the model to `device`, in the channels-last layout where its code allows."""
        place_network(self.network, self.image_size, device)
        for loss, _ in self.objective.values():
            if loss.is_packaged and isinstance(loss.call, nn.Module):
                channels_last(loss.call)
        self.device = device
        self.known_rows = {}
        return self.to(device)

    def rows(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the modality, slot and view of `count` rows, which hold the batch once or several times over."""
        if count not in self.known_rows:
            row = torch.arange(count, device=self.device)
            copy = row // self.slots // (self.views + 1)
            block = row // self.slots % (self.views + 1)  # the visible views, and last the infrared images
            self.known_rows[count] = (block == self.views, row % self.slots, copy * self.views + block % self.views)
        return self.known_rows[count]

    def labelled(self, features: Features, batch: Batch) -> Features:
        """Adds to a network's output what the losses need to know about each row."""
        images = len(batch.labels)
        copies, left_over = divmod(len(features.embedding), images)
        if left_over or not copies:
            raise ReidkitError(f"A network must return a row for each of {images} images, once or several times.")
        infrared, slot, view = self.rows(copies * images)
        return replace(
            features,
            labels=batch.labels.repeat(copies),
            camera=batch.camera.repeat(copies),
            index=batch.rows.repeat(copies),
            modality=infrared,
            slot=slot,
            view=view,
            slots=self.slots,
        )
