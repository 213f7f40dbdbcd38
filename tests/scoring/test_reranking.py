import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reidkit import ReidkitError, score
from reidkit.metrics import reranked_distances, reranking, similarity, unit_rows
from reidkit.workbench.data.readers import parse_paths
from reidkit.workbench.scoring.protocols import build_protocol


def slow_reranking(queries, gallery, k1=20, k2=6, weight=0.3):
    pool = np.concatenate([queries, gallery]).astype(float)
    distance = ((pool[:, None] - pool) ** 2).sum(axis=2)
    distance /= distance.max(axis=1, keepdims=True)
    nearest = distance.argsort(axis=1).tolist()

    def reciprocal(p, k):
        return {g for g in nearest[p][: k + 1] if p in nearest[g][: k + 1]}

    encoding = np.zeros_like(distance)
    for p in range(len(pool)):
        members = reciprocal(p, k1)
        halves = [reciprocal(q, round(k1 / 2)) for q in members]
        for g in members.union(*(half for half in halves if 3 * len(half & members) > 2 * len(half))):
            encoding[p, g] = np.exp(-distance[p, g])
        encoding[p] /= encoding[p].sum()
    encoding = [encoding[nearest[p][:k2]].mean(axis=0) for p in range(len(pool))]
    split = len(queries)
    jaccard = [
        [1 - np.minimum(p, g).sum() / np.maximum(p, g).sum() for g in encoding[split:]] for p in encoding[:split]
    ]
    return (1 - weight) * np.array(jaccard) + weight * distance[:split, split:]


def random_pool(seed, size):
    return unit_rows(np.random.default_rng(seed).normal(size=(size, 5)), np.arange(size))


@given(st.integers(0, 10**6), st.integers(3, 70), st.sampled_from([(), (6, 3, 0.5), (2, 5, 0), (9, 1, 0.1)]))
def test_equals_the_slow_loop(seed, size, options):
    queries, gallery = np.split(random_pool(seed, size), [size // 3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "PRODUCT_CELLS", 500)
        patch.setattr(similarity, "CHUNK_CELLS", 200)
        distances = np.concatenate([block for _, block in reranked_distances(queries, gallery, *options)])
    np.testing.assert_allclose(distances, slow_reranking(queries, gallery, *options), atol=1e-5)


def test_each_trial_is_reranked_with_its_own_gallery(small_set, slow_scores):
    features, paths = small_set("llcm")
    images = parse_paths("llcm", paths)
    protocol = build_protocol("llcm", images, "infrared-to-visible")
    scores = score(features, paths, "llcm", protocol.name, rerank=True)
    for trial, gallery in zip(scores["per_trial"], protocol.galleries, strict=True):
        distance = slow_reranking(unit_rows(features, protocol.queries), unit_rows(features, gallery))
        people = images.person[protocol.queries], images.person[gallery]
        expected = slow_scores(-distance, *people, protocol.removed(protocol.queries, gallery).item, True)
        assert trial["mAP"] == pytest.approx(100 * expected[:, 1].mean())
    plain = score(features, paths, "llcm", protocol.name)
    assert (scores["rerank"], plain["rerank"]) == (True, False)
    assert scores["mAP"] != plain["mAP"]


def test_memory_stays_far_below_a_dense_matrix():
    pool = random_pool(0, 8000)
    tracemalloc.start()
    rows = sum(len(block) for _, block in reranked_distances(pool[:100], pool[100:]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 100
    assert peak < 4 * len(pool) ** 2 / 3


def test_too_many_images_are_refused():
    with pytest.raises(ReidkitError, match="at most 100,000"):
        next(reranked_distances(np.ones((1, 1)), np.ones((reranking.MAX_IMAGES, 1))))
