"""A finished run's network, built again and shown to give the features that it gave when it was trained."""

import json
import re
import warnings
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from reidkit import models
from reidkit.errors import ReidkitError, reason
from reidkit.experiment import NETWORK, Insertion, Part
from reidkit.experiment.experiment import checked_module
from reidkit.experiment.part import MODULE, Role
from reidkit.experiment.variant import plain
from reidkit.training.network import build_network, place_network
from reidkit.workbench.hardware.device import clean_state, default_device
from reidkit.workbench.identity.behaviour import CPU, differences, embedding_witness
from reidkit.workbench.identity.key import code_of, loop_code
from reidkit.workbench.runs.formats import preset

if TYPE_CHECKING:
    from reidkit.workbench.runs.run import Run


def network_parts(run: "Run") -> tuple[Part, Mapping[str, Insertion]]:
    if run.experiment is not None:
        return run.experiment.network, run.experiment.modules

    def part(piece: str, stored: Mapping[str, Any], role: Role, home: str) -> Part:
        library = models if home.startswith("reidkit.models.") else nn if home.startswith("torch.nn.") else None
        if (maker := run.own_classes.get(piece, getattr(library, stored["name"], None))) is None:
            raise ReidkitError(
                f"Run {run.key} has a {'network' if role is NETWORK else 'module'} of your own, and no code is run "
                f"from a run folder. Define it again, and pass it: rk.open_run(key, {piece}={stored['name']})."
            )
        maker, given = (maker.func, maker.keywords) if isinstance(maker, partial) else (maker, {})
        if isinstance(checked_module(maker), nn.Module):
            return Part.of(maker, role, {})
        defaults, options = Part(maker, role).defaults, {}
        for name, value in stored["options"].items():
            if name in given or (name in defaults and plain(defaults[name]) == value):
                continue
            if re.search(r'"<\w+>"', json.dumps(value)):
                raise ReidkitError(
                    f"The option {name} of run {run.key} was {value}, which its record cannot hold. Give it again: "
                    f"rk.open_run(key, {piece}=functools.partial({stored['name']}, {name}=...))."
                )
            options[name] = tuple(value) if isinstance(value, list) and isinstance(defaults.get(name), tuple) else value
        return Part.of(maker, role, options | given)

    settings, homes = run.record["settings"], run.record.get("module_homes", {})
    modules = {
        m["piece"]: Insertion(part(m["piece"], m, MODULE, homes[m["piece"]]), m["after"])
        for m in settings.get("modules", [])
    }
    return part("network", settings["network"], NETWORK, run.record["network_module"]), modules


def may_have_changed(run: "Run") -> bool:
    """True for a run without a witness whose network or preprocessing no longer reads as it did."""
    if run.record["embedding_witness"]:
        return False
    now = {"network": code_of(network_parts(run)[0]), "loop": loop_code(preset("agw", "smoke"))}
    return not all(code.digest.startswith(run.record["code"][name]) for name, code in now.items())


def with_weights(
    network: Part, modules: Mapping[str, Insertion], record: Mapping[str, Any], weights: Mapping[str, torch.Tensor]
) -> nn.Module:
    """On the CPU, in eval mode. Every weight must be given."""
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
    """The trained network, which takes normalised `(visible, infrared)`, in eval mode on `device` or the default."""
    parts, weights, witness = network_parts(run), run.weights("network."), run.record["embedding_witness"]
    advice = (
        " If an option was a function or another object, pass it again: rk.open_run(key, network=functools.partial("
        "MyNetwork, option=...)), and likewise for a module."
    ) * (run.experiment is None and bool(run.own_classes))
    try:
        network = with_weights(*parts, run.record, weights)
        differs = witness and not run.other_code and differences(witness, embedding_witness(network, run.image_size))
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
    return network.to(device or default_device())
