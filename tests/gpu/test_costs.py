"""What a step costs, and what the plan and the doctor say of it."""

import json

import pytest
import torch

import reidkit as rk
from reidkit.workbench import doctor
from reidkit.workbench.cli import main
from reidkit.workbench.hardware.meter import Meter
from reidkit.workbench.jobs import estimates
from reidkit.workbench.jobs.matching import jobs_of

CPU = torch.device("cpu")


def repeated(features, times=1.0):
    return sum(features.embedding.mean() for _ in range(int(times)))


def test_the_meter_counts_work_and_the_bytes_held_at_once():
    with Meter() as meter:
        kept = torch.ones(1000)
        for _ in range(3):
            kept.view(10, 100).mul(2).add_(1)
    assert (meter.operations, meter.peak_bytes, meter.bytes) == (7, 8000, 4000)


def test_estimates_follow_what_changes_the_cost_and_nothing_else(lpgat, cminfonet):
    def kinds(*experiments):
        jobs = jobs_of(dict(enumerate(experiments))).values()
        return {json.dumps(estimates.kind_of_step(row[0])) for row in jobs}

    assert len(kinds(lpgat, lpgat.vary(seed=1, epochs=7, tau=0.1, beta=1, rate=0.1, c3l_weight=0.1))) == 1
    others = [
        *(lpgat.vary(**{n: v}) for n, v in {"width": 64, "stripes": 3, "shared_from": 2, "absolute": True}.items()),
        *(lpgat.vary(**{n: 2}) for n in ("images_per_person", "visible_views")),
        lpgat.vary(precision="float32"),
        *(lpgat.with_loss("own", repeated, times=times) for times in (1.0, 100.0)),
        *(lpgat.with_module("own", torch.nn.ReLU, after=stage) for stage in ("stem", "stage4")),
        lpgat.without("graph"),
        lpgat.with_optimiser(torch.optim.AdamW),
        cminfonet,
        cminfonet.without("ib"),
    ]
    assert len(kinds(lpgat, *others)) == 1 + len(others)


def test_the_plan_times_the_step_alone(lpgat, monkeypatch):
    now, noise, step = [0.0], estimates.noise_images, rk.training.loop.Trainer.step

    def later(seconds, value):
        now[0] += seconds
        return value

    monkeypatch.setattr("reidkit.workbench.hardware.meter.time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr(estimates, "noise_images", lambda *a: lambda rows: (later(100, x) for x in noise(*a)(rows)))
    monkeypatch.setattr("reidkit.training.loop.Trainer.step", lambda *a: later(2, step(*a)))
    assert estimates.estimate(lpgat, CPU)["step_seconds"] == 2
    monkeypatch.setattr(estimates, "MOST_CPU_PIXELS", 0)
    assert estimates.estimate(lpgat, CPU)["step_seconds"] == 2 * 64 / 4


@pytest.mark.parametrize("settings", [{}, {"backbone": "resnet18", "people_per_batch": 3}], ids=["tiny", "Winograd"])
def test_peak_memory_from_part_of_a_batch_is_near_that_of_the_whole(settings, agw, outputs):
    large = agw.vary(image_size=(192, 96), precision="float32", **settings)
    whole = estimates.measure(large, CPU)["peak_bytes"]
    assert estimates.estimate(large, CPU)["peak_bytes"] == pytest.approx(whole, rel=0.05)
    assert rk.plan(large)["peak GB"][0] == pytest.approx(whole / 1e9, rel=0.1) and whole > 64 * 192 * 96 * 3 * 4


def test_the_doctor_reports_every_preset_and_says_that_this_is_a_cpu(outputs, monkeypatch, capsys):
    report = doctor.examine("smoke")
    assert [row["preset"] for row in report["presets"]] == rk.presets.__all__ and not report["problems"]
    assert all(row["images/s"] > 0 and row["peak GB"] > 0 for row in report["presets"])
    assert all(folder["locks"] for folder in report["folders"]) and not list(outputs.iterdir())
    monkeypatch.setattr(doctor, "examine", lambda: report)
    main(["doctor", "--json"])
    assert json.loads(capsys.readouterr().out) == report
    report["problems"].append("A made-up one.")
    with pytest.raises(SystemExit, match="1"):
        main(["doctor"])
    assert "No GPU is in use" in (text := capsys.readouterr().out) and "Problem: A made-up one." in text


def test_the_doctor_names_a_folder_that_cannot_be_used(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert "Could not write" in doctor.examine_folder("cache", tmp_path / "file/cache")["problem"]
    monkeypatch.setitem(doctor.NEEDED_GB, "cache", 10**9)
    assert "REIDKIT_CACHE" in doctor.examine_folder("cache", tmp_path)["problem"]


def test_the_doctor_advises_only_among_modes_that_it_compared(monkeypatch):
    results = {"none": {"images/s": 100}, "graph": {"images/s": 200}, "compile+graph": {"note": "no compiler"}}
    monkeypatch.setattr(doctor, "in_own_process", lambda _, mode, scale: results[mode])
    assert doctor.fastest(doctor.examine_modes("smoke", 0)) == "graph"
    results["graph"] = {"note": "not ready in the time left"}
    assert doctor.fastest(doctor.examine_modes("smoke", 0)) is None
    assert doctor.try_mode("none", "smoke")["images/s"] > 0


@pytest.mark.slow
def test_a_mode_is_tried_in_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr(doctor, "gpu_environments", lambda _: [{"CUDA_VISIBLE_DEVICES": "-1"}])
    assert "no CUDA device" in doctor.in_own_process(600, "graph", "smoke")["note"]
    assert doctor.in_own_process(0, "none", "smoke") == {"note": "not ready in the time left"}
