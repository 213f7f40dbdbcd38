import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import reidkit as rk


class Gain(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(channels, 1, 1) + 0.5)

    def forward(self, maps):
        return maps * self.gain


class Small(nn.Module):
    def __init__(self, people, width=8, bias=False, deeper=False):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, width, 16, 16, bias=bias), nn.BatchNorm2d(width))
        self.classify = nn.Linear(width, people)
        self.more = nn.Linear(width, width) if deeper else nn.Identity()

    def forward(self, visible, infrared):
        pooled = self.more(self.body(torch.cat([visible, infrared])).mean((2, 3)))
        return rk.Features(pooled, self.classify(pooled), pooled=pooled)


def small(data):
    return rk.presets.agw(data, "smoke").with_network(Small).vary(splits=[1])


def carried(parent, child):
    """The names of the child's weights that are not its parent's."""
    theirs = parent.weights("network.")
    return {name for name, v in child.weights("network.").items() if not (name in theirs and v.equal(theirs[name]))}


@pytest.fixture(scope="module")
def regdb():
    return rk.load_data("regdb", scale="smoke")


def test_all_is_inherited_but_the_classifier_and_an_added_module(lpgat, regdb, train_one):
    parent = train_one(lpgat)
    same_people = train_one(lpgat.vary(weights=parent, epochs=0))
    assert carried(parent, same_people) == {"classify", "classify_bias"} == set(same_people.record["started_afresh"])
    np.testing.assert_array_equal(*(rk.embed(run, regdb.test) for run in (parent, same_people)))
    other = rk.presets.lpgat(regdb, "smoke").with_module("gain", Gain, after="stage2")
    child = train_one(other.vary(weights=parent, epochs=0, splits=[1]))
    gains = {f"backbone.{stream}.2.then_gain.module.gain" for stream in ("visible", "infrared")}
    assert carried(parent, child) == {"classify", "classify_bias", *gains}
    rk.remove_run(parent.key)
    scores = rk.evaluate(rk.open_run(child.key))
    assert set(scores.parent) == {parent.key} and "weights=lpgat on generated-sysu" in scores.switches[0]


def test_the_parent_is_in_the_key_and_its_seeds_are_repeats(smoke_sysu, regdb, train_one, key_of):
    parents = [train_one(small(smoke_sysu).vary(**change)) for change in ({}, {"seed": 1}, {"rate": 0.05})]
    starts = [*parents, parents[0].weights_without("body.1")]
    assert len({key_of(small(regdb)), *(key_of(small(regdb).vary(weights=start)) for start in starts)}) == 5
    assert key_of(small(regdb).vary(weights=rk.open_run(parents[0].key))) == key_of(
        small(regdb).vary(weights=parents[:1])
    )
    children = [train_one(small(regdb).vary(weights=parent, seed=seed)) for seed, parent in enumerate(parents)]
    assert rk.summarise(rk.evaluate({"Tuned": children}, "visible-to-infrared")).runs.tolist() == [2, 1]
    with pytest.raises(rk.ReidkitError, match="one run"):
        small(regdb).vary(weights=parents)


def test_no_weight_is_dropped_unasked(smoke_sysu, train_one):
    plain = small(smoke_sysu).vary(epochs=0, seed=1)
    parent = train_one(small(smoke_sysu).with_module("gain", Gain, after="body"))
    with_gain = plain.with_module("gain", Gain, after="body")
    for fault, experiment in {
        r"no place.*weights_without\('gain'\)": plain,
        "another shape": with_gain.vary(width=4),
        "lacking.*body.0.bias": with_gain.vary(bias=True),
    }.items():
        with pytest.raises(rk.ReidkitError, match=fault):
            train_one(experiment.vary(weights=parent))
    with pytest.raises(rk.ReidkitError, match="Did you mean 'gain'"):
        train_one(plain.vary(weights=parent.weights_without("gian")))
    with pytest.warns(UserWarning, match="no weights for more, so they start afresh"):
        child = train_one(plain.vary(weights=parent.weights_without("gain"), deeper=True))
    assert carried(parent, child) == {"classify.weight", "classify.bias", "more.weight", "more.bias"}


def test_an_instances_classifier_starts_afresh_too(smoke_sysu, train_one):
    experiment = small(smoke_sysu).with_network(Small(len(smoke_sysu.train.people)))
    parent = train_one(experiment)
    assert carried(parent, train_one(experiment.vary(weights=parent, epochs=0))) == {"classify.weight", "classify.bias"}


def test_a_parent_that_changed_while_its_child_waited_is_refused(smoke_sysu, train_one):
    parent, other = (train_one(small(smoke_sysu).vary(seed=seed)) for seed in (0, 1))
    child = small(smoke_sysu).vary(weights=parent)
    shutil.copy(other.files.weights, parent.files.weights)
    with pytest.raises(rk.ReidkitError, match="changed or damaged"):
        train_one(child)


@pytest.mark.slow
def test_gates_are_kept_or_searched_again_from_the_parent_and_in_workers(cminfonet, regdb, train_one):
    parent, tuned = train_one(cminfonet), rk.presets.cminfonet(regdb, "smoke").vary(splits=[1])
    kept, afresh = (
        train_one(tuned.vary(weights=parent), workers=1),
        train_one(tuned.vary(weights=parent.weights_without("gates"))),
    )
    gates = {f"gates.logits.{stage}" for stage in range(4)}
    assert (
        kept.record["search"] is None and not gates & carried(parent, kept) and "neck.weight" in carried(parent, kept)
    )
    assert kept.record["started_afresh"] == ["classify.weight"] and len(rk.evaluate(rk.open_run(kept.key))) == 2
    search = rk.open_run(afresh.record["search"])
    assert search.record["ancestors"][0]["key"] == parent.key and not gates & carried(search, afresh)
    assert gates <= carried(parent, afresh)
    with pytest.raises(rk.ReidkitError, match="saliency search"):
        tuned.vary(weights=search)


def test_no_ancestors_people_or_pictures_are_scored(smoke_sysu, regdb, train_one):
    grandparent = train_one(small(regdb))
    parent = train_one(small(smoke_sysu).vary(weights=grandparent))
    child = train_one(small(smoke_sysu.held_out()).vary(weights=rk.open_run(parent.key)))
    renamed = replace(regdb.with_split(2), population="other people")
    refusals = {
        f"from run {parent.key}, which trained on .* test people": smoke_sysu.held_out(),
        f"from run {grandparent.key}, which trained on .* test people": regdb.with_split(2),
        "or one that it started from, trained on .* test images": renamed,
    }
    rk.remove_run(grandparent.key)
    for message, data in refusals.items():
        with pytest.raises(rk.ReidkitError, match=message):
            rk.evaluate(rk.open_run(child.key, Small), data=data)
    assert len(rk.evaluate(child, data=regdb)) == 2
    with pytest.raises(rk.ReidkitError, match="no stored scores"):
        rk.evaluate(rk.open_run(child.key))
    with pytest.raises(rk.ReidkitError, match="test people"):
        train_one(child.experiment.vary(seed=1), monitor_every=1)
