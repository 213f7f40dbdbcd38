"""CMInfoNet's first stage, which learns the saliency gates. The paper gives no procedure (docs/papers.md)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reidkit.experiment import Experiment
from reidkit.training.loop import Trainer
from reidkit.training.randomness import stream
from reidkit.training.sampling import Pools


def split_for_search(pools: Pools, seed: int) -> tuple[Pools, Pools]:
    """Splits each identity's images of each modality: 80% train the weights, and 20% the gates."""
    order = stream(seed, "search split").random(1 + max(rows.max() for pool in pools for rows in pool))

    def split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = rows[np.argsort(order[rows])]
        cut = max(1, round(len(rows) / 5))
        return (rows[cut:], rows[:cut]) if len(rows) > 1 else (rows, rows)  # a lone image serves both

    halves = [(split(visible), split(infrared)) for visible, infrared in pools]
    for_weights = [(visible[0], infrared[0]) for visible, infrared in halves]
    for_gates = [(visible[1], infrared[1]) for visible, infrared in halves]
    return for_weights, for_gates


class GateSearch(Trainer):
    """Follows each step of the weights with an Adam step of the gates, on other images and without weight decay."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pools, self.gate_pools = split_for_search(self.pools, self.recipe.seed)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        gates = self.network.gates.requires_grad_(False)  # so that the first optimiser leaves them out
        for_weights = super().make_optimisers()
        adam = torch.optim.Adam(gates.requires_grad_().parameters(), self.experiment.gate_rate or 0)
        for gate in gates.parameters():
            moments = {"exp_avg": torch.zeros_like(gate), "exp_avg_sq": torch.zeros_like(gate)}
            adam.state[gate] = {"step": torch.zeros(()), **moments}
        return [*for_weights, adam]

    def batches(self, epoch: int) -> Iterator[Any]:
        """Yields pairs of batches: one for the weights, and one for the gates."""
        return zip(super().batches(epoch), self.draw(self.gate_pools, "gates", epoch), strict=True)

    def step(self, batch: Any) -> Tensor:
        for_weights, for_gates = batch
        log = self.update(self.augmented(for_weights), for_weights, self.optimisers[0])
        self.update(self.augmented(for_gates), for_gates, self.optimisers[1])
        return log


def trainer_class(experiment: Experiment) -> type[Trainer]:
    """Returns the trainer for an experiment, which may be a search."""
    return Trainer if experiment.gate_rate is None else GateSearch
