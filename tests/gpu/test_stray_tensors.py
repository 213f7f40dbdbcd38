"""`check_loss` finds, on a CPU, what only a GPU would refuse."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import reidkit as rk
from reidkit.workbench.jobs.loss_check import StrayTensors

KEPT = torch.ones(4)
# on_cuda.py checks these verdicts against CUDA's.
REFUSED = {
    "eye": lambda x: x - torch.eye(4),
    "scaled eye": lambda x: x * (1 - torch.eye(4).float()),
    "arange": lambda x: F.cross_entropy(x, torch.arange(4)),
    "from numpy": lambda x: x @ torch.from_numpy(np.ones((4, 4), "f")),
    "global": lambda x: x * KEPT,
    "in a list": lambda x: torch.cat([x, torch.zeros(1, 4)]),
    "mask": lambda x: x.masked_fill(torch.eye(4, dtype=torch.bool), 0),
    "layer": lambda x: torch.nn.Linear(4, 4)(x),
    "numpy": lambda x: x * x.detach().numpy().item(0),
    "moved off": lambda x: x * x.cpu(),
    "result dropped": lambda x: ((eye := torch.eye(4)).to(x.device), x * eye)[1],
    "only a type": lambda x: x * torch.eye(4).to(x.dtype),
}
ACCEPTED = {
    "device": lambda x: x - torch.eye(4, device=x.device),
    "to": lambda x: x - torch.eye(4).to(x.device) - KEPT.to(x) - KEPT.type_as(x) - KEPT.to(device=x.device),
    "like": lambda x: x - torch.ones_like(x) - x.new_ones(4) - x.new_tensor([1.0] * 4),
    "as_tensor": lambda x: x * torch.as_tensor(KEPT, device=x.device),
    "moved layer": lambda x: torch.nn.Linear(4, 4).to(x.device)(x),
    "scalar": lambda x: x * torch.tensor(2.0),
    "index": lambda x: x[torch.randperm(4)] + x[~torch.eye(4, dtype=torch.bool)].sum(),
    "there and back": lambda x: x * torch.from_numpy(x.detach().cpu().numpy()).to(x.device) + x,
    "tuple": lambda x: x * x.max(1).values * x.T.data,
}


@pytest.mark.parametrize("name", REFUSED | ACCEPTED)
def test_a_call_is_judged_as_cuda_would(name):
    x = torch.ones(4, 4, requires_grad=True)
    with StrayTensors([x]) as strays:
        (REFUSED | ACCEPTED)[name](x)
    assert bool(strays.fault) == (name in REFUSED)


def off_diagonal(features):
    return (features.embedding @ features.embedding.T * (1 - torch.eye(len(features.labels)))).mean()


class Scaled(torch.nn.Module):
    def __init__(self, embedding_size, registered=True):
        super().__init__()
        scale = torch.linspace(0, 1, embedding_size)
        self.register_buffer("scale", scale) if registered else setattr(self, "scale", scale)

    def forward(self, features):
        return (features.embedding * self.scale).square().mean()


def test_the_loss_check_names_a_tensor_that_stays_behind(lpgat):
    with pytest.raises(rk.ReidkitError, match=r"fail on a GPU: `mul` meets a tensor of shape \(64, 64\).*device="):
        rk.check_loss(lpgat.with_loss("mine", off_diagonal), "mine")
    with pytest.raises(rk.ReidkitError, match="register_buffer"):
        rk.check_loss(lpgat.with_loss("mine", Scaled, registered=False), "mine")
    assert len(rk.check_loss(lpgat.with_loss("mine", Scaled), "mine")) == 4
