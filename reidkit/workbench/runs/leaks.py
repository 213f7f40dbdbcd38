"""No model is scored on identities or images that it, or any run that it started from, has trained on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import nn

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.workbench.data import Dataset, picture_digests
from reidkit.workbench.data.copies import DIGEST_LENGTH, find_copies
from reidkit.workbench.data.facts import CUSTOM
from reidkit.workbench.identity.key import keyed_parts


class Origin(NamedTuple):
    """What some weights have learnt from."""

    lineage: list[dict]  # the facts of each run that trained them, the latest first
    pictures: set[str]  # the signatures of those runs' training images


def mark_origin(network: nn.Module, lineage: list[dict], pictures: set[str]) -> None:
    """Marks each layer of a trained network, so that an experiment built from any of them knows what it has seen."""
    for layer in network.modules():
        vars(layer)["_reidkit_origin"] = lineage, pictures


def origins(experiment: Experiment) -> Origin:
    """Returns what an experiment's first weights have learnt from: by fine-tuning, or as layers of a loaded network."""
    parent = experiment.parent
    marks = [(parent.lineage, parent.pictures)] if parent else []
    for part in keyed_parts(experiment).values():
        for value in (part.maker, *part.options.values()):
            if isinstance(value, nn.Module):
                marks += filter(None, (vars(layer).get("_reidkit_origin") for layer in value.modules()))
    found = Origin([], set())
    for lineage, pictures in marks:
        if lineage[0] not in found.lineage:
            found.lineage.extend(lineage)
            found.pictures.update(pictures)
    return found


def refuse_leaks(record: Mapping, pictures: set[str], data: Dataset) -> None:
    """Refuses a test set that the run has seen.

    `pictures` are the signatures of all that it has learnt from.
    """
    where = f"{data.label}, split {data.split}, so its score there would be inflated"
    lineage = [record, *record["ancestors"]]
    for trained in lineage:
        who = f"Run {record['key']}"
        if trained is not record:
            who += f" started from run {trained['key']}, which"
        is_its_stand_in = data.label == trained.get("stand_in") and data.split == trained["split"]
        if "stand_in" in trained and data.name == trained["data"] and not is_its_stand_in:
            raise ReidkitError(
                f"{who} was imported with a stand-in for {data.name}, so it may have seen the test people of "
                f"{data.label}, split {data.split}. Import it again with the set and split that it was trained on."
            )
        seen = np.intersect1d(data.test.person, trained["training_people"])
        if data.population == trained["population"] and len(seen):
            advice = " If these are other people of the same names, rename them in one set."
            raise ReidkitError(
                f"{who} trained on {len(seen)} of the test people of {where}. It was trained on {trained['data']}, "
                f"split {trained['split']}.{advice if data.name == CUSTOM else ''}"
            )

    # The set's own training images were compared with its test images when it was loaded.
    reviewed = {signature[:DIGEST_LENGTH] for signature in picture_digests(data.train)}
    others = [signature for signature in pictures if signature[:DIGEST_LENGTH] not in reviewed]
    copies = find_copies(picture_digests(data.test), others, data.test.person) if others else {}
    if copies:
        sources = ", after ".join(f"{trained['data']}, split {trained['split']}" for trained in lineage)
        raise ReidkitError(
            f"Run {record['key']}{', or one that it started from,' if record['ancestors'] else ''} trained on "
            f"{len(copies):,} of the test images, or near copies of them, of {where}. The first is "
            f"{data.test.paths[min(copies)]}. It was trained on {sources}."
        )
