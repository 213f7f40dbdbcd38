"""Drivers, builds and the choice of cards, on made-up machines."""

import os
import subprocess
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
import torch

import reidkit as rk
from reidkit.workbench.hardware.cards import gpu_fault, refuse_idle_gpu
from reidkit.workbench.jobs.dispatch import Placement
from reidkit.workbench.jobs.fit import TrainingOptions
from reidkit.workbench.jobs.matching import jobs_of
from reidkit.workbench.jobs.slurm import Cluster
from reidkit.workbench.jobs.workers import PackedJob

CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    """`listing` is nvidia-smi's line. torch sees the cards only if `capabilities` are given."""

    def make(listing=None, capabilities=(), version="2.14.1+cu130", built=CU130):
        def nvidia_smi(command, **options):
            if command[0] != "nvidia-smi":
                return run(command, **options)
            if listing is None:
                raise subprocess.CalledProcessError(6, command, "No devices were found", "")
            if command[1].count(",") > listing.count(","):
                raise subprocess.CalledProcessError(2, command, listing, "")
            return SimpleNamespace(stdout=f"{listing}\n")

        run, has_cuda = subprocess.run, "cu" in version.partition("+")[2]
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setattr(subprocess, "run", nvidia_smi)
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
        monkeypatch.setattr(torch.version, "cuda", "13.0" if has_cuda else None)
        answers = {
            "is_available": lambda: bool(capabilities),
            "device_count": lambda: len(capabilities) or int(has_cuda and listing is not None),
            "current_device": lambda: 0,
            "get_device_capability": lambda index: capabilities[index],
            "get_device_name": lambda _: "card",
            "get_arch_list": lambda: built,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    return make


@pytest.fixture
def pools(monkeypatch):
    """Workers that fail each job at once, or pass it if its seed is not 0. Each notes its card and its seeds."""
    started = []

    class Pool:
        def __init__(self, *_, env, **__):
            self.card, self.seeds = env["CUDA_VISIBLE_DEVICES"], []
            started.append(self)

        def submit(self, job):
            self.seeds.append(job.experiment.recipe.seed)
            future = Future()
            future.set_exception(RuntimeError("device-side assert")) if 0 in self.seeds else future.set_result(None)
            return future

        def shutdown(self, **_):
            pass

    monkeypatch.setattr("loky.ProcessPoolExecutor", Pool)
    monkeypatch.setattr(PackedJob, "of", lambda job, _: job)
    return started


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ({"listing": "NVIDIA A100, 535.104.05, 8.0"}, "driver 535.104.05.*whl/cu126"),
        ({"listing": "Tesla K80, 470.82"}, "driver 525 or later.*whl/cu126"),
        ({"listing": "RTX 5090, 570.86, 12.0"}, "driver 580 or later.*whl/cu130"),
        ({"listing": "RTX 4070, 581.15, 8.9", "version": "2.14.1+cpu"}, "without CUDA.*whl/cu130"),
        ({"listing": "GTX 1080, 581.15, 6.1", "version": "2.14.1+cpu"}, "without CUDA.*whl/cu126"),
        ({"listing": "RTX 4070, 581.15, 8.9"}, "They fit each other"),
        ({"capabilities": [(7, 0)]}, "capability is 7.0.*whl/cu126"),
        ({"capabilities": [(6, 1)]}, "capability is 6.1.*whl/cu126"),
        ({"capabilities": [(12, 0)], "built": ["sm_70", "sm_90a"]}, "capability is 12.0.*whl/cu130"),
    ],
)
def test_an_unusable_card_is_refused_if_asked_for_or_at_paper_scale(setup, advice, machine, lpgat, outputs):
    jobs = jobs_of(lpgat)["lpgat"]
    paper = SimpleNamespace(experiment=SimpleNamespace(scale="paper"))
    machine(**setup)
    with pytest.raises(rk.ReidkitError, match=advice):
        Placement(gpus=[0]).train(jobs, {})
    with pytest.raises(rk.ReidkitError, match=f"{advice}.*CUDA_VISIBLE_DEVICES=-1"):
        Placement().train([paper], {})
    Placement(workers=1).check_hardware([paper])
    assert not rk.runs.stored_runs()


