"""Tables, statistics and figures. `plots` and `widgets` load on first use, since seaborn is slow to import."""

from importlib import import_module
from types import ModuleType

from .cost import costs
from .printed.claims import claim_rows, claims
from .saving import save_figure
from .style import use_style
from .sweeps import sweep_rows
from .tables.ablation import gains
from .tables.comparison import compare
from .tables.escaping import Latex
from .tables.journal import journal_table
from .tables.statistics import summarise
from .tables.table import Table
from .tables.verdicts import verdicts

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
