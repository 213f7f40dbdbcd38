"""Building a network with its inserted modules, and putting it on a device."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment import Insertion, Part
from reidkit.features import Features
from reidkit.training.sampling import seed_draws

Size = tuple[int, int]


def blank_features(network: nn.Module, image_size: Size) -> Features:
    """The features of one blank pair of images, in eval mode, from which sizes are read."""
    blank = torch.zeros(1, 3, *image_size)
    with torch.no_grad():
        features = network.eval()(blank, blank)
    if not isinstance(features, Features) or features.embedding.shape[:-1] != (2,):
        raise ReidkitError("A network must return rk.Features whose embedding is (N, D), the visible rows first.")
    return features


def build_network(
    network: Part,
    modules: Mapping[str, Insertion],
    people: int,
    image_size: Size,
    pretrained: Mapping[str, Tensor] | None = None,
    seed: int = 0,
) -> nn.Module:
    """Each module has random numbers of its own, so the rest starts from the same weights with or without it."""
    seed_draws(seed, "network")
    built = network.build(people=people, image_size=image_size, pretrained=pretrained)
    for name, insertion in modules.items():
        for layer in layers_called(built, insertion.after):
            channels = output_channels(built, layer, image_size, insertion.after)
            seed_draws(seed, f"weights of {name}")
            module = Inserted(name, insertion.module.build(channels=channels, people=people))
            layer.add_module(f"then_{name}", module)
            if not runs_its_children(layer):
                layer.register_forward_hook(partial(pass_through, f"then_{name}"))
    return built


class Inserted(nn.Module):
    """Spares a module the empty batches that one modality's stream gets at test time."""

    def __init__(self, name: str, module: nn.Module) -> None:
        super().__init__()
        self.name, self.module = name, module

    def forward(self, maps: Tensor) -> Tensor:
        changed = self.module(maps) if maps.shape[0] else maps
        if not isinstance(changed, Tensor) or changed.shape != maps.shape:
            raise ReidkitError(f"The module {self.name!r} must return a tensor of its input's shape.")
        return changed


def runs_its_children(layer: nn.Module) -> bool:
    return type(layer).forward is nn.Sequential.forward


def pass_through(name: str, layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    return layer.get_submodule(name)(output)


def layers_called(network: nn.Module, name: str) -> list[nn.Module]:
    """The layers under one of the network's `places()`, or the one with this name, with or without "backbone."."""
    places = {path: [layer] for path, layer in network.named_modules() if path}
    places |= {
        path.removeprefix("backbone."): layers for path, layers in places.items() if path.startswith("backbone.")
    }
    places |= getattr(network, "places", dict)()
    if name not in places:
        raise unknown("layer", name, (place for place in places if "." not in place))
    return places[name]


def output_channels(network: nn.Module, layer: nn.Module, image_size: Size, name: str) -> int:
    """C of the layer's output, which is (N, C, H, W), (N, C) or a transformer's (N, tokens, C)."""
    outputs: list[Any] = []
    last = [layer, *layer.children()][-1] if runs_its_children(layer) else layer
    with last.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output)):
        blank_features(network, image_size)
    if not outputs or not isinstance(outputs[-1], Tensor):
        raise ReidkitError(f"The layer {name!r} gives no tensor at test time, so no module can follow it.")
    return outputs[-1].shape[-1 if outputs[-1].dim() == 3 else 1]


def channels_last(module: nn.Module) -> nn.Module:
    return module._apply(lambda t: t.to(memory_format=torch.channels_last) if t.dim() == 4 else t)


def in_default_layout(_network: nn.Module, images: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(batch.contiguous() for batch in images)


def takes_channels_last(network: nn.Module, image_size: Size) -> bool:
    """Code that flattens a map with `.view` does not."""
    if all(type(layer).__module__.startswith(("reidkit.", "torch")) for layer in network.modules()):
        return True
    trial, images = channels_last(deepcopy(network)), torch.zeros(2, *image_size, 3).permute(0, 3, 1, 2)
    try:
        with torch.no_grad():
            trial.eval()(images, images), trial.train()(images, images)
    except Exception:
        return False
    return True


def place_network(network: nn.Module, image_size: Size, device: torch.device) -> nn.Module:
    """Moves it to `device`, in the faster memory layout if its code allows."""
    if takes_channels_last(network, image_size):
        channels_last(network)
    else:
        network.register_forward_pre_hook(in_default_layout)
    return network.to(device)
