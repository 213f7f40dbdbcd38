"""Tables, statistics and figures. `widgets` loads on first use."""

from importlib import import_module
from types import ModuleType

from reidkit.report import plots
from reidkit.report.style import save_figure, use_style
from reidkit.report.sweeps import sweep_rows
from reidkit.report.tables.ablation import gains
from reidkit.report.tables.comparison import compare
from reidkit.report.tables.statistics import summarise
from reidkit.report.tables.table import Table

__all__ = ["Table", "compare", "gains", "plots", "save_figure", "summarise", "sweep_rows", "use_style"]


def __getattr__(name: str) -> ModuleType:
    if name == "widgets":
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
