"""A run's scores, kept in its folder with all that they depend on: a file for each set, protocol and testing."""

import inspect
from contextlib import suppress
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.workbench import data
from reidkit.workbench.data import Dataset
from reidkit.workbench.files import digest_of
from reidkit.workbench.fingerprint.libraries import library
from reidkit.workbench.fingerprint.revisions import counts_as
from reidkit.workbench.fingerprint.values import Walk
from reidkit.workbench.runs.embedding import embed_set, features_name
from reidkit.workbench.runs.rebuilding import load_network, may_have_changed
from reidkit.workbench.runs.run import Run
from reidkit.workbench.scoring import Protocol, score_protocol, trials_of
from reidkit.workbench.scoring.embedding import embed_pixels

Scored = dict[str, Any]


class AnyVersion(Walk):
    """Libraries count by name alone, since scores are read on machines that have other versions."""

    def contents(self, value: Any, where: str) -> object:
        is_code = inspect.isclass(value) or inspect.isroutine(value)
        home = value.__name__ if inspect.ismodule(value) else is_code and getattr(value, "__module__", None)
        return [home.partition(".")[0], value.__name__] if home and library(home) else super().contents(value, where)


def scoring_code() -> str:
    """A digest of the package's code from a file to a score."""
    described = AnyVersion(None).each("scoring", data.prepare, embed_pixels, trials_of, score_protocol)
    return counts_as(digest_of(described))


def scores_on(run: Run, dataset: Dataset, protocols: list[Protocol], code: str) -> list[Scored]:
    """Worked out and stored, unless they are there and nothing that they depend on has changed."""
    folder, test, testing, found, features = run.files, dataset.test, run.testing, [], None
    about = {"dataset": dataset.name, "data": dataset.label, "split": dataset.split, "splits": len(dataset.splits)}
    about |= {"own": run.trained_on(dataset), "testing": dict(testing), "weights": run.checksum, "code": code}
    about |= {
        "features": features_name(run, test, testing.flip_test),
        "other_code": run.other_code or may_have_changed(run),
    }
    the_set = digest_of([dataset.label, dataset.split, about["own"]])[:12]
    its_images = digest_of([data.digest(test), test.camera.tolist(), test.is_query.tolist()])[:12]
    for protocol in protocols:
        drawn = digest_of([rows.tolist() for rows in (protocol.queries, *protocol.galleries)])
        note = about | {"drawn": drawn, "position": position(dataset, protocol.name)}
        way = digest_of([protocol.name, protocol.draw, about["testing"]])[:12]
        path = folder.scores / f"{the_set}-{its_images}-{way}.json"
        with suppress(ReidkitError):
            if note.items() <= (stored := folder.read_note(path)).items():
                found.append(stored)
                continue
        features = embed_set(run, test, testing.flip_test, load_network(run)) if features is None else features
        scores = score_protocol(features, test, protocol, rerank=testing.rerank, rank_by=testing.rank_by)
        scores["per_trial"] = [{name: trial[name] for name in ("R1", "mAP")} for trial in scores["per_trial"]]
        found.append(note | {"scores": scores})
        if not run.other_code:  # nothing vouches for those
            folder.write_note(path, found[-1])
    for path in folder.scores.glob(f"{the_set}-*.json"):
        if not path.name.startswith(f"{the_set}-{its_images}"):  # of the images that this set had before
            with suppress(OSError):
                path.unlink()
    return found


def position(dataset: Dataset, protocol: str) -> int:
    return [*dataset.protocols, protocol].index(protocol)


def stored_scores(run: Run, draw: str) -> list[Scored]:
    """Those of the run's way of testing and of this draw, by set, split and protocol."""
    notes = map(run.verified().files.read_note, run.files.scores.glob("[0-9a-f]*.json"))
    draws = (draw, "fixed") if draw == "community" else (draw,)
    found = [note for note in notes if note["testing"] == dict(run.testing) and note["scores"]["draw"] in draws]
    return sorted(found, key=lambda note: (note["data"], note["split"], note["position"]))


def checked_current(run: Run, note: Scored, code: str) -> Scored:
    for changed, differs in {"its weights": note["weights"] != run.checksum, "the code": note["code"] != code}.items():
        if differs:
            raise ReidkitError(
                f"The stored scores of run {run.key} on {note['data']} are out of date: {changed} changed after it was "
                "scored. Use the reidkit that scored it, or where the images are: rk.evaluate(run.rows, data=...)."
            )
    return note
