"""The way the field's usual baseline code (AGW's) trains, written afresh so that it can be timed.

It has reidkit's network, losses and batch. It runs in eager float32 with the default memory layout and cuDNN
autotuning, forms the non-local block's full affinity matrix, augments image by image with PIL in four DataLoader
workers, and reads every loss back at every step.
"""

import multiprocessing
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from reidkit.experiment import Experiment
from reidkit.models import NonLocal
from reidkit.training.model import Model
from reidkit.training.optimiser import rate_at
from reidkit.training.sampling import draw_batches, image_pools


class FullNonLocal(nn.Module):
    def __init__(self, block: NonLocal) -> None:
        super().__init__()
        self.project, self.expand, self.norm = block.project, block.expand, block.norm

    def forward(self, maps: Tensor) -> Tensor:
        query, key, value = self.project(maps).flatten(2).split(1, dim=1)
        affinity = query.mT @ key / query.shape[2]  # (N, H·W, H·W)
        attended = (affinity @ value.mT).view(len(maps), 1, *maps.shape[2:])
        return maps + self.norm(self.expand(attended))


class PerImage(Dataset):
    def __init__(self, pixels: np.ndarray, labels: np.ndarray, padding: int) -> None:
        self.pixels, self.labels = pixels, labels
        self.transform = transforms.Compose(
            [
                transforms.ToPILImage(),
                transforms.Pad(padding),
                transforms.RandomCrop(pixels.shape[1:3]),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(self.pixels[row]), self.labels[row]


def keep_default_layout(_module: nn.Module, _inputs: object, maps: Tensor) -> None:
    """reidkit's heads hand back channels-last gradients, which would slow this side unfairly."""
    if maps.requires_grad:
        maps.register_hook(Tensor.contiguous)


def baseline_model(experiment: Experiment, people: int) -> Model:
    model = Model(experiment, people, None)
    for parent in list(model.network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, NonLocal):
                setattr(parent, name, FullNonLocal(child))
    backbone = model.network.backbone
    for last in [backbone["stage4"][-1]] if "stage4" in backbone else [backbone["visible"], backbone["infrared"]]:
        last.register_forward_hook(keep_default_layout)
    return model


def baseline_steps(experiment: Experiment, pixels: np.ndarray, device: torch.device) -> Iterator[list[float]]:
    torch.backends.cudnn.benchmark = True
    recipe, train = experiment.recipe, experiment.data.train
    people, labels = np.unique(train.person, return_inverse=True)
    model = baseline_model(experiment, len(people)).to(device)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    rate = rate_at(recipe, 0) * recipe.backbone_rate
    sgd = torch.optim.SGD(weights, rate, recipe.momentum, weight_decay=recipe.weight_decay, nesterov=True)
    pools = image_pools(labels, train.infrared, recipe)
    batches = draw_batches(pools, recipe, recipe.steps_per_epoch, np.random.default_rng(0)).tolist()
    usual_start = multiprocessing.get_all_start_methods()[0]  # the platform's, not that of the process that runs this
    dataset = PerImage(pixels, labels, recipe.padding)
    loader = DataLoader(dataset, batch_sampler=batches, num_workers=4, multiprocessing_context=usual_start)
    for images, targets in loader:
        visible, infrared = images.to(device).chunk(2)
        row = torch.arange(len(images), device=device)
        features = model.network(visible, infrared)
        features = replace(features, labels=targets.to(device), modality=row >= len(visible), slot=row % len(visible))
        terms = [factor * loss(features) for loss, factor in model.objective.values()]
        sgd.zero_grad()
        (recipe.loss_scale * sum(terms)).backward()
        sgd.step()
        yield [term.item() for term in terms]
