"""reidkit: LPGAT and CMInfoNet, from notebooks. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = ("data", "losses", "metrics", "models", "presets", "report")
_HOMES = {
    "Features": "features",
    "ReidkitError": "errors",
    "Notebook": "notebook",
    "load_data": "data",
    "score": "scoring",
    "repeat": "experiment",
    "plan": "running",
    "train": "running",
    "check_loss": "training.loss_check",
    "evaluate": "evaluation",
    "embed": "embedding",
    "compare": "report",
    "summarise": "report",
    "search": "searching",
    "open_run": "store",
    "list_runs": "store",
    "diff_runs": "store",
    "remove_run": "store",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"reidkit.{name}")
    if name in _HOMES:
        return getattr(import_module(f"reidkit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'reidkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
