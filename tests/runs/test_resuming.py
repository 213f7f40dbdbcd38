"""No work is lost, and no run is trained twice."""

import errno
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import reidkit as rk
from reidkit.workbench.jobs import fit
from reidkit.workbench.runs import RunFolder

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
    size = write(path, content[: len(content) // 2] if len(saves) == 3 else content)
    return die() if len(saves) == 3 else size
Path.write_bytes = half_written
""",
}
IMPORTS = """
from pathlib import Path
from reidkit.workbench.jobs.progress import Progress
die = lambda: os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_large_checkpoints_take_a_twentieth_of_the_time_at_most(lpgat, train_one, monkeypatch):
    now, saved_at, write = [0.0], [], RunFolder.write_checkpoint

    def write_for_a_second(folder, checkpoint, steps):
        now[0] += 1
        saved_at.append(steps)
        write(folder, checkpoint, steps)

    monkeypatch.setattr(fit, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(fit, "SMALL_CHECKPOINT", 0)
    monkeypatch.setattr(RunFolder, "write_checkpoint", write_for_a_second)
    experiment = lpgat.vary(epochs=8, steps_per_epoch=1, images_per_person=1)
    train_one(experiment, on_epoch=lambda _: now.__setitem__(0, now[0] + 7))
    assert saved_at == [1, 4, 7]


def stop_after_an_epoch(train_one, experiment):
    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_one(experiment, on_epoch=stop)


def test_a_run_resumes_in_the_precision_that_it_began_in(agw, train_one, monkeypatch):
    experiment = agw.vary(images_per_person=1)
    monkeypatch.setattr(fit, "choose_precision", lambda *_: torch.bfloat16)
    stop_after_an_epoch(train_one, experiment)
    monkeypatch.setattr(fit, "choose_precision", lambda *_: torch.float16)
    record = train_one(experiment).record
    assert (record["resumed_at"], record["precision"]) == ([1], "bfloat16")


class Lookahead(torch.optim.SGD):
    """Keeps a count in an attribute, and a mask that `load_state_dict` would turn into floats."""

    def __init__(self, params, lr):
        super().__init__(params, lr=lr, momentum=0.9)
        self.count = 0

    @torch.no_grad()
    def step(self):
        super().step()
        self.count += 1
        for weight in (w for group in self.param_groups for w in group["params"] if w.grad is not None):
            slow = self.state[weight].setdefault("slow", weight.clone())
            chosen = self.state[weight].setdefault("chosen", weight > 0)
            if self.count % 3 == 0:
                weight.copy_(torch.where(chosen, slow.lerp_(weight, 0.5), weight))


class Wrapper(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})
        self.inner = torch.optim.AdamW(self.param_groups, lr=lr)
        self.param_groups = self.inner.param_groups

    def step(self):
        self.inner.step()


class Opaque(torch.optim.SGD):
    def step(self):
        self.last = SimpleNamespace(count=getattr(self, "last", SimpleNamespace(count=0)).count + 1)
        super().step()


@pytest.mark.parametrize("optimiser", [Lookahead, Wrapper])
def test_an_optimiser_with_state_of_its_own_resumes_and_is_watched_exactly(
    optimiser, agw, train_one, outputs, monkeypatch
):
    experiment = agw.with_optimiser(optimiser).vary(epochs=3, decay_epochs=[2], images_per_person=1)
    stop_after_an_epoch(train_one, experiment)
    resumed = train_one(experiment, monitor_every=2)
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unbroken"))
    assert resumed.record["resumed_at"] == [1]
    torch.testing.assert_close(resumed.weights(), train_one(experiment).weights(), rtol=0, atol=0)


def test_an_optimiser_whose_state_no_checkpoint_holds_is_refused(agw, train_one):
    with pytest.raises(rk.ReidkitError, match=r"optimiser\.last changes in training"):
        train_one(agw.with_optimiser(Opaque).vary(images_per_person=1))
