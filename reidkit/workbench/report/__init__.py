"""Tables, statistics and figures. `plots` and `widgets` load on first use, since seaborn is slow to import."""

from importlib import import_module
from types import ModuleType

from reidkit.workbench.report.cost import costs
from reidkit.workbench.report.printed.claims import claim_rows, claims
from reidkit.workbench.report.saving import save_figure
from reidkit.workbench.report.style import use_style
from reidkit.workbench.report.sweeps import sweep_rows
from reidkit.workbench.report.tables.ablation import gains
from reidkit.workbench.report.tables.comparison import compare
from reidkit.workbench.report.tables.escaping import Latex
from reidkit.workbench.report.tables.journal import journal_table
from reidkit.workbench.report.tables.statistics import summarise
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.verdicts import verdicts

__all__ = [
    "Latex",
    "Table",
    "claim_rows",
    "claims",
    "compare",
    "costs",
    "gains",
    "journal_table",
    "plots",
    "save_figure",
    "summarise",
    "sweep_rows",
    "use_style",
    "verdicts",
]


def __getattr__(name: str) -> ModuleType:
    """Imports `plots` or `widgets` when it is first used."""
    if name in ("plots", "widgets"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
