"""One query's ranked matches, with where the network looked in each picture."""

from functools import lru_cache
from pathlib import Path

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from reidkit.data import Dataset, pixels
from reidkit.errors import ReidkitError
from reidkit.report.plots import match_sheet
from reidkit.report.plots.runs import by_label, embedded_test_set
from reidkit.report.style import plain
from reidkit.report.widgets.live import Live
from reidkit.runs import Run
from reidkit.runs.embedding import activation_maps, load_network
from reidkit.runs.evaluation import Runs
from reidkit.scoring import Protocol, trials_of
from reidkit.scoring import scores as scoring

TOP = 10
THUMBNAIL = (128, 64)


class RetrievalExplorer(Live):
    """Menus for a run and a protocol, and a slider over the protocol's queries. `figure()` is what it now shows."""

    def __init__(self, runs: dict[str, Run], draw: str, permutations: str | Path | None) -> None:
        self.runs, self.gallery_draw = runs, (draw, permutations)
        self.embedded, self.network = lru_cache(4)(embedded_test_set), lru_cache(2)(load_network)
        self.trials = lru_cache(16)(self.build_trials)
        self.run = ipywidgets.Dropdown(options=list(runs), description="Run")
        self.protocol = ipywidgets.Dropdown(options=self.data(self.run.value).protocols, description="Protocol")
        self.query = ipywidgets.IntSlider(1, min=1, description="Query", continuous_update=False)
        super().__init__(self.matches, label=self.run, protocol=self.protocol, query=self.query)

    def data(self, label: str) -> Dataset:
        return self.embedded(self.runs[label])[0]

    def build_trials(self, label: str, protocol: str) -> Protocol:
        return trials_of(self.data(label), protocol, *self.gallery_draw)

    def redraw(self, _change: object = None) -> None:
        """Fits the controls first: another run may have other protocols, and another protocol fewer queries."""
        with self.reporting(), self.paused():
            protocols = self.data(self.run.value).protocols
            kept = self.protocol.value if self.protocol.value in protocols else protocols[0]
            self.protocol.options = protocols
            self.protocol.value = kept
            self.query.max = len(self.trials(self.run.value, kept).queries)
        super().redraw()

    def matches(self, label: str, protocol: str, query: int) -> Figure:
        """The nearest images in the first gallery to query number `query` (from 1), above their activation maps."""
        run, trials = self.runs[label], self.trials(label, protocol)
        if not 1 <= query <= len(trials.queries):
            raise ReidkitError(f"{protocol} has queries 1 to {len(trials.queries):,}, and no query {query}.")
        (data, features), row = self.embedded(run), trials.queries[query - 1]
        ranked, similarities = scoring.ranked_matches(features, data.test, trials, row, top=len(trials.galleries[0]))
        right = data.test.person[ranked] == data.test.person[row]
        shown = data.test[[row, *ranked[:TOP]]]
        pictures = pixels(shown, THUMBNAIL)
        maps = activation_maps(self.network(run), pixels(shown, run.image_size), shown.infrared)
        notes = ["infrared" if shown.infrared[0] else "visible", *(f"{value:.2f}" for value in similarities[:TOP])]
        figure = match_sheet(
            [pictures, pictures.mean(axis=3, keepdims=True).repeat(3, axis=3).astype(np.uint8)],
            [
                [f"no. {person}\n{note}" for person, note in zip(shown.person, notes, strict=True)],
                [f"camera {camera}" for camera in shown.camera],
            ],
            correct=[[None, *right[:TOP].tolist()], [None] * len(shown)],
            heat=[np.full_like(maps, np.nan), maps],  # NaN is transparent
        )
        outcome = "it has no true match, so is not scored"
        if right.any():
            outcome = f"the first true match is image {right.argmax() + 1} of {len(ranked):,}"
        figure.suptitle(plain(f"{label} on {data.label}, {protocol}, query {query}: {outcome}"), fontsize=10)
        return figure


def retrieval_explorer(
    runs: Runs, *, draw: str = "community", permutations: str | Path | None = None
) -> RetrievalExplorer:
    """Pick one of `runs` (from `rk.train`), a protocol and a query, and see its ranked matches and activation maps.

    The order is by cosine similarity, after the protocol's removals and without re-ranking.
    """
    named = {
        label if len(row) == 1 else f"{label} (seed {run.seed}, run {run.key[:6]})": run
        for label, row in by_label(runs).items()
        for run in row
    }
    return RetrievalExplorer(named, draw, permutations or None)
