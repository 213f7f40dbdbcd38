import pytest
import torch
from torch import nn

import reidkit as rk


class Small(nn.Module):
    def __init__(self, people):
        super().__init__()
        self.patches = nn.Conv2d(3, 8, 16, 16, bias=False)
        self.attend = nn.MultiheadAttention(8, 2, bias=False, batch_first=True)
        self.classify = nn.Linear(8, people, bias=False)

    def forward(self, visible, infrared):
        tokens = self.patches(torch.cat([visible, infrared])).flatten(2).transpose(1, 2)
        embedding = self.attend(tokens, tokens, tokens, need_weights=False)[0].mean(1)
        return rk.Features(embedding, self.classify(embedding))


def test_costs_match_a_count_by_hand(agw):
    small, people, tokens = agw.with_network(Small), len(agw.data.train.people), 6 * 3
    table = rk.report.costs({"one": [small, small.vary(seed=1)], "mirrored": small.vary(flip_test=True)})
    tested = 8 * 3 * 16 * 16 + 4 * 8 * 8
    multiplications = tokens * tested + 2 * tokens * tokens * 8 + 8 * people
    assert table["test parameters (M)"].tolist() == [tested / 1e6] * 2
    assert table["parameters (M)"].tolist() == [(tested + 8 * people) / 1e6] * 2
    assert (table["GMACs"] * 1e9).tolist() == pytest.approx([multiplications, 2 * multiplications])
    assert table["GFLOPs"].tolist() == pytest.approx((2 * table["GMACs"]).tolist())


def test_one_label_has_a_row_for_each_set_since_deen_has_a_stage_fewer_on_regdb():
    row = [rk.presets.deen(rk.load_data(name, scale="smoke"), "smoke") for name in ("sysu", "regdb")]
    on_sysu, on_regdb = rk.report.costs({"DEEN": row})["test parameters (M)"]
    assert on_sysu > on_regdb


def test_a_run_costs_what_its_experiment_does(lpgat, train_one):
    run = rk.open_run(train_one(lpgat.vary(epochs=0)).key)
    planned, trained = (rk.report.costs(one).drop(columns=["latency (ms)", "changes"]) for one in (lpgat, run))
    assert planned.equals(trained)
    with pytest.raises(rk.ReidkitError, match="experiments or runs"):
        rk.report.costs({"name": "lpgat"})
