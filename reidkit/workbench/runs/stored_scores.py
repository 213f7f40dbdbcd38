"""A run's scores, kept in its folder with all that they depend on: a note for each set, protocol and way of testing."""

import inspect
from contextlib import suppress
from typing import Any

from torch import nn

from reidkit.errors import ReidkitError
from reidkit.workbench import data
from reidkit.workbench.data import Dataset
from reidkit.workbench.files import digest_of
from reidkit.workbench.fingerprint.libraries import library
from reidkit.workbench.fingerprint.revisions import counts_as
from reidkit.workbench.fingerprint.values import Walk
from reidkit.workbench.scoring import Protocol, score_protocol, trials_of
from reidkit.workbench.scoring.embedding import embed_pixels

from .embedding import embed_set, features_name
from .formats import Record
from .rebuilding import may_have_changed
from .run import Run

Scored = Record  # the scores of one protocol under "scores", beside what they depend on


class AnyVersion(Walk):
    """Counts libraries by name alone, since scores are read on machines that have other versions."""

    def contents(self, value: Any, where: str) -> object:
        """Describes a library's module, class or function by its name."""
        if inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value):
            home = getattr(value, "__module__", value.__name__)
            if home and library(home):
                return [library(home), value.__name__]
        return super().contents(value, where)


def scoring_code() -> str:
    """Computes the digest of the package's code from an image file to a score."""
    described = AnyVersion(None).each("scoring", data.prepare, embed_pixels, trials_of, score_protocol)
    return counts_as(digest_of(described))


def scores_on(run: Run, network: nn.Module, dataset: Dataset, protocols: list[Protocol], code: str) -> list[Scored]:
    """Scores a run and stores the scores, unless they are there and nothing that they depend on has changed."""
    test = dataset.test
    testing = run.testing
    about = {
        "dataset": dataset.name,
        "data": dataset.label,
        "split": dataset.split,
        "splits": len(dataset.splits),
        "own": run.trained_on(dataset),
        "testing": dict(testing),
        "weights": run.checksum,
        "code": code,
        "features": features_name(run, test, testing.flip_test),
        "other_code": run.other_code or may_have_changed(run),
    }
    the_set = digest_of([dataset.label, dataset.split, about["own"]])[:12]
    its_images = digest_of([data.digest(test), test.camera.tolist(), test.is_query.tolist()])[:12]
    # The scores of the set's earlier images go first, so that no interruption can leave a mix of old and new.
    for path in run.files.scores.glob(f"{the_set}-*.json"):
        if its_images not in path.name:
            with suppress(OSError):
                path.unlink()

    found = []
    features = None
    for protocol in protocols:
        drawn = digest_of([rows.tolist() for rows in (protocol.queries, *protocol.galleries)])
        note = about | {"drawn": drawn, "position": [*dataset.protocols, protocol.name].index(protocol.name)}
        way = digest_of([protocol.name, protocol.draw, about["testing"]])[:12]
        path = run.files.scores / f"{the_set}-{its_images}-{way}.json"
        with suppress(ReidkitError):
            stored = run.files.read_note(path)
            if note.items() <= stored.items():
                found.append(stored)
                continue
        if features is None:
            features = embed_set(run, test, testing.flip_test, network)
        scores = score_protocol(features, test, protocol, testing.rerank, testing.rank_by)
        scores["per_trial"] = [{"R1": trial["R1"], "mAP": trial["mAP"]} for trial in scores["per_trial"]]
        note["scores"] = scores
        found.append(note)
        if not run.other_code:  # those scores are not the run's own
            run.files.write_note(path, note)
    return found


def stored_scores(run: Run, draw: str, **changes: bool) -> list[Scored]:
    """Reads the scores of the run's way of testing, with any `changes`, and of this gallery sample."""
    notes = map(run.files.read_note, run.files.scores.glob("[0-9a-f]*.json"))
    draws = (draw, "fixed") if draw == "community" else (draw,)
    testing = dict(run.testing, **changes)
    found = [note for note in notes if note["testing"] == testing and note["scores"]["draw"] in draws]
    return sorted(found, key=lambda note: (note["data"], note["split"], note["position"]))


def checked_current(run: Run, note: Scored, code: str) -> Scored:
    """Returns stored scores, unless other weights or other code made them."""
    if note["weights"] == run.checksum and counts_as(note["code"]) == code:
        return note
    changed = "the code" if note["weights"] == run.checksum else "its weights"
    raise ReidkitError(
        f"The stored scores of run {run.key} on {note['data']} are out of date: {changed} changed after it was "
        "scored. Use the reidkit that scored it, or score it again where the images are: "
        "rk.evaluate(run.rows, data=...)."
    )
