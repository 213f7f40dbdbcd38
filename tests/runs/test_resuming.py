"""No work is lost, and no run is trained twice."""

import errno
import os
import signal
from pathlib import Path

import pytest
import torch

import reidkit as rk
from reidkit.workbench.jobs.fit import checkpoint_due

# A loss with weights, a counter of its own and random draws, on top of CMInfoNet's critics and search.
EXPERIMENT = """
class Wandering(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.centre, self.calls = torch.nn.Parameter(torch.randn(width)), 0

    def forward(self, features):
        self.calls += 1
        self.seen = [*getattr(self, "seen", []), features.embedding.detach().std()]
        error = torch.nn.functional.dropout(features.embedding) - self.centre
        return error.square().mean() / self.calls * sum(self.seen)

experiment = cminfonet.with_loss("wandering", Wandering).vary(epochs=4, decay_epochs=[1], search_epochs=2)
"""
KILLS = {
    "in mid-epoch, after the rate drop": "Progress.update = lambda _, job, n: job.kind == 'run' and n == 3 and die()",
    "in the search": "Progress.update = lambda _, job, n: n == 3 and die()",
    "during a save": """
write, saves = Path.write_bytes, []
def half_written(path, content):
    saves.extend([path] * path.name.endswith("resume.pt"))
    write(path, content[: len(content) // 2] if len(saves) == 3 else content)
    len(saves) == 3 and die()
Path.write_bytes = half_written
""",
}
IMPORTS = """
from pathlib import Path
from reidkit.workbench.jobs.progress import Progress
die = lambda: os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")
@pytest.mark.parametrize("moment", KILLS)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    moment, cell, cminfonet, start_script, train_one, outputs, monkeypatch
):
    experiment = cell(EXPERIMENT, {"__name__": "__main__", "cminfonet": cminfonet})["experiment"]
    killed = start_script(f"{IMPORTS}{EXPERIMENT}{KILLS[moment]}\nrk.train(experiment)")
    assert killed.wait() == -signal.SIGKILL
    assert "resumable" in rk.plan(experiment).state.tolist()
    resumed = train_one(experiment)  # which also needs the dead owner's lock
    assert [1] in (resumed.record["resumed_at"], rk.open_run(resumed.record["search"]).record["resumed_at"])
    assert {path.name for path in resumed.folder.iterdir() if path.is_file()} == {
        "run.json",
        "weights.safetensors",
        "history.csv",
        "source.json",
        "epochs.jsonl",
        "pictures.txt",
    }
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unbroken"))
    unbroken = train_one(experiment)
    torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)
    assert resumed.history.equals(unbroken.history)


def test_two_processes_train_each_run_once(start_script, tmp_path):
    source = f"""
        from pathlib import Path
        from reidkit.workbench.jobs import fit as fitting
        fit = fitting.fit
        fitting.fit = lambda job, *rest: (print(job.key), time.sleep(1), fit(job, *rest))
        rows = rk.repeat({{"a": lpgat, "b": cminfonet}}, [0, 1])
        Path({str(tmp_path)!r}, f"ready-{{os.getpid()}}").touch()
        while len(list(Path({str(tmp_path)!r}).glob("ready-*"))) < 2:
            time.sleep(0.01)
        assert [len(row) for row in rk.train(rows).values()] == [2, 2]
    """
    processes = [start_script(source) for _ in range(2)]
    trained = [process.communicate()[0].split() for process in processes]
    assert [process.returncode for process in processes] == [0, 0] and all(trained)
    assert sorted(trained[0] + trained[1]) == rk.list_runs().run.tolist() and len(rk.list_runs()) == 6


def test_a_full_disk_is_named_and_harms_nothing(lpgat, train_one, monkeypatch):
    finished, write, saves = train_one(lpgat), Path.write_bytes, []

    def full(path, content):
        saves.append(write(path, content[:100] if saves else content))
        if len(saves) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(rk.ReidkitError, match="No space left on device"):
        patch.setattr(Path, "write_bytes", full)
        train_one(lpgat.vary(epochs=3))
    assert not list(finished.folder.parent.glob("*/.partial-*")) and len(rk.evaluate(finished))
    assert train_one(lpgat.vary(epochs=3)).record["resumed_at"] == [1]


@pytest.fixture
def interrupted(lpgat, train_one, outputs, monkeypatch):
    """The checkpoint of a run stopped with Ctrl-C in its second epoch."""

    def press_control_c(_progress, _job, steps):
        if steps == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("reidkit.workbench.jobs.progress.Progress.update", press_control_c)
        patch.setattr("reidkit.workbench.jobs.progress.Progress.poll", lambda _: None)
        train_one(lpgat)
    return next(outputs.glob("runs/*/resume.pt"))


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-900_000] + b"\xff" * 8 + b[-899_992:], lambda b: b""]
)
def test_a_damaged_checkpoint_is_named(damage, interrupted, lpgat, train_one):
    interrupted.write_bytes(damage(interrupted.read_bytes()))
    with pytest.raises(rk.ReidkitError, match=r"resume\.pt is damaged. Delete that file"):
        train_one(lpgat)
    interrupted.unlink()
    assert train_one(lpgat).record["resumed_at"] == []


def test_a_checkpoint_runs_no_code(interrupted, lpgat, train_one, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"state": Toucher()}, interrupted)
    with pytest.raises(rk.ReidkitError, match="damaged"):
        train_one(lpgat)
    assert not (tmp_path / "touched").exists()


def test_slow_storage_gets_checkpoints_only_as_often_as_costs_a_twentieth():
    assert checkpoint_due(seconds_since_last=1, last_cost=0.2)
    assert not checkpoint_due(seconds_since_last=199, last_cost=10)
    assert checkpoint_due(seconds_since_last=200, last_cost=10)
