"""Which images make each batch. An epoch is drawn at once, from the seed and the epoch's number alone."""

import zlib

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.experiment import Recipe

Pools = list[tuple[np.ndarray, np.ndarray]]  # for each person, the rows of their visible and infrared images


def stream(seed: int, name: str, number: int = 0) -> np.random.Generator:
    """The run's random numbers for one purpose. Streams are independent, so ablations see the same batches."""
    return np.random.default_rng([seed, zlib.crc32(name.encode()), number])


def torch_seed(seed: int, name: str, number: int = 0) -> int:
    return int(stream(seed, name, number).integers(2**62))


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


def split_for_search(pools: Pools, seed: int) -> tuple[Pools, Pools]:
    """Each person's images of each modality, split 80/20 for the weights and the gates. A lone image serves both."""
    order = stream(seed, "search split").random(1 + max(rows.max() for pool in pools for rows in pool))

    def share(rows: np.ndarray, for_gates: bool) -> np.ndarray:
        rows, cut = rows[np.argsort(order[rows])], max(1, round(len(rows) / 5))
        return rows[:cut] if for_gates or len(rows) == 1 else rows[cut:]

    weights, gates = (
        [(share(visible, side), share(infrared, side)) for visible, infrared in pools] for side in (False, True)
    )
    return weights, gates


def draw_batches(pools: Pools, recipe: Recipe, steps: int, random: np.random.Generator) -> np.ndarray:
    """(steps, 2·P·K) image rows: K visible images of P distinct people, then K infrared ones in the same order."""
    count = recipe.images_per_person
    batches = np.empty((steps, 2, recipe.people_per_batch, count), np.int64)
    for batch in batches:
        for place, person in enumerate(random.choice(len(pools), recipe.people_per_batch, replace=False)):
            for branch, rows in enumerate(pools[person]):
                if recipe.with_replacement:
                    batch[branch, place] = rows[random.integers(len(rows), size=count)]
                else:  # an image repeats only when the person has fewer than K
                    batch[branch, place] = np.resize(random.permutation(rows), count)
    return batches.reshape(steps, -1)
