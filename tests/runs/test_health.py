import gc

import pandas as pd
import pytest
import torch

import reidkit as rk
from reidkit.workbench.jobs.health import ended_collapsed


class Exploding(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("left", torch.tensor(3.0))

    def forward(self, features):
        self.left -= 1
        return features.embedding.mean() / self.left.clone()


def bad_gradient(features):
    return (0 * features.embedding).sqrt().sum()


class Constant(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.point = torch.nn.Parameter(torch.ones(8))

    def forward(self, visible, infrared):
        return rk.Features(self.point.expand(len(visible) + len(infrared), -1))


def test_a_non_finite_loss_stops_the_run_names_the_term_and_keeps_the_checkpoint(lpgat, outputs):
    rows = {"bad": lpgat.with_loss("exploding", Exploding), "good": lpgat}
    with pytest.raises(rk.ReidkitError, match=r"1 of 2 runs failed(.|\n)*bad .*'exploding' is not finite at step 3"):
        rk.train(rows)
    plan = rk.plan(rows)
    assert plan.state.tolist() == ["resumable", "done"] and "exploding" in plan.note[0]
    saved = torch.load(next(outputs.glob("runs/*/resume.pt")), weights_only=True)["state"]["model"]
    assert all(tensor.isfinite().all() for tensor in saved.values())


def test_a_non_finite_gradient_in_the_last_step_never_becomes_a_run(lpgat, train_one):
    with pytest.raises(rk.ReidkitError, match="gradient made the weights non-finite"):
        train_one(lpgat.with_loss("bad", bad_gradient).vary(epochs=1, steps_per_epoch=1))


def test_collapse_is_flagged_and_scores_no_better_than_chance(agw, train_one):
    healthy, collapsed = train_one(agw), train_one(agw.without("identity").with_network(Constant))
    scores = rk.evaluate([healthy, collapsed], "all-single")
    assert scores.collapsed.tolist() == [False, True] and scores.R1[1] <= 100 / 6
    assert list(healthy.history) == ["step", "epoch", "rate", "identity", "wrt", "spread", "separation", "accuracy"]


def test_running_out_of_memory_is_explained(lpgat, train_one, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.Tensor, "backward", lambda *_, **__: full())
    with pytest.raises(rk.ReidkitError, match=r"ran out of memory.*not made smaller"):
        train_one(lpgat)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "STEP = 0\ndef mine(f):\n    global STEP\n    STEP += 1\n    return STEP * f.embedding.mean()",
            "outside itself",
        ),
        (
            "import io\nclass mine(torch.nn.Module):\n    def forward(self, f):\n"
            "        self.queue = io.StringIO('seen')\n        return f.embedding.mean()",
            "of_mine.queue changes in training",
        ),
    ],
)
def test_state_that_a_run_cannot_save_is_refused(source, message, cell, lpgat, train_one):
    with pytest.raises(rk.ReidkitError, match=message):
        train_one(lpgat.with_loss("mine", cell(source)["mine"]))
    assert "done" not in rk.list_runs().state.tolist()


def test_a_failed_run_lets_go_of_its_trainer(lpgat, train_one):
    with pytest.raises(rk.ReidkitError) as failure:
        train_one(lpgat.with_loss("exploding", Exploding))
    gc.collect()
    assert failure.value.__cause__ and not any(type(thing) is Exploding for thing in gc.get_objects())


def test_collapse_is_announced_once_in_the_epoch_that_shows_it(agw, train_one, capsys):
    heard = []
    train_one(agw.without("identity").with_network(Constant), on_epoch=heard.append)
    printed = capsys.readouterr().err
    assert [epoch["collapsed"] for epoch in heard] == [True, True]
    assert printed.count("the features have collapsed") == 1 and "it, epoch 1/2" in printed


def test_a_real_collapse_stays_flagged_unless_the_spread_comes_back():
    """The first step and the epochs' means of CMInfoNet's demo on ward-ir, at rate 0.1 with four people a batch."""
    spread = [17.83, 9.57, 3.12, 2.02, 1.55, 1.45, 1.57, 1.88, 1.84, 1.96, 1.96]
    separation = [1.05, 1.13, 1.16, 1.16, 1.15, 1.18, 1.26, 1.27, 1.42, 1.48, 1.56]
    history = pd.DataFrame({"epoch": [0, *range(10)], "spread": spread, "separation": separation})
    assert ended_collapsed(history)
    assert ended_collapsed(history.assign(spread=[*spread[:-1], 4]))
    assert not ended_collapsed(history.assign(spread=[*spread[:-1], 9]))
    assert not ended_collapsed(history.assign(separation=1.5))


def test_a_transformer_whose_features_only_shrink_is_not_flagged():
    """The first step and the epochs' means of PMT's demo without `grey`, which scores 52 mAP on generated people."""
    spread = [63.9, 57.06, 40.54, 17.28, 12.79, 11.49, 11.03, 11.24, 11.1]
    separation = [1.01, 1.06, 1.12, 1.13, 1.17, 1.19, 1.2, 1.2, 1.2]
    assert not ended_collapsed(pd.DataFrame({"epoch": [0, *range(8)], "spread": spread, "separation": separation}))
