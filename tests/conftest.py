import os
import runpy
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
import torch
from hypothesis import settings
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.pylabtools import select_figure_formats
from traitlets.config import Config

import reidkit as rk
from reidkit.presets.gate_search import trainer_class
from reidkit.workbench.hardware.device import PixelSource
from reidkit.workbench.jobs.matching import jobs_of

# Tests demand equal bits, which only a CPU gives. tests/gpu/test_cuda.py hands the GPU to a process of its own.
if "REIDKIT_TEST_CUDA" not in os.environ:
    os.environ.setdefault("REIDKIT_TEST_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test sees the user's settings, outputs or cache."""
    folder = tmp_path_factory.mktemp("private")
    (folder / "reidkit.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REIDKIT_CONFIG", str(folder / "reidkit.toml"))
        patch.setenv("REIDKIT_CACHE", str(folder / "cache"))
        patch.setenv("REIDKIT_OUTPUTS", str(folder / "outputs"))
        patch.setenv("MPLBACKEND", "agg")
        yield


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    """An empty outputs folder for one test."""
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(tmp_path / "outputs"))
    return tmp_path / "outputs"


@contextmanager
def shell_of_its_own():
    """IPython with an empty namespace, in this process. Unlike a kernel, it need not import torch again."""
    with pytest.MonkeyPatch.context() as patch, matplotlib.rc_context():
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        shell.display_formatter.active_types = shell.display_formatter.format_types
        select_figure_formats(shell, "png")
        try:
            yield shell
        finally:
            shell.reset()
            InteractiveShell.clear_instance()


@pytest.fixture
def new_shell():
    return shell_of_its_own


@pytest.fixture
def without_estimates(monkeypatch):
    """The plan times no trial steps."""
    costs = {"step_seconds": 1, "weight_bytes": 1, "feature_bytes": 1}
    monkeypatch.setattr("reidkit.workbench.jobs.estimates.costs", lambda _: costs)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("REIDKIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("REIDKIT_REFERENCE_DATA does not name the folder of real lists, photographs and official scores")
    return Path(folder)


@pytest.fixture(scope="session")
def recipe(reference_data):
    """Makes the weights and images from which the five baselines' reference numbers were computed."""
    return SimpleNamespace(**runpy.run_path(reference_data / "methods" / "recipe.py"))


@pytest.fixture(scope="session")
def smoke_sysu(private_folders):
    return rk.load_data("sysu", scale="smoke")


@pytest.fixture
def lpgat(smoke_sysu):
    return rk.presets.lpgat(smoke_sysu, "smoke")


@pytest.fixture
def cminfonet(smoke_sysu):
    return rk.presets.cminfonet(smoke_sysu, "smoke")


@pytest.fixture
def agw(smoke_sysu):
    return rk.presets.agw(smoke_sysu, "smoke")


@pytest.fixture
def train_one(outputs):
    """Trains one experiment into the test's own outputs folder, without a bar."""
    return lambda experiment, **options: rk.train({"it": experiment}, progress=lambda *_: None, **options)["it"][0]


@pytest.fixture
def key_of():
    return lambda experiment: jobs_of({"it": experiment})["it"][0].key


@pytest.fixture
def trainer_of():
    def build(experiment, precision=torch.float32, device="cpu"):
        device = torch.device(device)
        pixels = PixelSource(rk.data.pixels(experiment.data.train, experiment.recipe.image_size), device)
        return trainer_class(experiment)(experiment, pixels, device, precision)

    return build


@pytest.fixture
def imitated_graphs(monkeypatch):
    """Without a GPU, a replay runs the captured function again, on the same input tensors and without seeding."""

    def capture(work, _pool=None):
        def replay():
            with monkeypatch.context() as patch:
                patch.setattr("reidkit.training.loop.seed_draws", lambda *_: None)
                work()

        work()
        return replay

    monkeypatch.setattr("reidkit.workbench.speed.cuda.capture", capture)
    monkeypatch.setattr("reidkit.workbench.speed.cuda.on_side_stream", nullcontext)
    monkeypatch.setattr("reidkit.workbench.speed.cuda.new_pool", lambda: "a pool")
    monkeypatch.setattr("reidkit.workbench.speed.cuda.on_two_streams", rk.models.StripeNet.own_stages)
