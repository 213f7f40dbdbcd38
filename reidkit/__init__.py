"""reidkit: LPGAT and CMInfoNet, from notebooks. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = (
    "augmentations",
    "data",
    "lessons",
    "losses",
    "metrics",
    "models",
    "presets",
    "report",
    "runs",
    "scoring",
    "training",
)
_HOMES = {
    "Features": "features",
    "ReidkitError": "errors",
    "Notebook": "notebook",
    "load_data": "data",
    "score": "scoring",
    "repeat": "experiment",
    "plan": "runs.plan",
    "train": "runs.dispatch",
    "check_loss": "runs.loss_check",
    "evaluate": "runs.evaluation",
    "embed": "runs.embedding",
    "export": "runs.exporting",
    "compare": "report",
    "summarise": "report",
    "search": "crop_search",
    "import_checkpoint": "runs.importing",
    "open_run": "runs.store",
    "list_runs": "runs.store",
    "diff_runs": "runs.store",
    "remove_run": "runs.store",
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
