"""The `data` parameter, which is a list of entries of the form SET or SET=PATH."""

from collections.abc import Iterable
from pathlib import Path

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data import NAMES, is_own_set
from reidkit.workbench.data.facts import set_facts

PAPERS_SETS = ("sysu", "regdb", "market", "occluded-duke", "occluded-reid", "partial-reid", "partial-ilids")
Sources = dict[str, str | None]


def parse_entries(entries: Iterable[str]) -> Sources:
    """Maps each data set's name, or the path of an own set, to the folder that is given for it."""
    sources: Sources = {}
    for entry in entries:
        name, equals, path = entry.partition("=")
        if name not in NAMES:
            if is_own_set(entry):
                name = entry
                equals = path = ""
            elif not equals and ("/" in entry or "\\" in entry):
                raise ReidkitError(f"Say which data set is in that folder, as in data = {['sysu=' + entry]}.")
            else:
                raise unknown("data set", name, NAMES)
        if name in sources or (equals and not path):
            raise ReidkitError(f"Expected each data set once, as SET or SET=PATH. Found {entry!r}.")
        if not Path(path).expanduser().exists():
            raise ReidkitError(
                f"data puts {name} in {path}, which does not exist. Give its folder, or take the entry out."
            )
        sources[name] = path or None
    others = substitutes(sources)
    if len(others) > 1:
        raise ReidkitError(f"Only one data set can substitute for the papers' own. Found {' and '.join(others)}.")
    return sources


def substitutes(sources: Sources) -> list[str]:
    """Returns the names that are not among the papers' data sets."""
    return [name for name in sources if set_facts(name).name not in PAPERS_SETS]


def source_for(name: str, sources: Sources) -> str:
    """Returns what to load where a notebook asks for `name`: that data set if it was named, or else a substitute."""
    for candidate in (name, f"generated-{name}", *substitutes(sources)):
        if candidate in sources:
            return candidate
    return name
