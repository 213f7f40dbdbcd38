"""An experiment: data, a network, named weighted losses and a recipe. Every change returns a new one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat
from torch import nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.part import AUGMENTATION, LOSS, MODULE, NETWORK, OPTIMISER, SCHEDULE, WEIGHT, Part
from reidkit.experiment.recipe import FOLLOW_EPOCHS, Parent, Recipe, SearchSchedule, Testing, converted, moved
from reidkit.experiment.scale import Scale
from reidkit.experiment.variant import GENERAL, Description, changes_from, describe, in_words, setting_names

RESERVED = ("step", "epoch", "rate", "spread", "separation", "accuracy", "network", "optimiser", "schedule")
SGD_SETTINGS = ("momentum", "weight_decay")
Weight = float | Callable[..., float]


@dataclass(frozen=True)
class Term:
    """A loss and its weight in the objective: a number, or a function of progress."""

    loss: Part
    weight: float | Part

    @classmethod
    def of(cls, loss: Callable[..., Any], /, weight: Weight = 1.0, **options: Any) -> "Term":
        own_weight = getattr(loss, "applies_own_weight", False)
        if own_weight and not inspect.isclass(loss):
            raise ReidkitError("This loss applies its own weight, so pass its class and not an instance.")
        role = replace(LOSS, built_with=(*LOSS.built_with, "weight")) if own_weight else LOSS
        return cls(Part.of(loss, role, options), 0).weighted("weight", weight)

    def weighted(self, name: str, weight: Weight) -> "Term":
        if not callable(weight):
            return replace(self, weight=converted(name, weight, NonNegativeFloat))
        if "weight" in self.loss.built_with:
            raise ReidkitError(f"{self.loss.name} applies its own weight, so {name} must be a number.")
        return replace(self, weight=Part.of(weight, WEIGHT, {}))


@dataclass(frozen=True)
class Insertion:
    """A module that changes the output of the network's layer `after`."""

    module: Part
    after: str


