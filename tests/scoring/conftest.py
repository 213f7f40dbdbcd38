import numpy as np
import pytest

from reidkit.workbench.data.readers import parse_paths


@pytest.fixture(scope="session")
def slow_scores():
    """The definitions, one query at a time. `removed(query, column)` takes an image out of a ranking."""

    def scores(similarity, query_person, gallery_person, removed, by_identity):
        outcomes = []
        for query, person in enumerate(query_person):
            kept = [column for column in range(len(gallery_person)) if not removed(query, column)]
            kept.sort(key=lambda column: (-similarity[query][column], gallery_person[column] == person))
            people = [gallery_person[column] for column in kept]
            ranks = [rank for rank, other in enumerate(people, start=1) if other == person]
            if ranks:
                first = len(set(people[: ranks[0]])) if by_identity else ranks[0]
                precision = np.mean([i / rank for i, rank in enumerate(ranks, start=1)])
                outcomes.append((first, precision, len(ranks) / ranks[-1]))
        return np.array(outcomes).reshape(-1, 3)

    return scores


@pytest.fixture(scope="session")
def small_set():
    """name -> made-up (features, paths) for eight test people, named as that set names them."""
    people, shots = range(2, 18, 2), range(1, 4)
    every = [(person, shot) for person in people for shot in shots]
    boxes = [("query", 1), ("bounding_box_test", 1), ("bounding_box_test", 2)]
    bodies = ("occluded_body_images", "whole_body_images")
    ward = [f"{p:04}{c:04}{n:04}.png" for p, n in every for c in (1, 2, 3)]
    names = {
        "sysu": [f"cam{c}/{p:04}/{n:04}.jpg" for c in range(1, 7) for p in people for n in range(1, 13) if p != 2 * c],
        "regdb": [f"{m}/{p}/male_back_{m[0].lower()}_{n:05}_{p}.bmp" for p, n in every for m in ("Visible", "Thermal")],
        "llcm": [
            f"test_{m}/cam{c}/{p:04}/{p:04}_c0{c}_s180000_f{n * 45}_{m}.jpg"
            for p, n in every
            for m in ("vis", "nir")
            for c in (1, 2)
        ],
        "market": [f"{folder}/{p:04}_c{c}s1_{n:06}_00.jpg" for p, n in every for folder, c in boxes],
        "occluded-duke": [f"{folder}/{p:04}_c{c}_f{n:07}.jpg" for p, n in every for folder, c in boxes],
        "occluded-reid": [f"{folder}/{p:03}/{p:03}_{n:02}.tif" for p, n in every for folder in bodies],
        "partial-reid": [f"{folder}/{p:03}_{n:03}.jpg" for p, n in every for folder in bodies],
        "partial-ilids": [f"{folder}/{p}.jpg" for p in people for folder in ("Probe", "Gallery")],
        "ward": ward,
        "ward-ir": ward,
    }

    def make(name):
        generator = np.random.default_rng(0)
        person = parse_paths(name, names[name]).person
        return generator.normal(size=(18, 6))[person] + generator.normal(size=(len(person), 6)), np.array(names[name])

    return make
