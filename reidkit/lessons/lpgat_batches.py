"""Batches of local features to teach with: visible rows first, and each person's images together."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from reidkit.data import Images, pixels
from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.runs import Run
from reidkit.training.augmentation import Normalise
from reidkit.training.model import Model


def _columns(people: int, images: int) -> tuple[Tensor, Tensor]:
    """Labels and modalities of a batch with `images` of each person in each modality."""
    labels = torch.arange(people).repeat_interleave(images).repeat(2)
    return labels, torch.arange(len(labels)) >= people * images


def made_up_batch(
    people: int = 4, images: int = 8, stripes: int = 1, width: int = 32, noise: float = 0.5, seed: int = 0
) -> Features:
    """Each feature is its person's random vector, plus an offset for that person's modality, plus its own noise.

    The logits compare it with every person's vector, and gradients reach `stripes` through them.
    """
    random = torch.Generator().manual_seed(seed)
    labels, infrared = _columns(people, images)
    persons = torch.randn(people, stripes, width, generator=random)
    offsets = torch.randn(people, 2, stripes, width, generator=random)[labels, infrared.long()]
    local = persons[labels] + noise * (offsets / 2 + torch.randn(offsets.shape, generator=random))
    logits = torch.einsum("npd,spd->nps", local.requires_grad_(), persons) * 3 / width
    return Features(local.flatten(1), logits, local, labels=labels, modality=infrared)


def circle_batch() -> Features:
    """Three people on the unit circle, with a gap between the modalities and a stray image in each."""
    labels, modality = _columns(people=3, images=4)
    visible = [[-22, -10, 2, 72], [-28, -15, -2, 44], [-62, -16, -4, 8]]
    infrared = [[-34, 22, 34, 46], [-38, 18, 30, 42], [-10, 2, 14, 68]]
    degrees = torch.tensor([visible, infrared]).flatten() + 120 * labels
    angles = degrees.deg2rad()
    return Features(torch.stack([angles.cos(), angles.sin()], 1), labels=labels, modality=modality)


def people_in_both_modalities(images: Images) -> np.ndarray:
    people = np.intersect1d(images.person[images.infrared], images.person[~images.infrared])
    if not len(people):
        raise ReidkitError("This lesson needs people seen in both modalities, but found none. Try sysu or ward-ir.")
    return people


def trained_batch(run: Run) -> tuple[Model, Features]:
    """The run's network and losses as training left them, and their features for one unaugmented training batch."""
    if run.experiment is None:
        raise ReidkitError(f"Run {run.key} was opened by its key, so its data is unknown. Use a run from rk.train.")
    train, recipe, random = run.experiment.data.train, run.experiment.recipe, np.random.default_rng(0)
    with torch.random.fork_rng([]):
        model = Model(run.experiment, len(train.people), pretrained=None)
    model.load_state_dict(run.weights())
    people = random.permutation(people_in_both_modalities(train))[: recipe.people_per_batch]
    groups = [np.flatnonzero((train.person == one) & (train.infrared == side)) for side in (0, 1) for one in people]
    batch = train[np.concatenate([np.resize(random.permutation(rows), recipe.images_per_person) for rows in groups])]
    images = Normalise()(torch.from_numpy(np.array(pixels(batch, recipe.image_size))))
    model.network.backbone.requires_grad_(False)
    labels, infrared = torch.from_numpy(np.searchsorted(train.people, batch.person)), torch.from_numpy(batch.infrared)
    return model, replace(model.network(*images.chunk(2)), labels=labels, modality=infrared)
