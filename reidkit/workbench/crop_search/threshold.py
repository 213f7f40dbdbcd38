"""The similarity above which a pair counts as a match, for a chosen false-match rate."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reidkit.errors import ReidkitError


def place(strangers: int, rate: float) -> int:
    """Returns k = ⌊rate · (n + 1)⌋: the k-th most similar of n non-matching pairs sets the threshold.

    One more non-matching pair, drawn like the others, is as likely to fall in any of the n + 1 gaps
    between them. So it lies above the k-th with probability k / (n + 1), which is at most `rate`.
    """
    exact = Fraction(str(rate))  # as floats, 0.29 · 100 is under 29
    k = math.floor(exact * (strangers + 1))
    if k < 1:
        raise ReidkitError(
            f"A false-match rate of {rate:g} needs at least {math.ceil(1 / exact) - 1:,} different non-matching pairs, "
            f"but there are {strangers:,}. Label more pairs of different people, or accept a higher rate."
        )
    return k


@dataclass(frozen=True)
class Threshold:
    """A threshold, and what it does to the labelled pairs."""

    similarity: float  # a match is more similar than this
    false_match_rate: float  # as asked for, in each comparison
    non_matching: int  # labelled pairs of two people
    false_matches: int  # those of them above the threshold
    matching: int  # labelled pairs of one person
    true_matches: int  # those of them above the threshold
    copies: int = 0  # matching pairs that were not counted, since both files hold one image

    @classmethod
    def of(cls, similarities: np.ndarray, same: np.ndarray, rate: float, copies: int = 0) -> "Threshold":
        """Sets it from the similarities (P,) of labelled pairs, and whether each shows one person (P,)."""
        strangers = np.sort(similarities[~same])
        cut = float(strangers[-place(len(strangers), rate)])
        above = similarities > cut
        return cls(cut, rate, len(strangers), int(above[~same].sum()), int(same.sum()), int(above[same].sum()), copies)

    def explanation(self, gallery: int) -> str:
        """Says what the threshold passes and misses, in a gallery of this many images."""
        found = f"{self.true_matches:,} of {self.matching:,} matching pairs" if self.matching else "no matching pair"
        copies = f" Not counted: {self.copies:,} that pair an image with its own copy." if self.copies else ""
        return (
            f"Threshold {self.similarity:.4f}, for a false-match rate of {self.false_match_rate:g}. Of your labelled "
            f"pairs it passes {self.false_matches:,} of {self.non_matching:,} non-matching ones, and {found}"
            f"{'' if self.matching else ' was given, so the share of true matches that it misses is unknown'}."
            f"{copies}\n"
            f"The rate is per comparison: in this gallery of {gallery:,}, expect about "
            f"{round(self.false_match_rate * gallery, 2):,g} wrong images above the threshold for each query."
        )
