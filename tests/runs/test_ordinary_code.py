"""PyTorch as people write it trains, and resumes to the run that it would have been."""

import pytest
import torch

import reidkit as rk

pytestmark = pytest.mark.usefixtures("unscored")

IMPORTS = "import collections, dataclasses, pathlib, random\nimport numpy as np\nfrom torch import nn\n"
MODULES = {  # the constructor's lines, and those of forward(self, f), where x is f.pooled
    "LSTM": ("self.net = nn.LSTM(width, 4)", "return self.net(x)[0].pow(2).mean()"),
    "Conv3d": ("self.net = nn.Conv3d(1, 1, 1)", "return self.net(x[None, None, None]).pow(2).mean()"),
    "read_out": ("self.read_out = nn.Linear(width, 1)", "return self.read_out(x).pow(2).mean()"),
    "lazy": ("self.net = nn.LazyLinear(2)", "return self.net(x).pow(2).mean()"),
    "attention": ("self.net = nn.TransformerEncoderLayer(width, 2, 8)", "return self.net(x[None]).mean()"),
    "spectral norm": ("self.net = nn.utils.spectral_norm(nn.Linear(width, 2))", "return self.net(x).mean()"),
    "view": ("pass", "return f.maps['last'].view(len(x), -1).mean() + f.logits.view(-1).mean()"),
    "NumPy's and Python's draws": ("pass", "return np.random.beta(2, 2) * random.random() * x.mean()"),
    "own generator": (
        "self.g = torch.Generator().manual_seed(1)",
        "return torch.rand((), generator=self.g) * x.mean()",
    ),
    "buffer left out of the weights": (
        "self.register_buffer('bank', torch.zeros(people, width), persistent=False)",
        "loss = (x - self.bank[f.labels]).pow(2).mean(); self.bank[f.labels] = x.detach(); return loss",
    ),
    "growing buffer": (
        "self.register_buffer('bank', torch.zeros(1, width))",
        "self.bank = torch.cat([self.bank, x.detach()]); return (x @ self.bank.T).mean()",
    ),
    "callable with state": ("self.ramp = Ramp()", "return self.ramp() * x.mean()"),
    "queue": ("self.q = collections.deque(maxlen=3)", "self.q.append(x.detach()); return (x * sum(self.q)).mean()"),
    "counts": (
        "self.n, self.sum = collections.defaultdict(int), np.zeros(2)",
        "self.n[int(f.labels[0])] += 1; self.sum += len(self.n); return float(self.sum[0]) * x.mean()",
    ),
    "held objects": (
        "self.act, self.path, self.knobs = lambda t: t.tanh(), pathlib.Path('a'), Knobs()",
        "return self.knobs.k * self.act(x).mean()",
    ),
}
TEMPLATE = """
@dataclasses.dataclass(slots=True)
class Knobs:
    k: float = 1.0

class Ramp:
    steps = 0

    def __call__(self):
        self.steps += 1
        return self.steps / 8

class Mine(nn.Module):
    def __init__(self, people: "Count", width, size: "Undefined" = 1):
        super().__init__()
        {}

    def forward(self, f: "Features"):
        x = f.pooled
        {}
"""


def press_stop(_):
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("case", MODULES)
def test_it_trains_and_resumes_exactly(case, cell, agw, train_one, outputs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    experiment = agw.with_loss("mine", cell(IMPORTS + TEMPLATE.format(*MODULES[case]))["Mine"])
    experiment = experiment.vary(people_per_batch=2, images_per_person=2)
    with pytest.raises(KeyboardInterrupt):
        train_one(experiment, on_epoch=press_stop)
    resumed = train_one(experiment)
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unbroken"))
    unbroken = train_one(experiment)
    assert resumed.record["resumed_at"] == [1] and resumed.history.equals(unbroken.history)
    assert not [answer for answer in unbroken.record["witness"].values() if str(answer).endswith("Error")]
    torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)


class Flattening(torch.nn.Module):
    def __init__(self, people):
        super().__init__()
        self.convolve, self.classify = torch.nn.Conv2d(3, 2, 16, 16), torch.nn.Linear(36, people)

    def forward(self, visible, infrared):
        maps = self.convolve(torch.cat([visible, infrared]))
        return rk.Features(maps.view(len(maps), -1), self.classify(maps.view(len(maps), -1)))


def test_a_network_may_flatten_its_maps_with_view(agw, train_one):
    assert len(rk.evaluate(train_one(agw.with_network(Flattening)), "all-single")) == 1


def test_a_loss_that_needs_a_missing_map_is_named(cminfonet, train_one):
    with pytest.raises(rk.ReidkitError, match="Cannot build 'ib' for this network: It reads the maps I1, O1 and last"):
        train_one(cminfonet.with_network(Flattening))


def test_the_wording_of_an_assertion_is_not_in_the_key(cell, agw, key_of):
    source = "def mine(f):\n    assert f.pooled is not None, 'a'\n    return f.pooled.mean()"
    first, second = (key_of(agw.with_loss("x", cell(text)["mine"])) for text in (source, source.replace("'a'", "'b'")))
    assert first == second
