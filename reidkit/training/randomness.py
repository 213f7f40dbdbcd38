"""A run's random numbers. Each purpose has its own, so that ablations see the same batches and first weights."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def stream(seed: int, name: str, number: int = 0) -> np.random.Generator:
    """Returns a NumPy generator that is independent of every other stream.

    Args:
        seed: The run's seed.
        name: The purpose, such as "weights sampling".
        number: The epoch or the step.
    """
    return np.random.default_rng([seed, zlib.crc32(name.encode()), number])


def seed_draws(seed: int, name: str, number: int = 0, device: torch.device = CPU) -> None:
    """Seeds the global generators of torch, NumPy and Python from a stream, so that any code may draw from them."""
    value = int(stream(seed, name, number).integers(2**62))
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(value)
    np.random.seed(value % 2**32)
    random.seed(value)


@contextmanager
def keep_random_state(device: torch.device = CPU) -> Iterator[None]:
    """Puts the global generators back as they were when the block ends."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
