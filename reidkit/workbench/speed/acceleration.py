"""Speed-ups that cost start-up time: replaying the step as one CUDA graph, and `torch.compile`.

Each is tried on a real batch, and the trainer is then put back. One that fails leaves the plain step in charge.
"""

import os
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from reidkit.errors import unknown
from reidkit.experiment import Experiment
from reidkit.training.batched import BatchedChores
from reidkit.training.loop import Batch, Step, Trainer
from reidkit.workbench.checkpoints import restore, state_of, storable_attributes
from reidkit.workbench.hardware.device import flag
from reidkit.workbench.identity.key import is_all_packaged

MODES = ("auto", "none", "compile", "graph", "compile+graph")


def chosen_mode(mode: str | None) -> str:
    mode = mode or os.environ.get("REIDKIT_ACCELERATE") or "auto"
    if mode not in MODES:
        raise unknown("acceleration", mode, MODES)
    return mode


def compiled(trainer: Trainer, batch: Batch) -> Step:
    plain = trainer.network, trainer.chores
    torch.compiler.reset()  # after eight variants of one function, torch would quietly stop compiling it
    try:
        trainer.network = torch.compile(trainer.network, dynamic=False, options={"fallback_random": True})
        trainer.chores = BatchedChores()  # the compiler fuses them
        trainer.step(batch)
    except Exception:
        trainer.network, trainer.chores = plain
        raise
    return trainer.step


def refuse_tensor(_: Tensor) -> None:
    raise RuntimeError("a module holds a tensor that is neither a parameter nor a buffer")


def pieces_that_draw(trainer: Trainer, batch: Batch) -> list[str]:
    """Takes a step, and names the pieces that drew random numbers on the device."""
    states: list[tuple[str, Tensor]] = []

    def note(name: str) -> None:
        states.append((name, torch.cuda.get_rng_state(trainer.device)))

    with flag(trainer, "reseed", note):
        trainer.step(batch)
    note("the end")
    return [name for (name, before), (_, after) in pairwise(states) if not torch.equal(before, after)]


@contextmanager
def trial_stream() -> Iterator[None]:
    """A side stream, as capture needs, on which waiting for the device is an error and so cannot spoil a capture."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with warnings.catch_warnings(action="ignore"):  # torch calls it a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(side)


def captured(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.graph(graph):  # the first restores the stream on failure
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


def graphed(trainer: Trainer, batch: Batch) -> Step:
    """A replay has one seed, and each piece has its own. So augmentation stays outside, and one piece may draw."""
    if trainer.device.type != "cuda":
        raise RuntimeError("there is no CUDA device")
    if trainer.has_own_optimiser or trainer.model.follows_the_clock:
        raise RuntimeError("a replay would miss the changes of an optimiser, or of a piece that follows progress")

    def python_state() -> object:
        addresses = [tensor.data_ptr() for tensor in trainer.model.state_dict().values()]
        host_draws = torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())
        return storable_attributes(trainer, refuse_tensor), addresses, host_draws

    images, labels = trainer.augmented(batch).clone(), batch[1].clone()
    fixed, before = (batch[0], labels, batch[2]), python_state()
    with flag(trainer, "augmented", lambda _: images):
        with trial_stream():
            for _ in range(3):
                drawing = pieces_that_draw(trainer, fixed)
                if python_state() != before:
                    raise RuntimeError("a module changes attributes or draws on the host, which a replay would miss")
        if len(drawing) > 1:
            raise RuntimeError(f"{' and '.join(drawing)} each draw random numbers, and a replay has only one seed")
        with flag(trainer, "reseed", lambda _: None):
            replay = captured(lambda: trainer.step(fixed))

    def step(batch: Batch) -> Tensor:
        images.copy_(trainer.augmented(batch))
        labels.copy_(batch[1])
        for name in drawing:
            trainer.reseed(name)
        return replay()

    return step


def accelerated_step(trainer: Trainer, mode: str, experiment: Experiment | None = None) -> tuple[Step, list[str]]:
    """The step to train with, and the names of the speed-ups that it really uses.

    "auto" replays the step of an `experiment` that is all the package's own. Other code may hold what a replay misses.
    """
    step: Step = trainer.step
    used, asked = [], mode != "auto"
    if not asked and trainer.device.type == "cuda" and experiment and experiment.gate_rate is None:
        mode = "graph" if is_all_packaged(experiment) else "none"
    for name, prepare in (("compile", compiled), ("graph", graphed)):
        if name not in mode.split("+"):
            continue
        before = deepcopy(state_of(trainer))
        try:
            step = prepare(trainer, next(trainer.batches(0)))
            used.append(name)
        except Exception as error:  # whatever is wrong with the plain step will come up again there
            if asked:
                warnings.warn(f"Training without {name!r}: {error!s:.300}", stacklevel=2)
        restore(trainer, before, trainer.steps_done)
    return step, used
