"""What `rk.train` checks and prepares before its queue starts."""

import subprocess
import sys
from dataclasses import replace

import pytest

import reidkit as rk
from reidkit.workbench.jobs import dispatch
from reidkit.workbench.jobs.matching import jobs_of


@pytest.mark.parametrize("progress", [False, True])
def test_progress_shows_or_hides_the_bar(progress, agw, outputs, capsys):
    rk.train(agw.vary(epochs=0), progress=progress)
    assert ("Training" in capsys.readouterr().err) == progress


@pytest.mark.parametrize("wrong", [{"progress": "bar"}, {"on_epoch": True}, {"workers": 0}, {"workers": "two"}])
def test_a_wrong_argument_is_named(wrong, agw, outputs):
    with pytest.raises(rk.ReidkitError, match=next(iter(wrong))):
        rk.train(agw, **wrong)


def test_weights_that_cannot_be_fetched_are_tried_once_and_stop_no_other_run(agw, outputs, monkeypatch):
    attempts = []

    def unreachable(backbone):
        attempts.append(backbone)
        raise rk.ReidkitError("No answer.")

    monkeypatch.setattr(dispatch, "imagenet_file", unreachable)
    rows = rk.repeat({"pretrained": agw.vary(backbone="resnet18", weights="imagenet")}, [0, 1])
    with pytest.raises(rk.ReidkitError, match=r"2 of 3 runs failed.*\n.*No answer"):
        rk.train(rows | {"random": agw.vary(epochs=0)})
    assert attempts == ["resnet18"] and rk.list_runs().state.tolist() == ["done"]


@pytest.mark.parametrize("scale", ["short", "paper"])
def test_a_full_size_run_never_goes_to_the_cpu_beside_an_idle_gpu(scale, agw, outputs, monkeypatch):
    def refuse():
        raise rk.ReidkitError("The GPU is idle.")

    monkeypatch.setattr(dispatch, "refuse_idle_gpu", refuse)
    full_size = replace(agw, scale=scale)
    with pytest.raises(rk.ReidkitError, match="The GPU is idle"):
        dispatch.Placement().train(jobs_of(full_size)["agw"], {})


@pytest.mark.slow
def test_a_worker_ends_with_its_parent_although_its_parents_number_stays_the_same(wait_until):
    """On Windows an orphan's `os.getppid()` does not change. Here the process that is followed is no parent at all."""
    followed = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    code = f"from reidkit.workbench.jobs.workers import *; follow_parent({followed.pid}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            worker.wait(1)
        followed.communicate(b"\n")
        assert wait_until(worker.poll) == 1
