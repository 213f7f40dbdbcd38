"""Finding a benchmark under a folder and making sure that it is whole.

A partial copy never becomes a Dataset.
"""

import json
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError

from .contents import examine_files
from .dataset import Dataset
from .facts import GENERATED, SETS, WARD_SETS
from .findings import Findings, count, some
from .folders import find_roots, read_text
from .images import Splits, all_paths
from .leaks import review_leaks
from .readers import READERS

MANIFEST = "generated.json"
MANIFEST_COUNTS = {
    "train_people": "training people",
    "train_images": "training images",
    "test_people": "test people",
    "test_images": "test images",
}
UNCONVERTED_DUKE = {"training images": 16522, "queries": 2228}


def examine_folder(asked: str, folder: Path, afresh: bool = False) -> Findings:
    """Finds and checks a benchmark.

    A folder with a manifest is generated, whatever name was asked for.
    """
    name = GENERATED.get(asked, asked)
    facts = SETS[name]
    findings = Findings(facts.title, folder, expected=facts.counts, authority="published")
    try:
        root = _find_root(name, folder)
        findings.location = root
        generated = asked in GENERATED or (root / MANIFEST).exists()
        if generated:
            findings.title = f"Generated stand-in for {facts.title}"
            findings.authority = "manifest"
            findings.expected = _manifest_counts(name, root / MANIFEST)
        splits = READERS[facts.reader](name, root)
    except ReidkitError as error:
        findings.problems.append(str(error))
        return findings

    known, faults = examine_files(root, all_paths(splits), afresh)
    if name == "sysu" or not generated:
        train, test = splits[1]
        for camera in np.setdiff1d(range(1, facts.cameras + 1), [*train.camera, *test.camera]):
            findings.problems.append(f"Camera {camera} is missing: it has no image. Unpack the whole set again.")
    _check_splits(name, splits, findings)
    findings.problems += sorted(faults.values())
    label = f"generated-{name}" if generated else name
    if not findings.problems:
        findings.dataset = Dataset(name, label, generated, population(label), splits)
        review_leaks(findings, known)
    return findings


def population(label: str) -> str:
    """Returns the name of the group of people whom a set shows."""
    return "ward" if label in WARD_SETS else label


def _find_root(name: str, folder: Path) -> Path:
    """Returns the one folder, in or under `folder`, that has the layout of the set `name`."""
    facts = SETS[name]
    if not folder.is_dir():
        found = "is a file. If it is an archive, unpack it first" if folder.exists() else "does not exist"
        raise ReidkitError(f"Expected the folder of {facts.title}, but {folder} {found}.")

    def could_be_ours(root: Path) -> bool:
        """Rules out a folder that is named after another set, which may have the same layout."""
        return facts.is_called(root) or not any(other.is_called(root) for other in SETS.values())

    roots = find_roots(folder, facts.is_root)
    roots = list(filter(could_be_ours, roots)) or roots
    if not roots:
        raise ReidkitError(
            f"No folder in or under {folder} holds {facts.layout}, as {facts.title} does. Check the path."
        )
    if len(roots) > 1:
        raise ReidkitError(f"{len(roots)} folders could be {facts.title}: {some(roots)}. Give the path of one.")
    return roots[0]


def _manifest_counts(name: str, file: Path) -> dict[str, int]:
    """Reads the counts that a generated set should have."""
    text = read_text(file)
    try:
        manifest = json.loads(text)
        found = f"{manifest['name']} in format {manifest['format']}"
        counts = {what: int(manifest["counts"][key]) for key, what in MANIFEST_COUNTS.items()}
    except (ValueError, KeyError, TypeError) as error:
        raise ReidkitError(f"{file} is damaged ({error!r}). Generate the set again.") from error
    if found != f"{name} in format 1":
        raise ReidkitError(f"Expected {name} in format 1, but {file} describes {found}.")
    return counts


def _check_splits(name: str, splits: Splits, findings: Findings) -> None:
    """Checks that every split keeps its identities apart and has the expected counts.

    The first's counts are shown.
    """
    problems = findings.problems
    for split, (train, test) in splits.items():
        shared = np.intersect1d(train.person, test.person).tolist()
        if shared:
            problems.append(f"Split {split} both trains and tests on person {some(shared)}. Restore the set's lists.")
        counts = count(train, test, SETS[name].not_people)
        findings.found = findings.found or {what: counts[what] for what in findings.expected}
        if name == "occluded-duke" and UNCONVERTED_DUKE.items() <= counts.items():
            problems.append(f"These are the counts of DukeMTMC-reID, not yet converted. {SETS[name].source}")
        wrong = [
            f"{counts[what]:,} {what} instead of {expected:,}"
            for what, expected in findings.expected.items()
            if counts[what] != expected
        ]
        if wrong:
            problems.append(
                f"{f'Split {split}' if len(splits) > 1 else 'This copy'} has {', '.join(wrong)}. "
                "Scores on it would not be the benchmark's. Restore the whole set, or list what you have in a CSV file."
            )
