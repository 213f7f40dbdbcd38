"""From a name to a checked data set: the user's copy, a download, or generated people."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.scale import checked_scale
from reidkit.workbench import synthetic
from reidkit.workbench.config import config_file, configured_path, read_config
from reidkit.workbench.data import ward
from reidkit.workbench.data.checking import GENERATED, examine_folder, population
from reidkit.workbench.data.dataset import Dataset
from reidkit.workbench.data.facts import SETS, WARD_SETS, benchmark, how_to_obtain
from reidkit.workbench.data.findings import Findings
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.own_sets import examine_csv
from reidkit.workbench.data.readers import REGDB_SPLITS
from reidkit.workbench.files import lock

NAMES = (*SETS, *(GENERATED + name for name in SETS if name not in WARD_SETS))


def load_data(name: str | Path, path: str | Path | None = None, *, scale: str = "demo") -> Dataset:
    """Open a data set by name, or the user's own from a CSV file.

    With a `path`, or a location under [data] in reidkit.toml, this is the real set. Without one, WARD is downloaded,
    and for the other sets generated people stand in, except at `paper` scale. "generated-sysu" asks for them by name.
    """
    name, scale = _checked_name(name), checked_scale(scale)
    if path or is_own_set(name):
        return _sound(*_examine(name, path, afresh=False))
    real = name.removeprefix(GENERATED)
    if name == real and (scale != "smoke" or name in WARD_SETS) and (configured := location(name)):
        return _sound(*examine_folder(name, configured))
    if name in WARD_SETS:
        return _from_cache(name, ward.downloaded_root)
    if name == real and scale == "paper":
        raise ReidkitError(f"The paper scale needs the real {name}, and no location is set.\n{how_to_obtain(name)}")
    return _from_cache(real, lambda: synthetic.generated_root(real, scale))


def check(name: str | Path, path: str | Path | None = None) -> Findings:
    """Find the set, decode every image and compare the counts with the published ones. See `.problems`."""
    name = _checked_name(name)
    if not (path or is_own_set(name) or (path := location(name))):
        raise ReidkitError(f"Give the folder of {name} to check, or set it under [data] in reidkit.toml.")
    return _examine(name, path, afresh=True)[1]


def location(name: str) -> Path | None:
    """Where reidkit.toml says that a set is. `ward` and `ward-ir` share a location."""
    table = read_config().get("data", {})
    if not isinstance(table, dict) or not all(isinstance(text, str) and text for text in table.values()):
        raise ReidkitError(f"[data] in {config_file()} takes lines such as sysu = 'path/to/it', but holds {table!r}.")
    for key in table.keys() - SETS:
        raise unknown(f"data set under [data] in {config_file()}:", key, SETS)
    keys = (name, *WARD_SETS) if name in WARD_SETS else (name,)
    return next((configured_path(table[key]) for key in keys if key in table), None)


def outline(name: str) -> Dataset:
    """A set's shape without its data, for dry runs: the published training counts under made-up names, and no test."""
    counts = benchmark(name).counts
    infrared = counts.get("training infrared images", 0)
    total = counts.get("training images", counts.get("training visible images", 0) + infrared)
    rows = np.arange(total)
    person, is_infrared = 1 + rows % counts.get("training people", 1), rows < infrared
    splits = {}
    for split in REGDB_SPLITS if name == "regdb" else (1,):
        paths = np.array([f"{name}/{split}/{row}" for row in range(total)], str)
        train = Images(paths, person, 1 + is_infrared, is_infrared, np.zeros(total, bool))
        splits[split] = train, train[:0]
    return Dataset(name, name, False, population(name), splits)


def is_own_set(name: str) -> bool:
    """Whether this names a list of images, under any of the endings that spreadsheets give one."""
    return name.lower().endswith((".csv", ".tsv", ".txt"))


def _checked_name(name: str | Path) -> str:
    if str(name) not in NAMES and not is_own_set(str(name)):
        raise ReidkitError(
            f"{unknown('data set', str(name), NAMES)} A set of your own is the path of a .csv, .tsv or .txt file."
        )
    return str(name)


def _examine(name: str, path: str | Path | None, afresh: bool) -> tuple[Dataset | None, Findings]:
    given = Path(path or name).expanduser().absolute()
    if is_own_set(name):
        return examine_csv(Path(name).expanduser().absolute(), given if path else given.parent, afresh)
    return examine_folder(name, given, afresh)


def _sound(dataset: Dataset | None, findings: Findings) -> Dataset:
    findings.announce()
    assert dataset is not None
    return dataset


def _from_cache(name: str, make_root: Callable[[], Path]) -> Dataset:
    """Open a tree that reidkit made itself, and make it again if it has been damaged."""
    root = make_root()
    with lock(root.with_name(f"{root.name}-repair.lock")):
        dataset, _ = examine_folder(name, root)
        if dataset is None:
            shutil.rmtree(root)
        return dataset or _sound(*examine_folder(name, make_root()))
