"""What a network costs at test time: parameters, arithmetic and latency."""

import time
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.training.network import build_network, place_network
from reidkit.workbench.hardware.device import clean_state, default_device
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.rebuilding import load_network
from reidkit.workbench.scoring.embedding import testing_on

Costed = Experiment | Run
_FACTS = ("method", "scale", "switches")
_WARM_UP, _TIMED = 3, 15


def costs(rows: Costed | Sequence[Costed] | Mapping[str, Costed | Sequence[Costed]]) -> pd.DataFrame:
    """A row for each label's network, from experiments (nothing is trained) or from runs. Repeats count once.

    The test parameters are those on which the embedding depends, so classifiers are not among them. Arithmetic and
    median latency are for one visible image in float32, and for its mirror image too where that is tested. GMACs are
    the multiply-adds of convolutions and matrix products, which many papers call FLOPs. GFLOPs are twice as many.
    """
    distinct: dict[tuple[str, ...], Costed] = {}
    for label, row in rows.items() if isinstance(rows, Mapping) else [(None, rows)]:
        for one in row if isinstance(row, list | tuple) and row else [row]:
            if not isinstance(one, Experiment | Run):
                raise ReidkitError(f"Expected experiments or runs, or a dict from labels to them. Found {one!r:.80}.")
            known = one.experiment or one if isinstance(one, Run) else one
            facts = [known.record[n] if isinstance(known, Run) else getattr(known, n) for n in _FACTS]
            distinct.setdefault((facts[0] if label is None else label, *facts), one)
    return pd.DataFrame(
        {"label": label}
        | _measured(one)
        | {"scale": scale, "changes": switches, "trained_on": provenance_of(one).labels[0]}
        for (label, _, scale, switches), one in distinct.items()
    )


def _measured(one: Costed) -> dict[str, Any]:
    device, passes = default_device(), 2 if one.testing.flip_test else 1
    if isinstance(one, Run):
        size, network = one.image_size, load_network(one)
    else:
        size = one.recipe.image_size
        with clean_state(device):
            network = build_network(one.network, one.modules, len(one.data.train.people), size)
            network = place_network(network, size, device).eval()
    image = torch.zeros(1, *size, 3, device=device).permute(0, 3, 1, 2)
    weights = list(network.requires_grad_().parameters())
    # The counter cannot see into fused attention, which torch uses unless gradients and the plain kernel are asked for.
    with clean_state(device), torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        with FlopCounterMode(display=False) as counter:
            network(image, image[:0])
        slopes = torch.autograd.grad(network(image, image).embedding.sum(), weights, allow_unused=True)
    return {
        "parameters (M)": sum(weight.numel() for weight in weights) / 1e6,
        "test parameters (M)": sum(slope.numel() for slope in slopes if slope is not None) / 1e6,
        "GMACs": passes * counter.get_total_flops() / 2e9,
        "GFLOPs": passes * counter.get_total_flops() / 1e9,
        "latency (ms)": 1000 * median([_seconds(network, image, passes) for _ in range(_WARM_UP + _TIMED)][_WARM_UP:]),
        "image": "×".join(map(str, size)),
        "device": torch.cuda.get_device_name(device) if image.is_cuda else f"CPU, threads: {torch.get_num_threads()}",
    }


def _seconds(network: nn.Module, image: Tensor, passes: int) -> float:
    with testing_on(image.device):
        started = time.perf_counter()
        for _ in range(passes):
            network(image, image[:0]).embedding.cpu()  # the copy waits for the device
        return time.perf_counter() - started
