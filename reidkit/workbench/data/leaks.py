"""Copies of one image in two roles of a set, where they would inflate a score."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .contents import FileFacts
from .copies import find_copies
from .facts import SETS
from .findings import Findings, some
from .images import Images, grouped

# Of a benchmark's queries or test images: so few copies may have been published with it.
PUBLISHED_SHARE = 0.01
BLANK_PEOPLE = 10
Known = Mapping[str, FileFacts]


class Leak(NamedTuple):
    """The images of a split that leak in one way."""

    roles: str
    # The path of each test image whose score is inflated, and of its copy.
    pairs: list[tuple[str, str]]
    among: int  # how many images could have leaked in this way


def copies_between(images: Images, originals: Images, known: Known) -> list[tuple[str, str]]:
    """Returns the path of each image that is an exact or near copy of an original, with that original's path."""
    path_of = {known[path].signature: path for path in originals.paths.tolist()}
    paths = images.paths.tolist()
    copies = find_copies([known[path].signature for path in paths], path_of, images.person)
    return [(paths[row], path_of[copies[row]]) for row in sorted(copies)]


def find_leaks(train: Images, test: Images, known: Known) -> Iterator[Leak]:
    """Finds test images that were trained on, and queries that are their own true match.

    A query's copy counts only as a true match: under another identity it lowers the score, and from
    the query's own camera it is removed from the ranking. It must be exact, since neighbouring
    frames of a video are near copies.
    """
    yield Leak("in both training and testing", copies_between(test, train, known), len(test))

    paths = test.paths.tolist()
    groups = grouped(range(len(test)), lambda row: (known[paths[row]].signature, test.person[row]))
    repeated = [rows for rows in groups.values() if len(rows) > 1]
    for is_query in (test.is_query, test.infrared):  # either modality may query the other
        pairs = []
        for rows in repeated:
            match_in = {test.camera[row]: paths[row] for row in rows if not is_query[row]}
            for row in rows:
                other_cameras = match_in.keys() - {test.camera[row]}
                if is_query[row] and other_cameras:
                    pairs.append((paths[row], match_in[min(other_cameras)]))
        if pairs:
            yield Leak("both a query and its own true match", pairs, is_query.sum())
            return


def review_leaks(findings: Findings, known: Known) -> None:
    """Adds each leak in the findings' set to its problems, or to its notes if it may have been published with them."""
    dataset = findings.dataset
    benchmark = SETS.get(dataset.name)
    may_be_published = benchmark and not benchmark.has_no_leaks and not dataset.generated
    for split, (train, test) in dataset.all_splits.items():
        if benchmark:
            test = _without_blanks(train, test, known)
        for leak in find_leaks(train, test, known):
            if not leak.pairs:
                continue
            text = (
                f"Split {split}: {len(leak.pairs):,} of {leak.among:,} images are {leak.roles}, which inflates the "
                f"scores: {some([' = '.join(pair) for pair in leak.pairs])}."
            )
            if may_be_published and len(leak.pairs) <= np.ceil(PUBLISHED_SHARE * leak.among):
                findings.notes.append(f"{text} So few may be the benchmark's own, so they are kept.")
            else:
                findings.problems.append(f"{text} Restore the set's own files, or leave the copies out of a CSV file.")


def _without_blanks(train: Images, test: Images, known: Known) -> Images:
    """Returns the test images, but for those that are filed under many identities, as a black frame may be."""
    people: dict[str, set[int]] = {}
    for images in (train, test):
        for path, person in zip(images.paths.tolist(), images.person.tolist(), strict=True):
            people.setdefault(known[path].signature, set()).add(person)
    return test[[len(people[known[path].signature]) < BLANK_PEOPLE for path in test.paths.tolist()]]
