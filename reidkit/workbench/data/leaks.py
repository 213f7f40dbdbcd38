"""Copies of one picture in two roles where they would inflate a score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from reidkit.workbench.data.findings import Findings, some
from reidkit.workbench.data.images import Images, Splits

TRAINED_ON = "in both training and testing"
FINDS_ITSELF = "both a query and its own true match"
OWN_SHARE = 0.01  # of a benchmark's queries or test images: so few copies may have been published with it
BLANK_PEOPLE = 10


class Leak(NamedTuple):
    roles: str  # TRAINED_ON or FINDS_ITSELF
    path: str  # the test image whose score is inflated
    copy: str
    among: int  # how many images have the role of `path`


def find_leaks(train: Images, test: Images, picture: Mapping[str, str]) -> Iterator[Leak]:
    """`picture` gives each path's digest, and one without a digest is passed over.

    A query's copy counts only as a true match: under another person it lowers the score, and from the query's own
    camera it is removed from the ranking. Either modality may query the other.
    """
    trained = {picture[path]: path for path in train.paths.tolist() if path in picture}
    paths, camera = test.paths.tolist(), test.camera.tolist()
    copies = defaultdict(list)
    for row, (path, person) in enumerate(zip(paths, test.person.tolist(), strict=True)):
        if path in picture:
            copies[picture[path], person].append(row)
            if picture[path] in trained:
                yield Leak(TRAINED_ON, path, trained[picture[path]], len(test))
    told = set()
    for is_query in (test.is_query, test.infrared):
        queries = int(is_query.sum())
        for rows in (rows for rows in copies.values() if len(rows) > 1):
            gallery = {camera[row]: row for row in rows if not is_query[row]}
            for query in (row for row in rows if is_query[row] and row not in told):
                if (match := next((row for where, row in gallery.items() if where != camera[query]), None)) is not None:
                    told |= {query, match}
                    yield Leak(FINDS_ITSELF, paths[query], paths[match], queries)


def without_blanks(splits: Splits, picture: Mapping[str, str]) -> dict[str, str]:
    """A picture that is filed under many people, such as a black frame, gives none of them away."""
    people = defaultdict(set)
    for images in (images for halves in splits.values() for images in halves):
        for path, person in zip(images.paths.tolist(), images.person.tolist(), strict=True):
            people[picture[path]].add(person)
    return {path: digest for path, digest in picture.items() if len(people[digest]) < BLANK_PEOPLE}


def review_leaks(splits: Splits, picture: Mapping[str, str], findings: Findings, may_have_own: bool) -> None:
    """A leak is a problem, unless the set `may_have_own` and they are few: those count in everyone's scores."""
    for split, (train, test) in splits.items():
        leaks = list(find_leaks(train, test, picture))
        for roles in (TRAINED_ON, FINDS_ITSELF):
            if found := [leak for leak in leaks if leak.roles == roles]:
                text = (
                    f"{f'Split {split}: ' * (len(splits) > 1)}{len(found):,} "
                    f"{'picture is' if len(found) == 1 else 'pictures are'} {roles}, which inflates the scores: "
                    f"{some([f'{leak.path} = {leak.copy}' for leak in found])}."
                )
                if may_have_own and len(found) <= np.ceil(OWN_SHARE * found[0].among):
                    findings.notes.append(f"{text} So few may be the benchmark's own, so they are kept.")
                else:
                    findings.problems.append(
                        f"{text} Restore the set's own files, or leave the copies out of a CSV file."
                    )
