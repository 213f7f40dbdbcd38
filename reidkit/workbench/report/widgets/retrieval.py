"""An explorer of one query's ranked matches, with the parts of each image that make the match."""

from functools import lru_cache
from pathlib import Path

import ipywidgets
from matplotlib.figure import Figure

from reidkit.errors import check_known
from reidkit.workbench.data import Dataset
from reidkit.workbench.report.plots.matches import Retrieval, sheet_inches
from reidkit.workbench.report.plots.runs import by_name
from reidkit.workbench.report.style import panels
from reidkit.workbench.runs.store import Runs
from reidkit.workbench.scoring import trials_of

from .live import Live

TOP = 10


class RetrievalExplorer(Live):
    """A widget that steps through the queries, and shows each one's ranked matches and their Grad-CAM maps.

    A checkbox limits it to the queries whose first match is wrong. The worst comes first: the one with the most wrong
    images ahead of its first true match.

    Args:
        runs: What `rk.train` returns, or any runs or their keys.
        data: The set whose test images are used. By default it is each run's own.
        draw: How SYSU-MM01's galleries are sampled: "community" or "official".
        permutations: The path of rand_perm_cam.mat, which the official galleries need.

    Returns:
        The widget. Its `figure()` returns what it shows, and `matches(label, protocol, query)` draws any query.
    """

    def __init__(
        self,
        runs: Runs,
        *,
        data: Dataset | None = None,
        draw: str = "community",
        permutations: str | Path | None = None,
    ) -> None:
        """Makes the controls. A run's features are loaded when it is first chosen."""
        named = by_name(runs)
        self.model = lru_cache(2)(lambda name: Retrieval(name, named[name], data))
        self.trials = lru_cache(16)(lambda name, rules: trials_of(self.model(name).data, rules, draw, permutations))
        self.mistakes = lru_cache(16)(lambda name, rules: self.model(name).wrong_queries(self.trials(name, rules)))
        self.run = ipywidgets.Dropdown(options=list(named), description="Run")
        self.protocol = ipywidgets.Dropdown(options=self.model(self.run.value).data.protocols, description="Protocol")
        self.query = ipywidgets.IntSlider(1, min=1, description="Query", continuous_update=False)
        self.wrong_only = ipywidgets.Checkbox(description="Wrong queries only, worst first", indent=False)
        self.wrong_only.observe(self._start_again, "value")
        self.count = ipywidgets.Label()
        super().__init__(self._shown, run=self.run, protocol=self.protocol, query=self.query, wrong=self.wrong_only)
        self.children = [self.children[0], self.count, self.message, self.picture]

    def _start_again(self, _change: object) -> None:
        """Moves the slider to its start, since it is about to count other queries."""
        with self.paused():
            self.query.value = 1

    def redraw(self) -> None:
        """Fits the controls, and then draws. Another run may have other protocols, and each has its own queries."""
        with self.reporting(), self.paused():
            name = self.run.value
            protocols = self.model(name).data.protocols
            protocol = self.protocol.value if self.protocol.value in protocols else protocols[0]
            self.protocol.options = protocols
            self.protocol.value = protocol
            total = len(self.trials(name, protocol).queries)
            wrong = len(self.mistakes(name, protocol))
            self.count.value = f"In the first gallery, {wrong:,} of {total:,} queries have a wrong first match."
            self.wrong_only.disabled = not wrong
            if not wrong:
                self.wrong_only.value = False
            self.query.max = wrong if self.wrong_only.value else total
            self.query.description = "Mistake" if self.wrong_only.value else "Query"
        super().redraw()

    def _shown(self, run: str, protocol: str, query: int, wrong: bool) -> Figure:
        """Draws what the controls select. With `wrong`, the slider counts the wrong queries from the worst."""
        if wrong:
            query = self.mistakes(run, protocol)[query - 1]
        return self.matches(run, protocol, query)

    def matches(self, label: str, protocol: str, query: int) -> Figure:
        """Draws one query's nearest images in the first gallery, above their Grad-CAM maps.

        Args:
            label: The run, as the menu names it.
            protocol: The protocol's name.
            query: The query's number, counted from 1.

        Returns:
            The figure.
        """
        check_known("run", label, among=self.run.options)
        _, (ax,) = panels(None, 1, sheet_inches(2, TOP + 1))
        return self.model(label).draw(ax, self.trials(label, protocol), [query], TOP, grad_cam=True)


retrieval_explorer = RetrievalExplorer
