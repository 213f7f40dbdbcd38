"""An experiment's network, losses and other pieces, built under its seed."""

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
from reidkit.training.network import blank_features, build_network, channels_last, place_network
from reidkit.training.sampling import seed_draws


class Piece:
    """A built loss, augmentation, weight or schedule. A call passes on only those keywords that it asks for."""

    def __init__(self, part: Part, **available: Any) -> None:
        self.call, self.name, self.asks, self.is_packaged = (
            part.build(**available),
            part.name,
            part.asks,
            part.is_packaged,
        )

    def __call__(self, first: Any, *others: Any, **known: Any) -> Any:
        if not self.is_packaged and isinstance(first, Features):  # ordinary code calls .view, which needs this layout
            first = first.apply_when_read(Tensor.contiguous)
        elif not self.is_packaged and isinstance(first, Tensor):
            first = first.contiguous()
        return self.call(first, *others, **{name: known[name] for name in self.asks})

    def factor(self, clock: Mapping[str, Any], **known: Any) -> float:
        """A weight's or a schedule's value."""
        value = float(self(clock["progress"], **clock, **known))
        if not 0 <= value < math.inf:
            raise ReidkitError(f"{self.name} gave {value} at progress {clock['progress']:.3g}. Expected 0 or more.")
        return value


class Model(nn.Module):
    """Everything that has weights. `objective` holds each loss by name, with the factor that the loop applies."""

    def __init__(self, experiment: Experiment, people: int, pretrained: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        recipe, seed = experiment.recipe, experiment.recipe.seed
        self.image_size, self.slots = recipe.image_size, recipe.people_per_batch * recipe.images_per_person
        self.views, self.seed = recipe.visible_views, seed
        self.network: Any = build_network(
            experiment.network, experiment.modules, people, self.image_size, pretrained, seed
        )
        features = blank_features(self.network, self.image_size)
        stripes, _, width = features.parts().shape
        sizes = {"people": people, "image_size": self.image_size, "stripes": stripes, "width": width}
        sizes["embedding_size"] = features.embedding.shape[1]
        sizes["channels"] = {name: tapped.shape[1] for name, tapped in features.maps.items()}

        def built(name: str, part: Part, holder: nn.ModuleDict, **more: Any) -> Piece:
            seed_draws(seed, f"weights of {name}")
            try:
                piece = Piece(part, **sizes, **more)
            except (ReidkitError, KeyError) as error:
                raise ReidkitError(f"Cannot build {name!r} for this network: {error} Try without({name!r}).") from error
            if isinstance(piece.call, nn.Module):
                holder[f"of_{name}"] = piece.call
            return piece

        self.losses, self.augmentations = nn.ModuleDict(), nn.ModuleDict()
        self.objective: dict[str, tuple[Piece, float | Piece]] = {}
        for name, term in experiment.active_losses.items():
            factor = Piece(term.weight) if isinstance(term.weight, Part) else term.weight
            loss = built(name, term.loss, self.losses, weight=factor)
            self.objective[name] = loss, 1.0 if "weight" in term.loss.role.built_with else factor
        if not self.objective:
            raise ReidkitError("This experiment has no loss with a weight above 0, so there is nothing to train.")
        self.augmenting = {
            name: built(name, part, self.augmentations) for name, part in experiment.augmentations.items()
        }
        self.schedule = Piece(experiment.schedule) if experiment.schedule else None
        self.device = torch.device("cpu")
        self.known_rows: dict[int, tuple[Tensor, Tensor, Tensor]] = {}
        self.train()
        self.size_lazy_layers(features)

    def size_lazy_layers(self, blank: Features) -> None:
        """A layer such as `nn.LazyLinear` gets its weights at its first call, and the optimiser needs them before."""
        infrared, slot, view = self.rows((self.views + 1) * self.slots)
        batch = blank.apply_when_read(lambda pair: pair[infrared.long()])
        batch = replace(batch, labels=slot % 2, modality=infrared, slot=slot, view=view, slots=self.slots)
        for name, (loss, _) in self.objective.items():
            if isinstance(loss.call, nn.Module) and any(map(nn.parameter.is_lazy, loss.call.parameters())):
                seed_draws(self.seed, f"lazy weights of {name}")
                loss(batch, **dict.fromkeys(CLOCK, 1))

    @property
    def follows_the_clock(self) -> bool:
        """Whether a step does anything, but for its rates, that depends on when it is taken."""
        pieces = [*(loss for loss, _ in self.objective.values()), *self.augmenting.values()]
        timed_weight = any(isinstance(factor, Piece) for _, factor in self.objective.values())
        return timed_weight or any(name in CLOCK for piece in pieces for name in piece.asks)

    def place(self, device: torch.device) -> Self:
        place_network(self.network, self.image_size, device)
        for loss, _ in self.objective.values():
            if loss.is_packaged and isinstance(loss.call, nn.Module):
                channels_last(loss.call)
        self.device, self.known_rows = device, {}
        return self.to(device)

    def rows(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The modality, slot and view of `count` rows, which hold the batch once or several times over."""
        if count not in self.known_rows:
            row = torch.arange(count, device=self.device)
            copy, block = row // self.slots // (self.views + 1), row // self.slots % (self.views + 1)
            self.known_rows[count] = block == self.views, row % self.slots, copy * self.views + block % self.views
        return self.known_rows[count]
