"""The facts about each data set: how to obtain it, its terms, its layout, its protocols and its published counts."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from reidkit.errors import check_known

STANDARD = "standard"
DIRECTIONS = ("visible-to-infrared", "infrared-to-visible")
# The name of every own set, and of the rules by which those and held-out people are scored.
CUSTOM = "custom"


@dataclass(frozen=True)
class Benchmark:
    """What is published about one data set. The values are in sets.toml."""

    title: str
    source: str
    terms: str
    layout: str  # in words, for messages
    # The root has an entry matching each pattern; loose, so that a damaged copy is still found.
    marks: tuple[str, ...]
    # A pattern for what people call the root, which tells apart sets of one layout.
    folder_name: str
    reader: str  # the key of its layout in `readers.READERS`
    # A pattern for the end of a path, in lower case and without its extension; its groups are the
    # labels.
    ending: str
    example: str  # of such a path
    # By protocol: the queries, their identities, and the gallery's candidates.
    sizes: dict[str, tuple[int, int, int]]
    counts: dict[str, int]  # as published, under the names that `findings.count` gives them
    cameras: int = 0  # numbered from 1; 0 where the set has none
    infrared_cameras: tuple[int, ...] = ()
    query_camera: int | None = None
    # People in training and testing together, where no folder tells the two apart.
    everyone: tuple[int, ...] = ()
    not_people: tuple[int, ...] = ()  # the identity numbers of junk and strangers
    has_no_leaks: bool = False  # known only of a set whose images have been examined

    @property
    def protocols(self) -> tuple[str, ...]:
        """The names of the set's protocols."""
        return tuple(self.sizes)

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
# The name of each generated set, which is also its label and its population, and the set that it
# stands in for.
GENERATED = {f"generated-{name}": name for name in SETS if name not in WARD_SETS}
NAMES = (*SETS, *GENERATED)


def how_to_obtain(name: str) -> str:
    """Says where the real set comes from, what its terms are, and how to give reidkit a copy."""
    check_known("data set", name, among=SETS)
    facts = SETS[name]
    return (
        f"{facts.title}: {facts.source}\nTerms: {facts.terms}\n"
        f"To use your copy, unpack it and pass its folder (--data {name}=PATH), "
        f"or put {name} = 'PATH' under [data] in reidkit.toml."
    )


class SetFacts(NamedTuple):
    """The facts about a data set that decide what a score on it is worth."""

    name: str  # the benchmark that it is or substitutes for, or the label of an own set
    generated: bool  # a program drew its people
    held_out: bool  # its test identities were taken from the training set
    simulated_infrared: bool  # its infrared images were made from colour photographs


@cache
def set_facts(label: str) -> SetFacts:
    """Returns the facts of the data set with this label, such as "generated-sysu-held-out".

    Nothing else in the package reads a label. An own set is never generated, whatever its file is called.
    """
    whole = label.removesuffix("-held-out")
    return SetFacts(GENERATED.get(whole, whole), whole in GENERATED, whole != label, whole == "ward-ir")
