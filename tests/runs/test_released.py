"""Runs that the released versions stored open whole, give their old scores and stay current."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import reidkit as rk
from reidkit.workbench.jobs.job import Job

ROWS = """
def gap(features):
    return features.embedding.mean(0).square().sum() + rk.losses.identity(features)

data = rk.load_data("sysu", scale="smoke")
lpgat, cminfonet, agw = (preset(data, "smoke") for preset in (rk.presets.lpgat, rk.presets.cminfonet, rk.presets.agw))
rows = {
    "lpgat": lpgat,
    "cminfonet": cminfonet,
    "gat": lpgat.without("graph").with_loss("gat", rk.losses.SingleGraph, weight=0.4).vary(tau=0.1),
    "own": cminfonet.with_loss("gap", gap),
    "agw": agw,
}
halted = cminfonet.vary(seed=1)
"""
TRAIN = """
rk.evaluate(rk.train(rows), "all-single").to_csv("scores.csv")
from reidkit.running.progress import Progress
Progress.update = lambda _, job, steps: job.kind == "run" and steps == 3 and os._exit(0)
rk.train(halted)
"""


def run_release(commit, script, folder):
    """Runs a script on the package as it was at that commit, with its outputs under `folder`."""
    archive = subprocess.run(["git", "archive", commit, "reidkit"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks commit {commit}")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    (folder / "train.py").write_text(f"import os\nimport torch\nimport reidkit as rk\n{script}")
    environment = {
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "REIDKIT_OUTPUTS": str(folder / "outputs"),
        "REIDKIT_CACHE": str(folder / "cache"),
    }
    subprocess.run([sys.executable, "train.py"], cwd=folder, env=os.environ | environment, check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The code has changed")
def test_runs_of_the_first_release_keep_their_keys_scores_and_checkpoints(tmp_path, cell, outputs, monkeypatch):
    run_release("8e76e9f", ROWS + TRAIN, tmp_path)
    old, made = pd.read_csv(tmp_path / "scores.csv"), cell(ROWS)
    plan = rk.plan(made["rows"]).query("kind == 'run'")
    assert plan.state.tolist() == ["done"] * 4 + ["missing"] and plan.run.tolist()[:4] == old.run.tolist()[:4]
    as_released = made["agw"].vary(agw_arithmetic=False, pooling="clamped", agw_details=False)
    assert rk.plan(as_released).run.tolist() == old.run.tolist()[4:]

    scores = rk.evaluate([rk.open_run(key) for key in old.run], "all-single", data=made["data"])
    pd.testing.assert_frame_equal(scores[["R1", "mAP", "mINP"]], old[["R1", "mAP", "mINP"]], atol=0.05)
    assert scores.changes.map(json.loads).tolist() == [
        *(made["rows"][label].changes for label in ("lpgat", "cminfonet", "gat", "own")),
        {"pooling": "clamped", "agw_details": False, "agw_arithmetic": False},
    ]
    assert not scores.other_code.any() and len(rk.open_run(old.run[0]).epochs) == 2

    (resumed,) = rk.train(made["halted"])["cminfonet"]
    assert resumed.record["resumed_at"] == [1] and resumed.record["experiment"] == scores.experiment[1]
    if not torch.cuda.is_available():
        monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "afresh"))
        (unbroken,) = rk.train(made["halted"])["cminfonet"]
        torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)


SECOND_ROWS = """
import dataclasses, enum
from reidkit.losses.distances import pairwise_distances

@dataclasses.dataclass
class Knobs:
    margin: float = 0.3

class Power(enum.Enum):
    SQUARE = 2

def gap(features):
    nearness = (Knobs().margin - pairwise_distances(features.embedding)).relu().pow(Power.SQUARE.value)
    return nearness.mean() + rk.losses.identity(features)

