"""Exact ties count against the match, as arithmetic on whole numbers has them."""

from fractions import Fraction

import numpy as np
import pytest

from reidkit import ReidkitError, score
from reidkit.workbench.data.readers import parse_paths
from reidkit.workbench.scoring import build_protocol
from reidkit.workbench.scoring.scores import ranked_matches

PERSON = np.tile(np.repeat(np.arange(1, 16), 3), 2)
PATHS = [f"{'query' if row < 45 else 'gallery'}/{person}_{row}.jpg" for row, person in enumerate(PERSON)]
CODES = {
    "signs": np.sign,
    "bits": lambda values: 1.0 * (values > 0),
    "levels": lambda values: (values / 2).round().clip(-2, 2),
}


def real_features(width):
    generator = np.random.default_rng(width)
    return (generator.normal(size=(16, 4))[PERSON] + generator.normal(size=(90, 4))) @ generator.normal(size=(4, width))


@pytest.mark.parametrize("rank_by", ["cosine", "dot"])
@pytest.mark.parametrize("width", [7, 32, 130, 2047])
@pytest.mark.parametrize("code", CODES)
def test_codes_score_as_in_exact_arithmetic(slow_scores, code, width, rank_by):
    whole = CODES[code](real_features(width)).astype(int)
    whole[:, 0] = 1
    lengths = (whole[45:] ** 2).sum(axis=1).tolist() if rank_by == "cosine" else [1] * 45
    dots = (whole[:45] @ whole[45:].T).tolist()
    exact = [[Fraction(dot * abs(dot), length) for dot, length in zip(row, lengths, strict=True)] for row in dots]
    first, precision, _ = slow_scores(exact, PERSON[:45], PERSON[45:], lambda *_: False, False).T
    for features in (whole.astype(np.int8), whole.astype(np.float16), whole.astype(np.float32) * 0.1, whole / 3):
        scores = score(features, PATHS, "partial-reid", rank_by=rank_by)
        assert (scores["R1"], scores["mAP"]) == pytest.approx((100 * np.mean(first == 1), 100 * precision.mean()))

    images = parse_paths("partial-reid", PATHS)
    protocol = build_protocol("partial-reid", images, "standard")
    for query in range(0, 45, 5):
        rows, _ = ranked_matches(whole / 3, images, protocol, query, top=45, rank_by=rank_by)
        assert 1 + PERSON[rows].tolist().index(PERSON[query]) == first[query]


@pytest.mark.parametrize("rank_by", ["cosine", "dot"])
@pytest.mark.parametrize("queries", [1, 3, 45])
def test_a_match_never_beats_its_own_copy_under_another_name(queries, rank_by):
    for twin in range(48, 90):
        features = np.random.default_rng(twin).normal(size=(90, 333)).astype(np.float32)
        features[:45] += features[45]
        features[twin] = features[45]
        rows = [*range(queries), *range(45, 90)]
        scores = score(features[rows], [PATHS[row] for row in rows], "partial-reid", rank_by=rank_by)
        assert scores["R1"] == 0


def test_the_dot_product_heeds_length_and_the_cosine_does_not():
    features, paths = (
        np.array([[1, 0], [1, 0.1], [3, 3]]),
        ["query/1_1.jpg", "gallery/1_1.jpg", "gallery/2_1.jpg"],
    )
    by_dot = score(features, paths, "partial-reid", rank_by="dot")
    assert (by_dot["R1"], by_dot["rank_by"], score(features, paths, "partial-reid")["R1"]) == (0, "dot", 100)
    with pytest.raises(ReidkitError, match="Did you mean 'cosine'"):
        score(features, paths, "partial-reid", rank_by="cosin")
    with pytest.raises(ReidkitError, match="do not fit float32"):
        score(features * 1e30, paths, "partial-reid", rank_by="dot")
