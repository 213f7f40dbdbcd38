"""A finished run's network, built again and shown to give the features that it gave when it was trained."""

import json
import re
import warnings
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import nn

from reidkit import models
from reidkit.errors import ReidkitError, reason
from reidkit.experiment import NETWORK, Insertion, Part
from reidkit.experiment.experiment import checked_module
from reidkit.experiment.part import MODULE, Role
from reidkit.experiment.variant import plain
from reidkit.training.network import build_network, place_network
from reidkit.training.randomness import CPU
from reidkit.workbench.hardware.device import clean_state, default_device
from reidkit.workbench.identity.behaviour import differences, embedding_witness
from reidkit.workbench.identity.key import code_of, loop_code

from .formats import Record, preset
from .leaks import mark_origin

if TYPE_CHECKING:
    from .run import Run

PASS_OPTIONS_AGAIN = (
    " If an option was a function or another object, pass it again: "
    "rk.open_run(key, network=functools.partial(MyNetwork, option=...)), and likewise for a module."
)


def network_parts(run: "Run") -> tuple[Part, Mapping[str, Insertion]]:
    """Returns a run's network and its inserted modules, from its experiment or else from its record."""
    if run.experiment is not None:
        return run.experiment.network, run.experiment.modules
    settings = run.record["settings"]
    modules = {}
    for stored in settings.get("modules", []):
        name = stored["piece"]
        module = recorded_part(run, name, stored, MODULE, run.record["module_homes"][name])
        modules[name] = Insertion(module, stored["after"])
    return recorded_part(run, "network", settings["network"], NETWORK, run.record["network_module"]), modules


def recorded_part(run: "Run", component: str, stored: Record, role: Role, home: str) -> Part:
    """Makes a network or module from its recorded options, and a class of the package, of torch or of the user."""
    maker = run.own_classes.get(component)
    if maker is None and home.startswith(("reidkit.models.", "torch.nn.")):
        maker = getattr(models if home.startswith("reidkit.") else nn, stored["name"], None)
    if maker is None:
        raise ReidkitError(
            f"Run {run.key} has a {'network' if role is NETWORK else 'module'} of your own, and no code is run "
            f"from a run folder. Define it again, and pass it: rk.open_run(key, {component}={stored['name']})."
        )
    options = {}
    if isinstance(maker, partial):
        options.update(maker.keywords)
        maker = maker.func
    if isinstance(checked_module(maker), nn.Module):
        return Part.of(maker, role, {})
    defaults = Part(maker, role).defaults
    for name, value in stored["options"].items():
        if name in options or (name in defaults and plain(defaults[name]) == value):
            continue
        if re.search(r'"<\w+>"', json.dumps(value)):  # how a record writes an object
            raise ReidkitError(
                f"The option {name} of run {run.key} was {value}, which its record cannot hold. Give it again: "
                f"rk.open_run(key, {component}=functools.partial({stored['name']}, {name}=...))."
            )
        options[name] = tuple(value) if isinstance(value, list) and isinstance(defaults.get(name), tuple) else value
    return Part.of(maker, role, options)


def may_have_changed(run: "Run") -> bool:
    """Tells whether a run of format 1, which has no behaviour check, had another network or preprocessing."""
    if run.record["embedding_witness"]:
        return False
    now = {"network": code_of(network_parts(run)[0]), "loop": loop_code(preset("agw", "smoke"))}
    return not all(code.digest.startswith(run.record["code"][name]) for name, code in now.items())


def with_weights(
    network: Part, modules: Mapping[str, Insertion], record: Record, weights: Mapping[str, torch.Tensor]
) -> nn.Module:
    """Builds a network with these weights, which must be all of them, on the CPU and in eval mode."""
    size = tuple(record["settings"]["recipe"]["image_size"])
    with clean_state(CPU):
        built = build_network(network, modules, len(record["training_people"]), size)
        try:
            built.load_state_dict(weights)
        except RuntimeError as error:
            found = " ".join(str(error).split())
            raise ReidkitError(f"The weights of run {record['key']} do not fit its network: {found:.400}") from error
        return place_network(built, size, CPU).eval()


def load_network(run: "Run", device: torch.device | str | None = None) -> nn.Module:
    """Builds a run's trained network, and checks that it gives the features that it gave after training.

    Args:
        run: A finished run.
        device: Where to put the network. By default it goes to the GPU, if there is one.

    Returns:
        The network in eval mode. It takes normalised batches `(visible, infrared)`, and returns `rk.Features`.
    """
    parts = network_parts(run)
    weights = run.weights("network.")
    witness = None if run.other_code else run.record["embedding_witness"]
    advice = PASS_OPTIONS_AGAIN if run.own_classes else ""
    try:
        network = with_weights(*parts, run.record, weights)
        differs = differences(witness, embedding_witness(network, run.image_size)) if witness else []
    except Exception as error:
        if not advice:
            raise
        raise ReidkitError(f"Cannot build run {run.key} from those classes. {reason(error)}{advice}") from error
    if differs:
        raise ReidkitError(
            f"Run {run.key} no longer gives the features that it gave when it was trained: its network's code or the "
            f"preprocessing has changed. Undo that change, or remove the run and train it again.{advice}"
        )
    if may_have_changed(run) and not run.other_code:
        warnings.warn(
            f"The code has changed since run {run.key} was trained, so its features may differ.", stacklevel=2
        )
    mark_origin(network, run.lineage, run.training_pictures)
    return network.to(device or default_device())
