"""How fast the scorer is, how it scales and how much memory it takes.

    python benchmarks/scoring.py [SYSU_FEATURES.npz]

Times are CPU seconds on one thread, the best of three, so that other work on the machine hardly moves them.
"""

import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from reidkit.workbench.data.readers import parse_paths
from reidkit.workbench.scoring.protocols import build_protocol
from reidkit.workbench.scoring.scores import read_features, score

SYSU_PEOPLE_BY_CAMERA = {1: 56, 2: 56, 3: 93, 4: 94, 5: 95, 6: 96}
LARGE_WIDTH = 512


def made_up_features(dataset: str, paths: list[str], width: int) -> np.ndarray:
    """A random centre for each person, plus noise."""
    person = parse_paths(dataset, paths).person
    generator = np.random.default_rng(0)
    centres = generator.standard_normal((person.max() + 1, width), np.float32)
    return centres[person] + width**0.25 / 2 * generator.standard_normal((len(paths), width), np.float32)


def sysu_shaped() -> tuple[np.ndarray, list[str]]:
    paths = [
        f"cam{camera}/{person:04}/{number:04}.jpg"
        for camera, people in SYSU_PEOPLE_BY_CAMERA.items()
        for person in range(1, people + 1)
        for number in range(1, 21)
    ]
    return made_up_features("sysu", paths, 16), paths


def market_shaped(queries: int, gallery: int, width: int) -> tuple[np.ndarray, list[str]]:
    paths = [
        f"{folder}/{row % 1000 + 1:04}_c{row // 1000 % 6 + 1}s1_{row:06}_00.jpg"
        for folder, count in (("query", queries), ("bounding_box_test", gallery))
        for row in range(count)
    ]
    return made_up_features("market", paths, width), paths


def seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def against_argsorts(features: np.ndarray, paths: list[str]) -> list[tuple[str, float, str]]:
    """All of `score`, from reading the paths on, against only sorting each trial's ready-made distances."""
    protocol = build_protocol("sysu", parse_paths("sysu", paths), "all-multi")
    distances = (-features[protocol.queries] @ features[gallery].T for gallery in protocol.galleries)
    sorting = sum(seconds(distance.argsort) for distance in distances)
    scoring = seconds(lambda: score(features, paths, "sysu", "all-multi"))
    return [
        ("SYSU-MM01 all-multi, ten trials: scoring", scoring, "s"),
        ("SYSU-MM01 all-multi, ten trials: bare argsorts", sorting, "s"),
        ("SYSU-MM01 all-multi, ten trials: scoring / argsorts", scoring / sorting, "ratio"),
    ]


def scaling() -> list[tuple[str, float, str]]:
    small, large = market_shaped(2000, 8000, 16), market_shaped(2000, 80_000, 16)
    ratio = seconds(lambda: score(*large, "market")) / seconds(lambda: score(*small, "market"))
    return [("Scoring time, gallery of 80,000 / gallery of 8,000", ratio, "ratio")]


def peak_memory() -> list[tuple[str, float, str]]:
    features, paths = market_shaped(10_000, 80_000, LARGE_WIDTH)
    tracemalloc.start()
    score(features, paths, "market")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    name = f"Scoring 10,000 × 80,000, {LARGE_WIDTH} values an image: peak allocation, features included"
    return [(name, (peak + features.nbytes) / 1e9, "GB")]


def measure(features_npz: Path | None = None) -> list[dict]:
    """Rows of measure, value and unit. Without a file of SYSU-MM01 features, made-up ones of that shape are used."""
    features, paths = read_features(features_npz) if features_npz else sysu_shaped()
    with threadpool_limits(1):
        rows = [*against_argsorts(features, list(paths)), *scaling(), *peak_memory()]
    return [{"measure": name, "value": value, "unit": unit} for name, value, unit in rows]


if __name__ == "__main__":
    for row in measure(Path(sys.argv[1]) if sys.argv[1:] else None):
        print("{value:8.3f} {unit:6} {measure}".format(**row))
