"""The behaviour check: what code answers to fixed, made-up input, in float32 on the CPU.

The answers are called a witness. They show what syntax cannot: wrappers, the state of libraries, and files that the
code reads. Stored runs hold a witness, so the questions are frozen. Give a new question a new name.
"""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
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
from reidkit.training.randomness import CPU, seed_draws, stream
from reidkit.training.sampling import Batch
from reidkit.workbench import data
from reidkit.workbench.hardware.device import clean_state, noise_images
from reidkit.workbench.scoring.embedding import embed_pixels

Witness = dict[str, list[float] | str]  # by question and kind of answer. Text names an error that was raised.
# How far answers may differ between processors and versions of torch, by the last word of their names.
TOLERANCES = {"values": 1e-4, "features": 1e-3, "gradient": 2e-2, "slope": 0.25}
MOST_TRIALS = 200


def differences(first: Witness, second: Witness) -> list[str]:
    """Names the questions whose answers differ by more than rounding. Those that only one has are not compared."""
    differing = []
    for name, one in first.items():
        other = second.get(name, one)
        if one == other:
            continue
        question, _, kind = name.rpartition(" ")
        if not isinstance(one, str) and not isinstance(other, str) and len(one) == len(other):
            largest = np.abs(one)[np.isfinite(one)].max(initial=0)
            if np.allclose(one, other, rtol=0, atol=TOLERANCES[kind] * largest, equal_nan=True):
                continue
        if question not in differing:
            differing.append(question)
    return differing


def uniform(shape: tuple[int, ...], seed: int) -> Tensor:
    """Draws numbers with mean 0 and standard deviation 1. torch draws these alike on every processor."""
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float32) - 0.5) * 12**0.5


def sketch(*tensors: Tensor) -> list[float]:
    """Sums up tensors in four numbers: their joint length, and their products with three fixed directions."""
    values = torch.cat([torch.zeros(1), *(tensor.detach().to_dense().flatten().float() for tensor in tensors)]).double()
    rows = nn.functional.pad(values, (0, -len(values) % 1009)).view(-1, 1009)  # a prime, so no layer lines up
    products = (uniform((3, len(rows)), 1).double() @ rows * uniform((3, 1009), 2)).sum(1)
    return [values.norm().item(), *products.tolist()]


class PortableMasks(TorchDispatchMode):
    """Dropout's masks differ between processors, so here they are made from uniform numbers."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Replaces `bernoulli`, and runs every other operation as it is."""
        kwargs = kwargs or {}
        in_place = func.overloadpacket is torch.ops.aten.bernoulli_
        if not in_place and func.overloadpacket is not torch.ops.aten.bernoulli:
            return func(*args, **kwargs)
        chance = args[1] if len(args) > 1 else kwargs.get("p", 0.5 if in_place else args[0])
        mask = torch.rand(args[0].shape, generator=kwargs.get("generator")) < chance
        return args[0].copy_(mask) if in_place else mask.to(args[0].dtype)


@dataclass(eq=False)
class Behaviour:
    """An experiment's witness, worked out when it is first wanted. It does not depend on the seed or the images.

    `thorough` is for code from outside the package. It adds the network's gradient, and shows the losses whole batches
    of every identity.
    """

    experiment: Experiment
    thorough: bool

    @cached_property
    def witness(self) -> Witness:
        """The answers."""
        return self.observe()

    def observe(self) -> Witness:
        """Builds the experiment's trainer on images of noise, and asks it every question."""
        recipe = self.experiment.recipe
        fixed = {"seed": 0, "steps_per_epoch": recipe.steps_per_epoch or 10}
        if not self.thorough:
            fixed |= {"people_per_batch": min(recipe.people_per_batch, 3), "images_per_person": 2}
        experiment = replace(self.experiment, recipe=recipe.changed(fixed))
        with clean_state(CPU), warnings.catch_warnings(action="ignore"):
            trainer = Trainer(experiment, noise_images(recipe.image_size, CPU), CPU, torch.float32)
            with PortableMasks():
                return Examination(trainer, self.thorough).witness()


