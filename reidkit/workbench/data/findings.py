"""What a check of a data set found."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.workbench.data.images import Images

SHOWN = 20  # problems; a set with a missing folder has thousands


@dataclass(repr=False)
class Findings:
    title: str
    location: Path
    found: dict[str, int] = field(default_factory=dict)
    expected: dict[str, int] = field(default_factory=dict)
    authority: str = "published"  # where `expected` comes from
    problems: list[str] = field(default_factory=list)  # any of these stops the set from loading
    notes: list[str] = field(default_factory=list)

    def announce(self) -> None:
        """Raise if there is a problem, and else warn of each note."""
        if self.problems:
            raise ReidkitError(str(self))
        for note in self.notes:
            warnings.warn(f"{self.location}: {note}", stacklevel=4)

    def __repr__(self) -> str:
        lines = [f"{self.title} in {self.location}"]
        if self.found:
            lines.append(f"{'':<26}{'found':>10}{self.authority if self.expected else '':>11}".rstrip())
        for what, number in self.found.items():
            lines.append(f"{what:<26}{number:>10,}" + (f"{self.expected[what]:>11,}" if self.expected else ""))
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Problem: {problem}" for problem in self.problems[:SHOWN]] or ["No problems."]
        if len(self.problems) > SHOWN:
            lines.append(f"... and {len(self.problems) - SHOWN:,} more problems.")
        return "\n".join(lines)


def count(train: Images, test: Images, not_people: tuple[int, ...] = ()) -> dict[str, int]:
    """Every count by which a set is described somewhere. `not_people` are the numbers given to junk and strangers."""

    def people(images: Images) -> int:
        return len(set(images.people.tolist()) - set(not_people))

    counts = {}
    for part, images in (("training", train), ("test", test)):
        infrared = int(images.infrared.sum())
        counts[f"{part} people"] = people(images)
        counts[f"{part} images"] = len(images)
        counts[f"{part} visible images"] = len(images) - infrared
        counts[f"{part} infrared images"] = infrared
    queries, gallery = test[test.is_query], test[~test.is_query]
    return counts | {
        "query people": people(queries),
        "queries": len(queries),
        "gallery people": people(gallery),
        "gallery images": len(gallery),
    }


def some(values: list) -> str:
    """The first few of a long list, for a message."""
    return ", ".join(map(str, values[:8])) + (f" and {len(values) - 8:,} more" if len(values) > 8 else "")
