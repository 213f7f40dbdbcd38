"""Finding a benchmark under a folder and making sure that it is whole. A partial copy never becomes a Dataset."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.contents import examine_files
from reidkit.workbench.data.dataset import Dataset
from reidkit.workbench.data.facts import SETS, WARD_SETS, benchmark
from reidkit.workbench.data.findings import Findings, count, some
from reidkit.workbench.data.folders import find_roots, read_text
from reidkit.workbench.data.images import Splits, all_paths

GENERATED = "generated-"
MANIFEST = "generated.json"
MANIFEST_COUNTS = {
    "train_people": "training people",
    "train_images": "training images",
    "test_people": "test people",
    "test_images": "test images",
}
UNCONVERTED_DUKE = {"training images": 16522, "queries": 2228}


def examine_folder(asked: str, folder: Path, afresh: bool = False) -> tuple[Dataset | None, Findings]:
    """The set, if it is sound, and the findings. A tree with a manifest is generated, whatever name was asked for."""
    name = asked.removeprefix(GENERATED)
    facts = benchmark(name)
    findings = Findings(facts.title, folder, expected=facts.counts)
    try:
        root = findings.location = _find_root(name, folder)
        if generated := asked != name or (root / MANIFEST).exists():
            findings.title, findings.authority = f"Generated stand-in for {facts.title}", "manifest"
            findings.expected = _manifest_counts(name, root / MANIFEST)
        splits = facts.read(name, root)
    except ReidkitError as error:
        findings.problems.append(str(error))
        return None, findings

    picture, faults = examine_files(root, all_paths(splits), afresh)
    findings.problems += _missing_cameras(splits, facts.cameras if not generated or name == "sysu" else 0)
    findings.problems += _shared_people(splits)
    _compare_counts(name, splits, findings)
    findings.problems += faults.values()
    label = GENERATED * generated + name
    dataset = Dataset(name, label, generated, population(label), splits)
    if not findings.problems:
        dataset.review_leaks(picture, findings)
    return None if findings.problems else dataset, findings


def population(label: str) -> str:
    return "ward" if label in WARD_SETS else label


def _find_root(name: str, folder: Path) -> Path:
    facts = SETS[name]
    if not folder.is_dir():
        found = "is a file. If it is an archive, unpack it first" if folder.exists() else "does not exist"
        raise ReidkitError(f"Expected the folder of {facts.title}, but {folder} {found}.")
    roots = find_roots(folder, facts.is_root)
    roots = [
        root for root in roots if facts.is_called(root) or not any(s.is_called(root) for s in SETS.values())
    ] or roots
    if not roots:
        raise ReidkitError(
            f"No folder in or under {folder} holds {facts.layout}, as {facts.title} does. Check the path."
        )
    if len(roots) > 1:
        raise ReidkitError(f"{len(roots)} folders could be {facts.title}: {some(roots)}. Give the path of one.")
    return roots[0]


def _manifest_counts(name: str, file: Path) -> dict[str, int]:
    text = read_text(file)
    try:
        manifest = json.loads(text)
        version, made_for = manifest["format"], manifest["name"]
        counts = {what: int(manifest["counts"][key]) for key, what in MANIFEST_COUNTS.items()}
    except (ValueError, KeyError, TypeError) as error:
        raise ReidkitError(f"{file} is damaged ({error!r}). Generate the set again.") from error
    if (version, made_for) != (1, name):
        raise ReidkitError(f"Expected {name} in format 1, but {file} describes {made_for} in format {version}.")
    return counts


def _missing_cameras(splits: Splits, cameras: int) -> Iterator[str]:
    present = {camera for images in splits[1] for camera in images.camera.tolist()}
    for camera in sorted(set(range(1, cameras + 1)) - present):
        yield f"Camera {camera} is missing: there is no image from it. Unpack the whole set again."


def _shared_people(splits: Splits) -> Iterator[str]:
    for split, (train, test) in splits.items():
        if shared := np.intersect1d(train.person, test.person).tolist():
            yield f"Split {split} both trains and tests on person {some(shared)}. Restore the set's own split."


def _compare_counts(name: str, splits: Splits, findings: Findings) -> None:
    """Every split must have the expected counts. The findings show the first's."""
    for split, (train, test) in splits.items():
        counts = count(train, test, not_people=SETS[name].not_people)
        findings.found = findings.found or {what: counts[what] for what in findings.expected}
        if name == "occluded-duke" and UNCONVERTED_DUKE.items() <= counts.items():
            findings.problems.append(f"These are the counts of DukeMTMC-reID, not yet converted. {SETS[name].source}")
        wrong = [
            f"{counts[what]:,} {what} instead of {n:,}" for what, n in findings.expected.items() if counts[what] != n
        ]
        if wrong:
            findings.problems.append(
                f"{f'Split {split}' if len(splits) > 1 else 'This copy'} has {', '.join(wrong)}. "
                "Scores on it would not be the benchmark's: restore the whole set, or list what you have in a CSV file."
            )