@dataclass(frozen=True)
class Search:
    """A first stage that learns the network's `gates`, with its own losses, whenever its `searched_option` is on."""

    losses: Mapping[str, Term]
    network_options: Mapping[str, Any]  # fixed during the search, so that ablations share it
    schedule: SearchSchedule


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    method: str
    scale: Scale
    data: Any  # has what `Data` lists, and keeps whatever else its own class offers
    splits: tuple[int, ...]  # one model is trained for each
    network: Part
    losses: Mapping[str, Term]
    recipe: Recipe
    search: Search | None = None
    testing: Testing = field(default_factory=Testing)
    modules: Mapping[str, Insertion] = field(default_factory=dict)
    augmentations: Mapping[str, Part] = field(default_factory=dict)  # applied in this order
    optimiser: Part | None = None  # None: the recipe's Nesterov SGD
    schedule: Part | None = None  # None: the recipe's warm-up and drops
    preset: Description | None = None  # what `changes` are measured from
    pace: Mapping[str, tuple[Any, int]] = field(default_factory=dict)  # FOLLOW_EPOCHS as given, with their `epochs`
    gate_rate: float | None = None  # set when this experiment is itself a search

    def __repr__(self) -> str:
        weights = {name: "w(t)" if isinstance(t.weight, Part) else f"{t.weight:g}" for name, t in self.losses.items()}
        objective = " + ".join(f"{weights[name]}·{name}" for name in self.active_losses)
        return f"<{self.method} on {self.data.label}, {self.scale} scale, seed {self.recipe.seed}: {objective}>"

    @property
    def active_losses(self) -> dict[str, Term]:
        """The losses that count, in name order. A weight of 0 is the same as no loss."""
        return {name: self.losses[name] for name in sorted(self.losses) if self.losses[name].weight}

    @property
    def parts(self) -> dict[str, Part]:
        """The network, the named pieces, and any optimiser or schedule that replaces the recipe's."""
        named = {name: term.loss for name, term in self.losses.items()} | dict(self.augmentations)
        named |= {name: insertion.module for name, insertion in self.modules.items()}
        parts = {"network": self.network, **named, "optimiser": self.optimiser, "schedule": self.schedule}
        return {name: part for name, part in parts.items() if part}

    @property
    def parent(self) -> Parent | None:
        """The run that this fine-tunes."""
        return self.recipe.weights if isinstance(self.recipe.weights, Parent) else None

    @property
    def unused_settings(self) -> tuple[str, ...]:
        """The recipe's settings that a part has taken over."""
        own_start = () if "pretrained" in self.network.built_with or self.parent else ("weights",)
        return own_start + SGD_SETTINGS * bool(self.optimiser) + FOLLOW_EPOCHS * bool(self.schedule)

    @property
    def settings(self) -> dict[str, Any]:
        """Every name that `vary` takes, with its value."""
        options = self._options()
        return {name: options[owner][option] for name, (owner, option) in setting_names(options).items()}

    @property
    def description(self) -> Description:
        return describe(self._options()[GENERAL], self.parts)

    @property
    def changes(self) -> dict[str, Any]:
        """What differs from the preset, as data."""
        return changes_from(self.preset, self.description) if self.preset else {}

    @property
    def switches(self) -> str:
        """`changes`, in words."""
        return in_words(self.changes)

    def _options(self) -> dict[str, Mapping[str, Any]]:
        unused = self.unused_settings
        general = {name: value for name, value in self.recipe if name not in unused}
        general |= dict(self.search.schedule if self.search else {}) | dict(self.testing) | {"splits": self.splits}
        general |= {f"{name}_weight": getattr(t.weight, "maker", t.weight) for name, t in self.losses.items()}
        general |= {f"{name}_after": insertion.after for name, insertion in self.modules.items()}
        return {GENERAL: general} | {name: part.options for name, part in self.parts.items()}

    def vary(self, **changes: Any) -> "Experiment":
        """A copy with other settings: `vary(seed=1, epochs=3, tau=0.1, c3l_weight=0.3)`.

        The warm-up and the drops move with `epochs`, unless they are given now or were given without it.
        """
        start = replace(self, recipe=self.recipe.changed({n: v for n, v in changes.items() if n == "weights"}))
        targets = setting_names(start._options())  # any network can start from a run
        for name in changes.keys() - targets.keys():
            if name in start.unused_settings:
                raise ReidkitError(f"{name} would do nothing: your network, optimiser or schedule takes its place.")
            raise unknown("setting", name, targets)

        def of(owner: str) -> dict[str, Any]:
            return {option: changes[name] for name, (o, option) in targets.items() if o == owner and name in changes}

        general, parts = of(GENERAL), {name: part.changed(of(name)) for name, part in self.parts.items()}
        losses = {name: replace(term, loss=parts[name]) for name, term in self.losses.items()}
        losses |= {n: t.weighted(key, general[key]) for n, t in losses.items() if (key := f"{n}_weight") in general}
        splits = converted("splits", general.get("splits", self.splits), Annotated[set[int], Field(min_length=1)])
        for split in splits - set(self.data.splits):
            raise unknown(f"split of {self.data.label}:", split, map(str, self.data.splits))
        return replace(
            self._with_recipe(general),
            splits=tuple(sorted(splits)),
            network=parts["network"],
            losses=losses,
            modules={n: Insertion(parts[n], general.get(f"{n}_after", i.after)) for n, i in self.modules.items()},
            augmentations={name: parts[name] for name in self.augmentations},
            optimiser=parts.get("optimiser"),
            schedule=parts.get("schedule"),
            search=self.search and replace(self.search, schedule=self.search.schedule.changed(general)),
            testing=self.testing.changed(general),
        )

    def _with_recipe(self, changes: Mapping[str, Any]) -> "Experiment":
        recipe, pace = self.recipe.changed(changes), dict(self.pace)
        for name in FOLLOW_EPOCHS:
            if name in changes:  # 0 epochs stands for "does not move"
                pace[name] = getattr(recipe, name), recipe.epochs if "epochs" in changes else 0
            elif "epochs" in changes:
                marks, epochs = pace.setdefault(name, (getattr(recipe, name), self.recipe.epochs))
                recipe = recipe.changed({name: moved(marks, epochs, recipe.epochs)})
        return replace(self, recipe=recipe, pace=pace)

    def without(self, *names: str) -> "Experiment":
        """A copy that lacks these losses, modules and augmentations, or has these switches of the network off.

        "optimiser" and "schedule" go back to the recipe's SGD, warm-up and drops.
        """
        known = [*self.parts.keys() - {"network"}, *self._network_switches()]
        for name in set(names) - set(known):
            raise unknown("piece or network switch", name, known)

        def kept(pieces: Mapping[str, Any]) -> dict[str, Any]:
            return {name: piece for name, piece in pieces.items() if name not in names}

        return replace(
            self,
            network=self.network.changed({name: False for name in names if name not in self.parts}),
            losses=kept(self.losses),
            modules=kept(self.modules),
            augmentations=kept(self.augmentations),
            optimiser=None if "optimiser" in names else self.optimiser,
            schedule=None if "schedule" in names else self.schedule,
        )

    def _network_switches(self) -> list[str]:
        return [name for name, value in self.network.options.items() if isinstance(value, bool)]

    def _added(self, pieces: Mapping[str, Any], name: str, piece: Any) -> dict[str, Any]:
        taken = sorted({*RESERVED, *self._network_switches(), *self.parts} - pieces.keys())
        if not isinstance(name, str) or not name.isidentifier() or name in taken:
            raise ReidkitError(
                f"Name the piece with letters, digits and _, and not {', '.join(taken)}. Found {name!r}."
            )
        return {**pieces, name: piece}

    def with_loss(self, name: str, loss: Callable[..., Any], /, weight: Weight = 1.0, **options: Any) -> "Experiment":
        """A copy with a loss added, or replaced if the name is in use. `weight` may be a function of progress.

        `loss` is a function of `Features`, a module class or a module. A class is built under the run's seed. A module
        starts from the weights that it has now.
        """
        return replace(self, losses=self._added(self.losses, name, Term.of(loss, weight, **options)))

    def with_module(self, name: str, module: Callable[..., Any], /, after: str, **options: Any) -> "Experiment":
        """A copy whose network passes the output of its layer `after`, such as "stage3", through a module."""
        insertion = Insertion(Part.of(checked_module(module), MODULE, options), after)
        return replace(self, modules=self._added(self.modules, name, insertion))

    def with_augmentation(self, name: str, augmentation: Callable[..., Any], /, **options: Any) -> "Experiment":
        """A copy that passes each normalised training batch through `augmentation(images, labels, modality)`."""
        part = Part.of(augmentation, AUGMENTATION, options)
        return replace(self, augmentations=self._added(self.augmentations, name, part))

    def with_optimiser(self, optimiser: Callable[..., Any], /, **options: Any) -> "Experiment":
        """A copy that trains with this optimiser class. It has its own defaults, not the recipe's, but for `rate`."""
        if not (inspect.isclass(optimiser) and hasattr(optimiser, "step")):
            raise ReidkitError(f"Expected an optimiser's class, such as torch.optim.AdamW. Found {optimiser!r:.80}.")
        if "lr" in options:
            raise ReidkitError("Set the optimiser's rate with vary(rate=...), and not with lr.")
        return replace(self, optimiser=Part.of(optimiser, OPTIMISER, options))

    def with_schedule(self, schedule: Callable[..., float], /, **options: Any) -> "Experiment":
        """A copy whose rate at every step is `rate * schedule(progress)`, in place of the warm-up and the drops."""
        if inspect.isclass(schedule):
            raise ReidkitError("A schedule is a function of progress, such as `lambda progress: 1 - progress`.")
        return replace(self, schedule=Part.of(schedule, SCHEDULE, options))

    def with_network(self, network: Callable[..., Any], /, **options: Any) -> "Experiment":
        """A copy with another network: a module or its class, whose `forward(visible, infrared)` returns `Features`.

        A subclass of the present network keeps its options, except where it gives them defaults of its own. Any other
        class takes only those that it names without a default.
        """
        new, old = Part(checked_module(network), NETWORK), self.network
        related = inspect.isclass(network) and inspect.isclass(old.maker) and issubclass(network, old.maker)
        usual = old.defaults if related else {}
        kept = {
            n: v
            for n, v in old.options.items()
            if n in new.arguments and new.defaults.get(n, v) in (v, usual.get(n, v))
        }
        if lost := [n for n, v in old.options.items() if n not in new.arguments and usual.get(n, v) != v]:
            raise ReidkitError(
                f"{new.name} would lose these options of {old.name}: {', '.join(lost)}. Give its constructor "
                "**options, and pass them on."
            )
        return replace(self, network=Part.of(network, NETWORK, kept | options))

    @property
    def gates_option(self) -> str:
        """The network's option that asks for searched gates, if it is on."""
        option = getattr(self.network.maker, "searched_option", "saliency" if self.search else "")
        return option if self.network.options.get(option) else ""

    def search_stage(self) -> "Experiment | None":
        """The experiment that must finish first, to supply this one's gates, unless its parent does."""
        option = self.gates_option
        if self.gate_rate is not None or not option or (self.parent and self.parent.has_gates):
            return None
        if self.search is None:
            raise ReidkitError(f"{option} needs a search, which {self.method} has not. Start from cminfonet's preset.")
        schedule, fixed = self.search.schedule, self.search.network_options
        plain: dict[str, Any] = {
            "epochs": schedule.search_epochs,
            "channel_augmentation": False,
            "random_erasing": False,
        }
        plain["log_gradients"] = False
        plain |= {name: marks for name, (marks, _) in self.pace.items()}  # before `epochs` moved them
        return replace(
            self,
            network=self.network.changed({name: v for name, v in fixed.items() if name in self.network.options}),
            losses=self.search.losses,
            augmentations={},
            recipe=self.recipe.changed(plain),
            search=None,
            preset=None,
            gate_rate=schedule.gate_rate,
        )


def checked_module(maker: Callable[..., Any]) -> Callable[..., Any]:
    if not (isinstance(maker, nn.Module) or (inspect.isclass(maker) and issubclass(maker, nn.Module))):
        raise ReidkitError(f"Expected a torch module or its class. Found {maker!r:.80}.")
    return maker
