"""The `data` parameter: SET or SET=PATH entries."""

from collections.abc import Iterable
from pathlib import Path

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data import NAMES, is_own_set

PAPERS_SETS = ("sysu", "regdb", "market", "occluded-duke", "occluded-reid", "partial-reid", "partial-ilids")


def parse_entries(entries: Iterable[str], must_exist: bool = False) -> dict[str, str | None]:
    """From each set's name, or the path of a CSV file, to the folder given for it."""
    sources: dict[str, str | None] = {}
    for entry in entries:
        name, equals, path = entry.partition("=")
        if name not in NAMES:
            if not is_own_set(entry):
                if not equals and ("/" in entry or "\\" in entry or Path(entry).is_dir()):
                    raise ReidkitError(f"Say which set is in that folder, as in data = {['sysu=' + entry]}.")
                raise unknown("data set", name, NAMES)
            name, equals, path = entry, "", ""
        if name in sources or (equals and not path):
            raise ReidkitError(f"Expected each data set once, as SET or SET=PATH. Found {entry!r}.")
        if must_exist and path and not Path(path).expanduser().exists():
            raise ReidkitError(
                f"data puts {name} in {path}, which does not exist. Give its folder, or take the entry out."
            )
        sources[name] = path or None
    if len(others := stand_ins(sources)) > 1:
        raise ReidkitError(f"Only one set can stand in for the papers' own. Found {' and '.join(others)}.")
    return sources


def stand_ins(sources: Iterable[str]) -> list[str]:
    return [name for name in sources if name.removeprefix("generated-") not in PAPERS_SETS]


def source_for(name: str, sources: dict[str, str | None]) -> tuple[str, str | None]:
    """What to load where a notebook asks for `name`: that set if it was named, else a stand-in if there is one."""
    chosen = next((n for n in (name, f"generated-{name}", *stand_ins(sources)) if n in sources), name)
    return chosen, sources.get(chosen)