@pytest.mark.parametrize("setup", [{"listing": "NVIDIA A100, 535.104.05, 8.0"}, {"capabilities": [(7, 0)]}])
def test_a_small_run_takes_the_cpu_and_says_why(setup, machine, lpgat, train_one):
    machine(**setup)
    with pytest.warns(UserWarning, match="Using the CPU.*cu126"):
        assert "CPU" in train_one(lpgat).record["hardware"]


@pytest.mark.parametrize(
    "setup", [{}, {"capabilities": [(8, 9)]}, {"capabilities": [(12, 1)], "built": ["sm_80", "compute_90"]}]
)
def test_a_card_that_fits_or_no_card_is_no_fault(setup, machine):
    machine(**setup)
    assert gpu_fault() is None


def test_a_broken_driver_is_quoted_and_refused(machine):
    machine("Failed to initialize NVML: Driver/library version mismatch", version="2.14.1+cpu")
    with pytest.raises(rk.ReidkitError, match=r"library version mismatch.*CUDA_VISIBLE_DEVICES=-1"):
        refuse_idle_gpu()


def test_a_hidden_card_is_no_fault(machine, monkeypatch):
    machine("RTX 4070, 581.15, 8.9", version="2.14.1+cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert gpu_fault() is None


def test_a_slurm_job_that_asked_for_a_gpu_does_not_take_the_cpu(machine, lpgat, outputs, monkeypatch):
    for gpus in (0, 1):
        monkeypatch.setattr("reidkit.workbench.jobs.slurm.configured_cluster", lambda gpus=gpus: Cluster(gpus=gpus))
        manner = Placement(slurm=True).options
        assert manner == TrainingOptions(needs_gpu=bool(gpus))
    packed = PackedJob.of(jobs_of(lpgat)["lpgat"][0], manner)
    machine("NVIDIA A100, 535.104.05, 8.0")
    with pytest.raises(rk.ReidkitError, match="cu126"):
        packed()
    assert "cu126" in next(outputs.glob("runs/*/fail*")).read_text()


def test_only_the_chosen_cards_are_checked_and_used(machine, pools, lpgat, outputs):
    jobs = jobs_of(rk.repeat(lpgat, [1, 2]))["lpgat"]
    machine(capabilities=[(6, 1), (6, 1), (8, 0), (8, 0)])
    assert Placement(gpus="2,2,3,3").train(jobs, {job.key: "" for job in jobs}) == {}
    assert [(pool.card, pool.seeds) for pool in pools] == [("2", [1]), ("3", [2]), ("2", []), ("3", [])]


def test_the_command_hides_the_other_cards_before_cuda_starts(machine, monkeypatch):
    machine(capabilities=[(8, 0)] * 4)
    seen = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: not seen.append(os.environ.get("CUDA_VISIBLE_DEVICES")))
    (placement := Placement(gpus="3,3,2")).hide_other_gpus()
    assert set(seen) == {"3,2"} and [e["CUDA_VISIBLE_DEVICES"] for e in placement.environments] == ["3", "3", "2"]


def test_working_out_a_key_starts_no_card(lpgat, monkeypatch):
    started = []
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: started.append("a stream"))
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: started.append("CUDA"))
    witness = jobs_of(lpgat.with_optimiser(torch.optim.AdamW))["lpgat"][0].behaviour.witness
    assert not started and "optimiser gradient" in witness


def test_a_worker_that_failed_gets_no_other_run(machine, pools, lpgat, outputs):
    jobs = jobs_of(rk.repeat(lpgat, [0, 1, 2]))["lpgat"]
    machine(capabilities=[(8, 0)])
    assert list(Placement(gpus=0).train(jobs, {job.key: "" for job in jobs})) == [jobs[0].key]
    assert [pool.seeds for pool in pools] == [[0], [1, 2]]


def test_a_worker_takes_over_from_a_process_that_cuda_has_spoilt(machine, pools, lpgat, outputs, monkeypatch):
    def fail(*_, **__):
        monkeypatch.setattr(torch.cuda, "synchronize", fail)
        monkeypatch.setattr(torch.cuda, "empty_cache", fail)
        raise RuntimeError("device-side assert")

    jobs = jobs_of(rk.repeat(lpgat, [0, 1, 2]))["lpgat"]
    machine(capabilities=[(8, 0)])
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: None)
    monkeypatch.setattr("reidkit.workbench.jobs.dispatch.execute", fail)
    assert list(Placement().train(jobs, {job.key: "" for job in jobs})) == [jobs[0].key]
    assert [pool.seeds for pool in pools] == [[1, 2]]
