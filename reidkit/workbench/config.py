"""Where things are: the project folder, its `reidkit.toml`, outputs and caches."""

import os
import tomllib
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from reidkit.errors import ReidkitError, unknown

KEYS = ("outputs", "data", "slurm")


def project_folder() -> Path:
    """The nearest folder, from the working one upwards, with `reidkit.toml` or the notebooks; else the working one."""
    here = Path.cwd()
    marked = (f for f in (here, *here.parents) if (f / "reidkit.toml").is_file() or (f / "notebooks/lpgat").is_dir())
    return next(marked, here)


def config_file() -> Path:
    return Path(os.environ.get("REIDKIT_CONFIG") or project_folder() / "reidkit.toml").absolute()


def read_config() -> dict[str, Any]:
    path = config_file()
    if not path.exists() and not os.environ.get("REIDKIT_CONFIG"):
        return {}
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ReidkitError(
            f"Cannot read {path} as UTF-8 TOML: {error}. Put Windows paths in single quotes, as in 'D:\\data'."
        ) from error
    for key in config.keys() - KEYS:
        raise unknown(f"key in {path}:", key, KEYS)
    if not isinstance(outputs := config.get("outputs", "outputs"), str) or not outputs:
        raise ReidkitError(f"outputs in {path} takes a folder in quotes, as in outputs = 'results'. Found {outputs!r}.")
    return config


def configured_path(text: str) -> Path:
    """A path from `reidkit.toml`. A relative one starts at that file's folder."""
    return config_file().parent / Path(text).expanduser()


def outputs_folder() -> Path:
    if chosen := os.environ.get("REIDKIT_OUTPUTS"):
        return Path(chosen).expanduser().absolute()
    return configured_path(read_config().get("outputs", "outputs"))


def cache_folder() -> Path:
    """Generated people, downloads and resized images. Everything in it can be made again."""
    return Path(os.environ.get("REIDKIT_CACHE") or user_cache_path("reidkit")).expanduser().absolute()
