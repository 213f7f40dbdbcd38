"""reidkit: LPGAT and CMInfoNet, from notebooks. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0.dev0"

_CORE = ("augmentations", "losses", "metrics", "models", "presets", "training")
_WORKBENCH = ("data", "lessons", "report", "runs", "scoring")
_HOMES = {
    "Features": "reidkit.features",
    "ReidkitError": "reidkit.errors",
    "repeat": "reidkit.experiment",
    "Notebook": "reidkit.workbench.notebook.context",
    "load_data": "reidkit.workbench.data",
    "score": "reidkit.workbench.scoring",
    "plan": "reidkit.workbench.jobs.plan",
    "train": "reidkit.workbench.jobs.dispatch",
    "check_loss": "reidkit.workbench.jobs.loss_check",
    "evaluate": "reidkit.workbench.runs.evaluation",
    "embed": "reidkit.workbench.runs.embedding",
    "export": "reidkit.workbench.exchange.exporting",
    "compare": "reidkit.workbench.report",
    "summarise": "reidkit.workbench.report",
    "search": "reidkit.workbench.crop_search.pipeline",
    "import_checkpoint": "reidkit.workbench.exchange.importing",
    "open_run": "reidkit.workbench.runs.store",
    "list_runs": "reidkit.workbench.runs.store",
    "diff_runs": "reidkit.workbench.runs.store",
    "remove_run": "reidkit.workbench.runs.store",
}

if TYPE_CHECKING:  # editors and type checkers see these names, and no others
    from reidkit import augmentations as augmentations
    from reidkit import losses as losses
    from reidkit import metrics as metrics
    from reidkit import models as models
    from reidkit import presets as presets
    from reidkit import training as training
    from reidkit.errors import ReidkitError as ReidkitError
    from reidkit.experiment import repeat as repeat
    from reidkit.features import Features as Features
    from reidkit.workbench import data as data
    from reidkit.workbench import lessons as lessons
    from reidkit.workbench import report as report
    from reidkit.workbench import runs as runs
    from reidkit.workbench import scoring as scoring
    from reidkit.workbench.crop_search.pipeline import search as search
    from reidkit.workbench.data import load_data as load_data
    from reidkit.workbench.exchange.exporting import export as export
    from reidkit.workbench.exchange.importing import import_checkpoint as import_checkpoint
    from reidkit.workbench.jobs.dispatch import train as train
    from reidkit.workbench.jobs.loss_check import check_loss as check_loss
    from reidkit.workbench.jobs.plan import plan as plan
    from reidkit.workbench.notebook.context import Notebook as Notebook
    from reidkit.workbench.report import compare as compare
    from reidkit.workbench.report import summarise as summarise
    from reidkit.workbench.runs.embedding import embed as embed
    from reidkit.workbench.runs.evaluation import evaluate as evaluate
    from reidkit.workbench.runs.store import diff_runs as diff_runs
    from reidkit.workbench.runs.store import list_runs as list_runs
    from reidkit.workbench.runs.store import open_run as open_run
    from reidkit.workbench.runs.store import remove_run as remove_run
    from reidkit.workbench.scoring import score as score
else:
    __all__ = [*_CORE, *_WORKBENCH, *_HOMES]

    def __getattr__(name: str) -> object:
        if name in _CORE:
            return import_module(f"reidkit.{name}")
        if name in _WORKBENCH:
            return import_module(f"reidkit.workbench.{name}")
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'reidkit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
