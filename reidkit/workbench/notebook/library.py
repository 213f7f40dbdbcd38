"""Where the notebooks are, choosing among them, and copying them out of the package."""

import json
import re
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.config import project_folder
from reidkit.workbench.files import write_text, writing

HEADLINES = ("lpgat/table1_", "cminfonet/table5_")
PAPERS = {"lpgat": "LPGAT", "cminfonet": "CMInfoNet"}  # their folders and titles. Other folders need no entry
FOLDER_ORDER = ("start", *PAPERS)
TEMPLATE = "start/your_paper"
KIND_ORDER = ("tour", "data", "protocols", "training_loop", "your_own_loop", "sec", "table", "fig")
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
    """Returns the folder of reidkit's notebooks: inside the package for a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[2]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def reading_order(name: str) -> tuple[object, ...]:
    """Returns a key that sorts notebooks as a reader should meet them: by folder, and lessons before tables."""
    folder, _, stem = name.rpartition("/")
    folder_place = [not folder.startswith(start) for start in FOLDER_ORDER]
    kind_place = [not stem.startswith(start) for start in KIND_ORDER]
    return folder_place, folder, kind_place, stem


def folder_of(name: str) -> str:
    """Returns the top folder in a notebook's name, or "." if it has none."""
    return name.partition("/")[0] if "/" in name else "."


def chapter_of(name: str) -> str:
    """Returns the title of the book's chapter that holds this notebook."""
    titles = PAPERS | {"start": "Getting started", ".": "Your notebooks"}
    return titles.get(folder_of(name)) or folder_of(name).replace("_", " ").capitalize()


def notebooks_in(folder: Path) -> dict[str, Path]:
    """Returns the notebooks under `folder` by name, in reading order, without those in hidden folders."""
    paths = {path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("*.ipynb")}
    return {name: paths[name] for name in sorted(paths, key=reading_order) if not re.search(r"(^|/)\.", name)}


def available() -> dict[str, Path]:
    """Returns the project's own notebooks if it has any, else the packaged ones."""
    own = project_folder() / "notebooks"
    is_project = (own / "lpgat").is_dir() or (own.parent / "reidkit.toml").is_file()
    found = notebooks_in(own) if is_project else {}
    return found or notebooks_in(packaged_notebooks())


def select(names: Sequence[str]) -> dict[str, Path]:
    """Returns the notebooks that `names` choose: each is "all", a folder or a prefix. None chooses the headlines."""
    there = available()
    if not names and not any(name.startswith(HEADLINES) for name in there):
        raise ReidkitError(f"Name the notebooks to run. Choose from: {', '.join(['all', *there])}.")
    chosen: dict[str, Path] = {}
    for name in names or HEADLINES:
        prefix = name.replace("\\", "/").removeprefix("notebooks/").removesuffix(".ipynb")
        matches = there if name == "all" else {found: there[found] for found in there if found.startswith(prefix)}
        if not prefix or not matches:
            raise unknown("notebook", name, ["all", *there])
        chosen |= matches
    return chosen


def cells_of(path: Path) -> object:
    """Returns what a reader could have edited in a notebook, without what running it leaves behind."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [(cell["cell_type"], "".join(cell["source"]), cell["metadata"].get("tags", [])) for cell in cells]
    except (ValueError, KeyError, TypeError):
        return None


def init(folder: Path, minimal: bool, refresh: bool) -> None:
    """Copies the notebooks and a `reidkit.toml` into `folder`. No file that is there is ever lost.

    A notebook that differs from the packaged one stays where it is or, with `refresh`, moves to a new folder under
    `earlier-notebooks`. `minimal` copies only the template.
    """
    sources = notebooks_in(packaged_notebooks())
    places = (folder / f"earlier-notebooks/{number}" for number in count(1))
    aside = next(place for place in places if not place.exists())
    copied = 0
    for name in [TEMPLATE] if minimal else sources:
        target = folder / f"notebooks/{name}.ipynb"
        if target.exists() and cells_of(target) != cells_of(sources[name]):
            if refresh:
                kept = aside / f"{name}.ipynb"
                with writing(kept):
                    shutil.move(target, kept)
                print(f"Kept your {target} as {kept}.")
            else:
                print(f"Kept your {target}. --refresh moves it aside for the packaged one.")
        if not target.exists():
            with writing(target):
                shutil.copyfile(sources[name], target)
            copied += 1
    if not (folder / "reidkit.toml").exists():
        write_text(folder / "reidkit.toml", CONFIG_TEMPLATE)
    command = f"reidkit reproduce {TEMPLATE}" if minimal else "reidkit reproduce"
    print(f"Notebooks copied: {copied}. Next, in {folder}: `{command}` or `jupyter lab`.")
