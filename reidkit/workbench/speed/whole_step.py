"""The whole step as one CUDA graph: the forward pass, the losses, the backward pass and the update."""

import random
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from reidkit.models import StripeNet
from reidkit.training.loop import Trainer
from reidkit.training.sampling import Batch
from reidkit.workbench.checkpoints import restore, state_of, storable_attributes

from . import cuda
from .overrides import overriding


def is_same_every_step(trainer: Trainer) -> bool:
    """Returns false for a search, for another optimiser than SGD, and for components that follow training progress."""
    experiment = trainer.experiment
    return experiment.gate_rate is None and not experiment.optimiser and not trainer.model.follows_progress


class ReplayedStep:
    """Takes `trainer.step` as a replay, which it captures at the first call. Augmentation stays outside the graph."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.replay: Callable[[], None] | None = None
        self.drawing: list[str] = []  # the components that draw random numbers on the GPU

    def __call__(self, batch: Batch) -> Tensor:
        images = self.trainer.augmented(batch)
        if self.replay is None:
            self.images = images.clone()
            self.batch = Batch(*map(torch.clone, batch))
            self.replay = self.capture()
        for fixed, given in zip((self.images, *self.batch), (images, *batch), strict=True):
            fixed.copy_(given)
        for name in self.drawing:
            self.trainer.reseed(name)
        self.replay()
        return self.log.clone()

    def update(self) -> None:
        """Takes a plain step on the graph's own input tensors."""
        self.log = self.trainer.update(self.images, self.batch, self.trainer.optimisers[0])

    def capture(self) -> Callable[[], None]:
        """Records a step, and undoes the steps that this takes."""
        trainer = self.trainer
        before = deepcopy(state_of(trainer))
        self.drawing = self.components_that_draw()
        if len(self.drawing) > 1:
            raise RuntimeError(f"{' and '.join(self.drawing)} each draw random numbers, and a replay has only one seed")
        overrides: dict[tuple[object, str], Callable[..., object]] = {(trainer, "reseed"): lambda _name: None}
        if trainer.experiment.network.maker is StripeNet:
            overrides[trainer.network, "own_stages"] = partial(cuda.on_two_streams, trainer.network)
        with overriding(overrides):
            replay = cuda.capture(self.update)
        restore(trainer, before, trainer.steps_done)
        return replay

    def components_that_draw(self) -> list[str]:
        """Takes a step, and names the components that drew on the GPU. Raises if Python's own state changed."""
        states: list[tuple[str, Tensor]] = []

        def note_state(name: str) -> None:
            states.append((name, torch.cuda.get_rng_state(self.trainer.device)))

        before = python_state(self.trainer)
        with overriding({(self.trainer, "reseed"): note_state}), cuda.on_side_stream("capture"):
            self.update()
        note_state("the end")
        if python_state(self.trainer) != before:
            raise RuntimeError("a module changes its attributes or draws on the CPU, which a replay would miss")
        return [name for (name, first), (_, second) in pairwise(states) if not torch.equal(first, second)]


def python_state(trainer: Trainer) -> object:
    """Returns what a step may change without running a kernel."""

    def refuse_tensor(_: Tensor) -> None:
        raise RuntimeError("a module holds a tensor that is neither a parameter nor a buffer")

    addresses = [tensor.data_ptr() for tensor in trainer.model.state_dict().values()]
    generators = (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state()))
    return storable_attributes(trainer, refuse_tensor), addresses, generators
