"""The facts about each data set: how to obtain it, its terms, its layout, its protocols and its published counts."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from reidkit.errors import unknown

STANDARD = "standard"
DIRECTIONS = ("visible-to-infrared", "infrared-to-visible")
CUSTOM = "custom"  # the name of every own set, and of the rules by which those and held-out people are scored


@dataclass(frozen=True)
class Benchmark:
    """What is published about one data set. The values are in sets.toml."""

    title: str
    source: str
    terms: str
    layout: str  # in words, for messages
    marks: tuple[str, ...]  # the root has an entry matching each pattern; loose, so that a damaged copy is still found
    folder_name: str  # a pattern for what people call the root, which tells apart sets of one layout
    reader: str  # the key of its layout in `readers.READERS`
    counts: dict[str, int]  # as published, under the names that `findings.count` gives them
    cameras: int = 0  # numbered from 1; 0 where the set has none
    protocols: tuple[str, ...] = (STANDARD,)
    searched: dict[str, int] = field(default_factory=dict)  # by protocol, where galleries draw on fewer images
    everyone: tuple[int, ...] = ()  # people in training and testing together, where no folder tells the two apart
    not_people: tuple[int, ...] = ()  # the identity numbers of junk and strangers
    has_no_leaks: bool = False  # known only of a set whose images have been examined

    def sizes(self, protocol: str) -> tuple[int, int, int]:
        """Returns a protocol's numbers of queries, of identities among them, and of images that a gallery may hold."""
        if "queries" in self.counts:
            names = "queries", "query people", "gallery images"
        elif protocol == "visible-to-infrared":
            names = "test visible images", "test people", "test infrared images"
        else:
            names = "test infrared images", "test people", "test visible images"
        queries, people, gallery = map(self.counts.__getitem__, names)
        return queries, people, self.searched.get(protocol, gallery)

    def is_root(self, names: Collection[str]) -> bool:
        """Says whether a folder whose entries have these lower-case names has this set's layout."""
        return all(any(re.fullmatch(mark, name) for name in names) for mark in self.marks)

    def is_called(self, root: Path) -> bool:
        """Says whether the folder is named after this set."""
        return bool(re.search(self.folder_name, root.name.lower()))


_TABLES = tomllib.loads(Path(__file__).with_name("sets.toml").read_text(encoding="utf-8"))
SETS = TypeAdapter(dict[str, Benchmark]).validate_python(_TABLES)
PROTOCOLS = {name: facts.protocols for name, facts in SETS.items()}
WARD_SETS = ("ward", "ward-ir")  # one set of photographs, read in two ways
# The name of each generated set, which is also its label and its population, and the set that it stands in for.
GENERATED = {f"generated-{name}": name for name in SETS if name not in WARD_SETS}
NAMES = (*SETS, *GENERATED)


def how_to_obtain(name: str) -> str:
    """Says where the real set comes from, what its terms are, and how to give reidkit a copy."""
    if name not in SETS:
        raise unknown("data set", name, SETS)
    facts = SETS[name]
    return (
        f"{facts.title}: {facts.source}\nTerms: {facts.terms}\n"
        f"To use your copy, unpack it and pass its folder (--data {name}=PATH), "
        f"or put {name} = 'PATH' under [data] in reidkit.toml."
    )
