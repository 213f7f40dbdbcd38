"""A method made of every kind of piece trains, survives kill -9, travels to workers and can be taken apart."""

import os
import signal

import psutil
import pytest
import torch

import reidkit as rk

MINE = """
import math

class Attention(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gate = torch.nn.Conv2d(channels, channels, 1)

    def forward(self, maps):
        return maps * self.gate(maps.mean((2, 3), keepdim=True)).sigmoid()

def patch_mix(images, labels, modality):
    chosen = torch.rand(len(images), 1, images.shape[2], 1, device=images.device) < 0.3
    return torch.where(chosen, images.roll(len(images) // 2, 0), images)

def gap(features):
    sign = 2 * features.modality.float() - 1
    return (sign @ features.embedding / len(sign)).square().sum()

mine = (
    rk.presets.agw(rk.load_data("sysu", scale="smoke"), "smoke")
    .with_module("attention", Attention, after="stage3")
    .with_augmentation("mix", patch_mix)
    .with_loss("gap", gap, weight=lambda progress: min(1, 4 * progress))
    .with_optimiser(torch.optim.AdamW, weight_decay=1e-4)
    .with_schedule(lambda progress: (1 + math.cos(math.pi * progress)) / 2)
    .vary(rate=3e-4, epochs=3)
)
"""
needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")


@needs_signals
def test_it_resumes_bit_for_bit(cell, start_script, train_one, outputs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    die = "rk.train(mine, on_epoch=lambda epoch: epoch['epoch'] == 1 and os.kill(os.getpid(), signal.SIGKILL))"
    assert start_script(MINE + die, CUDA_VISIBLE_DEVICES="").wait() == -signal.SIGKILL
    made = cell(MINE)
    resumed = train_one(made["mine"])
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unbroken"))
    unbroken = train_one(made["mine"])
    assert resumed.record["resumed_at"] == [2] and resumed.history.equals(unbroken.history)
    torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)
    assert unbroken.history.rate[3] == pytest.approx(1.5e-4)


@pytest.mark.slow
def test_each_piece_can_be_ablated_in_two_workers_and_is_marked(cell, outputs):
    mine, pieces, heard = cell(MINE)["mine"], ("attention", "mix", "gap", "optimiser", "schedule"), []
    runs = rk.train({"all": mine} | {name: mine.without(name) for name in pieces}, workers=2, on_epoch=heard.append)
    assert sorted((e["label"], e["epoch"]) for e in heard) == sorted((label, e) for label in runs for e in range(3))
    assert len({run.weights()["network.classify.weight"].sum().item() for (run,) in runs.values()}) == 6
    scores = rk.evaluate(runs, "all-single").set_index("label")
    for name in pieces:
        assert scores[name].isna().tolist() == [label == name for label in runs]
    assert "attention=Attention, " in scores.switches["all"] and (scores.rate == 3e-4).all()


@needs_signals
@pytest.mark.slow
def test_workers_stop_when_their_parent_is_killed(start_script, outputs, wait_until):
    parent = start_script("rk.train(lpgat.vary(epochs=5000, images_per_person=2), workers=1)")
    checkpoint = wait_until(lambda: next(outputs.glob("runs/*/resume.pt"), None))
    children = psutil.Process(parent.pid).children(recursive=True)
    assert rk.open_run(checkpoint.parent.name).state == "training"
    parent.kill()
    wait_until(lambda: rk.open_run(checkpoint.parent.name).state == "resumable", 30)
    wait_until(lambda: all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children), 30)
