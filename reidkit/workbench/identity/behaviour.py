"""What code does, in a few numbers: its answers to fixed made-up input, in float32 on the CPU.

They see what syntax cannot: through wrappers, into libraries' state, and into files that the code reads.
"""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from reidkit.experiment import Experiment
from reidkit.features import Features
from reidkit.training.augmentation import draw_choices
from reidkit.training.loop import Trainer, scalar
from reidkit.training.randomness import seed_draws, stream
from reidkit.training.sampling import Batch
from reidkit.workbench import data
from reidkit.workbench.hardware.device import clean_state, noise_images
from reidkit.workbench.scoring.embedding import embed_pixels

Witness = dict[str, list[float] | str]  # text names the error that the code raised
CPU = torch.device("cpu")
# How far answers may differ between processors and versions of torch, by the last word of their names.
TOLERANCES = {"values": 1e-4, "features": 1e-3, "gradient": 2e-2, "slope": 0.25}
MOST_TRIALS = 200


def differences(first: Witness, second: Witness) -> list[str]:
    """The names of the answers that differ by more than rounding. Those that only one has are not compared."""

    def agree(name: str, one: list[float] | str, other: list[float] | str) -> bool:
        if isinstance(one, str) or isinstance(other, str) or len(one) != len(other):
            return one == other
        finite = np.abs(one)[np.isfinite(one)]
        allowed = TOLERANCES[name.rpartition(" ")[2]] * finite.max(initial=0)
        return np.allclose(one, other, rtol=0, atol=allowed, equal_nan=True)

    differing = [name for name in first if name in second and not agree(name, first[name], second[name])]
    return list(dict.fromkeys(name.rpartition(" ")[0] for name in differing))


def uniform(shape: tuple[int, ...], seed: int) -> Tensor:
    """Mean 0 and deviation 1. torch draws these alike on every processor."""
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float32) - 0.5) * 12**0.5


def sketch(*tensors: Tensor) -> list[float]:
    """The length of all the values together, and their products with three fixed directions."""
    values = torch.cat([torch.zeros(1), *(tensor.detach().to_dense().flatten().float() for tensor in tensors)]).double()
    rows = nn.functional.pad(values, (0, -len(values) % 1009)).view(-1, 1009)
    products = (uniform((3, len(rows)), 1).double() @ rows * uniform((3, 1009), 2)).sum(1)
    return [values.norm().item(), *products.tolist()]


