"""Plots of the test features: how similar pairs of images are, and where the identities lie."""

import numpy as np
import seaborn as sns
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from reidkit.errors import ReidkitError
from reidkit.metrics import cosine_chunks, unit_rows
from reidkit.workbench.data import Dataset, Images
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import MUTED, PALETTE, RIGHT, WRONG, Panels, panels, plain, shortened
from reidkit.workbench.runs.store import Runs

from .runs import by_label, embedded_test_set

# A test set has millions of pairs, so their similarities are counted in narrow bins and never stored.
_EDGES = np.linspace(-1, 1, 2001)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2


def _has_two_modalities(images: Images) -> bool:
    """Tells whether there are both visible and infrared images."""
    return len(np.unique(images.infrared)) == 2


def pair_counts(features: np.ndarray, images: Images) -> np.ndarray:
    """Counts the cosine similarities of unit features in histograms (2, bins): same identity, then different ones.

    Every visible-infrared pair counts once. In a set with one modality, every pair from two cameras does.
    """
    side = images.infrared.astype(int) if _has_two_modalities(images) else images.camera
    counts = np.zeros((2, len(_CENTRES)), dtype=np.int64)
    for rows, similarity in cosine_chunks(features, features):
        across = side[rows, None] < side
        same = images.person[rows, None] == images.person
        for kind, pairs in enumerate((across & same, across & ~same)):
            counts[kind] += np.histogram(similarity[pairs].clip(-1, 1), len(_CENTRES), (-1, 1))[0]
    if not counts.any(axis=1).all():
        raise ReidkitError(
            "Expected test pairs across cameras, both of one identity and of two, but one kind is absent. "
            "Check the test set's identities and cameras."
        )
    return counts


