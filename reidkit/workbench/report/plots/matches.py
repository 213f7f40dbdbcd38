"""Queries beside their best matches, by one model or by several."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import nn

from reidkit.errors import ReidkitError
from reidkit.workbench.data import Dataset, pixels
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import HEAT, INK, MUTED, RIGHT, WRONG, Panels, panels, plain, shortened
from reidkit.workbench.runs import Run, load_network
from reidkit.workbench.runs.store import Runs
from reidkit.workbench.scoring import Protocol, trials_of
from reidkit.workbench.scoring import scores as scoring

from .grad_cam import grad_cam as grad_cam_maps
from .runs import by_name, embedded_test_set

THUMBNAIL = (128, 64)
# The sheet's unit is an image's width. An image is two units tall, and has a caption under it.
_INCHES = 0.72
_COLUMN = 1.16
_ROW = 2.72
_QUERY_GAP = 0.3


class Retrieval:
    """One run's searches of a test set. Queries are numbered from 1, and search the protocol's first gallery."""

    def __init__(self, name: str, run: Run, data: Dataset | None) -> None:
        """Embeds the test images of `data`, or else of the run's own set."""
        self.name = name
        self.run = run
        self.data, self.features = embedded_test_set(run, data)

    @cached_property
    def network(self) -> nn.Module:
        """The run's network, which only Grad-CAM needs."""
        return load_network(self.run)

    def wrong_queries(self, trials: Protocol) -> list[int]:
        """Returns the queries whose first match is wrong, starting with the one whose first true match comes latest."""
        first_gallery = replace(trials, galleries=trials.galleries[:1], cmc_by_identity=False)
        (outcomes,) = scoring.rank_trials(self.features, first_gallery, self.run.testing.rank_by)
        worst_first = np.argsort(-outcomes.first_rank, kind="stable")
        return _answerable(trials)[worst_first[outcomes.first_rank[worst_first] > 1]].tolist()

    def draw(self, ax: Axes, trials: Protocol, queries: Sequence[int], top: int, grad_cam: bool) -> Figure:
        """Draws a row of matches for each query, and under it a row of Grad-CAM maps if they are asked for."""
        test = self.data.test
        testing = self.run.testing
        rows: list[tuple[Any, ...]] = []  # the images, captions, ticks and maps of each row of the sheet
        for query in queries:
            if not isinstance(query, int | np.integer) or not 1 <= query <= len(trials.queries):
                raise ReidkitError(f"{trials.name} has queries 1 to {len(trials.queries):,}, and no query {query!r}.")
            row = trials.queries[query - 1]
            ranked, similarities = scoring.ranked_matches(
                self.features, test, trials, row, top=len(test), rank_by=testing.rank_by
            )
            right = test.person[ranked] == test.person[row]
            outcome = "it has no true match, so is not scored"
            if right.any():
                outcome = f"the first true match is image {right.argmax() + 1} of {len(ranked):,}"
            shown = test[[row, *ranked[:top]]]
            notes = ["infrared" if test.infrared[row] else "visible"]
            notes += [f"{similarity:.3f}" for similarity in similarities[:top]]
            names = [_caption("no.", test.person_name(person)) for person in shown.person]
            captions = [f"{name}\n{note}" for name, note in zip(names, notes, strict=True)]
            images = pixels(shown, THUMBNAIL)
            blank = [None] * len(shown)
            rows.append((images, captions, [None, *right[:top].tolist()], blank))
            maps = self.maps(row, ranked[:top]) if grad_cam else None
            if maps is not None:
                grey = images.mean(axis=3, keepdims=True).repeat(3, axis=3).astype(np.uint8)
                cameras = [_caption("camera", test.camera_name(camera)) for camera in shown.camera]
                rows.append((grey, cameras, blank, maps))

        title = [f"{self.name} on {self.data.label}, {trials.name}"]
        if len(queries) > 1:
            title.append(f"queries {', '.join(map(str, queries))}")
        else:
            title.append(f"query {queries[0]}; {outcome}")
        if testing.rank_by == "dot":
            title.append("by dot product")
        if testing.rerank:
            title.append("before re-ranking")
        if grad_cam:
            title.append("with Grad-CAM" if len(rows) > len(queries) else 'no Grad-CAM: no map is named "last"')
        sheet, words, ticks, heat = zip(*rows, strict=True)
        figure = match_sheet(sheet, words, ticks, heat, ax)
        ax.set_title(plain(fill("; ".join(title), 12 * (top + 1))), fontsize=9)
        return attach(figure, self.run, self.data)

    def maps(self, query: int, matches: np.ndarray) -> np.ndarray | None:
        """Computes Grad-CAM of the query's similarity to its first match, and of each match's to the query."""
        if not len(matches):
            return None
        shown = self.data.test[[query, *matches]]
        if self.run.record["simulated_infrared"]:  # such a run reads only the red channel of any infrared image
            shown = replace(shown, simulated=True)
        targets = self.features[[matches[0]] + [query] * len(matches)]
        images = pixels(shown, self.run.image_size)
        return grad_cam_maps(self.network, images, shown.infrared, targets, self.run.testing.rank_by)


