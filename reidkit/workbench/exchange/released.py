"""What the authors' code calls each weight of AGW, CAJ, DEEN, DNS and PMT."""

import re
from collections.abc import Callable, Iterator

from torch import nn

from reidkit.models.expansion_net import ExpansionNet
from reidkit.models.gated_net import GatedNet
from reidkit.models.nonlocal_block import NonLocal
from reidkit.models.nonlocal_net import NonLocalNet
from reidkit.models.transformer_net import TransformerNet

# A layer of `backbone`, then the authors' layers that are stacked in it.
Renamed = Iterator[tuple[str, ...]]
STREAM = ("conv1", "bn1", "layer1", "layer2")
ATTENTION = {"query": "theta", "key": "phi", "value": "g", "expand": "W.0", "norm": "W.1"}
AGW_UNUSED = r"(visible_module\.visible|thermal_module\.thermal)\.layer\d|base_resnet\.base\.(conv1|bn1)"


def agw_stems() -> Renamed:
    """Names the two stems, which AGW and DEEN have in common."""
    for ours, theirs in (("visible", "visible"), ("infrared", "thermal")):
        yield f"{ours}.0", f"{theirs}_module.{theirs}.conv1"
        yield f"{ours}.1", f"{theirs}_module.{theirs}.bn1"


def agw(network: NonLocalNet) -> Renamed:
    """Names the layers of AGW and CAJ."""
    yield from agw_stems()
    for stage in range(1, 5):
        non_local = 0
        for place, layer in enumerate(network.backbone[f"stage{stage}"].children()):
            ours = f"stage{stage}.{place}"
            theirs = f"NL_{stage}.{non_local}"
            if isinstance(layer, NonLocal):
                yield f"{ours}.project", f"{theirs}.theta", f"{theirs}.phi", f"{theirs}.g.0"
                yield f"{ours}.expand", f"{theirs}.W.0"
                yield f"{ours}.norm", f"{theirs}.W.1"
                non_local += 1
            else:
                yield ours, f"base_resnet.base.layer{stage}.{place - non_local}"


def deen(network: ExpansionNet) -> Renamed:
    """Names the layers of DEEN."""
    yield from agw_stems()
    for stage in range(1, network.stages + 1):
        yield f"stage{stage}", f"base_resnet.base.layer{stage}"
        for ours, theirs in ATTENTION.items():
            yield f"fuse{stage}.channel.{ours}", f"MFA{stage}.CNL.{theirs}"
            yield f"fuse{stage}.position.{ours}", f"MFA{stage}.PNL.{theirs}"
    for branch in range(2):
        yield f"expand.branches.{branch}.expand", f"DEE.FC{branch + 1}"
        yield from ((f"expand.branches.{branch}.dilated.{n}", f"DEE.FC{branch + 1}{n + 1}") for n in range(3))


def dns(_network: GatedNet) -> Renamed:
    """Names the layers of DNS."""
    for ours, theirs in (("visible", "visible"), ("infrared", "thermal")):
        for place, name in zip(("0.0", "0.1", "1", "2"), STREAM, strict=True):
            yield f"{ours}.{place}", f"{theirs}.{theirs}.{name}"
    for stage in (3, 4):
        yield f"stage{stage}", f"base.base.layer{stage}"
        for ours, theirs in (("squeeze", "channel_attention"), ("rows", "conv_h"), ("columns", "conv_w")):
            yield f"gate{stage}.{ours}", f"base.HSS{stage}.{theirs}"
    yield "second", "CSS"


def pmt(network: TransformerNet) -> Renamed:
    """Names the weights of PMT."""
    return ((name, f"base.{name}") for name in network.backbone.state_dict())


# With the layers that the authors' files hold but never use.
LAYOUTS: dict[str, tuple[Callable[..., Renamed], str]] = {
    "agw": (agw, AGW_UNUSED),
    "caj": (agw, AGW_UNUSED),
    "deen": (deen, rf"{AGW_UNUSED}|base_resnet\.base\.layer4"),
    "dns": (dns, r"base\.base\.layer[12]"),
    "pmt": (pmt, r"base\.(fc|head)"),
}
HEADS = {
    "network.neck": ["bottleneck"],
    "network.classify": ["classifier"],
    "losses.of_distillation.classifiers": ["DD.visible_classifier.weight", "DD.infrared_classifier.weight"],
    "losses.of_distillation.shadows": ["DD.visible_classifier_.weight", "DD.infrared_classifier_.weight"],
}


def released_names(method: str, model: nn.Module) -> dict[str, list[str]]:
    """Returns, for each key of a preset's `model`, the authors' keys whose tensors are stacked in it."""
    layers = HEADS | {f"network.backbone.{ours}": list(theirs) for ours, *theirs in LAYOUTS[method][0](model.network)}
    names = {}
    for key in model.state_dict():
        layer = next(layer for layer in layers if f"{key}.".startswith(f"{layer}."))
        names[key] = [theirs + key.removeprefix(layer) for theirs in layers[layer]]
    return names


def is_unused(method: str, key: str) -> bool:
    """Says whether the authors' network holds this weight without using it."""
    return re.match(rf"({LAYOUTS[method][1]})\.", key) is not None
