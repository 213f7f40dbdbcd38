"""The table rows that a run has stood for, kept in its folder so that it can stand for them again anywhere."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Testing
from reidkit.experiment.variant import plain, values_of
from reidkit.workbench.files import digest_of
from reidkit.workbench.runs.folder import RunFolder


@dataclass(frozen=True)
class Row:
    """What a table says of a run that its key does not fix: experiments that train alike share one run."""

    method: str
    scale: str
    trained_on: str
    split: int
    changes: dict[str, Any]
    settings: dict[str, Any]
    testing: dict[str, Any]

    @classmethod
    def of(cls, experiment: Experiment) -> "Row":
        names = experiment.method, experiment.scale, experiment.data.label, experiment.data.split
        return cls(*names, experiment.changes, values_of(experiment.description), dict(experiment.testing))

    @classmethod
    def recorded(cls, record: dict[str, Any]) -> "Row":
        """The run as it was trained, and as its method tests it."""
        facts = [record[name] for name in ("method", "scale", "data", "split", "changes", "values")]
        return cls(*facts, testing=dict(Testing(**record["testing"])))  # type: ignore[misc]


def store_row(folder: RunFolder, label: object, row: Row, listed_at: int | None = None) -> None:
    """Each label has a file of its own, so that no writer undoes another's."""
    note = {"label": label if type(label) in (int, float, bool) else str(label), "row": plain(asdict(row))}
    path = folder.rows / f"{digest_of(note['label'])[:16]}.json"
    with suppress(ReidkitError):
        if note.items() <= folder.read_note(path).items():
            return
    folder.write_note(path, note | {"time": listed_at or time.time_ns()})


def stored_rows_of(folder: RunFolder) -> list[tuple[int, Any, Row]]:
    """The time, label and facts of each, oldest first."""
    notes = sorted(map(folder.read_note, folder.rows.glob("[0-9a-f]*.json")), key=lambda note: note["time"])
    return [(note["time"], note["label"], Row(**note["row"])) for note in notes]
