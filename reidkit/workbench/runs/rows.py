"""The table rows that a run has stood for. They are kept in its folder, so that it can stand for them anywhere."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment
from reidkit.experiment.variant import plain
from reidkit.workbench.files import digest_of

from .folder import RunFolder
from .formats import Record, values_of


@dataclass(frozen=True)
class Row:
    """What a table says of a run that its key does not fix, since experiments that train alike share one run."""

    method: str
    scale: str
    trained_on: str
    split: int
    changes: Record  # the settings that differ from the preset's
    settings: Record
    testing: Record

    @classmethod
    def of(cls, experiment: Experiment) -> "Row":
        """Describes an experiment."""
        names = experiment.method, experiment.scale, experiment.data.label, experiment.data.split
        return cls(*names, experiment.changes, values_of(experiment.description), dict(experiment.testing))


def storable(label: object) -> object:
    """Returns a label as JSON holds it: a number stays a number, and all else becomes text."""
    return label if type(label) in (int, float, bool) else str(label)


def row_file(folder: RunFolder, label: object) -> Path:
    """Names the note of one label. Each has a file of its own, so that no writer undoes another's work."""
    return folder.rows / f"{digest_of(storable(label))[:16]}.json"


def store_row(folder: RunFolder, label: object, row: Row, first_use: Record, last_use: Record | None = None) -> None:
    """Records that a run stands for a row.

    Args:
        folder: The run's folder.
        label: The row's label.
        row: The row's facts.
        first_use: Fields that are written only if the run has not had this label, such as the `time` that orders rows.
        last_use: Fields that are always written: which `call` of `rk.train` gave the label, and to how many `runs`.
    """
    path = row_file(folder, label)
    earlier = {}
    with suppress(ReidkitError):
        earlier = folder.read_note(path)
    note = (earlier or {"time": time.time_ns(), **first_use}) | (last_use or {})
    note |= {"label": storable(label), "row": plain(vars(row))}
    if note != earlier:
        folder.write_note(path, note)


def row_notes(folder: RunFolder) -> list[Record]:
    """Reads the note of each label that a run has had, oldest first."""
    return sorted(map(folder.read_note, folder.rows.glob("[0-9a-f]*.json")), key=lambda note: note["time"])
