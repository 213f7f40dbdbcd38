"""Building a network with its inserted modules, and putting it on a device."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment import Insertion, Part
from reidkit.features import Features
from reidkit.training.randomness import seed_draws

Size = tuple[int, int]


def blank_features(network: nn.Module, image_size: Size) -> Features:
    """Returns the features of one blank pair of images, in eval mode. Sizes are read from them."""
    blank = torch.zeros(1, 3, *image_size)
    with torch.no_grad():
        features = network.eval()(blank, blank)
    if not isinstance(features, Features) or features.embedding.shape[:-1] != (2,):
        raise ReidkitError("A network must return rk.Features whose embedding is (N, D), the visible rows first.")
    return features


def check_row_order(network: nn.Module, image_size: Size, visible: int, infrared: int) -> None:
    """Refuses a network that, in training, puts an image's rows elsewhere than the loop's labels do."""
    for counts in ((2, 2), (visible, infrared)):
        try:
            changed = rows_of_first_infrared(network, image_size, *counts)
        except Exception:  # it may need the whole batch, or a GPU. Training reports any other fault.
            continue
        expected = torch.arange(len(changed)) % sum(counts) == counts[0]
        if (changed & ~expected).any() and (expected & ~changed).any():
            raise ReidkitError(
                "A network must return its rows in the order of its input: visible, then infrared. Further copies "
                f"follow as whole batches: V, I, V′, I′. Of {counts[0]} visible and {counts[1]} infrared images, the "
                f"first infrared one is in rows {changed.nonzero()[:, 0].tolist()}, and should be in rows "
                f"{expected.nonzero()[:, 0].tolist()}."
            )
        return


@torch.no_grad()
def rows_of_first_infrared(network: nn.Module, image_size: Size, visible: int, infrared: int) -> Tensor:
    """Returns true for each row of the training embedding that changes when the first infrared image does."""
    embeddings = []
    for shift in (0, 1):
        seed_draws(0, "row order")
        trial = deepcopy(network).train()
        for layer in trial.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):  # in training, it mixes all the rows
                layer.eval()
        images = torch.randn(visible + infrared, 3, *image_size)
        images[visible] += shift
        embeddings.append(trial(images[:visible], images[visible:]).embedding)
    return (embeddings[0] != embeddings[1]).any(1)


def build_network(
    network: Part,
    modules: Mapping[str, Insertion],
    people: int,
    image_size: Size,
    pretrained: Mapping[str, Tensor] | None = None,
    seed: int = 0,
) -> nn.Module:
    """Builds a network and inserts its modules. The rest has the same first weights with or without them."""
    seed_draws(seed, "network")
    built = network.build(people=people, image_size=image_size, pretrained=pretrained)
    for name, insertion in modules.items():
        for layer in layers_called(built, insertion.after):
            channels = output_channels(built, layer, image_size, insertion)
            seed_draws(seed, f"weights of {name}")
            module = Inserted(name, insertion.module.build(channels=channels, people=people))
            layer.add_module(f"then_{name}", module)
            if not runs_its_children(layer):
                layer.register_forward_hook(partial(pass_through, f"then_{name}"))
    return built


class Inserted(nn.Module):
    """Runs a module and checks its result. It skips the empty batch that one modality gets at test time."""

    def __init__(self, name: str, module: nn.Module) -> None:
        super().__init__()
        self.name = name
        self.module = module

    def forward(self, maps: Tensor) -> Tensor:
        changed = self.module(maps) if maps.shape[0] else maps
        if not isinstance(changed, Tensor) or changed.shape != maps.shape:
            raise ReidkitError(f"The module {self.name!r} must return a tensor of its input's shape.")
        return changed


def runs_its_children(layer: nn.Module) -> bool:
    """Returns true for a layer that calls its children in order, and so will call one that is added."""
    return type(layer).forward is nn.Sequential.forward


def pass_through(name: str, layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    """Passes a layer's output through its child `name`, as a forward hook."""
    return layer.get_submodule(name)(output)


def layers_called(network: nn.Module, name: str) -> list[nn.Module]:
    """Returns the layers under one of the network's `places()`, or the layer with this dotted name."""
    places = {path: [layer] for path, layer in network.named_modules() if path}
    for path, layers in list(places.items()):
        if path.startswith("backbone."):
            places[path.removeprefix("backbone.")] = layers
    places |= getattr(network, "places", dict)()
    if name not in places:
        raise unknown("layer", name, (place for place in places if "." not in place))
    return places[name]


def output_channels(network: nn.Module, layer: nn.Module, image_size: Size, insertion: Insertion) -> int:
    """Returns C of the layer's output, which is (N, C, H, W), (N, C) or a transformer's (N, tokens, C)."""
    outputs: list[Any] = []
    last = [layer, *layer.children()][-1] if runs_its_children(layer) else layer
    with last.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output)):
        blank_features(network, image_size)
    if not outputs or not isinstance(outputs[-1], Tensor):
        raise ReidkitError(f"The layer {insertion.after!r} gives no tensor at test time, so no module can follow it.")
    shape = tuple(outputs[-1].shape)
    if "channels" in insertion.module.built_with and ends_in_channels(shape, image_size):
        raise ReidkitError(
            f"The layer {insertion.after!r} gives (N, H, W, C) = {shape}, but `channels` is for (N, C, H, W). Write "
            "the module for this layout, and give it its width as an option with another name."
        )
    return shape[-1] if len(shape) == 3 else shape[1]


def ends_in_channels(shape: tuple[int, ...], image_size: Size) -> bool:
    """Returns true for a shape (N, H, W, C), as Swin's stages give: only H and W have the image's proportions."""

    def is_like_image(height: int, width: int) -> bool:
        return abs(height * image_size[1] - width * image_size[0]) <= max(image_size)

    return len(shape) == 4 and shape[3] > shape[2] and is_like_image(*shape[1:3]) and not is_like_image(*shape[2:])


def keep_stems_in_float32(network: nn.Module) -> None:
    """Makes the convolutions that read the images ignore autocast. Nearly all of bfloat16's error arises there."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.in_channels == 3:
            vars(layer)["forward"] = partial(convolve_in_float32, layer)


def convolve_in_float32(layer: nn.Conv2d, images: Tensor) -> Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return nn.Conv2d.forward(layer, images.float())


def channels_last(module: nn.Module) -> nn.Module:
    """Stores a module's convolution weights channels-last, which is the faster layout."""
    return module._apply(lambda t: t.to(memory_format=torch.channels_last) if t.dim() == 4 else t)


def in_default_layout(_network: nn.Module, images: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Makes a network's inputs contiguous, as a forward pre-hook."""
    return tuple(batch.contiguous() for batch in images)


@torch.no_grad()
def takes_channels_last(network: nn.Module, image_size: Size) -> bool:
    """Returns true if the network runs channels-last. Code that flattens a map with `.view` does not."""
    if all(type(layer).__module__.startswith(("reidkit.", "torch")) for layer in network.modules()):
        return True
    trial = channels_last(deepcopy(network))
    images = torch.zeros(2, *image_size, 3).permute(0, 3, 1, 2)
    with suppress(Exception):
        trial.eval()(images, images)
        trial.train()(images, images)
        return True
    return False


def place_network(network: nn.Module, image_size: Size, device: torch.device) -> nn.Module:
    """Moves a network to `device`, channels-last if its code allows."""
    if takes_channels_last(network, image_size):
        channels_last(network)
    else:
        network.register_forward_pre_hook(in_default_layout)
    return network.to(device)
