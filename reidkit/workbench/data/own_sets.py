"""A data set of the user's own: its split, and everything that would spoil its scores."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.files import digest_of

from .contents import digest, examine_files
from .dataset import Dataset, with_queries
from .facts import CUSTOM
from .findings import Findings, count, some
from .images import Images, grouped
from .leaks import Known, copies_between, find_leaks
from .own_rows import Names, Row, csv_rows, folder_rows, number


def examine_own_set(source: Path, root: Path, afresh: bool, visible: Names, infrared: Names) -> Findings:
    """Reads and checks the set in a CSV file or a folder. Relative paths start at `root`."""
    findings = Findings("Your own set", source)
    try:
        rows = folder_rows(root, visible, infrared) if source.is_dir() else csv_rows(source, findings.problems)
    except ReidkitError as error:
        findings.problems.append(str(error))
        return findings
    known, faults = examine_files(root, [row.path for row in rows], afresh)
    findings.problems += _contradictions(rows, root)
    findings.problems += [f"{_where([row])}: {faults[row.path]}" for row in rows if row.path in faults]
    if findings.problems:
        return findings

    if not rows[0].split:
        rows = _split_by_person(rows)
    halves = grouped(rows, lambda row: row.split == "train")
    train = _images(halves[True], root)
    test = _images(halves[False], root)
    if any(row.split == "test" for row in rows):
        test = with_queries(test)
    findings.found = count(train, test)
    findings.problems += _unfit_for_training(halves[True])
    _review_copies(train, test, rows, known, findings)
    if len(test):
        _review_queries(test, rows, findings)
    for first, *others in grouped(rows, lambda row: number(row.camera)).values():
        if not others:
            findings.notes.append(f"{_where([first])}: no other image has camera {first.camera}. Is it mistyped?")

    # The label follows the contents, so that results from two files of one name never overwrite each other.
    # All own sets are one population: neither renaming nor moving a file can hide whom a model has seen.
    version = digest_of([digest(train), digest(test), test.camera.tolist(), test.is_query.tolist()])[:6]
    label = "-".join([*re.findall(r"[^\W_]+", source.stem.lower()[:40]), version])
    findings.dataset = Dataset(CUSTOM, label, False, CUSTOM, {1: (train, test)})
    return findings


def _where(rows: list[Row]) -> str:
    """Names the rows for a message: by their lines in a CSV file, or else by their paths."""
    if not rows[0].line:
        return some([row.path for row in rows])
    return f"{'Lines' if len(rows) > 1 else 'Line'} {some(sorted(row.line for row in rows))}"


def _contradictions(rows: list[Row], root: Path) -> Iterator[str]:
    """Describes the rows that cannot all be true."""
    for same in grouped(rows, lambda row: os.path.normpath(root / row.path)).values():
        if len(same) > 1:
            yield f"{_where(same)}: {same[0].path} is listed more than once. Keep one row."
    # Each of these dicts keeps the first row of its kind, as an example.
    for person in grouped(reversed(rows), lambda row: number(row.person)).values():
        spellings = {row.person: row for row in person}
        if len(spellings) > 1:
            yield (
                f"{_where([*spellings.values()])}: are {' and '.join(map(repr, sorted(spellings)))} one person? "
                "Spell them alike if so, and rename one if not."
            )
        sides = {row.split == "train": row for row in person}
        if len(sides) > 1:
            yield (
                f"{_where([*sides.values()])}: person {person[0].person!r} is in both training and testing. "
                "Put all of a person's images on one side."
            )
    splits = {row.split: row for row in reversed(rows)}
    if "test" in splits and splits.keys() & {"query", "gallery"}:
        yield f"{_where([*splits.values()])}: use either test, or query and gallery, as the split."
    if "" in splits and len(splits) > 1:
        yield f"{splits[''].path} is in no split's folder, and other images are. Move it into one."


def _split_by_person(rows: list[Row]) -> list[Row]:
    """Keeps a third of the identities for testing.

    Hashes choose them, so the order of the rows has no effect.
    """
    people = sorted({number(row.person) for row in rows}, key=digest_of)
    testing = set(people[: max(2, len(people) // 3)])
    return [row._replace(split="test" if number(row.person) in testing else "train") for row in rows]


def _images(rows: list[Row], root: Path) -> Images:
    """Turns rows into columns."""
    return Images(
        paths=np.array([row.path for row in rows], str),
        person=np.array([number(row.person) for row in rows], np.int64),
        camera=np.array([number(row.camera) for row in rows], np.int64),
        infrared=np.array([row.infrared for row in rows], bool),
        is_query=np.array([row.split == "query" for row in rows], bool),
        root=root,
        person_names={number(row.person): row.person for row in rows},
        camera_names={number(row.camera): row.camera for row in rows},
    ).ordered()


def _unfit_for_training(training: list[Row]) -> Iterator[str]:
    """Describes the training identities that lack a modality which others have."""
    modalities = {row.infrared for row in training}
    for person, rows in grouped(training, lambda row: row.person).items():
        if {row.infrared for row in rows} != modalities:
            yield (
                f"{_where(rows)}: training person {person!r} has no {'visible' if rows[0].infrared else 'infrared'} "
                "image, and a batch takes both modalities of each person. Add some, or leave this person out."
            )


def _review_copies(train: Images, test: Images, rows: list[Row], known: Known, findings: Findings) -> None:
    """Adds a problem for each copy that inflates a score, and a note for each copy that may be a mistake."""
    row_of = {row.path: row for row in rows}
    for leak in find_leaks(train, test, known):
        for path, copy in leak.pairs:
            where = _where([row_of[path], row_of[copy]])
            findings.problems.append(f"{where}: one image, or a near copy of it, is {leak.roles}. Delete a copy.")

    testing = grouped((row for row in rows if row.split != "train"), lambda row: known[row.path].signature)
    for same in testing.values():
        if len({row.person for row in same}) > 1:
            findings.notes.append(f"{_where(same)}: one image is filed under several people. Is a label wrong?")

    suspicious = []
    for path, copy in copies_between(test[test.is_query], test[~test.is_query], known):
        query = row_of[path]
        match = row_of[copy]
        if query.person == match.person and query.camera != match.camera:
            suspicious += [query, match]
    if suspicious:
        findings.notes.append(
            f"{_where(suspicious)}: a query is almost the same image as its true match, which inflates the scores. "
            "If they are frames of one video, give them the same camera."
        )


def _review_queries(test: Images, rows: list[Row], findings: Findings) -> None:
    """Says how many queries have no true match to find.

    That is a problem if it is all of them, and else a note.
    """
    queries = set(test.paths[test.is_query])
    if len(test.people) < 2 or not queries:
        findings.problems.append(
            f"Testing needs queries and at least 2 people, but the split gives {len(queries):,} queries and "
            f"{len(test.people)} people. Mark more people as test, or as query and gallery."
        )
        return
    gallery = grouped((row for row in rows if row.path not in queries), lambda row: row.person)
    dropped = [
        row
        for row in rows
        if row.path in queries and all(number(match.camera) == number(row.camera) for match in gallery[row.person])
    ]
    if not dropped:
        return
    absent = sum(not gallery[row.person] for row in dropped)
    text = (
        f"{_where(dropped)}: {len(dropped):,} of {len(queries):,} queries would be dropped from the scores: "
        f"{absent:,} whose person is not in the gallery, and {len(dropped) - absent:,} whose matches are all from "
        "the query's own camera, and so do not count."
    )
    if len(set(test.camera)) == 1:
        text += " One camera is named for everything. Give each sensor or session its own name."
    if len(dropped) == len(queries):
        findings.problems.append(text)
    else:
        findings.notes.append(text)