class PortableMasks(TorchDispatchMode):
    """Dropout's masks differ between processors, so here they are made from uniform numbers."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        aten, kwargs = torch.ops.aten, kwargs or {}
        if func.overloadpacket not in (aten.bernoulli, aten.bernoulli_):
            return func(*args, **kwargs)
        in_place = func.overloadpacket is aten.bernoulli_
        chance = args[1] if len(args) > 1 else kwargs.get("p", 0.5 if in_place else args[0])
        mask = torch.rand(args[0].shape, generator=kwargs.get("generator")) < chance
        return args[0].copy_(mask) if in_place else mask.to(args[0].dtype)


class Behaviour:
    """An experiment's witness, worked out when it is first wanted. It does not depend on the seed or the images.

    `thorough` is for code from outside the package: it adds the network's gradient, and shows the losses whole batches
    of every person.
    """

    def __init__(self, experiment: Experiment, thorough: bool) -> None:
        self.experiment, self.thorough = experiment, thorough

    @cached_property
    def witness(self) -> Witness:
        return self.observe()

    def observe(self) -> Witness:
        recipe = self.experiment.recipe
        small = {"people_per_batch": min(recipe.people_per_batch, 3), "images_per_person": 2}
        fixed = {"seed": 0, "steps_per_epoch": recipe.steps_per_epoch or 10} | ({} if self.thorough else small)
        experiment = replace(self.experiment, recipe=recipe.changed(fixed))
        with clean_state(CPU), warnings.catch_warnings(action="ignore"):
            trainer = Trainer(experiment, noise_images(recipe.image_size, CPU), CPU, torch.float32)
            with PortableMasks():
                return Examination(trainer, self.thorough).witness(experiment)


class Examination:
    def __init__(self, trainer: Trainer, thorough: bool) -> None:
        self.trainer, self.thorough, self.model = trainer, thorough, trainer.model
        self.last_step = max(trainer.recipe.epochs * trainer.steps_per_epoch - 1, 0)
        self.outputs: Features | None = None

    def witness(self, experiment: Experiment) -> Witness:
        questions: dict[str, Callable[[], Witness]] = {
            "initial weights": self.initial_weights,
            "network": self.network,
            "augmentation": self.augmentation,
            "schedule": self.schedule,
            "optimiser": partial(self.optimiser, experiment),
            **{f"loss {name}": partial(self.loss, name) for name in self.model.objective},
        }
        witness: Witness = {}
        for name, question in questions.items():
            try:
                answers = {"values": "", **question()}
            except Exception as error:  # training meets the same fault on real input, and reports it
                answers = {"values": type(error).__name__}
            witness |= {f"{name} {kind}": answer for kind, answer in answers.items()}
        return witness

    @torch.no_grad()
    def initial_weights(self) -> Witness:
        """Afterwards, weights that start constant are nudged, so that a branch that starts shut plays its part."""
        tensors = [*self.model.parameters(), *self.model.buffers()]
        answer = sketch(*(tensor.to_dense().flatten()[:4096] for tensor in tensors))
        for number, weight in enumerate(self.model.parameters()):
            if weight.numel() and not weight.flatten()[:64].diff().any():
                weight.add_(uniform(weight.shape, number), alpha=0.1)
        return {"values": answer}

    def network(self) -> Witness:
        try:
            return self.network_on(2, 2)
        except Exception:  # it may count on the batch's shape
            return self.network_on(self.model.slots * self.model.views, self.model.slots)

    def network_on(self, visible: int, infrared: int) -> Witness:
        height, width = self.model.image_size
        coarse = uniform((visible + infrared, 3, 6, 3), 3)
        images = nn.functional.interpolate(coarse, (height, width)) + uniform((len(coarse), 3, height, width), 4) / 4
        seed_draws(0, "witness")
        with torch.set_grad_enabled(self.thorough):
            features = self.model.network(images[:visible], images[visible:])
        self.copies, self.outputs = len(features.embedding) // len(images), features
        tensors = {name: tensor.float() for name, tensor in tensors_of(features).items()}
        answers: Witness = {f"{name} features": sketch(tensor) for name, tensor in tensors.items()}
        total: Any = sum((t * uniform(t.shape, 5)).sum() / (t.norm().item() + 1e-12) for t in tensors.values())
        if total.requires_grad:
            weights = [weight for weight in self.model.network.parameters() if weight.requires_grad]
            gradients = [g for g in torch.autograd.grad(total, weights, allow_unused=True) if g is not None]
            answers |= {"values": f"{len(gradients)} weights learn", "slope": sketch(*map(torch.norm, gradients))[:1]}
        return answers

    def labels(self, trial: int) -> Tensor:
        """Successive trials go through all the people."""
        recipe, people = self.trainer.recipe, int(self.trainer.labels.max()) + 1
        chosen = (torch.arange(recipe.people_per_batch) + trial * recipe.people_per_batch) % people
        return chosen.repeat_interleave(recipe.images_per_person).repeat(self.model.views + 1)

    def batch(self, trial: int) -> Batch:
        """Returns a batch without pixels or choices. Its rows and cameras are made up, and are among the set's."""
        labels = self.labels(trial)
        rows = (torch.arange(len(labels)) + trial * len(labels)) % len(self.trainer.labels)
        camera = rows % (int(self.trainer.cameras.max()) + 1)
        return Batch(torch.empty(0), labels, torch.empty(0), camera, rows)

    def moments(self, count: int) -> Iterator[int]:
        """Sets the clock to the first step, the last, the middle, and then on through the run."""
        for trial in range(count):
            self.trainer.begin(round(self.last_step * (trial / 2 if trial < 3 else trial * 0.618 % 1)))
            yield trial

    def augmentation(self) -> Witness:
        recipe, answers = self.trainer.recipe, []
        for trial in self.moments(4 if self.thorough else 2):
            labels = self.labels(trial)
            choices = draw_choices(self.model.rows(len(labels))[0].numpy(), recipe, "witness", trial)
            pixels = next(self.trainer.pixels(labels[None].numpy()))
            batch = self.batch(trial)._replace(pixels=pixels, choices=torch.from_numpy(choices))
            answers += sketch(self.trainer.augmented(batch))
        return {"features": answers}

    def schedule(self) -> Witness:
        """The rates and the losses' weights, each scaled by its peak."""
        trainer, rows = self.trainer, []
        for _ in self.moments(64):
            rates = [float(group["lr"]) for group in trainer.optimisers[0].param_groups]
            rows.append([*rates, *map(trainer.weight, self.model.objective)])
        table = torch.tensor(rows, dtype=torch.float64)
        peaks = table.amax(0) + 1e-30
        return {"values": sketch(table / peaks, peaks.log() / 10)}

    def optimiser(self, experiment: Experiment) -> Witness:
        if not experiment.optimiser:
            return {}
        start = uniform((8, 8), 6)
        weight = nn.Parameter(start.clone())
        optimiser = experiment.optimiser.build(params=[{"params": [weight]}], lr=0.1)
        for check in ("_cuda_graph_capture_health_check", "_accelerator_graph_capture_health_check"):
            setattr(optimiser, check, lambda: None)  # Adam would start CUDA on GPU 0, whichever GPUs were chosen
        for step in range(3):
            weight.grad = uniform((8, 8), 7 + step)
            optimiser.step()
        return {"gradient": sketch(weight - start)}

    def loss(self, name: str) -> Witness:
        """On noise of the shapes, sizes and signs that the network returns, now more and now less grouped by person."""
        assert self.outputs is not None
        loss, values, gradient = self.model.objective[name][0], [], []
        names = {id(tensor): name for name, tensor in reversed(tensors_of(self.outputs).items())}
        every_person = math.ceil((self.trainer.labels.max() + 1) / self.trainer.recipe.people_per_batch)
        for trial in self.moments(min(max(every_person, 8), MOST_TRIALS) if self.thorough else 2):
            leaves: dict[str, Tensor] = {}
            labels = self.labels(trial)
            make = partial(made_up, names=names, labels=labels.repeat(self.copies), trial=trial, leaves=leaves)
            features = self.model.labelled(self.outputs.apply_when_read(make), self.batch(trial))
            self.trainer.reseed(name)
            value = scalar(name, loss(features, **self.trainer.clock))
            values.append(value.item())
            if trial < 3 and value.requires_grad:
                found = torch.autograd.grad(value, [leaves[name] for name in sorted(leaves)], allow_unused=True)
                gradient += sketch(*(part for part in found if part is not None))
            if trial and sum(leaf.numel() for leaf in leaves.values()) > 2**22:  # large maps take too long
                break
        return {"values": values, "gradient": gradient}


