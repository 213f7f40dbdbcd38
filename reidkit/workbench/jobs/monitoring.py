"""Measurements taken after an epoch. Each leaves the trainer as it found it, and none selects anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch

from reidkit.errors import ReidkitError
from reidkit.training.loop import Trainer
from reidkit.workbench import data
from reidkit.workbench.checkpoints import restore, state_of
from reidkit.workbench.scoring import score_protocol, trials_of
from reidkit.workbench.scoring.embedding import embed_pixels

SHUT = 0.05  # a gate under this, or as near to 1, has all but stopped learning
SATURATED_SHARE = 0.25


def measurements(trainer: Trainer, epoch: int, monitor_every: int | None) -> dict[str, Any]:
    """Returns what is measured after this epoch: a search's gates, or any test scores and gradient shares."""
    if trainer.experiment.gate_rate is not None:
        return gate_range(trainer)
    found: dict[str, float] = {}
    if monitor_every and (epoch + 1) % monitor_every == 0 and len(trainer.experiment.data.test):
        found |= monitoring_scores(trainer)
    if trainer.recipe.log_gradients:
        found |= gradient_shares(trainer, epoch)
    return found


@contextmanager
def put_back(trainer: Trainer) -> Iterator[None]:
    """Undoes whatever the block does to the trainer."""
    before = deepcopy(state_of(trainer))
    yield
    restore(trainer, before, trainer.steps_done)


def monitoring_scores(trainer: Trainer) -> dict[str, float]:
    """Returns rank-1 and mAP on the set's first protocol."""
    experiment = trainer.experiment
    test = experiment.data.test
    pixels = data.pixels(test, experiment.recipe.image_size)
    with put_back(trainer):
        features = embed_pixels(trainer.network, pixels, test.infrared, experiment.testing.flip_test)
    try:
        scores = score_protocol(features, test, trials_of(experiment.data), rank_by=experiment.testing.rank_by)
    except ReidkitError:  # features that cannot be ranked yet must not end the run
        return {}
    return {f"monitor_{name}": scores[name] for name in ("R1", "mAP")}


def gradient_shares(trainer: Trainer, epoch: int) -> dict[str, float]:
    """Returns the length of each weighted loss's gradient in the network over their sum, on one batch."""
    weights = [weight for weight in trainer.network.parameters() if weight.requires_grad]
    lengths = dict.fromkeys(trainer.model.objective, 0.0)
    with put_back(trainer):
        features = trainer.features(next(trainer.batches(epoch)))
        for name, value in trainer.losses(features).items():
            if value.grad_fn:
                weighted = trainer.scaler.scale(trainer.weight(name) * value)
                found = torch.autograd.grad(weighted, weights, retain_graph=True, allow_unused=True)
                lengths[name] = torch.nn.utils.get_total_norm([part for part in found if part is not None]).item()
    total = sum(lengths.values()) or 1
    return {f"gradient_{name}": length / total for name, length in lengths.items()}


def gate_range(trainer: Trainer) -> dict[str, Any]:
    """Returns the lowest and the highest saliency gate, and whether many have saturated."""
    gates = torch.cat([logits.detach().flatten() for logits in trainer.network.gates.parameters()]).sigmoid()
    stuck = ((gates < SHUT) | (gates > 1 - SHUT)).float().mean().item()
    return {"lowest_gate": gates.min().item(), "highest_gate": gates.max().item(), "saturated": stuck > SATURATED_SHARE}
