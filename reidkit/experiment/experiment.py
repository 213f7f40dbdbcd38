"""An experiment: data, a network, named weighted losses and a recipe. Every change returns a new one."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import Field

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment import part, variant
from reidkit.experiment.part import Insertion, Maker, Options, Part, Term, Weight, checked_module
from reidkit.experiment.recipe import FOLLOW_EPOCHS, Parent, Recipe, SearchSchedule, Testing, converted, moved
from reidkit.experiment.variant import GENERAL, Description, plain
from reidkit.scale import Scale

RESERVED = ("step", "epoch", "rate", "spread", "separation", "accuracy", "network", "optimiser", "schedule")


@dataclass(frozen=True)
class Search:
    """A first stage that learns the network's `gates`, with its own losses, whenever its `searched_option` is on."""

    losses: Mapping[str, Term]
    network_options: Options  # fixed during the search, so that ablations share it
    schedule: SearchSchedule


@dataclass(frozen=True, eq=False)
class Experiment:
    """Everything that decides what a run trains. A preset makes one, and each method below returns a changed copy."""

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
    schedule: Part | None = None  # None: the recipe's warm-up and learning-rate decay
    preset: Description | None = None  # what `changes` are measured from
    pace: Mapping[str, tuple[Any, int]] = field(default_factory=dict)  # FOLLOW_EPOCHS as given, with their `epochs`
    gate_rate: float | None = None  # set when this experiment is itself a search

    def __repr__(self) -> str:
        terms = []
        for name, term in self.active_losses.items():
            terms.append(f"w(t)·{name}" if isinstance(term.weight, Part) else f"{term.weight:g}·{name}")
        return f"<{self.method} on {self.data.label}, {self.scale} scale, seed {self.recipe.seed}: {' + '.join(terms)}>"

    @property
    def active_losses(self) -> dict[str, Term]:
        """The losses that count, in name order. A weight of 0 is the same as no loss."""
        return {name: term for name, term in sorted(self.losses.items()) if term.weight}

    @property
    def parts(self) -> dict[str, Part]:
        """The network, the named components, and any optimiser or schedule that replaces the recipe's."""
        parts = {
            "network": self.network,
            **{name: term.loss for name, term in self.losses.items()},
            **self.augmentations,
            **{name: insertion.module for name, insertion in self.modules.items()},
            "optimiser": self.optimiser,
            "schedule": self.schedule,
        }
        return {name: each for name, each in parts.items() if each}

    @property
    def parent(self) -> Parent | None:
        """The run that this fine-tunes."""
        return self.recipe.weights if isinstance(self.recipe.weights, Parent) else None

    @property
    def unused_settings(self) -> list[str]:
        """The recipe's settings that a component has taken over."""
        unused = [] if "pretrained" in self.network.built_with or self.parent else ["weights"]
        if self.optimiser:
            unused += ["momentum", "weight_decay"]
        if self.schedule:
            unused += FOLLOW_EPOCHS
        return unused

    @property
    def settings(self) -> dict[str, Any]:
        """Every name that `vary` takes, with its value."""
        options = self._options()
        return {name: options[owner][option] for name, (owner, option) in variant.setting_names(options).items()}

    @property
    def description(self) -> Description:
        """The settings and the components as plain data."""
        owners = {GENERAL: variant.Owner(maker=None, options=plain(self._options()[GENERAL]), defaults={})}
        for name, each in self.parts.items():
            owners[name] = variant.Owner(
                maker=each.public_name, options=plain(each.options), defaults=plain(each.defaults)
            )
        return owners

    @property
    def changes(self) -> dict[str, Any]:
        """What differs from the preset, as a dict."""
        return variant.changes_from(self.preset, self.description) if self.preset else {}

    @property
    def switches(self) -> str:
        """What differs from the preset, in words."""
        return variant.in_words(self.changes)

    def _options(self) -> dict[str, Any]:
        """Returns the options of each component, and under GENERAL all other settings."""
        unused = self.unused_settings
        general = {name: value for name, value in self.recipe if name not in unused}
        if self.search:
            general.update(self.search.schedule)
        general.update(self.testing, splits=self.splits)
        for name, term in self.losses.items():
            general[f"{name}_weight"] = getattr(term.weight, "maker", term.weight)
        for name, insertion in self.modules.items():
            general[f"{name}_after"] = insertion.after
        return {GENERAL: general} | {name: each.options for name, each in self.parts.items()}

    def vary(self, /, **changes: Any) -> Self:
        """Changes settings, such as the learning rate (`rate`), a loss's weight or a component's option.

        `epochs` moves the warm-up and the learning-rate decay in proportion, unless they are given now or were given
        without it. `rate_shares` adds to the present shares, and an empty dict removes them all.

        Args:
            **changes: The new values. `experiment.settings` lists the names.

        Example:
            lpgat = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
            slower = lpgat.vary(rate=0.005, people_per_batch=3, tau=0.1, c3l_weight=0.3)
        """
        options = self._options()
        targets = variant.setting_names(options)
        given: dict[str, Any] = {owner: {} for owner in options}
        for name, value in changes.items():
            if name in targets:
                owner, option = targets[name]
                given[owner][option] = value
            elif name in self.unused_settings:
                given[GENERAL][name] = value  # Refused below, unless it is a run to fine-tune.
            else:
                raise variant.unknown_setting(name, targets)
        varied = self._with_recipe(given[GENERAL])
        for name in varied.unused_settings:
            if name in given[GENERAL]:
                raise ReidkitError(f"{name} would do nothing: your network, optimiser or schedule takes its place.")

        general = options[GENERAL] | given[GENERAL]
        splits = converted("splits", general["splits"], Annotated[set[int], Field(min_length=1)])
        for split in splits:
            if split not in self.data.splits:
                raise unknown(f"split of {self.data.label}:", split, map(str, self.data.splits))
        parts = {name: each.changed(given[name]) for name, each in self.parts.items()}
        return replace(
            varied,
            splits=tuple(sorted(splits)),
            network=parts["network"],
            losses={
                name: Term.weighted(parts[name], general[f"{name}_weight"], f"{name}_weight") for name in self.losses
            },
            modules={name: Insertion(parts[name], str(general[f"{name}_after"])) for name in self.modules},
            augmentations={name: parts[name] for name in self.augmentations},
            optimiser=parts.get("optimiser"),
            schedule=parts.get("schedule"),
            search=replace(self.search, schedule=self.search.schedule.changed(given[GENERAL])) if self.search else None,
            testing=self.testing.changed(given[GENERAL]),
        )

    def _with_recipe(self, changes: Options) -> Self:
        """Applies those of `changes` that belong to the recipe, as `vary` describes."""
        recipe = self.recipe.changed(changes)
        if changes.get("rate_shares"):
            recipe = recipe.changed({"rate_shares": self.recipe.rate_shares | recipe.rate_shares})
        pace = dict(self.pace)
        for name in FOLLOW_EPOCHS:
            if name in changes:
                pace[name] = (getattr(recipe, name), recipe.epochs if "epochs" in changes else 0)  # 0: it never moves
            elif "epochs" in changes:
                marks, epochs = pace.setdefault(name, (getattr(recipe, name), self.recipe.epochs))
                recipe = recipe.changed({name: moved(marks, epochs, recipe.epochs)})
        return replace(self, recipe=recipe, pace=pace)

    def without(self, *names: str) -> Self:
        """Removes components, as in an ablation.

        Args:
            *names: Losses, modules and augmentations to remove, or switches of the network to turn off, such as
                "consensus". "optimiser" and "schedule" go back to the recipe's SGD and its schedule.
        """
        known = [*self.parts.keys() - {"network"}, *self._network_switches()]
        for name in names:
            if name not in known:
                raise unknown("component or network switch", name, known)

        def kept(components: Mapping[str, Any]) -> dict[str, Any]:
            return {name: each for name, each in components.items() if name not in names}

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
        """Lists the network's options that are true or false."""
        return [name for name, value in self.network.options.items() if isinstance(value, bool)]

    def _added(self, components: Mapping[str, Any], name: str, component: Any) -> dict[str, Any]:
        """Returns `components` with one more, whose name must not belong to anything else."""
        taken = sorted({*RESERVED, *self._network_switches(), *self.parts} - components.keys())
        if not isinstance(name, str) or not name.isidentifier() or name in taken:
            raise ReidkitError(
                f"Name the component with letters, digits and _, not {', '.join(taken)}. Found {name!r}."
            )
        return {**components, name: component}

    def with_loss(self, name: str, loss: Maker, /, weight: Weight = 1.0, **options: Any) -> Self:
        """Adds a loss to the objective, or replaces the loss that has this name.

        Args:
            name: Its name in logs and tables, and in settings such as `<name>_weight`.
            loss: A function from `Features` to a scalar, a module's class, or a module. A class is built under the
                run's seed. A module starts from the weights that it has now.
            weight: A number, or a function of the training progress, which runs from 0 to 1.
            **options: The loss's other arguments. Each becomes a setting for `vary`.

        Example:
            agw = rk.presets.agw(rk.load_data("sysu", scale="smoke"), "smoke")
            mine = agw.with_loss("c3l", rk.losses.cross_centre_contrast, weight=0.5, tau=0.1)
        """
        return replace(self, losses=self._added(self.losses, name, Term.of(loss, weight, **options)))

    def with_module(self, name: str, module: Maker, /, after: str, **options: Any) -> Self:
        """Inserts a module into the network.

        Args:
            name: Its name in tables and settings.
            module: A module that keeps its input's shape, or its class, which may take `channels` and `people`.
            after: The layer whose output it changes: "stem", "stage1" to "stage4", or any layer's dotted name.
            **options: The class's other arguments.
        """
        insertion = Insertion(Part.of(checked_module(module), part.MODULE, options), str(after))
        return replace(self, modules=self._added(self.modules, name, insertion))

    def with_augmentation(self, name: str, augmentation: Maker, /, **options: Any) -> Self:
        """Adds an augmentation, which changes each normalised training batch after those added before it.

        Args:
            name: Its name in tables and settings.
            augmentation: A function or module that maps `(images, labels, modality)` to images (N, 3, H, W).
            **options: Its other arguments.
        """
        added = Part.of(augmentation, part.AUGMENTATION, options)
        return replace(self, augmentations=self._added(self.augmentations, name, added))

    def with_optimiser(self, optimiser: Maker, /, **options: Any) -> Self:
        """Replaces SGD with another optimiser. It gets the recipe's learning rate, and otherwise its own defaults.

        Args:
            optimiser: An optimiser's class, such as `torch.optim.AdamW`.
            **options: Its other arguments, such as `weight_decay`.
        """
        if not (inspect.isclass(optimiser) and hasattr(optimiser, "step")):
            raise ReidkitError(f"Expected an optimiser's class, such as torch.optim.AdamW. Found {optimiser!r:.80}.")
        if "lr" in options:
            raise ReidkitError("Set the learning rate with vary(rate=...), and not with lr.")
        return replace(self, optimiser=Part.of(optimiser, part.OPTIMISER, options))

    def with_schedule(self, schedule: Maker, /, **options: Any) -> Self:
        """Replaces the warm-up and the learning-rate decay with another schedule.

        Args:
            schedule: A function of the training progress, from 0 to 1. At every step its result multiplies `rate`.
            **options: Its other arguments.
        """
        if inspect.isclass(schedule):
            raise ReidkitError("A schedule is a function of progress, such as `lambda progress: 1 - progress`.")
        return replace(self, schedule=Part.of(schedule, part.SCHEDULE, options))

    def with_network(self, network: Maker, /, **options: Any) -> Self:
        """Replaces the network.

        Args:
            network: A module or its class, whose `forward(visible, infrared)` returns `Features`. A subclass of the
                present network keeps its options, except where it gives them defaults of its own. Any other class
                takes only those that it names without a default.
            **options: The class's other arguments.
        """
        old = self.network
        new = Part(checked_module(network), part.NETWORK)
        inherited = old.defaults if old.maker in getattr(network, "__mro__", ()) else {}
        for name, value in old.options.items():
            usual = inherited.get(name, value)
            if name not in new.arguments and value != usual:
                raise ReidkitError(
                    f"{new.name} would lose these options of {old.name}: {name}, and any others that it does not name. "
                    "Give its constructor **options, and pass them on."
                )
            if name in new.arguments and new.defaults.get(name, value) in (value, usual):
                options.setdefault(name, value)
        return replace(self, network=Part.of(network, part.NETWORK, options))

    @property
    def gates_option(self) -> str:
        """The name of the network's option that asks for searched gates, or "" if it is off."""
        option = getattr(self.network.maker, "searched_option", "saliency" if self.search else "")
        return option if self.network.options.get(option) else ""

    def search_stage(self) -> Self | None:
        """Returns the gate search that must finish first, or None if no gates are needed or the parent has them."""
        option = self.gates_option
        if self.gate_rate is not None or not option or (self.parent and self.parent.has_gates):
            return None
        search = self.search
        if search is None:
            raise ReidkitError(f"{option} needs a search, which {self.method} has not. Start from cminfonet's preset.")
        recipe = {name: marks for name, (marks, _) in self.pace.items()}  # as they were before `epochs` moved them
        recipe.update(
            epochs=search.schedule.search_epochs, channel_augmentation=False, random_erasing=False, log_gradients=False
        )
        fixed = {name: value for name, value in search.network_options.items() if name in self.network.options}
        return replace(
            self,
            network=self.network.changed(fixed),
            losses=search.losses,
            augmentations={},
            recipe=self.recipe.changed(recipe),
            search=None,
            preset=None,
            gate_rate=search.schedule.gate_rate,
        )
