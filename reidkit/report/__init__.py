"""Tables, statistics and figures. `widgets` and `lessons` load on first use."""

from importlib import import_module
from types import ModuleType

from reidkit.report import plots
from reidkit.report.ablation import gains
from reidkit.report.comparison import compare
from reidkit.report.statistics import summarise
from reidkit.report.style import save_figure, use_style
from reidkit.report.sweeps import sweep_rows
from reidkit.report.table import Table

__all__ = ["Table", "compare", "gains", "plots", "save_figure", "summarise", "sweep_rows", "use_style"]


def __getattr__(name: str) -> ModuleType:
    if name in ("lessons", "widgets"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
