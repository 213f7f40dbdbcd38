"""Installed libraries count by their name. The code of reidkit and of its user counts by its syntax."""

import sys
import sysconfig
from functools import cache
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path

# A run records these versions, but its key does not, so that upgrading torch does not discard every run.
UNVERSIONED = {"torch", "torchvision", "numpy", "PIL", "pydantic", "pydantic_core"}


@cache
def library(module_name: str) -> str | None:
    """Returns the library that a module belongs to, or None for reidkit's modules and the user's."""
    top = module_name.partition(".")[0]
    if top in ("__main__", "reidkit"):
        return None
    file = getattr(sys.modules.get(top), "__file__", None)
    stdlib = Path(sysconfig.get_path("stdlib")).resolve()  # as a constant, this path would be in every key
    if top in sys.stdlib_module_names and (not file or Path(file).resolve().is_relative_to(stdlib)):
        return top
    return top if top in UNVERSIONED or (file and is_installed(Path(file))) else None


@cache
def with_version(name: str | None) -> str | None:
    """Returns what stands for a library in a key. Finding its version reads every installed package's file list."""
    if name is None or name in UNVERSIONED or name in sys.stdlib_module_names:
        return name
    versions = map(version, set(packages_distributions().get(name, [])))
    return " ".join([name, *sorted(versions)])


def is_installed(file: Path) -> bool:
    """Tells whether an installer put this top-level module there. `pip install --target` can use any folder."""
    if {"site-packages", "dist-packages"} & set(file.parts):
        return True
    folder = file.parents[1] if file.name == "__init__.py" else file.parent
    installed = [found for found in distributions(path=[str(folder)]) if found.read_text("RECORD")]
    return any(folder / listed == file for found in installed for listed in found.files or ())
