"""Which images make each batch: P identities, with K visible and K infrared images of each."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.experiment import Recipe

Pools = list[tuple[np.ndarray, np.ndarray]]  # for each identity, the rows of its visible and infrared images


class Batch(NamedTuple):
    """N images before augmentation: the visible ones, once for each view, and then the infrared ones."""

    pixels: Tensor  # (N, H, W, 3) uint8
    labels: Tensor  # (N,) identities, numbered from 0
    choices: Tensor  # (N, 8) the augmentation's random choices
    camera: Tensor  # (N,) numbered from 0
    rows: Tensor  # (N,) in the training set


def epoch_length(infrared: np.ndarray, recipe: Recipe) -> int:
    """Returns the steps in an epoch: the recipe's, or about one pass over the larger modality."""
    larger = max(int(infrared.sum()), int((~infrared).sum()))
    return recipe.steps_per_epoch or larger // (recipe.people_per_batch * recipe.images_per_person) + 1


def image_pools(labels: np.ndarray, infrared: np.ndarray, recipe: Recipe) -> Pools:
    """Returns the rows of each identity's visible and infrared images. With one modality, both are the same rows.

    Args:
        labels: Each training image's identity, numbered from 0.
        infrared: True for each infrared image.
        recipe: Says how many identities a batch needs.
    """
    by_person = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    if infrared.all() or not infrared.any():
        pools = [(rows, rows) for rows in by_person]  # CMInfoNet's "recycling"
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
    """Returns the rows of the images in each batch, (steps, N), in the order of `Batch`.

    Args:
        pools: From `image_pools`.
        recipe: Gives P, K and the number of visible views.
        steps: How many batches to draw.
        random: The generator to draw with.
    """
    count = recipe.images_per_person
    batches = np.empty((steps, 2, recipe.people_per_batch, count), np.int64)
    for batch in batches:
        people = random.choice(len(pools), recipe.people_per_batch, replace=False)
        for place, person in enumerate(people):
            for modality, rows in enumerate(pools[person]):
                if recipe.with_replacement:
                    batch[modality, place] = rows[random.integers(len(rows), size=count)]
                else:  # an image repeats only when the identity has fewer than K
                    batch[modality, place] = np.resize(random.permutation(rows), count)
    return batches.repeat([recipe.visible_views, 1], axis=1).reshape(steps, -1)
