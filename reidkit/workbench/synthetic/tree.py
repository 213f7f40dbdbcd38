"""A data set being written: its cast, pictures, lists and counts."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from random import Random

from reidkit.workbench.synthetic.cameras import Camera, Framing, View, photograph
from reidkit.workbench.synthetic.people import invent_person

NOBODY = -1  # the label of junk and distractors


class Tree:
    def __init__(self, name: str, root: Path, small: bool) -> None:
        self.name, self.root, self.small = name, root, small
        self.images: dict[str, Counter[int]] = {"train": Counter(), "test": Counter(), "unused": Counter()}

    def cast(self, train: int, test: int, seed: int = 1) -> dict[int, str]:
        """Person numbers from 1, each with its part. A small tree has 13 people to train on and 6 to test."""
        parts = ["train"] * (min(train, 13) if self.small else train) + ["test"] * (6 if self.small else test)
        Random(f"{self.name}/cast/{seed}").shuffle(parts)
        return dict(enumerate(parts, 1))

    def camera(self, number: int) -> Camera:
        return Camera(f"{self.name}/{number}")

    def cameras_passed(self, person: int, cameras: Iterable[int], count: int) -> list[int]:
        return sorted(Random(f"{self.name}/route/{person}").sample(list(cameras), count))

    def shoot(
        self,
        path: str,
        part: str,
        person: int,
        camera: Camera,
        framing: Framing = "whole",
        view: View | None = None,
        moment: str | None = None,
        label: int | None = None,
    ) -> str:
        """Write one picture. `moment` is its seed and `label` its identity, where not the path and the person."""
        picture = photograph(invent_person(self.name, person), camera, f"{self.name}/{moment or path}", framing, view)
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        picture.save(file, None, **({"quality": 92} if file.suffix == ".jpg" else {}))
        self.images[part][person if label is None else label] += 1
        return path

    def write(self, path: str, lines: Iterable[str], end: str = "\n") -> None:
        (self.root / path).parent.mkdir(exist_ok=True)
        (self.root / path).write_text("\n".join(lines) + end, encoding="utf-8", newline="")

    def write_labelled(self, path: str, paths_by_person: Iterable[list[str]]) -> None:
        """Lines of `path label`, with labels that restart at 0."""
        self.write(path, (f"{image} {label}" for label, images in enumerate(paths_by_person) for image in images))

    def counts(self) -> dict[str, int]:
        counts = {}
        for part in ("train", "test"):
            counts[f"{part}_people"] = len(self.images[part].keys() - {NOBODY})
            counts[f"{part}_images"] = self.images[part].total()
        return counts
