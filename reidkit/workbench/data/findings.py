"""What a check of a data set found."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError

from .images import Images


@dataclass
class Findings:
    """The report that `rk.data.check` returns.

    Printing it shows the counts, the notes and the problems.
    """

    title: str
    location: Path
    found: dict[str, int] = field(default_factory=dict)
    expected: dict[str, int] = field(default_factory=dict)
    authority: str = ""  # where `expected` comes from
    problems: list[str] = field(default_factory=list)  # any of these stops the set from loading
    notes: list[str] = field(default_factory=list)
    dataset: Any = None  # for `accept` to return

    def accept(self) -> Any:
        """Returns the set, after a warning for each note. Any problem is an error."""
        if self.problems:
            raise ReidkitError(str(self))
        for note in self.notes:
            warnings.warn(f"{self.location}: {note}", stacklevel=3)
        return self.dataset

    def __repr__(self) -> str:
        lines = [f"{self.title} in {self.location}"]
        if self.found:
            lines.append(f"{'':<26}{'found':>10}{self.authority:>11}".rstrip())
        for what, number in self.found.items():
            expected = f"{self.expected[what]:>11,}" if self.expected else ""
            lines.append(f"{what:<26}{number:>10,}{expected}")
        lines += [f"Note: {note}" for note in self.notes]
        lines.append(some([f"Problem: {problem}" for problem in self.problems], 20, "\n") or "No problems.")
        return "\n".join(lines)


def count(train: Images, test: Images, not_people: tuple[int, ...] = ()) -> dict[str, int]:
    """Returns every count by which a set is described.

    `not_people` are the numbers given to junk and strangers.
    """

    def people(images: Images) -> int:
        """Counts the identities."""
        return len(set(images.people) - set(not_people))

    counts = {}
    for half, images in (("training", train), ("test", test)):
        infrared = int(images.infrared.sum())
        counts[f"{half} people"] = people(images)
        counts[f"{half} images"] = len(images)
        counts[f"{half} visible images"] = len(images) - infrared
        counts[f"{half} infrared images"] = infrared
    queries = test[test.is_query]
    gallery = test[~test.is_query]
    return counts | {
        "query people": people(queries),
        "queries": len(queries),
        "gallery people": people(gallery),
        "gallery images": len(gallery),
    }


def some(values: list, shown: int = 8, separator: str = ", ") -> str:
    """Joins the first values of a list for a message, and says how many more there are."""
    if len(values) > shown:
        values = [*values[:shown], f"and {len(values) - shown:,} more"]
    return separator.join(map(str, values))
