import threading

import psutil
import pytest
import torch

import reidkit as rk
from reidkit.workbench.jobs.fit import TrainingOptions
from reidkit.workbench.jobs.matching import jobs_of
from reidkit.workbench.jobs.workers import PackedJob, gpu_environments

CELL = """
import dataclasses, os, time

@dataclasses.dataclass
class Pace:
    seconds: float = 0.05

class Slow(torch.nn.Module):
    def forward(self, features):
        time.sleep(Pace().seconds)
        return features.embedding.mean()

def broken(features):
    return features.embedding.mean() / 0
"""


@pytest.mark.slow
def test_two_workers_make_a_table_although_one_is_killed_and_a_run_fails(cell, cminfonet, outputs, wait_until):
    mine = cell(CELL)
    slow = cminfonet.with_loss("slow", mine["Slow"]).vary(epochs=20)
    good = rk.repeat({"slow": slow, "plain": cminfonet}, [0, 1])
    victim = jobs_of(good)["slow"][0].folder

    def kill_its_worker():
        wait_until(victim.checkpoint.exists)
        for child in psutil.Process().children():
            if any(file.path == victim.lock().lock_file for file in child.open_files()):
                child.kill()

    killer = threading.Thread(target=kill_its_worker, daemon=True)
    killer.start()
    with pytest.raises(rk.ReidkitError, match=r"1 of 7 runs failed.*\nbroken .*'broken'.* not finite"):
        rk.train({"broken": cminfonet.with_loss("broken", mine["broken"])} | good, workers=2)
    killer.join()
    assert set(rk.plan(good).state) == {"done"} and len(victim.read_record()["resumed_at"]) == 1
    assert set(rk.summarise(rk.evaluate(rk.train(good), "all-single")).label) == {"slow", "plain"}


def test_a_queued_run_whose_code_has_changed_is_not_stored_under_the_old_key(lpgat, outputs, monkeypatch):
    packed = PackedJob.of(jobs_of(lpgat)["lpgat"][0], TrainingOptions())
    monkeypatch.setattr("reidkit.training.augmentation.UNCHANGED", 5)
    with pytest.raises(rk.ReidkitError, match="changed after this run was queued"):
        packed()
    assert not rk.runs.stored_runs()


@pytest.mark.parametrize(
    ("inherited", "gpus", "expected"),
    [
        (None, "0,2", ["0", "2"]),
        ("4, 5,7", [2, 0], ["7", "4"]),
        ("GPU-a,GPU-b,GPU-c", 1, ["GPU-b"]),
        ("4,5,7", "0,0,1,1", ["4", "4", "5", "5"]),
    ],
)
def test_gpu_numbers_count_within_the_inherited_ones(inherited, gpus, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", inherited) if inherited else monkeypatch.delenv(
        "CUDA_VISIBLE_DEVICES", False
    )
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in gpu_environments(gpus)] == expected


@pytest.mark.parametrize("gpus", ["0,3", "all", "", [-1]])
def test_gpus_that_are_not_there_are_refused(gpus, lpgat, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    with pytest.raises(rk.ReidkitError, match="Expected GPU numbers"):
        rk.train(lpgat, gpus=gpus)