class Attention(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.block = rk.models.NonLocal(channels)

    def forward(self, maps):
        return self.block(maps) * rk.models.gem(maps).sigmoid()[..., None, None]

class Doubled(rk.models.NonLocalNet):
    def forward(self, visible, infrared):
        features = super().forward(visible, infrared)
        return dataclasses.replace(features, logits=2 * features.logits)

def brighter(images, labels, modality):
    return rk.augmentations.normalised(rk.augmentations.pixels(images) * 1.1)

data = rk.load_data("sysu", scale="smoke")
agw = rk.presets.agw(data, "smoke")
rows = {
    "lpgat": rk.presets.lpgat(data, "smoke"),
    "cminfonet": rk.presets.cminfonet(data, "smoke"),
    "agw": agw,
    "function": agw.with_loss("gap", gap).with_augmentation("brighter", brighter),
    "module": agw.with_module("attention", Attention, after="stage3"),
    "subclass": agw.with_network(Doubled),
}
tuned = lambda runs: {"tuned": agw.vary(weights=runs["agw"][0], epochs=1)}
halted = rows["function"].vary(seed=1)
"""
SECOND_TRAIN = """
runs = rk.train(rows)
rk.evaluate(runs | rk.train(tuned(runs))).to_csv("scores.csv")
rk.train(halted, progress=lambda *_: None, on_epoch=lambda epoch: epoch["epoch"] == 1 and os._exit(0))
"""
# What the fingerprint sees of Python 3.13, on any version. With it, commit 8e2ad6c gives the keys that it gives there.
AS_ON_PYTHON_3_13 = """
import collections, dataclasses, enum

def add_replace(cls, method):
    cls.__replace__ = method
    return cls

exec("def _replace(self, /, **changes): return replace(self, **changes)", vars(dataclasses))
process, namedtuple = dataclasses._process_class, collections.namedtuple
dataclasses._process_class = lambda *a: add_replace(process(*a), dataclasses._replace)
collections.namedtuple = lambda *a, **k: add_replace(cls := namedtuple(*a, **k), cls._replace)
"""
STATIC_IN_ENUM = "Power._generate_next_value_ = staticmethod(Power._generate_next_value_)\n"


@pytest.mark.slow
@pytest.mark.parametrize("python", ["this", "3.13"])
def test_runs_of_the_second_release_stay_current_and_their_scores_open(python, tmp_path, cell, outputs):
    script = SECOND_ROWS + SECOND_TRAIN
    if python == "3.13" and sys.version_info < (3, 13):
        script = AS_ON_PYTHON_3_13 + SECOND_ROWS + STATIC_IN_ENUM + SECOND_TRAIN
    run_release("8e2ad6c", script, tmp_path)
    old, made = pd.read_csv(tmp_path / "scores.csv"), cell(SECOND_ROWS)
    columns = ["label", "protocol", "run", "experiment", "R1", "mAP", "mINP"]
    for by_key in (rk.runs.stored_rows(*old.label.unique()), list(old.run.unique())):
        pd.testing.assert_frame_equal(rk.evaluate(by_key)[columns], old[columns], rtol=1e-12, check_dtype=False)

    todays_key = Job.of(made["rows"]["lpgat"], outputs).key
    assert (todays_key == old.run[0]) == (python == "this") or sys.version_info >= (3, 12)
    assert rk.list_runs().state.value_counts().to_dict() == {"done": 8, "resumable": 1}
    runs = rk.train(made["rows"], on_epoch=pytest.fail)
    runs |= rk.train(made["tuned"](runs), on_epoch=pytest.fail)
    for folder in outputs.glob("runs/*/features"):
        shutil.rmtree(folder)
        shutil.rmtree(folder.with_name("scores"))
    pd.testing.assert_frame_equal(rk.evaluate(runs)[columns], old[columns], atol=0.05, check_dtype=False)

    (resumed,) = rk.train(made["halted"])["agw"]
    assert resumed.record["resumed_at"] == [1] and len(resumed.history) == resumed.record["steps"]
    assert resumed.record["experiment"] == runs["function"][0].record["experiment"]


@pytest.mark.parametrize(
    ("method", "released_features"),
    [("lpgat", [-0.07441, -0.02417, 0.04356, -0.06435]), ("cminfonet", [-0.0337, -0.2389, 0.164, -0.1915])],
)
def test_runs_of_format_1_open_whole(method, released_features, smoke_sysu, outputs):
    """The files in format1/ are as that format wrote them, and never change. Only the weights' values are made up.

    The expected values are the first four of the first test image's features, as the release computed them.
    """
    stored = Path(__file__).parent / "format1" / method
    record, shapes = (json.loads((stored / name).read_text()) for name in ("run.json", "shapes.json"))
    folder = shutil.copytree(stored, outputs / "runs" / record["key"])
    random = torch.Generator().manual_seed(0)
    weights = {
        name: (torch.rand(shape, generator=random) - 0.5 * ("var" not in name)) / 4 for name, shape in shapes.items()
    }
    save_file(weights, folder / "weights.safetensors")
    run = rk.open_run(record["key"])
    assert rk.list_runs().state.tolist() == ["done"] and len(run.history) == record["steps"]
    assert run.weights().keys() == shapes.keys() and record.items() <= run.record.items()
    assert rk.embed(run, smoke_sysu.test)[0, :4] == pytest.approx(released_features, rel=1e-2)
    (folder / "history.csv").write_text("step\n1\n")
    assert rk.list_runs().state.tolist() == ["damaged"]
