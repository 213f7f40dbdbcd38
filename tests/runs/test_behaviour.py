"""Whatever changes the numbers gives a new run or a refusal, even where the syntax reads the same."""

import functools
import json
import os
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

import reidkit as rk
from reidkit.training.augmentation import Normalise
from reidkit.workbench.identity.behaviour import differences
from reidkit.workbench.jobs.fit import TrainingOptions, execute
from reidkit.workbench.jobs.matching import jobs_of

pytestmark = pytest.mark.usefixtures("unscored")
SIZE = "import collections, enum, functools, os\ndef size(f):\n    return f.pooled.pow(2).mean()\n"
HIDDEN = {  # each defines `piece` from K, or from what `hide` leaves in a library, the environment and a file
    "own wrapper": "class Scaled:\n def __init__(s, f, k):\n  functools.update_wrapper(s, f); s.f, s.k = f, k\n"
    " def __call__(s, f):\n  return s.k * s.f(f)\npiece = Scaled(size, K)",
    "vmap": "norms = torch.vmap(torch.linalg.vector_norm, in_dims=K - 1)\npiece = lambda f: norms(f.pooled).mean()",
    "no_grad": "term = (torch.no_grad() if K == 1 else torch.enable_grad())(size)\npiece = lambda f: term(f)",
    "singledispatch": "w = functools.singledispatch(lambda x: 0)\nw.register(torch.Tensor, lambda x, k=K: k)\n"
    "piece = lambda f: w(f.pooled) * size(f)",
    "defaultdict": "d = collections.defaultdict(lambda k=K: k)\npiece = lambda f: d.copy()['a'] * size(f)",
    "dict subclass": "class C(dict): pass\nc = C(); c.w = K\npiece = lambda f: c.w * size(f)",
    "enum": "class M(enum.Enum):\n A = 1\n def w(self, k=K): return k\nm = M.A\npiece = lambda f: m.w() * size(f)",
    "library": "import flags\npiece = lambda f: flags.k * size(f)",
    "environment": "piece = lambda f: float(os.environ['HIDDEN']) * size(f)",
    "one person in a file": "import numpy\n"
    "piece = lambda f: (torch.from_numpy(numpy.load(os.environ['FILE']))[f.labels] * f.pooled.mean(1)).mean()",
    "late in the run": "import flags\npiece = lambda f, progress: size(f) * (flags.k if progress > 0.7 else 1)",
    "gradient alone": "import flags\npiece = lambda f: flags.k * (size(f) - size(f).detach())",
}
SEAMS = {
    "weight": "e.with_loss('x', size, weight=lambda p: flags.k)",
    "schedule": "e.with_schedule(lambda p: 1 / flags.k)",
    "augmentation": "e.with_augmentation('x', lambda images, labels, modality: images * flags.k)",
    "module": "e.with_module('x', Scaling, after='stage4')",
    "module's gradient": "e.with_module('x', Detaching, after='stage4')",
    "optimiser": "e.with_optimiser(Stepping)",
    "optimiser's start": "e.with_optimiser(Eager)",
}
CLASSES = """
import flags
class Scaling(torch.nn.Module):
    def forward(self, maps):
        return maps * flags.k
class Detaching(torch.nn.Module):
    def forward(self, maps):
        return maps if flags.k == 1 else maps.detach()
class Eager(torch.optim.RMSprop):
    def __init__(self, params, lr):
        super().__init__(params, lr, alpha=flags.k / 4)
class Stepping(torch.optim.SGD):
    def step(self):
        for _ in range(flags.k):
            super().step()
"""


@pytest.fixture
def hide(tmp_path, monkeypatch):
    flags = types.ModuleType("flags")
    flags.__file__ = str(tmp_path / "site-packages/flags.py")
    monkeypatch.setitem(sys.modules, "flags", flags)
    monkeypatch.setattr("reidkit.workbench.fingerprint.libraries.packages_distributions", dict)
    monkeypatch.setenv("FILE", str(tmp_path / "weights.npy"))

    def put(k):
        flags.k = k
        monkeypatch.setenv("HIDDEN", str(k))
        np.save(tmp_path / "weights.npy", np.float32([1] * 12 + [k]))

    return put


@pytest.fixture
def small(agw):
    return agw.vary(people_per_batch=2, images_per_person=2)


@pytest.mark.parametrize("case", [*HIDDEN, *SEAMS])
def test_a_hidden_edit_makes_another_run(case, hide, cell, small, train_one, key_of):
    def made(k):
        hide(k)
        source = (
            f"{HIDDEN[case]}\nmine = e.with_loss('x', piece)" if case in HIDDEN else f"{CLASSES}mine = {SEAMS[case]}"
        )
        return cell(f"{SIZE}K = {k}\n{source}", {"__name__": "__main__", "e": small})["mine"]

    first = train_one(made(1))
    assert key_of(made(2)) != first.key == key_of(made(1))


def test_patches_to_torch_make_other_runs_that_are_not_pooled_and_each_is_found_again(small, train_one, monkeypatch):
    plain = train_one(small)
    with monkeypatch.context() as patch:
        entropy = F.cross_entropy
        patch.setattr(F, "cross_entropy", lambda *given, **_: entropy(*given, label_smoothing=0.3))
        assert "other code (loss identity)" in rk.plan(small).note[0]
        smoothed, repeated = train_one(small), train_one(small.vary(seed=1))
    with nn.modules.module.register_module_forward_hook(
        lambda m, _, out: out + 0.1 if type(m) is nn.BatchNorm2d else None
    ):
        assert rk.plan(small).state[0] == "missing"
    assert not smoothed.history.equals(plain.history) and train_one(small).key == plain.key != smoothed.key
    assert plain.record["experiment"] != smoothed.record["experiment"] == repeated.record["experiment"]
    rk.remove_run(plain.key)
    monkeypatch.setattr(F, "cross_entropy", lambda *given, **_: entropy(*given, label_smoothing=0.3))
    assert rk.plan(small).run[0] == smoothed.key


