"""What a network costs at test time: parameters, arithmetic and latency."""

from collections.abc import Mapping, Sequence
from statistics import median
from timeit import repeat
from typing import Any

import pandas as pd
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.experiment.variant import in_words
from reidkit.training.network import build_network, place_network
from reidkit.workbench.hardware.device import clean_state, default_device
from reidkit.workbench.runs import Run, load_network
from reidkit.workbench.runs.rows import Row
from reidkit.workbench.scoring.embedding import testing_on

from .tables.scores import listed

Costed = Experiment | Run
_WARM_UP = 3  # passes that are not timed
_TIMED = 15


def costs(rows: Costed | Sequence[Costed] | Mapping[str, Costed | Sequence[Costed]]) -> pd.DataFrame:
    """Measures the size, arithmetic and latency of networks at test time. Nothing is trained.

    Arithmetic and median latency are for one visible image in float32, and for its mirror image too
    where that is tested.

    Args:
        rows: Experiments or runs: one, a list, or a dict from labels to either. Repeats count once.

    Returns:
        A row for each label's network. The test parameters are those on which the embedding depends, so
        classifiers are not among them. GMACs are the multiply-adds of convolutions and matrix products,
        which many papers call FLOPs. GFLOPs are twice as many.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        print(rk.report.costs({"AGW": rk.presets.agw(data, "smoke")}))
    """
    records = {}
    for label, row in rows.items() if isinstance(rows, Mapping) else [(None, rows)]:
        for one in listed(row):
            if not isinstance(one, Costed):
                raise ReidkitError(f"Expected experiments or runs, or a dict from labels to them. Found {one!r:.80}.")
            facts = one.row if isinstance(one, Run) else Row.of(one)
            name = facts.method if label is None else label
            about = {"scale": facts.scale, "changes": in_words(facts.changes), "trained_on": facts.trained_on}
            key = name, facts.method, *about.values()  # a preset's network may depend on its data, as DEEN's does
            if key not in records:
                records[key] = {"label": name, **_measured(one), **about}
    return pd.DataFrame(records.values())


def _measured(one: Costed) -> dict[str, Any]:
    """Builds one network, and returns its costs."""
    device = default_device()
    passes = 2 if one.testing.flip_test else 1
    with clean_state(device):
        if isinstance(one, Run):
            size = one.image_size
            network = load_network(one)
        else:
            size = one.recipe.image_size
            network = build_network(one.network, one.modules, len(one.data.train.people), size)
            network = place_network(network, size, device).eval()
        image = torch.zeros(1, *size, 3, device=device).permute(0, 3, 1, 2)
        weights = list(network.requires_grad_().parameters())
        # The counter cannot see into fused attention, which gradients and the plain kernel turn off.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            with FlopCounterMode(display=False) as counter:
                network(image, image[:0])
            gradients = torch.autograd.grad(network(image, image).embedding.sum(), weights, allow_unused=True)
    with testing_on(device):
        # The copy to the CPU waits for the device.
        seconds = repeat(lambda: network(image, image[:0]).embedding.cpu(), repeat=_WARM_UP + _TIMED, number=passes)
    flops = passes * counter.get_total_flops()
    return {
        "parameters (M)": sum(weight.numel() for weight in weights) / 1e6,
        "test parameters (M)": sum(gradient.numel() for gradient in gradients if gradient is not None) / 1e6,
        "GMACs": flops / 2e9,
        "GFLOPs": flops / 1e9,
        "latency (ms)": 1000 * median(seconds[_WARM_UP:]),
        "image": f"{size[0]}×{size[1]}",
        "device": torch.cuda.get_device_name(device) if image.is_cuda else f"CPU, threads: {torch.get_num_threads()}",
    }
