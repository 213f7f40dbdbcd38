"""A data set that is ready to train and score on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reidkit.errors import ReidkitError

from .contents import examine_files
from .facts import CUSTOM, PROTOCOLS, STANDARD, how_to_obtain
from .findings import Findings
from .images import Images, Splits, all_paths
from .leaks import review_leaks


@dataclass(frozen=True, eq=False)
class Dataset:
    """A checked data set, as `rk.load_data` returns it."""

    name: str  # the set that this is, or stands in for
    label: str  # what tables and file names call it: "sysu", "generated-sysu", "sysu-held-out"
    generated: bool
    population: str  # equal for two sets exactly when their identity numbers mean the same people
    all_splits: Splits
    split: int = 1
    is_held_out: bool = False

    def __repr__(self) -> str:
        split = f", split {self.split} of {len(self.splits)}" if len(self.splits) > 1 else ""
        return f"Dataset({self.label}{split}, train={self.train}, test={self.test})"

    @property
    def train(self) -> Images:
        """The training images of the present split."""
        return self.all_splits[self.split][0]

    @property
    def test(self) -> Images:
        """The test images of the present split, queries and gallery together."""
        return self.all_splits[self.split][1]

    @property
    def splits(self) -> tuple[int, ...]:
        """The numbers of the splits. RegDB has ten, and every other set has one."""
        return tuple(self.all_splits)

    @property
    def protocols(self) -> tuple[str, ...]:
        """The protocols scored by default.

        If one modality of an own set queries the other, the reverse is added.
        """
        test = self.test
        if self.name == CUSTOM and len(test) and not self.is_held_out:
            if (test.is_query == test.infrared).all():
                return STANDARD, "visible-to-infrared"
            if (test.is_query != test.infrared).all():
                return STANDARD, "infrared-to-visible"
        return PROTOCOLS.get(self.rules, (STANDARD,))

    @property
    def rules(self) -> str:
        """The name of the set whose scoring rules apply."""
        return CUSTOM if self.is_held_out else self.name

    def with_split(self, split: int) -> Self:
        """Returns the same set with another of its `splits` as the present one.

        Args:
            split: The split's number, counted from 1.
        """
        if split not in self.splits:
            raise ReidkitError(f"{self.label} has no split {split!r}. Choose from: {', '.join(map(str, self.splits))}.")
        return replace(self, split=int(split))

    def how_to_obtain(self) -> str:
        """Says where the real set comes from, and how to give reidkit a copy."""
        return how_to_obtain(self.name)

    def held_out(self) -> Self:
        """Returns a set to tune on: every fifth training identity is for testing, and the real test set is unused."""
        if self.is_held_out:
            return self
        if len(self.train.people) < 6:
            raise ReidkitError(
                f"A held-out set needs at least 6 training identities, and {self.label} has {len(self.train.people)}."
            )
        splits = {}
        for number, (train, _) in self.all_splits.items():
            held = np.isin(train.person, train.people[::5])
            splits[number] = train[~held], with_queries(train[held])
        held_out = replace(self, label=f"{self.label}-held-out", all_splits=splits, is_held_out=True)
        if self.train.root is None:
            return held_out
        # Copies among the training images were harmless until now.
        findings = Findings(held_out.label, self.train.root, dataset=held_out)
        known, _ = examine_files(self.train.root, all_paths(splits))
        review_leaks(findings, known)
        return findings.accept()


def with_queries(test: Images) -> Images:
    """Marks as queries the infrared images or, with one modality, each identity's first image from each camera."""
    if test.infrared.any() and not test.infrared.all():
        return replace(test, is_query=test.infrared)
    _, firsts = np.unique([test.person, test.camera], axis=1, return_index=True)
    return replace(test, is_query=np.isin(np.arange(len(test)), firsts))
