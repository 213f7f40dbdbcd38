"""From a name to a checked data set: the user's copy, a download, or generated people."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError, check_known, unknown
from reidkit.scale import checked_scale
from reidkit.workbench import synthetic
from reidkit.workbench.config import config_file, configured_path, read_config
from reidkit.workbench.files import lock

from . import ward
from .checking import examine_folder, population
from .dataset import Dataset
from .facts import GENERATED, NAMES, SETS, WARD_SETS, how_to_obtain
from .findings import Findings
from .images import Images
from .own_rows import Names
from .own_sets import examine_own_set
from .readers import REGDB_SPLITS


def load_data(
    name: str | Path, path: str | Path | None = None, *, scale: str = "demo", visible: Names = (), infrared: Names = ()
) -> Dataset:
    """Opens a benchmark by its name, or a set of your own from a CSV file or a folder of identities.

    A benchmark with a `path`, or with a location under [data] in reidkit.toml, is the real set.
    Without one, WARD is downloaded, and generated people stand in for the other sets, except at
    `paper` scale.

    Args:
        name: A name such as "sysu", "ward-ir" or "generated-sysu", or the path of your CSV file or
            folder.
        path: The benchmark's folder, or a folder above it. For a CSV file, the folder where its
            paths start.
        scale: The size of a generated set. At "smoke" scale, reidkit.toml's locations are ignored,
            except WARD's.
        visible: In a folder of identities, the names of the folders that hold visible images. Each
            is a camera. Folders called visible, rgb, infrared, ir, thermal and the like need not be
            named.
        infrared: The same for infrared images.

    Returns:
        The checked set, with `.train`, `.test`, `.protocols`, `.with_split(n)` and `.held_out()`.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        print(data.train, data.protocols)
    """
    name = _checked_name(name, visible, infrared)
    scale = checked_scale(scale)
    if not path and name in SETS and (scale != "smoke" or name in WARD_SETS):
        path = location(name)
    if path or is_own_set(name):
        return _examine(name, path, False, visible, infrared).accept()
    if name in WARD_SETS:
        return _from_cache(name, ward.downloaded_root)
    if name in SETS and scale == "paper":
        raise ReidkitError(f"The paper scale needs the real {name}, and no location is set.\n{how_to_obtain(name)}")
    real = GENERATED.get(name, name)
    return _from_cache(real, lambda: synthetic.generated_root(real, scale))


def check(name: str | Path, path: str | Path | None = None, *, visible: Names = (), infrared: Names = ()) -> Findings:
    """Finds a set, decodes every image, looks for leaks, and compares the counts with the published ones.

    Args:
        name: A benchmark's name, or the path of your own CSV file or folder.
        path: The benchmark's folder, if reidkit.toml does not give it. For a CSV file, where its
            paths start.
        visible: In a folder of identities, the names of the folders that hold visible images.
        infrared: The same for infrared images.

    Returns:
        A report to print. Its `.problems` would stop the set from loading, and its `.notes` would
        be warnings.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        print(rk.data.check("sysu", data.train.root))
    """
    name = _checked_name(name, visible, infrared)
    if not is_own_set(name):
        path = path or location(name)
        if not path:
            raise ReidkitError(f"Give the folder of {name} to check, or set it under [data] in reidkit.toml.")
    return _examine(name, path, True, visible, infrared)


def location(name: str) -> Path | None:
    """Returns where reidkit.toml says that a set is, or None.

    `ward` and `ward-ir` share a location.
    """
    table = read_config().get("data", {})
    if not isinstance(table, dict) or not all(isinstance(text, str) and text for text in table.values()):
        raise ReidkitError(f"[data] in {config_file()} takes lines such as sysu = 'path/to/it', but holds {table!r}.")
    check_known(f"data set under [data] in {config_file()}:", *table, among=SETS)
    for key in (name, *table):
        if key in table and population(key) == population(name):
            return configured_path(table[key])
    return None


def outline(name: str) -> Dataset:
    """Returns a set's shape for dry runs: the published training counts under made-up names, and no test images."""
    counts = SETS[name].counts
    infrared = counts.get("training infrared images", 0)
    total = counts.get("training images", counts.get("training visible images", 0) + infrared)
    rows = np.arange(total)
    person = 1 + rows % counts.get("training people", 1)
    is_infrared = rows < infrared
    splits = {}
    for split in REGDB_SPLITS if name == "regdb" else [1]:
        paths = np.array([f"{name}/{split}/{row}" for row in range(total)], str)
        train = Images(paths, person, 1 + is_infrared, is_infrared, np.zeros(total, bool))
        splits[split] = train, train[:0]
    return Dataset(name, name, False, population(name), splits)


def is_own_set(name: str) -> bool:
    """Says whether this names a list of images, under any ending that spreadsheets give one, or a folder."""
    return name.lower().endswith((".csv", ".tsv", ".txt")) or _is_own_folder(name)


def _is_own_folder(name: str) -> bool:
    """Says whether this is the path of a folder, and no benchmark's name."""
    return name not in NAMES and os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112 (Path("") is ".")


def _checked_name(name: str | Path, visible: Names, infrared: Names) -> str:
    """Returns the name as text, if it names a set to which the other arguments apply."""
    name = str(name)
    if name not in NAMES and not is_own_set(name):
        raise ReidkitError(
            f"{unknown('data set', name, NAMES)} A set of your own is the path of a folder, or of a .csv, .tsv or "
            ".txt file."
        )
    if (visible or infrared) and not _is_own_folder(name):
        raise ReidkitError(f"Only a folder of identities takes visible= and infrared=, and {name} is not one.")
    return name


def _examine(name: str, path: str | Path | None, afresh: bool, visible: Names, infrared: Names) -> Findings:
    """Examines a benchmark's folder or an own set."""
    root = Path(path or name).expanduser().absolute()
    if not is_own_set(name):
        return examine_folder(name, root, afresh)
    source = Path(name).expanduser().absolute()
    if source.is_dir():
        root = source
    elif not path:
        root = source.parent
    return examine_own_set(source, root, afresh, visible, infrared)


def _from_cache(name: str, make_root: Callable[[], Path]) -> Dataset:
    """Opens a folder that reidkit made itself, and makes it again if it has been damaged."""
    root = make_root()
    with lock(root.with_name(f"{root.name}-repair.lock")):
        findings = examine_folder(name, root)
        if findings.problems:
            shutil.rmtree(root)
            findings = examine_folder(name, make_root())
        return findings.accept()
