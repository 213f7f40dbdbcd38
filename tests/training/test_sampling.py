import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from reidkit.presets.agw import AGW_RECIPE
from reidkit.presets.gate_search import split_for_search
from reidkit.training.randomness import stream
from reidkit.training.sampling import draw_batches, epoch_length, image_pools

RECIPE = AGW_RECIPE.changed({"people_per_batch": 4})


def people(counts):
    """Shuffled labels and modalities, from each person's numbers of visible and infrared images."""
    rows = [(p, infrared) for p, pair in enumerate(counts) for infrared, n in enumerate(pair) for _ in range(n)]
    labels, infrared = np.random.default_rng(0).permutation(rows).T
    return labels, infrared == 1


COUNTS = st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=4, max_size=9)


@given(COUNTS, st.booleans(), st.integers(0, 99))
def test_slots_pair_one_person_across_modalities(counts, with_replacement, seed):
    labels, infrared = people(counts)
    recipe = RECIPE.changed({"with_replacement": with_replacement})
    for batch in draw_batches(image_pools(labels, infrared, recipe), recipe, 5, stream(seed, "test")):
        first, second = batch.reshape(2, 4, 4)
        assert not infrared[first].any() and infrared[second].all()
        assert (labels[first] == labels[second]).all() and (labels[first] == labels[first][:, :1]).all()
        assert len(set(labels[batch])) == 4
        if not with_replacement:
            assert [len(set(rows)) for rows in first] == [min(4, counts[p][0]) for p in labels[first[:, 0]]]


def test_one_modality_fills_both_branches_with_independent_draws():
    labels, infrared = people([(9, 0)] * 5)
    first, second = draw_batches(image_pools(labels, infrared, RECIPE), RECIPE, 1, stream(0, "test")).reshape(2, -1)
    assert (labels[first] == labels[second]).all() and (first != second).any()


def test_too_few_people_for_a_batch_is_an_error():
    with pytest.raises(rk.ReidkitError, match="needs 4 people, but only 3"):
        image_pools(*people([(2, 2)] * 3 + [(2, 0)]), RECIPE)


@given(COUNTS)
def test_the_search_keeps_a_fifth_of_each_pool_apart(counts):
    pools = image_pools(*people(counts), RECIPE)
    for whole, weights, gates in zip(pools, *split_for_search(pools, seed=0), strict=True):
        for rows, most, fifth in zip(whole, weights, gates, strict=True):
            assert set(most) | set(fifth) == set(rows) and len(fifth) == max(1, round(len(rows) / 5))
            assert len(rows) == 1 or not set(most) & set(fifth)


@pytest.mark.parametrize(
    ("method", "name", "steps"),
    [
        ("lpgat", "sysu", 696),
        ("lpgat", "regdb", 65),
        ("cminfonet", "sysu", 1392),
        ("cminfonet", "regdb", 129),
        ("cminfonet", "occluded-duke", 977),
        ("cminfonet", "market", 809),
    ],
)
def test_epoch_lengths_at_paper_scale(method, name, steps):
    experiment = getattr(rk.presets, method)(rk.data.outline(name), "paper")
    assert epoch_length(experiment.data.train.infrared, experiment.recipe) == steps
