import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.metrics import rank_queries, unit_rows


@pytest.mark.parametrize(("by_identity", "first"), [(False, 3), (True, 2)])
def test_an_example_worked_on_paper(by_identity, first):
    [outcomes] = rank_queries(np.array([[5, 4, 3, 2, 1]]), np.array(["A"]), np.array([*"BBACA"]), None, by_identity)
    assert np.concatenate(outcomes) == pytest.approx([first, 11 / 30, 2 / 5])
    percent = outcomes.percentages()
    assert (percent["R1"], percent["R3"], percent["mINP"]) == (0, 100, 40)
    assert percent["cmc"] == [0] * (first - 1) + [100] * (21 - first)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 25), st.sampled_from([0, 1, 1000]), st.booleans())
def test_every_trial_equals_the_slow_loop(slow_scores, seed, queries, width, levels, by_identity):
    generator = np.random.default_rng(seed)
    similarity = generator.integers(-levels, levels + 1, (queries, width)) / 8
    similarity *= generator.choice([-1, 1], similarity.shape)  # zeros of both signs
    query_person, gallery_person = generator.integers(0, 5, queries), generator.integers(0, 5, width)
    removed, in_trial = generator.random((queries, width)) < 0.2, generator.random((width, 3)) < 0.7
    untouched = similarity.copy()

    trials = rank_queries(similarity, query_person, gallery_person, removed, by_identity, in_trial)

    for outcomes, drawn in zip(trials, in_trial.T, strict=True):
        absent = removed | ~drawn
        expected = slow_scores(similarity, query_person, gallery_person, absent.item, by_identity)
        np.testing.assert_allclose(np.column_stack(outcomes), expected)
    np.testing.assert_array_equal(similarity, untouched)


def test_the_smallest_float32_step_decides_a_rank():
    for value in np.float32([-0.7, 0, 0.7]):
        similarity = np.array([[value, np.nextafter(value, np.float32(1))]] * 2)
        [outcomes] = rank_queries(similarity, np.array([0, 1]), np.array([0, 1]))
        assert outcomes.first_rank.tolist() == [2, 1]


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_unit_rows_of_any_magnitude(scale):
    rows = unit_rows(scale * np.array([[3.0, 4.0], [0.0, -2.0]]), np.array([1, 0]))
    np.testing.assert_allclose(rows, [[0, -1], [0.6, 0.8]], rtol=1e-6)
