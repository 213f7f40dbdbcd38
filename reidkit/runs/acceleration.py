"""Opt-in speed-ups that cost start-up time: `torch.compile`, and replaying the whole step as one CUDA graph.

Each is tried on a real batch, and the trainer is then put back. One that fails leaves the plain step in charge.
"""

import os
import random
import warnings
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from reidkit.errors import unknown
from reidkit.runs.checkpoints import restore, state_of, storable_attributes
from reidkit.training.device import flag
from reidkit.training.loop import Batch, Step, Trainer

MODES = ("none", "compile", "graph", "compile+graph")


def chosen_mode(mode: str | None) -> str:
    mode = mode or os.environ.get("REIDKIT_ACCELERATE") or "none"
    if mode not in MODES:
        raise unknown("acceleration", mode, MODES)
    return mode


def compiled(trainer: Trainer, batch: Batch) -> Step:
    plain = trainer.network
    try:
        trainer.network = torch.compile(plain, dynamic=False)
        trainer.step(batch)
    except Exception:
        trainer.network = plain
        raise
    return trainer.step


def refuse_tensor(_: Tensor) -> None:
    raise RuntimeError("a module holds a tensor that is neither a parameter nor a buffer")


def graphed(trainer: Trainer, batch: Batch) -> Step:
    if trainer.device.type != "cuda":
        raise RuntimeError("there is no CUDA device")
    if trainer.has_own_optimiser or trainer.model.follows_the_clock:
        raise RuntimeError("a replay would miss the changes of an optimiser, or of a piece that follows progress")

    def python_state() -> object:
        addresses = [tensor.data_ptr() for tensor in trainer.model.state_dict().values()]
        host_draws = torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())
        return storable_attributes(trainer, refuse_tensor), addresses, host_draws

    inputs, before = (batch[0].clone(), batch[1].clone(), batch[2].clone()), python_state()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    torch.cuda.set_sync_debug_mode("error")  # finds a loss that waits for the device, before it can spoil a capture
    try:
        with torch.cuda.stream(side):
            for _ in range(3):
                trainer.step(inputs)
                if python_state() != before:
                    raise RuntimeError("a module changes attributes or draws on the host, which a replay would miss")
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(side), torch.cuda.graph(graph):  # the outer one restores the stream if capture fails
        log = trainer.step(inputs)

    def replay(batch: Batch) -> Tensor:
        for fixed, fresh in zip(inputs, batch, strict=True):
            fixed.copy_(fresh)
        trainer.reseed("graph")
        graph.replay()
        return log.clone()

    return replay


def accelerated_step(trainer: Trainer, mode: str) -> tuple[Step, list[str]]:
    """The step to train with, and the names of the speed-ups that it really uses."""
    step: Step = trainer.step
    used = []
    for name, prepare in (("compile", compiled), ("graph", graphed)):
        if name not in mode.split("+"):
            continue
        before = deepcopy(state_of(trainer))
        try:
            with flag(trainer, "reseeding", False):
                step = prepare(trainer, next(trainer.batches(0)))
            used.append(name)
        except Exception as error:  # whatever is wrong with the plain step will come up again there
            warnings.warn(f"Training without {name!r}: {error!s:.300}", stacklevel=2)
        restore(trainer, before, trainer.steps_done)
    return step, used
