"""Measurements taken after an epoch. Each leaves the trainer as it found it, and none selects anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.training.loop import Trainer
from reidkit.workbench import data
from reidkit.workbench.checkpoints import restore, state_of
from reidkit.workbench.scoring import score_protocol, trials_of
from reidkit.workbench.scoring.embedding import embed_pixels

SHUT, OPEN = 0.05, 0.95  # a gate beyond these has all but stopped learning
SATURATED_SHARE = 0.25


@contextmanager
def put_back(trainer: Trainer) -> Iterator[None]:
    before = deepcopy(state_of(trainer))
    yield
    restore(trainer, before, trainer.steps_done)


def monitoring_scores(trainer: Trainer, experiment: Experiment) -> dict[str, float]:
    """Scores on the set's first protocol."""
    test, testing = experiment.data.test, experiment.testing
    pixels = data.pixels(test, experiment.recipe.image_size)
    with put_back(trainer):
        features = embed_pixels(trainer.model.network, pixels, test.infrared, testing.flip_test)
    try:
        scores = score_protocol(features, test, trials_of(experiment.data), rank_by=testing.rank_by)
    except ReidkitError:  # features that cannot be ranked yet must not end the run
        return {}
    return {f"monitor_{name}": scores[name] for name in ("R1", "mAP")}


def gradient_shares(trainer: Trainer, epoch: int) -> dict[str, float]:
    """On the epoch's first batch: the length of each weighted loss's gradient in the network, over the sum of all."""
    weights, lengths = [weight for weight in trainer.network.parameters() if weight.requires_grad], {}
    with put_back(trainer):
        for name, value in trainer.losses(trainer.features(next(trainer.batches(epoch)))).items():
            weighted = trainer.scaler.scale(trainer.weight(name) * value)
            found = (
                torch.autograd.grad(weighted, weights, retain_graph=True, allow_unused=True) if value.grad_fn else ()
            )
            lengths[name] = torch.nn.utils.get_total_norm([part for part in found if part is not None]).item()
    return {f"gradient_{name}": length / (sum(lengths.values()) or 1) for name, length in lengths.items()}


def gate_range(trainer: Trainer) -> dict[str, Any]:
    gates = torch.cat([logits.detach().flatten() for logits in trainer.network.gates.parameters()]).sigmoid()
    stuck = ((gates < SHUT) | (gates > OPEN)).float().mean().item()
    return {"lowest_gate": gates.min().item(), "highest_gate": gates.max().item(), "saturated": stuck > SATURATED_SHARE}


def measurements(trainer: Trainer, experiment: Experiment, epoch: int, monitor_every: int | None) -> dict[str, Any]:
    if experiment.gate_rate is not None:
        return gate_range(trainer)
    monitored = monitor_every and (epoch + 1) % monitor_every == 0 and len(experiment.data.test)
    scores = monitoring_scores(trainer, experiment) if monitored else {}
    return scores | (gradient_shares(trainer, epoch) if experiment.recipe.log_gradients else {})
