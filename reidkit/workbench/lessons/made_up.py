"""Made-up maps and features, small enough to draw."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.features import Features


def made_up_batch(
    people: int = 4, images: int = 8, stripes: int = 1, width: int = 32, noise: float = 0.5, seed: int = 0
) -> Features:
    """Makes the features of a batch without any network.

    A feature is its identity's random vector, plus an offset for that identity's modality, plus its own noise.
    The logits compare the feature with every identity's vector.

    Args:
        people: The number of identities.
        images: The number of images of each identity in each modality.
        stripes: The number of local features of each image.
        width: The length of a local feature.
        noise: The size of the offsets and the noise, where an identity's vector has size 1.
        seed: The seed of the random numbers.

    Returns:
        `Features` with the visible rows first. Gradients reach its `stripes`.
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
    """Makes feature maps of a query, of the same person cropped lower, and of a stranger.

    Args:
        shift: How many rows lower the second map shows the person.

    Returns:
        Maps (3, 6, 18, 1), with a channel for each material, such as skin or dark cloth.
    """
    ground, skin, light, dark, belt, shoes = range(6)
    person = [skin] * 3 + [light] * 6 + [belt] + [dark] * 6 + [shoes] * 2
    stranger = [skin] * 3 + [dark] * 6 + [belt] + [light] * 6 + [shoes] * 2
    lower = ([ground] * shift + person)[:18]
    materials = F.one_hot(torch.tensor([person, lower, stranger]), 6)  # (3, 18, 6)
    return materials.mT[..., None].float()


def silhouette(shift: int = 0) -> Tensor:
    """Makes the mask of a standing person.

    Args:
        shift: How many pixels the person stands to the right of the centre.

    Returns:
        A map (16, 8) that is 1 on the person and 0 elsewhere.
    """
    person = torch.zeros(16, 8)
    person[1:15, 3:5] = 1  # from the head to the feet
    person[4:9, 2:6] = 1  # the body is wider
    return person.roll(shift, 1)


def toy_crops(shift: int = 0) -> Tensor:
    """Makes images of a query, of the same person on another background, and of a stranger on the query's.

    Args:
        shift: How many pixels the second person stands to the right of the centre.

    Returns:
        Colour images (3, 3, 16, 8) with values from 0 to 1.
    """
    orange, purple, green, blue = torch.tensor([[9, 4, 0], [6, 1, 9], [1, 8, 4], [1, 4, 9]])[..., None, None] / 10
    crops = [(0, orange, green), (shift, orange, blue), (0, purple, green)]
    return torch.stack([torch.where(silhouette(moved) > 0, coat, wall) for moved, coat, wall in crops])
