"""Installed libraries count by name; reidkit's and the user's own code count by syntax."""

import sys
import sysconfig
from functools import cache
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path

# A run records these versions, but its key does not, so that upgrading torch does not discard every run.
UNVERSIONED = {"torch", "torchvision", "numpy", "PIL", "pydantic", "pydantic_core"}


@cache
def library(module_name: str) -> str | None:
    """The library that a module belongs to, or None for reidkit's modules and the user's."""
    top = module_name.partition(".")[0]
    if top in ("__main__", "reidkit"):
        return None
    file = getattr(sys.modules.get(top), "__file__", None)
    home = Path(sysconfig.get_path("stdlib")).resolve()  # as a constant, this machine's path would be in every key
    standard = top in sys.stdlib_module_names and (not file or Path(file).resolve().is_relative_to(home))
    return top if standard or top in UNVERSIONED or (file and is_installed(Path(file))) else None


@cache
def with_version(name: str | None) -> str | None:
    """What stands for a library in a key. Finding its version reads every installed package's list of files."""
    if name is None or name in UNVERSIONED or name in sys.stdlib_module_names:
        return name
    return " ".join([name, *sorted(map(version, set(packages_distributions().get(name, []))))])


def is_installed(file: Path) -> bool:
    """Whether a top-level module was put there by an installer. The folder of `pip install --target` has any name."""
    if {"site-packages", "dist-packages"} & set(file.parts):
        return True
    folder = file.parents[file.name == "__init__.py"]
    installed = [found for found in distributions(path=[str(folder)]) if found.read_text("RECORD")]
    return any(folder / listed == file for found in installed for listed in found.files or ())
