"""CMInfoNet's first stage, which learns the saliency gates. The paper gives no procedure (docs/papers.md)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reidkit.experiment import Experiment
from reidkit.training.loop import Trainer
from reidkit.training.sampling import Pools, stream


def split_for_search(pools: Pools, seed: int) -> tuple[Pools, Pools]:
    """Each person's images of each modality, split 80/20 for the weights and the gates. A lone image serves both."""
    order = stream(seed, "search split").random(1 + max(rows.max() for pool in pools for rows in pool))

    def share(rows: np.ndarray, for_gates: bool) -> np.ndarray:
        rows, cut = rows[np.argsort(order[rows])], max(1, round(len(rows) / 5))
        return rows[:cut] if for_gates or len(rows) == 1 else rows[cut:]

    weights, gates = (
        [(share(visible, side), share(infrared, side)) for visible, infrared in pools] for side in (False, True)
    )
    return weights, gates


class GateSearch(Trainer):
    """Follows each step of the weights with an Adam step of the gates, on other images and without weight decay."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pools, self.gate_pools = split_for_search(self.pools, self.recipe.seed)

    def make_optimisers(self, experiment: Experiment) -> list[torch.optim.Optimizer]:
        gates = self.network.gates.requires_grad_(False)
        for_weights = super().make_optimisers(experiment)
        adam = torch.optim.Adam(gates.requires_grad_().parameters(), experiment.gate_rate or 0)
        for gate in gates.parameters():
            moments = {"exp_avg": torch.zeros_like(gate), "exp_avg_sq": torch.zeros_like(gate)}
            adam.state[gate] = {"step": torch.zeros(()), **moments}
        return [*for_weights, adam]

    def batches(self, epoch: int) -> Iterator[Any]:
        return zip(super().batches(epoch), self.draw(self.gate_pools, "gates", epoch), strict=True)

    def step(self, batch: Any) -> Tensor:
        logs = [self.update(*pair) for pair in zip(batch, self.optimisers, strict=True)]
        return logs[0]


def trainer_class(experiment: Experiment) -> type[Trainer]:
    return Trainer if experiment.gate_rate is None else GateSearch
