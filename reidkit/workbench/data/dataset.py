"""A data set that is ready to train and score on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.contents import examine_files
from reidkit.workbench.data.facts import CUSTOM, DIRECTIONS, PROTOCOLS, SETS, STANDARD, how_to_obtain
from reidkit.workbench.data.findings import Findings
from reidkit.workbench.data.images import Images, Splits, all_paths
from reidkit.workbench.data.leaks import review_leaks, without_blanks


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
        """Those scored by default. Where one modality of an own set queries the other, the reverse is among them."""
        if self.name != CUSTOM or self.is_held_out or not len(self.test):
            return PROTOCOLS.get(self.rules, (STANDARD,))
        reverses = zip(DIRECTIONS, (self.test.infrared, ~self.test.infrared), strict=True)
        return STANDARD, *(name for name, queries in reverses if (self.test.is_query == queries).all())

    @property
    def rules(self) -> str:
        return CUSTOM if self.is_held_out else self.name

    def with_split(self, split: int) -> Self:
        if split not in self.splits:
            raise ReidkitError(f"{self.label} has no split {split!r}. Choose from: {', '.join(map(str, self.splits))}.")
        return replace(self, split=int(split))

    def how_to_obtain(self) -> str:
        """Where the real set comes from, and how to give reidkit a copy."""
        return how_to_obtain(self.name)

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
        held_out = replace(self, label=f"{self.label}-held-out", all_splits=splits, is_held_out=True)
        if root := self.train.root:  # copies among the training images were harmless until now
            findings = Findings(held_out.label, root)
            held_out.review_leaks(examine_files(root, all_paths(splits))[0], findings)
            findings.announce()
        return held_out

    def review_leaks(self, picture: Mapping[str, str], findings: Findings) -> None:
        may_have_own = not (self.generated or self.name == CUSTOM or SETS[self.name].has_no_leaks)
        telling = picture if self.name == CUSTOM else without_blanks(self.all_splits, picture)
        review_leaks(self.all_splits, telling, findings, may_have_own)


def with_queries(test: Images) -> Images:
    """Mark as queries the infrared images or, with one modality, each person's first image from each camera."""
    if test.infrared.any() and not test.infrared.all():
        return replace(test, is_query=test.infrared)
    _, firsts = np.unique(np.stack([test.person, test.camera]), axis=1, return_index=True)
    return replace(test, is_query=np.isin(np.arange(len(test)), firsts))