def _caption(word: str, name: str) -> str:
    """Writes an identity or a camera: its number after `word`, or the user's own name for it."""
    return f"{word} {name}" if name.isdigit() and len(name) < 6 else shortened(name)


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
    """Draws queries beside their nearest images in the protocol's first gallery.

    The order is the one that is scored, after the protocol has removed its images, but before any re-ranking.

    Args:
        run: One run, or several to show side by side, such as `rk.train` returns.
        protocol: The protocol's name. By default it is the data set's first.
        queries: The queries' numbers, counted from 1. A single number says how many queries to pick, evenly spaced
            and whatever their outcome.
        top: The number of matches to show. By default it is 10 for one run, and 5 for several.
        grad_cam: Whether to add maps of the parts of each image that raise its similarity.
        data: The set whose test images are used. By default it is the run's own.
        draw: How SYSU-MM01's galleries are sampled: "community" or "official".
        permutations: The path of rand_perm_cam.mat, which the official galleries need.
        ax: One axes for each run. By default a new figure is made.

    Returns:
        The figure.

    Example:
        runs = rk.train({"LPGAT": rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")})
        figure = rk.report.plots.ranked_matches(runs, queries=[3, 7], top=5)
    """
    models = [Retrieval(name, one, data) for name, one in by_name(run).items()]
    dataset = models[0].data
    if not all(np.array_equal(model.data.test.paths, dataset.test.paths) for model in models):
        raise ReidkitError("These runs have different test images. Pass runs of one split, or one test set as data=.")
    trials = trials_of(dataset, protocol, draw, permutations)
    numbers = list(queries) if isinstance(queries, Sequence | np.ndarray) else []
    if isinstance(queries, int | np.integer):
        answerable = _answerable(trials)
        count = min(int(queries), len(answerable))
        numbers = [answerable[(2 * row + 1) * len(answerable) // (2 * count)] for row in range(count)]
    if top is None:
        top = 10 if len(models) == 1 else 5
    if not numbers or not isinstance(top, int | np.integer) or top < 1:
        raise ReidkitError(f"Expected at least one query and one match, but got queries={queries!r} and top={top!r}.")
    top = min(top, len(trials.galleries[0]))
    width, height = sheet_inches(len(numbers) * (2 if grad_cam else 1), top + 1)
    figure, axs = panels(ax, len(models), (width + 0.6, height + 0.2), columns=2)
    for own, model in zip(axs, models, strict=True):
        model.draw(own, trials, numbers, top, grad_cam)
    return figure


def _answerable(trials: Protocol) -> np.ndarray:
    """Returns the numbers of the queries that have a true match. The others are not scored."""
    return np.flatnonzero(trials.has_match()) + 1


def match_sheet(
    pixels: Sequence[Sequence[np.ndarray] | np.ndarray] | np.ndarray,
    captions: Sequence[Sequence[str]],
    correct: Sequence[Sequence[bool | None]] | None = None,
    heat: Sequence[Any] | np.ndarray | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draws your own images as rows of matches. Each argument is indexed [row][column], and column 0 is the query.

    Args:
        pixels: uint8 images (H, W, 3). Rows may differ in length.
        captions: Up to two lines of about twelve characters under each image.
        correct: True gives a tick and a solid frame, False a cross and a dashed frame, and None neither.
        heat: Maps (h, w) of any size and range, which are laid over the images. None leaves an image as it is.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The figure.
    """
    lengths = [len(row) for row in pixels]
    if not lengths or min(lengths) == 0:
        raise ReidkitError("A match sheet needs at least one row, and a query image in each.")
    for name, given in {"captions": captions, "correct": correct, "heat": heat}.items():
        found = lengths if given is None else [len(row) for row in given]
        if found != lengths:
            raise ReidkitError(f"`{name}` needs one entry per image, in rows of {lengths}, but has rows of {found}.")
    width, height = sheet_inches(len(lengths), max(lengths))
    figure, (ax,) = panels(ax, 1, (width, height))
    lefts = [0, *(_QUERY_GAP + column * _COLUMN for column in range(1, max(lengths)))]
    ax.text(0.5, -0.12, "Query", ha="center", fontsize=8, fontweight="bold")
    for rank, left in enumerate(lefts[1:], start=1):
        ax.text(left + 0.5, -0.12, f"Rank {rank}", ha="center", fontsize=8)
    for row, images in enumerate(pixels):
        top = row * _ROW
        for column, image in enumerate(images):
            left = lefts[column]
            extent = (left, left + 1, top + 2, top)
            ax.imshow(image, extent=extent)
            if heat is not None and heat[row][column] is not None:
                ax.imshow(heat[row][column], extent=extent, cmap=HEAT, alpha=0.5, interpolation="bilinear")
            ax.text(left + 0.5, top + 2.09, plain(captions[row][column]), ha="center", va="top", fontsize=7, color=INK)
            _frame(ax, left, top, None if correct is None else correct[row][column])
    ax.set(xlim=(-0.08, width / _INCHES - 0.08), ylim=(height / _INCHES - 0.4, -0.4))
    ax.set_axis_off()
    return figure


def sheet_inches(rows: int, columns: int) -> tuple[float, float]:
    """Returns the width and height of a sheet."""
    return (columns * _COLUMN + _QUERY_GAP) * _INCHES, (rows * _ROW + 0.4) * _INCHES


def _frame(ax: Axes, left: float, top: float, correct: bool | None) -> None:
    """Frames one image, and marks it with a tick or a cross if it is known to be right or wrong."""
    if correct is None:
        ax.add_patch(Rectangle((left, top), 1, 2, fill=False, edgecolor=MUTED, linewidth=0.6))
        return
    colour, dashes, sign = (RIGHT, "-", "✓") if correct else (WRONG, "--", "✗")
    ax.add_patch(Rectangle((left, top), 1, 2, fill=False, edgecolor=colour, linewidth=2.2, linestyle=dashes))
    badge = {"boxstyle": "square,pad=0.15", "facecolor": colour, "linewidth": 0}
    ax.text(left + 0.04, top + 0.04, sign, va="top", color="white", fontsize=9, fontweight="bold", bbox=badge)
