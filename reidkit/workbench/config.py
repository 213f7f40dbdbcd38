"""Where things are: the project folder, its `reidkit.toml`, outputs and caches."""

import os
import tomllib
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from reidkit.errors import ReidkitError, check_known

KEYS = ("outputs", "data", "slurm")


def project_folder() -> Path:
    """Finds the nearest folder with `reidkit.toml` or the notebooks, from the working one upwards."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "reidkit.toml").is_file() or (folder / "notebooks/lpgat").is_dir():
            return folder
    return here


def config_file() -> Path:
    """Returns the path of the configuration file, which need not exist."""
    return Path(os.environ.get("REIDKIT_CONFIG") or project_folder() / "reidkit.toml").absolute()


def read_config() -> dict[str, Any]:
    """Reads the configuration file, and checks its keys."""
    path = config_file()
    if not path.exists() and not os.environ.get("REIDKIT_CONFIG"):
        return {}
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ReidkitError(
            f"Cannot read {path} as UTF-8 TOML: {error}. Put Windows paths in single quotes, as in 'D:\\data'."
        ) from error
    check_known(f"key in {path}:", *config, among=KEYS)
    outputs = config.get("outputs", "outputs")
    if not isinstance(outputs, str) or not outputs:
        raise ReidkitError(f"outputs in {path} takes a folder in quotes, as in outputs = 'results'. Found {outputs!r}.")
    return config


def configured_path(text: str) -> Path:
    """Resolves a path from `reidkit.toml`. A relative one starts at that file's folder."""
    return config_file().parent / Path(text).expanduser()


def outputs_folder() -> Path:
    """Returns the folder for runs, tables and figures."""
    chosen = os.environ.get("REIDKIT_OUTPUTS")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return configured_path(read_config().get("outputs", "outputs"))


def cache_folder() -> Path:
    """Returns the folder for generated people, downloads and resized images, all of which can be made again."""
    return Path(os.environ.get("REIDKIT_CACHE") or user_cache_path("reidkit")).expanduser().absolute()
