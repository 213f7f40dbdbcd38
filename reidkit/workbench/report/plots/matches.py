"""Queries beside their best matches, by one model or by several."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import nn

from reidkit.errors import ReidkitError
from reidkit.workbench.data import Dataset, pixels
from reidkit.workbench.report.plots.grad_cam import grad_cam as grad_cam_maps
from reidkit.workbench.report.plots.runs import by_name, embedded_test_set, source_of
from reidkit.workbench.report.plots.sheet import match_sheet, sheet_inches
from reidkit.workbench.report.saving import credit
from reidkit.workbench.report.style import Panels, panels, plain
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.evaluation import Runs
from reidkit.workbench.runs.rebuilding import load_network
from reidkit.workbench.scoring import Protocol, trials_of
from reidkit.workbench.scoring import scores as scoring

THUMBNAIL = (128, 64)


class Retrieval:
    """One run's searches of a test set."""

    def __init__(self, name: str, run: Run, data: Dataset | None) -> None:
        self.name, self.run = name, run
        self.data, self.features = embedded_test_set(run, data)

    @cached_property
    def network(self) -> nn.Module:
        return load_network(self.run)

    def draw(self, ax: Axes, trials: Protocol, queries: Sequence[int], top: int, grad_cam: bool) -> Figure:
        """A row for each query number (from 1), and under it a row of maps if they are asked for."""
        test, rank_by = self.data.test, self.run.testing.rank_by
        rows: list[tuple[Any, ...]] = []  # pictures, captions, ticks and maps
        numbers = f"{'query' if len(queries) == 1 else 'queries'} {', '.join(map(str, queries))}"
        heading = [f"{self.name} on {self.data.label}, {trials.name}", numbers]
        for query in queries:
            if not isinstance(query, Integral) or not 1 <= query <= len(trials.queries):
                raise ReidkitError(f"{trials.name} has queries 1 to {len(trials.queries):,}, and no query {query!r}.")
            row = trials.queries[query - 1]
            ranked, values = scoring.ranked_matches(self.features, test, trials, row, top=len(test), rank_by=rank_by)
            right, shown = test.person[ranked] == test.person[row], test[[row, *ranked[:top]]]
            notes = ["infrared" if shown.infrared[0] else "visible", *(f"{value:.3f}" for value in values[:top])]
            captions = [f"no. {person}\n{note}" for person, note in zip(shown.person, notes, strict=True)]
            pictures = pixels(shown, THUMBNAIL)
            blank: list[Any] = [None] * len(shown)
            rows.append((pictures, captions, [None, *right[:top].tolist()], blank))
            if grad_cam and (maps := self.maps(row, ranked[:top])) is not None:
                grey = pictures.mean(axis=3, keepdims=True).repeat(3, axis=3).astype(np.uint8)
                rows.append((grey, [f"camera {camera}" for camera in shown.camera], blank, list(maps)))
            if len(queries) == 1:
                first = f"the first true match is image {right.argmax() + 1} of {len(ranked):,}" if right.any() else ""
                heading += [first or "it has no true match, so is not scored"]
        heading += ["by dot product"] * (rank_by == "dot") + ["before re-ranking"] * self.run.testing.rerank
        if grad_cam:
            heading += ["with Grad-CAM" if len(rows) > len(queries) else 'no Grad-CAM, for want of a map named "last"']
        sheet, words, ticks, heat = zip(*rows, strict=True)
        figure = match_sheet(sheet, words, ticks, heat, ax)
        ax.set_title(plain(fill("; ".join(heading), 12 * (top + 1))), fontsize=9)
        return credit(figure, [source_of(self.run, self.data)])

    def maps(self, query: int, matches: np.ndarray) -> np.ndarray | None:
        """Grad-CAM of the query's similarity to its first match, and of each match's to the query."""
        if not len(matches):
            return None
        shown, targets = self.data.test[[query, *matches]], self.features[[matches[0], *[query] * len(matches)]]
        pictures = pixels(shown, self.run.image_size)
        return grad_cam_maps(self.network, pictures, shown.infrared, targets, self.run.testing.rank_by)


def ranked_matches(
    run: Runs,
    protocol: str | None = None,
    *,
    queries: int | Sequence[int] = 4,
    top: int | None = None,
    grad_cam: bool = False,
    data: Dataset | None = None,
    draw: str = "community",
    permutations: str | Path | None = None,
    ax: Panels = None,
) -> Figure:
    """Queries and their `top` nearest images in the first gallery: 10 for one run, and 5 for several, side by side.

    `queries` lists their numbers, from 1, or says how many to pick, evenly spaced and without regard to the outcome.
    The order is the run's own, after the protocol's removals. The protocol defaults to the set's first.
    """
    models = [Retrieval(name, one, data) for name, one in by_name(run).items()]
    shown = models[0].data
    if not all(np.array_equal(model.data.test.paths, shown.test.paths) for model in models):
        raise ReidkitError("These runs have different test images. Pass runs of one split, or one test set as data=.")
    trials = trials_of(shown, protocol or shown.protocols[0], draw, permutations or None)
    numbers = list(queries) if isinstance(queries, Sequence | np.ndarray) else _spaced(trials, queries)
    top = (10 if len(models) == 1 else 5) if top is None else top
    if not numbers or not isinstance(top, Integral) or top < 1:
        raise ReidkitError(f"Expected at least one query and one match, but got queries={queries!r} and top={top!r}.")
    top = min(top, len(trials.galleries[0]))
    width, height = sheet_inches(len(numbers) * (2 if grad_cam else 1), top + 1)
    figure, axs = panels(ax, len(models), (width + 0.6, height + 0.2), columns=2)
    for own, model in zip(axs, models, strict=True):
        model.draw(own, trials, numbers, top, grad_cam)
    return figure


def _spaced(trials: Protocol, count: int) -> list[int]:
    """The numbers of `count` evenly spaced queries, among those that have a true match."""
    gallery, person = trials.galleries[0], trials.images.person
    answerable = [
        number
        for number, query in enumerate(trials.queries, start=1)
        if not trials.removed(np.array([query]), gallery[person[gallery] == person[query]]).all()
    ]
    count = min(count, len(answerable)) if isinstance(count, Integral) else 0
    return [answerable[(2 * row + 1) * len(answerable) // (2 * count)] for row in range(count)]
