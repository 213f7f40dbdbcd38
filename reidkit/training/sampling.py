"""Which images make each batch. An epoch is drawn at once, from the seed and the epoch's number alone."""

import zlib
from random import seed as seed_python

import numpy as np
import torch

from reidkit.errors import ReidkitError
from reidkit.experiment import Recipe

Pools = list[tuple[np.ndarray, np.ndarray]]  # for each person, the rows of their visible and infrared images


def stream(seed: int, name: str, number: int = 0) -> np.random.Generator:
    """The run's random numbers for one purpose. Streams are independent, so ablations see the same batches."""
    return np.random.default_rng([seed, zlib.crc32(name.encode()), number])


def seed_draws(seed: int, name: str, number: int = 0, device: torch.device | None = None) -> None:
    """Seeds the global generators of torch, NumPy and Python for one purpose, so that any code may draw from them."""
    value = int(stream(seed, name, number).integers(2**62))
    torch.default_generator.manual_seed(value)
    if device is not None and device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(value)
    np.random.seed(value % 2**32)
    seed_python(value)


def epoch_length(infrared: np.ndarray, recipe: Recipe) -> int:
    larger = max(int(infrared.sum()), int((~infrared).sum()))
    return recipe.steps_per_epoch or larger // (recipe.people_per_batch * recipe.images_per_person) + 1


def image_pools(labels: np.ndarray, infrared: np.ndarray, recipe: Recipe) -> Pools:
    """With one modality, both branches draw from the same pool: CMInfoNet's "recycling"."""
    by_person = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    if infrared.all() or not infrared.any():
        pools = [(rows, rows) for rows in by_person]
    else:
        pools = [(rows[~infrared[rows]], rows[infrared[rows]]) for rows in by_person]
    pools = [pool for pool in pools if len(pool[0]) and len(pool[1])]
    if len(pools) < recipe.people_per_batch:
        raise ReidkitError(
            f"A batch needs {recipe.people_per_batch} people, but only {len(pools)} training people are seen in "
            "every modality. Add people, or lower people_per_batch."
        )
    return pools


def draw_batches(pools: Pools, recipe: Recipe, steps: int, random: np.random.Generator) -> np.ndarray:
    """(steps, N) image rows: K visible images of P distinct people, once for each view, then K infrared ones."""
    count = recipe.images_per_person
    batches = np.empty((steps, 2, recipe.people_per_batch, count), np.int64)
    for batch in batches:
        for place, person in enumerate(random.choice(len(pools), recipe.people_per_batch, replace=False)):
            for branch, rows in enumerate(pools[person]):
                if recipe.with_replacement:
                    batch[branch, place] = rows[random.integers(len(rows), size=count)]
                else:  # an image repeats only when the person has fewer than K
                    batch[branch, place] = np.resize(random.permutation(rows), count)
    return batches.repeat([recipe.visible_views, 1], axis=1).reshape(steps, -1)