def d_prime(counts: np.ndarray) -> float:
    """Computes d′ from `pair_counts`: the gap between the two means, over the root of their mean variance."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    means = shares @ _CENTRES
    variance = (shares * (_CENTRES - means[:, None]) ** 2).sum(axis=1).mean()
    return float((means[0] - means[1]) / np.sqrt(variance)) if variance > 0 else float("nan")


def similarity_histograms(runs: Runs, axes: Panels = None, *, data: Dataset | None = None) -> Figure:
    """Draws the cosine similarities of test pairs, with one histogram for matching pairs and one for the others.

    Args:
        runs: What `rk.train` returns, or any runs or their keys. Each label gets a panel, which pools its runs.
        axes: One axes for each label. By default a new figure is made.
        data: The set whose test images are used. By default it is each run's own.

    Returns:
        The figure. Each histogram has an area of 1, and d′ is the gap between their means in standard deviations.
    """
    rows = by_label(runs)
    figure, axs = panels(axes, len(rows), (3.7, 3.2))
    pooled = []
    for ax, (label, row) in zip(axs, rows.items(), strict=True):
        counts = []
        for run in row:
            dataset, features = embedded_test_set(run, data)
            counts.append(pair_counts(unit_rows(features, np.arange(len(features))), dataset.test))
            attach(figure, run, dataset)
        pooled.append(np.sum(counts, axis=0))
        gaps = [d_prime(one) for one in counts]
        title = f"{plain(label)}\nd′ = {np.mean(gaps):.2f}"
        if len(gaps) > 1:
            title += f" ± {np.std(gaps, ddof=1):.2f} over {len(gaps)} runs"
        kind = "visible–infrared" if _has_two_modalities(dataset.test) else "cross-camera"
        ax.set(title=title.strip(), xlabel=f"Cosine similarity of {kind} pairs", ylabel="Density")

    # All the panels share about 50 bars, which cover the similarities that occur.
    first, last = np.flatnonzero(np.sum(pooled, axis=(0, 1)))[[0, -1]]
    step = max(1, (last - first) // 50)
    edges = [*_EDGES[first : last + 1 : step], _EDGES[last + 1]]
    for ax, (same, different) in zip(axs, pooled, strict=True):
        common = {"x": _CENTRES, "bins": edges, "stat": "density", "element": "step", "ax": ax}
        sns.histplot(weights=different, color=WRONG, alpha=0.1, hatch="////", label="two people", **common)
        sns.histplot(weights=same, color=RIGHT, alpha=0.6, label="one person", **common)
    setp(axs, ylim=(0, 1.25 * max(ax.get_ylim()[1] for ax in axs)))  # type: ignore[arg-type]
    axs[0].legend(loc="upper left", ncols=2, columnspacing=1)
    return figure


def sample_people(images: Images, people: int, each: int, seed: int) -> np.ndarray:
    """Returns the rows of `people` random identities, with at most `each` images of each in each modality."""
    random = np.random.default_rng(seed)
    rows = []
    for person in np.sort(random.permutation(images.people)[:people]):
        for infrared in (False, True):
            group = np.flatnonzero((images.person == person) & (images.infrared == infrared))
            rows.append(random.permutation(group)[:each])
    return np.concatenate(rows)


def tsne(
    runs: Runs, *, people: int = 20, each: int = 10, seed: int = 0, data: Dataset | None = None, axes: Panels = None
) -> Figure:
    """Draws a t-SNE map of the same random test images for every run.

    Args:
        runs: What `rk.train` returns, or any runs or their keys. Each label gets a column, and each seed a row.
        people: The number of identities to show.
        each: The largest number of images of one identity in one modality.
        seed: The seed that chooses the images and starts t-SNE.
        data: The set whose test images are used. By default it is each run's own.
        axes: One axes for each run. By default a new figure is made.

    Returns:
        The figure.
    """
    from sklearn.manifold import TSNE  # slow to import

    if people < 2 or each < 1:
        raise ReidkitError(f"t-SNE needs at least 2 identities and 1 image of each, but got {people} and {each}.")
    rows = by_label(runs)
    cells = [(label, run) for label, row in rows.items() for run in row]
    cells.sort(key=lambda cell: cell[1].seed)
    figure, axs = panels(axes, len(cells), (4.8, 4.6), columns=len(rows))
    for ax, (label, run) in zip(axs, cells, strict=True):
        dataset, features = embedded_test_set(run, data)
        chosen = sample_people(dataset.test, people, each, seed)
        images = dataset.test[chosen]
        projection = TSNE(perplexity=min(30, (len(chosen) - 1) / 3), metric="cosine", init="random", random_state=seed)
        _scatter(ax, projection.fit_transform(features[chosen]), images)
        split = f", split {dataset.split}" if len(dataset.splits) > 1 else ""
        ax.set_title(plain(f"{label} (seed {run.seed}{split})".strip()))
        ax.set_xlabel(f"{len(images)} test images of {len(images.people)} identities; t-SNE seed {seed}", color=MUTED)
        attach(figure, run, dataset)
    ax.scatter([], [], color=MUTED, label="visible")
    ax.scatter([], [], marker="^", facecolors="none", edgecolors=MUTED, label="infrared")
    ax.legend(loc="upper right", bbox_to_anchor=(1, -0.06), ncols=2)
    return figure


def _scatter(ax: Axes, points: np.ndarray, images: Images) -> None:
    """Draws points (N, 2) by identity. Colours repeat, so each identity's name is written on its most central point."""
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for number, person in enumerate(images.people):
        colour = PALETTE[number % len(PALETTE)]
        own = points[images.person == person]
        infrared = images.infrared[images.person == person]
        distances = np.linalg.norm(own[:, None] - own, axis=2)
        centre = own[distances.sum(axis=1).argmin()]
        for point in own:
            ax.plot(*zip(centre, point, strict=True), color=colour, linewidth=0.4, alpha=0.3, zorder=1)
        ax.scatter(*own[~infrared].T, s=16, color=colour, linewidths=0)  # type: ignore[misc]
        ax.scatter(*own[infrared].T, s=20, marker="^", facecolors="none", edgecolors=colour)  # type: ignore[misc]
        name = plain(shortened(images.person_name(person)))
        ax.annotate(name, tuple(centre), fontsize=8, fontweight="bold", path_effects=halo)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="#CCCCCC")