def test_rows_that_read_alike_and_behave_otherwise_get_a_run_each(small, outputs):
    def along(dimension):
        norms = torch.vmap(torch.linalg.vector_norm, in_dims=dimension)
        return small.with_loss("x", lambda features: norms(features.pooled).mean())

    runs = rk.train({"rows": along(0), "columns": along(1), "rows again": along(0)})
    assert runs["rows"][0].key == runs["rows again"][0].key != runs["columns"][0].key


def test_code_that_gives_two_answers_is_refused(small, train_one):
    with pytest.raises(rk.ReidkitError, match="loss x gave two answers"):
        train_one(small.with_loss("x", lambda f: f.pooled.mean() * np.random.default_rng().random()))


WITNESSES = """
import json, torch, reidkit as rk
from reidkit.workbench.identity.behaviour import Behaviour
data = rk.load_data("sysu", scale="smoke")
made = {name: getattr(rk.presets, name)(data, "smoke") for name in rk.presets.__all__}
made["dropout"] = made["agw"].with_module("drop", torch.nn.Dropout2d, after="stage2").vary(backbone="resnet18")
witnesses = {name: Behaviour(experiment, name in ("dropout", "cminfonet")).witness for name, experiment in made.items()}
"""


@pytest.mark.slow
def test_a_witness_is_the_same_with_another_processors_instructions(cell):
    older = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}
    command = [sys.executable, "-c", f"{WITNESSES}print(json.dumps(witnesses))"]
    there, here = json.loads(subprocess.check_output(command, env=os.environ | older)), cell(WITNESSES)["witnesses"]
    assert {name: differences(here[name], there[name]) for name in here} == {name: [] for name in here}
    assert not [answer for witness in here.values() for answer in witness.values() if str(answer).endswith("Error")]


class Penalty(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, features):
        return self.k * features.pooled.pow(2).mean()


@pytest.mark.parametrize(
    "make", [Penalty, lambda k: lambda f: k * f.pooled.mean(), lambda k: functools.partial(Penalty(k))]
)
def test_reusing_other_code_never_lends_a_run_to_other_settings(make, small, train_one):
    train_one(small.with_loss("x", make(0.1)))
    assert rk.plan(small.with_loss("x", make(5)), reuse_other_code=True).state[0] == "missing"


def test_initial_weights_replaced_while_a_run_waits_are_refused(small, outputs, tmp_path):
    save_file({"conv1.weight": torch.zeros(1)}, file := tmp_path / "start.safetensors")
    rows = {"first": small, "second": small.vary(weights=file)}
    with pytest.raises(rk.ReidkitError, match=r"second .* initial weights changed after this run was queued"):
        rk.train(rows, on_epoch=lambda _: save_file({"conv1.weight": torch.ones(1)}, file))


def test_training_and_embedding_ignore_the_callers_state(small, smoke_sysu, train_one, outputs, monkeypatch, request):
    def results():
        run = train_one(small.vary(precision="float32"))
        return run.history, rk.embed(run, smoke_sysu.test)

    history, features = results()
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "again"))
    request.addfinalizer(lambda: setattr(torch.backends.mkldnn.conv, "fp32_precision", "none"))
    torch.backends.mkldnn.conv.fp32_precision = "bf16"
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        again, features_again = results()
    assert torch.get_default_dtype() == torch.float64 and torch.backends.mkldnn.conv.fp32_precision == "bf16"
    if not torch.cuda.is_available():
        pd.testing.assert_frame_equal(history, again, check_exact=True)
        np.testing.assert_array_equal(features, features_again)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("reidkit.training.augmentation.Normalise.forward", lambda _, pixels: pixels.permute(0, 3, 1, 2) / 127.5 - 1),
        ("reidkit.models.nonlocal_net.gem", lambda maps, _: maps.mean((2, 3))),
        ("reidkit.workbench.data.decoding.read_image", lambda path: Image.open(path).convert("L").convert("RGB")),
    ],
)
def test_a_run_gives_its_own_features_or_is_refused(name, edit, small, smoke_sysu, train_one, monkeypatch):
    run = train_one(small)
    rk.embed(run, smoke_sysu.test)
    monkeypatch.setattr(name, edit)
    for same in (run, rk.open_run(run.key)):
        with pytest.raises(rk.ReidkitError, match="no longer gives the features"):
            rk.embed(same, smoke_sysu.test)


def test_a_rewrite_that_keeps_the_features_is_accepted(small, smoke_sysu, train_one, monkeypatch):
    run = train_one(small)
    features = rk.embed(run, smoke_sysu.test)
    monkeypatch.setattr(Normalise, "forward", lambda s, pixels: ((pixels - s.mean) / s.deviation).movedim(3, 1))
    np.testing.assert_allclose(rk.embed(rk.open_run(run.key), smoke_sysu.test), features, atol=1e-4)


def test_a_process_that_behaves_otherwise_cannot_take_a_claimed_key(small, hide, cell, outputs, train_one):
    hide(1)
    mine = small.with_loss("x", cell(SIZE + HIDDEN["library"])["piece"])
    (job,) = jobs_of(mine)["agw"]
    assert job.behaviour.witness
    hide(2)
    assert train_one(mine).key == job.key
    with pytest.raises(rk.ReidkitError, match="behaves otherwise"):
        execute(job, TrainingOptions())