class Examination:
    """The questions. Each returns its answers by their kind, which chooses their tolerance."""

    def __init__(self, trainer: Trainer, thorough: bool) -> None:
        self.trainer = trainer
        self.model = trainer.model
        self.thorough = thorough
        self.outputs: Features | None = None  # the network's, whose shapes the losses' input copies

    def witness(self) -> Witness:
        """Asks every question, in an order that matters."""
        questions: dict[str, Callable[[], Witness]] = {
            "initial weights": self.initial_weights,
            "network": self.network,
            "augmentation": self.augmentation,
            "schedule": self.schedule,
            "optimiser": self.optimiser,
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
        """Sketches the first weights. Then nudges those that start constant, so that a shut branch plays its part."""
        tensors = [*self.model.parameters(), *self.model.buffers()]
        answer = sketch(*(tensor.to_dense().flatten()[:4096] for tensor in tensors))
        for number, weight in enumerate(self.model.parameters()):
            if weight.numel() and not weight.flatten()[:64].diff().any():
                weight.add_(uniform(weight.shape, number), alpha=0.1)
        return {"values": answer}

    def network(self) -> Witness:
        """Sketches the network's outputs for four images, or else for a whole batch."""
        try:
            return self.network_on(2, 2)
        except Exception:  # it may count on the batch's shape
            return self.network_on(self.model.slots * self.model.views, self.model.slots)

    def network_on(self, visible: int, infrared: int) -> Witness:
        """Sketches each output for this many images of each modality, and the size of the weights' gradient."""
        size = self.model.image_size
        coarse = uniform((visible + infrared, 3, 6, 3), 3)
        images = nn.functional.interpolate(coarse, size) + uniform((len(coarse), 3, *size), 4) / 4
        seed_draws(0, "witness")
        with torch.set_grad_enabled(self.thorough):
            features = self.model.network(images[:visible], images[visible:])
        self.outputs = features
        self.copies = len(features.embedding) // len(images)  # a network may return its batch several times over
        tensors = {name: tensor.float() for name, tensor in tensors_of(features).items()}
        answers: Witness = {f"{name} features": sketch(tensor) for name, tensor in tensors.items()}
        total: Any = sum((t * uniform(t.shape, 5)).sum() / (t.norm().item() + 1e-12) for t in tensors.values())
        if total.requires_grad:
            weights = [weight for weight in self.model.network.parameters() if weight.requires_grad]
            gradients = [g for g in torch.autograd.grad(total, weights, allow_unused=True) if g is not None]
            answers |= {"values": f"{len(gradients)} weights learn", "slope": sketch(*map(torch.norm, gradients))[:1]}
        return answers

    def batch(self, trial: int) -> Batch:
        """Makes up a batch without pixels or augmentation choices. Successive trials go through all the identities."""
        recipe = self.trainer.recipe
        identities = int(self.trainer.labels.max()) + 1
        chosen = (torch.arange(recipe.people_per_batch) + trial * recipe.people_per_batch) % identities
        labels = chosen.repeat_interleave(recipe.images_per_person).repeat(self.model.views + 1)
        rows = (torch.arange(len(labels)) + trial * len(labels)) % len(self.trainer.labels)
        camera = rows % (int(self.trainer.cameras.max()) + 1)
        return Batch(torch.empty(0), labels, torch.empty(0), camera, rows)

    def moments(self, count: int) -> Iterator[int]:
        """Yields each trial's number, with the trainer at the first step, the middle, the last, and then others."""
        last_step = max(self.trainer.recipe.epochs * self.trainer.steps_per_epoch - 1, 0)
        for trial in range(count):
            self.trainer.begin(round(last_step * (trial / 2 if trial < 3 else trial * 0.618 % 1)))
            yield trial

    def augmentation(self) -> Witness:
        """Sketches a few augmented batches of noise."""
        answers = []
        for trial in self.moments(4 if self.thorough else 2):
            batch = self.batch(trial)
            infrared = self.model.rows(len(batch.labels))[0].numpy()
            choices = torch.from_numpy(draw_choices(infrared, self.trainer.recipe, "witness", trial))
            pixels = next(self.trainer.pixels(batch.labels[None].numpy()))
            answers += sketch(self.trainer.augmented(batch._replace(pixels=pixels, choices=choices)))
        return {"features": answers}

    def schedule(self) -> Witness:
        """Sketches the learning rates and the losses' weights through the run, each scaled by its peak."""
        rows = []
        for _ in self.moments(64):
            rates = [float(group["lr"]) for group in self.trainer.optimisers[0].param_groups]
            rows.append([*rates, *map(self.trainer.weight, self.model.objective)])
        table = torch.tensor(rows, dtype=torch.float64)
        peaks = table.amax(0) + 1e-30
        return {"values": sketch(table / peaks, peaks.log() / 10)}

    def optimiser(self) -> Witness:
        """Sketches how three steps of the experiment's own optimiser move a small matrix."""
        part = self.trainer.experiment.optimiser
        if not part:
            return {}
        start = uniform((8, 8), 6)
        weight = nn.Parameter(start.clone())
        optimiser = part.build(params=[{"params": [weight]}], lr=0.1)
        for check in ("_cuda_graph_capture_health_check", "_accelerator_graph_capture_health_check"):
            setattr(optimiser, check, lambda: None)  # Adam would start CUDA on GPU 0, whichever GPUs were chosen
        for step in range(3):
            weight.grad = uniform((8, 8), 7 + step)
            optimiser.step()
        return {"gradient": sketch(weight - start)}

    def loss(self, name: str) -> Witness:
        """Gives a loss noise that resembles the network's outputs, and sketches its values and its gradient."""
        assert self.outputs is not None
        loss, _ = self.model.objective[name]
        values = []
        gradient = []
        names = {id(tensor): name for name, tensor in reversed(tensors_of(self.outputs).items())}
        batches_for_all = math.ceil((self.trainer.labels.max() + 1) / self.trainer.recipe.people_per_batch)
        for trial in self.moments(min(max(batches_for_all, 8), MOST_TRIALS) if self.thorough else 2):
            leaves: dict[str, Tensor] = {}
            batch = self.batch(trial)
            make = partial(made_up, names=names, labels=batch.labels.repeat(self.copies), trial=trial, leaves=leaves)
            features = self.model.labelled(self.outputs.apply_when_read(make), batch)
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
    """Lists the tensors by name, so that a field or a map that is added later changes no other answer."""
    return {name: v for name, v in (vars(features) | dict(features.maps)).items() if isinstance(v, Tensor)}


def made_up(real: Tensor, names: Mapping[int, str], labels: Tensor, trial: int, leaves: dict[str, Tensor]) -> Tensor:
    """Makes noise of the shape, size and sign of `real`, with a row for each label, and keeps it in `leaves`.

    The rows of one identity have more or less in common, from trial to trial.
    """
    name = names[id(real)]
    real = real.detach()
    if not real.is_floating_point():
        return real[torch.arange(len(labels)) % len(real)]
    identities, identity = labels.unique(return_inverse=True)
    own_seed, shared_seed = stream(0, name, trial).integers(2**62, size=2).tolist()
    own = uniform((len(labels), *real.shape[1:]), own_seed)
    shared = uniform((len(identities), *real.shape[1:]), shared_seed)[identity]
    share = (0.3, 0.9, 0.0)[trial % 3]
    noise = (share**0.5 * shared + (1 - share) ** 0.5 * own) * real.float().square().mean().sqrt()
    if real.min() >= 0:
        noise = noise.abs()
    return leaves.setdefault(name, noise.requires_grad_()).clone()


def embedding_witness(network: nn.Module, image_size: tuple[int, int]) -> Witness:
    """Sketches a trained network's features of two made-up image files, by way of all the preprocessing."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.png") for number in range(2)]
        for number, file in enumerate(files):
            Image.fromarray(stream(0, "witness", number).integers(256, size=(20, 9, 3), dtype=np.uint8)).save(file)
        pixels = np.stack([data.prepare(file, image_size) for file in files])
    features = embed_pixels(network, pixels, np.array([False, True]))
    return {"network or preprocessing features": sketch(torch.from_numpy(features))}
