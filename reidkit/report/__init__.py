"""Tables, statistics and figures. `widgets` and `diagrams` load on first use."""

from importlib import import_module
from types import ModuleType

from reidkit.report import plots
from reidkit.report.statistics import summarise
from reidkit.report.style import save_figure, use_style
from reidkit.report.sweeps import sweep_rows

__all__ = ["plots", "save_figure", "summarise", "sweep_rows", "use_style"]


def __getattr__(name: str) -> ModuleType:
    if name in ("diagrams", "widgets"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
