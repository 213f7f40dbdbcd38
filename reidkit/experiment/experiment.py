"""An experiment: data, a network, named weighted losses and a recipe. Every change returns a new one."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat
from torch import nn

from reidkit.config import Scale
from reidkit.data import Dataset
from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.part import LOSS_INPUTS, NETWORK_INPUTS, Part
from reidkit.experiment.recipe import Recipe, SearchSchedule, Testing, converted

HISTORY_COLUMNS = ("step", "epoch", "rate", "spread", "separation")
SWITCH_NAMES = {
    "channel_augmentation": "channel augmentation",
    "random_erasing": "random erasing",
    "flip_test": "flip averaging",
    "rerank": "re-ranking",
}


@dataclass(frozen=True)
class Term:
    """A loss and its weight in the objective."""

    loss: Part
    weight: float

    @classmethod
    def of(cls, loss: Callable[..., Any], /, weight: float = 1.0, **options: Any) -> "Term":
        if inspect.isclass(loss) and not issubclass(loss, nn.Module):
            raise ReidkitError(
                f"The class {loss.__name__} must derive from torch.nn.Module, so that a run can save it."
            )
        own_weight = getattr(loss, "applies_own_weight", False)
        if own_weight and not inspect.isclass(loss):
            raise ReidkitError("This loss applies its own weight, so pass its class and not an instance.")
        inputs = (*LOSS_INPUTS, "weight") if own_weight else LOSS_INPUTS
        return cls(Part.of(loss, inputs, options), converted("weight", weight, NonNegativeFloat))


@dataclass(frozen=True)
class Search:
    """A first stage that learns the network's `gates`, with its own losses, whenever the option `switch` is on."""

    switch: str
    losses: Mapping[str, Term]
    network_options: Mapping[str, Any]  # fixed during the search, so that ablations share it
    schedule: SearchSchedule


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    method: str
    scale: Scale
    data: Dataset
    splits: tuple[int, ...]  # one model is trained for each
    network: Part
    losses: Mapping[str, Term]
    recipe: Recipe
    search: Search | None = None
    testing: Testing = field(default_factory=Testing)
    preset: Mapping[str, Any] = field(default_factory=dict)  # settings that tables mark when they are changed
    gate_rate: float | None = None  # set when this experiment is itself a search

    def __repr__(self) -> str:
        objective = " + ".join(f"{term.weight:g}·{name}" for name, term in self.active_losses.items())
        return f"<{self.method} on {self.data.label}, {self.scale} scale, seed {self.recipe.seed}: {objective}>"

    @property
    def active_losses(self) -> dict[str, Term]:
        """The losses that count, in name order. A weight of 0 is the same as no loss."""
        return {name: self.losses[name] for name in sorted(self.losses) if self.losses[name].weight}

    @property
    def settings(self) -> dict[str, Any]:
        """Every name that `vary` takes, with its value."""
        options = {
            name: self.losses[loss].loss.options[option] for name, (loss, option) in self._loss_options().items()
        }
        return self._other_settings() | options

    @property
    def switches(self) -> str:
        """Departures from the preset's recipe, in words."""
        now, short = (
            self.markable(),
            {f"{loss}.{option}": name for name, (loss, option) in self._loss_options().items()},
        )
        changed = {short.get(name, name): now[name] for name, was in self.preset.items() if now.get(name, was) != was}
        return ", ".join(SWITCH_NAMES.get(name, f"{name}={value}") for name, value in changed.items())

    def markable(self) -> dict[str, Any]:
        """The settings under names that no added loss can change, with the network and the weights that it gets."""
        options = {f"{loss}.{name}": v for loss, term in self.losses.items() for name, v in term.loss.options.items()}
        weights = self.recipe.weights if "pretrained" in self.network.arguments else "its own"
        return {"network": self.network.name} | self._other_settings() | options | {"weights": weights}

    def _other_settings(self) -> dict[str, Any]:
        weights = {f"{name}_weight": term.weight for name, term in self.losses.items()}
        search = dict(self.search.schedule) if self.search else {}
        return {
            **self.network.options,
            **dict(self.recipe),
            **search,
            **dict(self.testing),
            **weights,
            "splits": self.splits,
        }

    def _loss_options(self) -> dict[str, tuple[str, str]]:
        """A loss's option goes by its own name, or by `<loss>_<option>` where that name is taken twice."""
        pairs = [(name, option) for name, term in self.losses.items() for option in term.loss.options]
        uses = Counter([*self._other_settings(), *(option for _, option in pairs)])
        return {option if uses[option] == 1 else f"{loss}_{option}": (loss, option) for loss, option in pairs}

    def vary(self, **changes: Any) -> "Experiment":
        """A copy with other settings: `vary(seed=1, epochs=3, tau=0.1, c3l_weight=0.3)`."""
        for name in changes.keys() - self.settings.keys():
            raise unknown("setting", name, self.settings)
        targets, losses = self._loss_options(), {}
        for name, term in self.losses.items():
            options = {
                option: changes[key] for key, (loss, option) in targets.items() if loss == name and key in changes
            }
            weight = converted(f"{name}_weight", changes.get(f"{name}_weight", term.weight), NonNegativeFloat)
            losses[name] = Term(term.loss.changed(options), weight)
        splits = converted("splits", changes.get("splits", self.splits), Annotated[set[int], Field(min_length=1)])
        for split in splits - set(self.data.splits):
            raise unknown(f"split of {self.data.label}:", split, map(str, self.data.splits))
        return replace(
            self,
            splits=tuple(sorted(splits)),
            network=self.network.changed({name: v for name, v in changes.items() if name in self.network.options}),
            losses=losses,
            recipe=self.recipe.changed(changes),
            search=self.search and replace(self.search, schedule=self.search.schedule.changed(changes)),
            testing=self.testing.changed(changes),
        )

    def without(self, *names: str) -> "Experiment":
        """A copy that lacks these losses, or has these switches of the network off."""
        switches = [name for name, value in self.network.options.items() if isinstance(value, bool)]
        for name in set(names) - {*self.losses, *switches}:
            raise unknown("loss or network switch", name, [*self.losses, *switches])
        network = self.network.changed({name: False for name in names if name in switches})
        return replace(self, network=network, losses={n: t for n, t in self.losses.items() if n not in names})

    def with_loss(self, name: str, loss: Callable[..., Any], /, weight: float = 1.0, **options: Any) -> "Experiment":
        """A copy with a loss added, or replaced if the name is in use.

        `loss` is a function of `Features`, a module class or a module. A class is built under the run's seed, and is
        given whichever of `people`, `stripes`, `width` and `channels` its constructor names. A module starts from the
        weights that it has now.
        """
        if not isinstance(name, str) or not name.isidentifier() or name in HISTORY_COLUMNS:
            raise ReidkitError(f"Name the loss with letters, digits and _, and not {HISTORY_COLUMNS}. Found {name!r}.")
        return replace(self, losses={**self.losses, name: Term.of(loss, weight, **options)})

    def with_network(self, network: Callable[..., Any], /, **options: Any) -> "Experiment":
        """A copy with another network: a module or its class, whose `forward(visible, infrared)` returns `Features`.

        A class is given whichever of `people`, `image_size` and `pretrained` its constructor names, and keeps the
        present network's options where it has the same ones.
        """
        if not hasattr(network, "state_dict"):
            raise ReidkitError(f"A network is a torch module or its class. Found {network!r:.80}.")
        accepted = Part(network, NETWORK_INPUTS).arguments
        kept = {name: value for name, value in self.network.options.items() if name in accepted}
        return replace(self, network=Part.of(network, NETWORK_INPUTS, kept | options))

    def search_stage(self) -> "Experiment | None":
        """The experiment that must finish first, to supply this one's gates."""
        if self.search is None or not self.network.options.get(self.search.switch):
            return None
        schedule, fixed = self.search.schedule, self.search.network_options
        plain = {"epochs": schedule.search_epochs, "channel_augmentation": False, "random_erasing": False}
        return replace(
            self,
            network=self.network.changed({name: v for name, v in fixed.items() if name in self.network.options}),
            losses=self.search.losses,
            recipe=self.recipe.changed(plain),
            search=None,
            preset={},
            gate_rate=schedule.gate_rate,
        )
