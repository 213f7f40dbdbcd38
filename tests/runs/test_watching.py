"""A run can be followed while it trains, and following it changes nothing."""

import io
import sys

import pandas as pd
import pytest
import torch

import reidkit as rk


def test_each_epoch_is_heard_and_can_be_opened_at_once(cminfonet, outputs, capsys):
    heard, seen = [], []

    def listen(epoch):
        heard.append(epoch)
        run, listed = rk.open_run(epoch["run"]), rk.list_runs().set_index("run")
        seen.append((len(run.history), len(run.epochs), run.state, listed.state[run.key]))
        with pytest.raises(rk.ReidkitError, match="not finished"):
            run.weights()

    (run,) = rk.train({"Mine": cminfonet}, on_epoch=listen)["Mine"]
    assert [(e["label"], e["epoch"]) for e in heard] == [("Mine (search)", 0), ("Mine", 0), ("Mine", 1)]
    assert seen[1:] == [(2, 1, "training", "training"), (4, 2, "training", "training")]
    means = run.history.groupby("epoch").mean().drop(columns="step")
    pd.testing.assert_frame_equal(pd.DataFrame(heard[1:]).set_index("epoch")[means.columns], means, rtol=1e-5)
    assert f"left, Mine, epoch 2/2: ib {heard[-1]['ib']:.3g}, identity" in capsys.readouterr().err


def test_the_bar_keeps_off_stderr_in_a_kernel(agw, outputs, capsys, monkeypatch):
    kernels_stderr = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", kernels_stderr)
    rk.train(agw)
    assert "1 of 1 done" in capsys.readouterr().out and not kernels_stderr.getvalue()


def test_stopping_says_how_to_resume_and_each_epoch_is_logged_once(agw, train_one):
    def stop_after_two(epoch):
        if epoch["epoch"] == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        train_one(agw.vary(epochs=4), on_epoch=stop_after_two)
    (line,) = stop.value._render_traceback_()
    assert "Run the same cell or command again" in line and stop.value.__context__ is None
    assert rk.list_runs()[["state", "steps_done", "method"]].values.tolist() == [["resumable", 4, "agw"]]
    heard = []
    run = train_one(agw.vary(epochs=4), on_epoch=heard.append)
    assert [epoch["epoch"] for epoch in heard] == [2, 3] and run.epochs.epoch.tolist() == [0, 1, 2, 3]


def test_monitoring_changes_neither_key_nor_weights(agw, train_one, outputs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    experiment = agw.with_module("drop", torch.nn.Dropout, after="stage2").vary(epochs=4)
    watched = train_one(experiment, monitor_every=2)
    assert watched.epochs.monitor_mAP.notna().tolist() == [False, True, False, True]
    assert watched.epochs.monitor_mAP[3] == pytest.approx(rk.evaluate(watched, "all-single").mAP[0], abs=0.01)
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unwatched"))
    unwatched = train_one(experiment)
    assert watched.key == unwatched.key and "monitor_mAP" not in unwatched.epochs
    torch.testing.assert_close(watched.weights(), unwatched.weights(), rtol=0, atol=0)


def test_tensorboard_files_hold_each_epoch(agw, outputs):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    (run,) = rk.train({"../a b": agw}, tensorboard=True)["../a b"]
    scalars = events.EventAccumulator(str(outputs / "tensorboard" / f"___a_b-{run.key}")).Reload().Scalars("identity")
    assert [scalar.value for scalar in scalars] == pytest.approx(run.epochs.identity.tolist(), rel=1e-5)


def test_gradient_shares_follow_the_weights_and_change_nothing(agw, train_one, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    twice = agw.without("wrt").with_loss("again", rk.losses.identity, weight=3).vary(precision="float32")
    logged = train_one(twice.vary(log_gradients=True))
    assert logged.epochs[["gradient_identity", "gradient_again"]].values.ravel() == pytest.approx(
        [0.25, 0.75] * 2, abs=1e-4
    )
    torch.testing.assert_close(logged.weights(), train_one(twice).weights(), rtol=0, atol=0)


def test_a_saturated_search_is_flagged_before_each_run_that_uses_it(cminfonet, train_one, capsys):
    def printed_by_the_first_epoch(experiment):
        printed = []
        train_one(experiment, on_epoch=lambda e: e["label"] == "it" and printed.append(capsys.readouterr().err))
        return printed[0]

    assert "saturated" not in printed_by_the_first_epoch(cminfonet)
    assert "saturated" in printed_by_the_first_epoch(cminfonet.vary(gate_rate=5))
    assert "saturated" in printed_by_the_first_epoch(cminfonet.vary(gate_rate=5).without("ib"))
