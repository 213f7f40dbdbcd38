"""A data set that is ready to train and score on."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from reidkit.data.images import Images, Splits
from reidkit.errors import ReidkitError

DIRECTIONS = ("visible-to-infrared", "infrared-to-visible")
STANDARD = ("standard",)
PROTOCOLS: dict[str, tuple[str, ...]] = {
    "sysu": ("all-single", "all-multi", "indoor-single", "indoor-multi"),
    "regdb": DIRECTIONS,
    "llcm": DIRECTIONS,
    "market": STANDARD,
    "occluded-duke": STANDARD,
    "occluded-reid": STANDARD,
    "partial-reid": STANDARD,
    "partial-ilids": STANDARD,
    "ward": STANDARD,
    "ward-ir": STANDARD,
}
CUSTOM = "custom"  # the name of every CSV set, and of the rules by which those and held-out people are scored


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # the set that this is, or stands in for
    label: str  # what tables and file names call it: "sysu", "generated-sysu", "sysu-held-out"
    generated: bool
    population: str  # equal for two sets exactly when their person numbers mean the same people
    all_splits: Splits = field(repr=False)
    split: int = 1
    is_held_out: bool = False

    def __repr__(self) -> str:
        split = f", split {self.split} of {len(self.splits)}" if len(self.splits) > 1 else ""
        return f"Dataset({self.label}{split}, train={self.train}, test={self.test})"

    @property
    def train(self) -> Images:
        return self.all_splits[self.split][0]

    @property
    def test(self) -> Images:
        return self.all_splits[self.split][1]

    @property
    def splits(self) -> tuple[int, ...]:
        return tuple(self.all_splits)

    @property
    def protocols(self) -> tuple[str, ...]:
        return PROTOCOLS.get(self.rules, STANDARD)

    @property
    def rules(self) -> str:
        return CUSTOM if self.is_held_out else self.name

    def with_split(self, split: int) -> Self:
        if split not in self.splits:
            raise ReidkitError(f"{self.label} has no split {split!r}. Choose from: {', '.join(map(str, self.splits))}.")
        return replace(self, split=int(split))

    def held_out(self) -> Self:
        """The set to tune on: every fifth training person becomes a test person, and the real test set goes unused."""
        if self.is_held_out:
            return self
        if len(self.train.people) < 6:
            raise ReidkitError(
                f"Holding people out needs at least 6 training people, and {self.label} has {len(self.train.people)}."
            )
        splits = {}
        for number, (train, _) in self.all_splits.items():
            held = np.isin(train.person, train.people[::5])
            splits[number] = train[~held], with_queries(train[held])
        return replace(self, label=f"{self.label}-held-out", all_splits=splits, is_held_out=True)


def with_queries(test: Images) -> Images:
    """Mark as queries the infrared images or, with one modality, each person's first image from each camera."""
    if test.infrared.any() and not test.infrared.all():
        return replace(test, is_query=test.infrared)
    _, firsts = np.unique(np.stack([test.person, test.camera]), axis=1, return_index=True)
    return replace(test, is_query=np.isin(np.arange(len(test)), firsts))
