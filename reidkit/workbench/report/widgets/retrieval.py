"""One query's ranked matches, with what makes each picture resemble the other."""

from functools import lru_cache
from pathlib import Path

import ipywidgets
from matplotlib.figure import Figure

from reidkit.errors import unknown
from reidkit.workbench.data import Dataset
from reidkit.workbench.report.plots.matches import Retrieval
from reidkit.workbench.report.plots.runs import by_name
from reidkit.workbench.report.plots.sheet import sheet_inches
from reidkit.workbench.report.style import panels
from reidkit.workbench.report.widgets.live import Live
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.evaluation import Runs
from reidkit.workbench.scoring import trials_of

TOP = 10


class RetrievalExplorer(Live):
    """Menus for a run and a protocol, and a slider over the protocol's queries. `figure()` is what it now shows."""

    def __init__(self, runs: dict[str, Run], data: Dataset | None, draw: str, permutations: str | Path | None) -> None:
        self.model = lru_cache(2)(lambda name: Retrieval(name, runs[name], data))
        self.trials = lru_cache(16)(lambda name, rules: trials_of(self.model(name).data, rules, draw, permutations))
        self.run = ipywidgets.Dropdown(options=list(runs), description="Run")
        self.protocol = ipywidgets.Dropdown(options=self.model(self.run.value).data.protocols, description="Protocol")
        self.query = ipywidgets.IntSlider(1, min=1, description="Query", continuous_update=False)
        super().__init__(self.matches, label=self.run, protocol=self.protocol, query=self.query)

    def redraw(self, _change: object = None) -> None:
        """Fits the controls first: another run may have other protocols, and another protocol fewer queries."""
        with self.reporting(), self.paused():
            protocols = self.model(self.run.value).data.protocols
            kept = self.protocol.value if self.protocol.value in protocols else protocols[0]
            self.protocol.options = protocols
            self.protocol.value = kept
            self.query.max = len(self.trials(self.run.value, kept).queries)
        super().redraw()

    def matches(self, label: str, protocol: str, query: int) -> Figure:
        """The nearest images in the first gallery to query number `query` (from 1), above their Grad-CAM maps."""
        if label not in self.run.options:
            raise unknown("run", label, self.run.options)
        _, (ax,) = panels(None, 1, sheet_inches(2, TOP + 1))
        return self.model(label).draw(ax, self.trials(label, protocol), [query], TOP, grad_cam=True)


def retrieval_explorer(
    runs: Runs, *, data: Dataset | None = None, draw: str = "community", permutations: str | Path | None = None
) -> RetrievalExplorer:
    """Pick one of `runs`, a protocol and a query, and see its ranked matches and their Grad-CAM maps."""
    return RetrievalExplorer(by_name(runs), data, draw, permutations or None)
