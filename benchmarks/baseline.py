"""The way the field's usual baseline code (AGW's) trains, written afresh so that it can be timed.

It has reidkit's network, losses and batch. It runs in eager float32 with the default memory layout and cuDNN
autotuning, forms the non-local block's full affinity matrix, augments image by image with PIL in four DataLoader
workers, and reads every loss back at every step. A method's further augmentations run in those workers too.

The tuned baseline adds what a user would try first: autocast, channels-last and eight workers with pinned memory.
"""

import multiprocessing
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from reidkit.experiment import Experiment
from reidkit.models import NonLocal
from reidkit.models.expansion_net import PositionAttention
from reidkit.training.model import Component, Model
from reidkit.training.optimiser import rate_at
from reidkit.training.sampling import Batch, draw_batches, image_pools
from reidkit.workbench.hardware.device import choose_precision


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
    """Its keys are an image's row, its modality and its view."""

    def __init__(self, pixels: np.ndarray, labels: np.ndarray, padding: int, further: list[Component]) -> None:
        self.pixels, self.labels, self.further = pixels, labels, further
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

    def __getitem__(self, key: tuple[int, bool, int]) -> tuple[Tensor, int]:
        row, infrared, view = key
        image = self.transform(self.pixels[row])[None]
        for augmentation in self.further:
            image = augmentation(image, None, torch.tensor([infrared]), view=torch.tensor([view]), progress=0.0)
        return image[0], self.labels[row]


def keep_default_layout(_module: nn.Module, _inputs: object, maps: Tensor) -> None:
    """reidkit's heads hand back channels-last gradients, which would slow this side unfairly."""
    if maps.requires_grad:
        maps.register_hook(Tensor.contiguous)


def baseline_model(experiment: Experiment, people: int, tuned: bool) -> Model:
    model = Model(experiment, people, None)
    for parent in list(model.network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, NonLocal):
                setattr(parent, name, FullNonLocal(child))
    if tuned:
        return model.to(memory_format=torch.channels_last)
    for layer in model.network.modules():
        if isinstance(layer, PositionAttention):  # which makes its output channels-last
            layer.expand.register_forward_pre_hook(lambda _layer, inputs: inputs[0].contiguous())
    layers = dict(model.network.backbone.named_children())
    shared = [layers[name][-1] for name in ("stage3", "stage4") if name in layers][-1:]
    for last in shared or [layers[name] for name in ("visible", "infrared") if name in layers]:
        last.register_forward_hook(keep_default_layout)
    return model


def baseline_steps(experiment: Experiment, pixels: np.ndarray, device: torch.device, tuned: bool) -> Iterator:
    torch.backends.cudnn.benchmark = True
    recipe, train = experiment.recipe, experiment.data.train
    people, labels = np.unique(train.person, return_inverse=True)
    model = baseline_model(experiment, len(people), tuned)
    infrared, _, view = (column.tolist() for column in model.rows((model.views + 1) * model.slots))
    model.device, model.known_rows = device, {}
    model.to(device)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    rate = rate_at(recipe, 0) * recipe.backbone_rate
    if experiment.optimiser:
        optimiser = experiment.optimiser.changed({"fused": None}).build(params=weights, lr=rate)
    else:
        optimiser = torch.optim.SGD(weights, rate, recipe.momentum, weight_decay=recipe.weight_decay, nesterov=True)
    pools = image_pools(labels, train.infrared, recipe)
    batches = draw_batches(pools, recipe, recipe.steps_per_epoch, np.random.default_rng(0)).tolist()
    keys = [list(zip(rows, infrared, view, strict=True)) for rows in batches]
    usual_start = multiprocessing.get_all_start_methods()[0]  # the platform's, not that of the process that runs this
    dataset = PerImage(pixels, labels, recipe.padding, list(model.augmenting.values()))
    loader = DataLoader(
        dataset,
        batch_sampler=keys,
        num_workers=8 if tuned else 4,
        pin_memory=tuned,
        multiprocessing_context=usual_start,
    )
    precision = choose_precision("auto", device) if tuned else torch.float32
    layout = torch.channels_last if tuned else torch.contiguous_format
    scaler = torch.GradScaler(device.type, enabled=precision == torch.float16)
    for images, targets in loader:
        images = images.to(device, non_blocking=tuned).contiguous(memory_format=layout)
        targets = targets.to(device)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            features = model.network(*images.tensor_split([-model.slots]))
        features = features.apply_when_read(Tensor.float)
        features = model.labelled(features, Batch(images, targets, targets, targets, targets))
        terms = [factor * loss(features, progress=0.0) for loss, factor in model.objective.values()]
        optimiser.zero_grad()
        scaler.scale(recipe.loss_scale * sum(terms)).backward()
        scaler.step(optimiser)
        scaler.update()
        yield [term.item() for term in terms]
