"""Where the notebooks are, choosing among them, and copying them out of the package."""

import json
import re
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.config import project_folder

HEADLINES = ("lpgat/table1_", "cminfonet/table5_")
PAPERS = {"lpgat": "LPGAT", "cminfonet": "CMInfoNet"}  # their folders and titles. Other folders need no entry
FOLDER_ORDER = ("start", *PAPERS)
TEMPLATE = "start/your_paper"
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
    package = Path(__file__).parents[2]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def reading_order(name: str) -> tuple[object, ...]:
    def place(text: str, order: Sequence[str]) -> int:
        return next((number for number, start in enumerate(order) if text.startswith(start)), len(order))

    folder, _, stem = name.rpartition("/")
    return place(folder, FOLDER_ORDER), folder, place(stem, KIND_ORDER), stem


def folder_of(name: str) -> str:
    return name.partition("/")[0] if "/" in name else "."


def chapter_of(name: str) -> str:
    titles = PAPERS | {"start": "Getting started", ".": "Your notebooks"}
    return titles.get(folder_of(name)) or folder_of(name).replace("_", " ").capitalize()


def notebooks_in(folder: Path) -> dict[str, Path]:
    paths = {path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("*.ipynb")}
    return {name: paths[name] for name in sorted(paths, key=reading_order) if not re.search(r"(^|/)\.", name)}


def available() -> dict[str, Path]:
    """The project's own notebooks if it has any, else the packaged ones."""
    own = project_folder() / "notebooks"
    marked = (own / "lpgat").is_dir() or (own.parent / "reidkit.toml").is_file()
    return (marked and notebooks_in(own)) or notebooks_in(packaged_notebooks())


def select(names: Sequence[str]) -> dict[str, Path]:
    """Notebooks by "all", folder or prefix."""
    there = available()
    if not names and not any(name.startswith(HEADLINES) for name in there):
        raise ReidkitError(f"Name the notebooks to run. Choose from: {', '.join(['all', *there])}.")
    chosen: dict[str, Path] = {}
    for name in names or HEADLINES:
        prefix = name.replace("\\", "/").removeprefix("notebooks/").removesuffix(".ipynb")
        matches = {n: path for n, path in there.items() if name == "all" or (prefix and n.startswith(prefix))}
        if not matches:
            raise unknown("notebook", name, ["all", *there])
        chosen |= matches
    return chosen


def cells_of(path: Path) -> object:
    """What a reader could have edited, without what running it leaves behind."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [(cell["cell_type"], "".join(cell["source"]), cell["metadata"].get("tags", [])) for cell in cells]
    except (ValueError, KeyError, TypeError):
        return None


def init(folder: Path, minimal: bool = False, refresh: bool = False) -> tuple[list[Path], dict[Path, Path]]:
    """Copies the notebooks and a `reidkit.toml` into `folder`. No file that is there is ever lost.

    Returns the notebooks written and, for each that differed from the packaged one, where the user's now is: where it
    was or, with `refresh`, in a new folder under `earlier-notebooks`.
    """
    sources, written, differing = notebooks_in(packaged_notebooks()), [], {}
    if minimal:
        sources = {TEMPLATE: packaged_notebooks() / f"{TEMPLATE}.ipynb"}
    aside = next(path for number in count(1) if not (path := folder / "earlier-notebooks" / str(number)).exists())
    try:
        for name, source in sources.items():
            target = folder / "notebooks" / f"{name}.ipynb"
            if target.exists() and cells_of(target) != cells_of(source):
                differing[target] = aside / f"{name}.ipynb" if refresh else target
                if refresh:
                    differing[target].parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(target, differing[target])
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                written.append(Path(shutil.copyfile(source, target)))
        if not (folder / "reidkit.toml").exists():
            (folder / "reidkit.toml").write_text(CONFIG_TEMPLATE, encoding="utf-8")
    except OSError as error:
        raise ReidkitError(f"Cannot write the notebooks into {folder}: {error}") from error
    return written, differing