def tensors_of(features: Features) -> dict[str, Tensor]:
    """By name, so that a field or a map that is added later changes no other answer."""
    return {name: v for name, v in (vars(features) | dict(features.maps)).items() if isinstance(v, Tensor)}


def made_up(like: Tensor, names: Mapping[int, str], labels: Tensor, trial: int, leaves: dict[str, Tensor]) -> Tensor:
    name, like = names[id(like)], like.detach()
    if not like.is_floating_point():
        return like[torch.arange(len(labels)) % len(like)]
    people, person = labels.unique(return_inverse=True)
    seeds = stream(0, name, trial).integers(2**62, size=2).tolist()
    own, shared = (uniform((len(rows), *like.shape[1:]), s) for rows, s in zip((labels, people), seeds, strict=True))
    grouped = (0.3, 0.9, 0.0)[trial % 3]
    noise = (grouped**0.5 * shared[person] + (1 - grouped) ** 0.5 * own) * like.float().square().mean().sqrt()
    return leaves.setdefault(name, (noise.abs() if like.min() >= 0 else noise).requires_grad_()).clone()


def embedding_witness(network: nn.Module, image_size: tuple[int, int]) -> Witness:
    """A trained network's features of two made-up image files, by way of all the preprocessing."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.png") for number in range(2)]
        for number, file in enumerate(files):
            Image.fromarray(stream(0, "witness", number).integers(256, size=(20, 9, 3), dtype=np.uint8)).save(file)
        pixels = np.stack([data.prepare(file, image_size) for file in files])
    features = embed_pixels(network, pixels, np.array([False, True]))
    return {"network or preprocessing features": sketch(torch.from_numpy(features))}
