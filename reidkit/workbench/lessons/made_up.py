"""Made-up maps and features, small enough to draw."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features


def made_up_batch(
    people: int = 4, images: int = 8, stripes: int = 1, width: int = 32, noise: float = 0.5, seed: int = 0
) -> Features:
    """Each feature is its person's random vector, plus an offset for that person's modality, plus its own noise.

    Visible rows come first. The logits compare a feature with every person's vector, and gradients reach `stripes`.
    """
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(people).repeat_interleave(images).repeat(2)
    infrared = torch.arange(len(labels)) >= people * images
    persons = torch.randn(people, stripes, width, generator=random)
    offsets = torch.randn(people, 2, stripes, width, generator=random)[labels, infrared.long()]
    local = persons[labels] + noise * (offsets / 2 + torch.randn(offsets.shape, generator=random))
    logits = torch.einsum("npd,spd->nps", local.requires_grad_(), persons) * 3 / width
    return Features(local.flatten(1), logits, local, labels=labels, modality=infrared)


def striped_people(shift: int = 0) -> Tensor:
    """Maps (3, 6, 18, 1) with a channel for each material: a query, that person `shift` rows lower, and a stranger."""
    ground, skin, light, dark, belt, shoes = range(6)
    person = [skin] * 3 + [light] * 6 + [belt] + [dark] * 6 + [shoes] * 2
    stranger = [skin] * 3 + [dark] * 6 + [belt] + [light] * 6 + [shoes] * 2
    return F.one_hot(torch.tensor([person, ([ground] * shift + person)[:18], stranger]), 6).mT[..., None].float()


def silhouette(shift: int = 0) -> Tensor:
    """(16, 8): ones on a person, `shift` pixels right of centre."""
    person = torch.zeros(16, 8)
    person[1:4, 3:5] = person[4:9, 2:6] = person[9:15, 3:5] = 1
    return person.roll(shift, 1)


def toy_crops(shift: int = 0) -> Tensor:
    """(3, 3, 16, 8): a query, the same person elsewhere (moved by `shift`), and a stranger in the query's place."""
    orange, purple, green, blue = torch.tensor([[9, 4, 0], [6, 1, 9], [1, 8, 4], [1, 4, 9]])[..., None, None] / 10
    crops = [(0, orange, green), (shift, orange, blue), (0, purple, green)]
    return torch.stack([torch.where(silhouette(moved) > 0, coat, wall) for moved, coat, wall in crops])
