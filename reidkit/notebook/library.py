"""Where the notebooks are, choosing among them, and copying them out of the package."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from reidkit.config import project_folder
from reidkit.errors import ReidkitError, unknown

HEADLINES = ("lpgat/table1", "cminfonet/table5")
FOLDER_ORDER = ("start", "lpgat", "cminfonet")
KIND_ORDER = ("tour", "data", "protocols", "sec", "table", "fig")
CONFIG_TEMPLATE = """\
# Relative paths start at this file's folder.
# outputs = 'outputs'

[data]
# sysu = 'path/to/SYSU-MM01'
# regdb = 'path/to/RegDB'

[slurm]
# partition = 'gpu'
"""


def packaged_notebooks() -> Path:
    """Inside the package when it came from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def reading_order(name: str) -> tuple[object, ...]:
    def place(text: str, order: Sequence[str]) -> int:
        return next((number for number, start in enumerate(order) if text.startswith(start)), len(order))

    folder, _, stem = name.rpartition("/")
    return place(folder, FOLDER_ORDER), folder, place(stem, KIND_ORDER), stem


def notebooks_in(folder: Path) -> dict[str, Path]:
    paths = {path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("*.ipynb")}
    return {name: paths[name] for name in sorted(paths, key=reading_order) if not re.search(r"(^|/)\.", name)}


def select(names: Sequence[str]) -> dict[str, Path]:
    """Notebooks by "all", folder or prefix: the project's own if it has any, else the packaged ones."""
    own = project_folder() / "notebooks"
    marked = (own / "lpgat").is_dir() or (own.parent / "reidkit.toml").is_file()
    available = (marked and notebooks_in(own)) or notebooks_in(packaged_notebooks())
    chosen: dict[str, Path] = {}
    for name in names or HEADLINES:
        prefix = name.replace("\\", "/").removeprefix("notebooks/").removesuffix(".ipynb")
        matches = {n: path for n, path in available.items() if name == "all" or (prefix and n.startswith(prefix))}
        if not matches:
            raise unknown("notebook", name, ["all", *available])
        chosen |= matches
    return chosen


def init(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copies the notebooks and a `reidkit.toml` into `folder`. Returns the new notebooks, and those that differ.

    A file that is already there is never touched.
    """
    written, differing = [], []
    try:
        for name, source in notebooks_in(packaged_notebooks()).items():
            target = folder / "notebooks" / f"{name}.ipynb"
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                written.append(Path(shutil.copyfile(source, target)))
            elif target.read_bytes() != source.read_bytes():
                differing.append(target)
        if not (folder / "reidkit.toml").exists():
            (folder / "reidkit.toml").write_text(CONFIG_TEMPLATE, encoding="utf-8")
    except OSError as error:
        raise ReidkitError(f"Cannot write the notebooks into {folder}: {error}") from error
    return written, differing
