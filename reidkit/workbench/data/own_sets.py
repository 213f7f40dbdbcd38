"""A data set of the user's own, from the rows of a CSV file: its split, and everything that would spoil it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.contents import digest, examine_files
from reidkit.workbench.data.dataset import Dataset, with_queries
from reidkit.workbench.data.facts import CUSTOM
from reidkit.workbench.data.findings import Findings, count, some
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.leaks import find_leaks
from reidkit.workbench.data.spreadsheet import Row, number, read_rows
from reidkit.workbench.files import digest_of


def examine_csv(file: Path, root: Path, afresh: bool) -> tuple[Dataset | None, Findings]:
    """The set, if it is sound, and the findings. Relative paths start at `root`."""
    findings = Findings("Your own set", file)
    try:
        rows, findings.problems = read_rows(file)
    except ReidkitError as error:
        findings.problems.append(str(error))
        return None, findings
    picture, faults = examine_files(root, [row.path for row in rows], afresh)
    findings.problems += _contradictions(rows, root)
    findings.problems += [f"Line {row.line}: {faults[row.path]}" for row in rows if row.path in faults]
    if findings.problems:
        return None, findings

    rows = rows if rows[0].split else _split_by_person(rows)
    train = _images([row for row in rows if row.split == "train"], root)
    test = _images([row for row in rows if row.split != "train"], root)
    test = with_queries(test) if any(row.split == "test" for row in rows) else test
    findings.found = count(train, test)
    findings.problems += _unfit_for_training(rows)
    _review_copies(train, test, rows, picture, findings)
    if len(test):
        _review_queries(test, rows, findings)
    if lone := [camera[0] for camera in _groups(rows, lambda row: number(row.camera)) if len(camera) == 1]:
        findings.notes.append(
            f"{_lines(lone)}: no other row has camera {some([r.camera for r in lone])}. Is it mistyped?"
        )

    # The label follows the contents, so that results from two files of one name never overwrite each other.
    # All CSV sets are one population: neither renaming nor moving a file can hide whom a model has seen.
    version = digest_of([digest(train), digest(test), test.camera.tolist(), test.is_query.tolist()])[:6]
    label = "-".join([*re.findall(r"[^\W_]+", file.stem.lower()[:40]), version])
    return None if findings.problems else Dataset(CUSTOM, label, False, CUSTOM, {1: (train, test)}), findings


def _groups(rows: list[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _lines(rows: list[Row]) -> str:
    return f"Line{'s' * (len(rows) > 1)} {some(sorted(row.line for row in rows))}"


def _contradictions(rows: list[Row], root: Path) -> Iterator[str]:
    for same in _groups(rows, lambda row: os.path.normpath(root / row.path)):
        if len(same) > 1:
            yield f"{_lines(same)}: {same[0].path} is listed more than once. Keep one row."
    for person in _groups(rows, lambda row: number(row.person)):
        if len(spellings := _groups(person, lambda row: row.person)) > 1:
            first, second = spellings[0][0], spellings[1][0]
            yield (
                f"{_lines([first, second])}: are {first.person!r} and {second.person!r} one person? "
                "Spell them alike if so, and rename one if not."
            )
        if len(sides := _groups(person, lambda row: row.split == "train")) > 1:
            yield (
                f"{_lines([side[0] for side in sides])}: person {person[0].person!r} is in both training and testing. "
                "Put all of a person's images on one side."
            )
    first_of = {row.split: row for row in reversed(rows)}
    if "test" in first_of and (roles := [first_of[role] for role in ("query", "gallery") if role in first_of]):
        yield f"{_lines([first_of['test'], *roles])}: use either test, or query and gallery, in the split column."


def _split_by_person(rows: list[Row]) -> list[Row]:
    """A third of the people test. Hashes choose them, so the order of rows has no effect and added people little."""
    people = sorted({number(row.person) for row in rows}, key=digest_of)
    testing = set(people[: max(2, len(people) // 3)])
    return [row._replace(split="test" if number(row.person) in testing else "train") for row in rows]


def _images(rows: list[Row], root: Path) -> Images:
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


def _unfit_for_training(rows: list[Row]) -> Iterator[str]:
    training = [row for row in rows if row.split == "train"]
    modalities = {row.infrared for row in training}
    for person in _groups(training, lambda row: row.person):
        if {row.infrared for row in person} != modalities:
            yield (
                f"{_lines(person)}: training person {person[0].person!r} has no "
                f"{'visible' if person[0].infrared else 'infrared'} image, and a batch takes both modalities of each "
                "person. Add some, or delete these rows."
            )


def _review_copies(train: Images, test: Images, rows: list[Row], picture: dict[str, str], findings: Findings) -> None:
    row_of = {row.path: row for row in rows}
    for leak in find_leaks(train, test, picture):
        lines = _lines([row_of[leak.path], row_of[leak.copy]])
        findings.problems.append(f"{lines}: one picture is {leak.roles}. Delete a copy.")
    testing = _groups([row for row in rows if row.split != "train"], lambda row: picture[row.path])
    if twice := [row for copies in testing if len({row.person for row in copies}) > 1 for row in copies]:
        findings.notes.append(f"{_lines(twice)}: one picture is filed under several people. Is a label wrong?")


def _review_queries(test: Images, rows: list[Row], findings: Findings) -> None:
    """Say how many queries have no true match to find. That is a problem if it is all of them, and else a note."""
    queries, gallery = test[test.is_query], test[~test.is_query]
    if len(test.people) < 2 or not len(queries):
        findings.problems.append(
            f"Testing needs queries and at least 2 people, but the split gives {len(queries):,} queries and "
            f"{len(test.people)} people. Mark more people as test, or as query and gallery."
        )
        return
    seen_by = defaultdict(set)
    for person, camera in zip(gallery.person.tolist(), gallery.camera.tolist(), strict=True):
        seen_by[person].add(camera)
    paths = set(queries.paths.tolist())
    dropped = [row for row in rows if row.path in paths and seen_by[number(row.person)] <= {number(row.camera)}]
    if dropped:
        absent = sum(not seen_by[number(row.person)] for row in dropped)
        why = {
            "whose person is not in the gallery": absent,
            "whose matches are all from the query's own camera, and so do not count": len(dropped) - absent,
        }
        advice = " One camera is named for everything: name each sensor or session apart." * (len({*test.camera}) == 1)
        (findings.problems if len(dropped) == len(queries) else findings.notes).append(
            f"{_lines(dropped)}: {len(dropped):,} of {len(queries):,} queries would be dropped from the scores: "
            f"{'; '.join(f'{n:,} {reason}' for reason, n in why.items() if n)}.{advice}"
        )
