"""Pictures of the embedding space: how similar pairs are, and where people lie."""

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from reidkit.errors import ReidkitError
from reidkit.metrics import cosine_chunks, unit_rows
from reidkit.workbench.data import Dataset, Images
from reidkit.workbench.report.plots.runs import by_label, embedded_test_set, source_of
from reidkit.workbench.report.saving import credit
from reidkit.workbench.report.style import MUTED, PALETTE, RIGHT, WRONG, Panels, panels, plain
from reidkit.workbench.runs.evaluation import Runs

_EDGES = np.linspace(-1, 1, 2001)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2


def pair_counts(features: np.ndarray, images: Images) -> np.ndarray:
    """Histograms (2, bins) of cosine similarity: pairs of one person, then pairs of two people.

    Every visible-infrared pair counts once; in a set with one modality, every pair from two cameras does.
    """
    side = images.infrared.astype(int) if _two_modalities(images) else images.camera
    counts = np.zeros((2, len(_CENTRES)), dtype=np.int64)
    for rows, similarity in cosine_chunks(features, features):
        across, same = side[rows, None] < side, images.person[rows, None] == images.person
        for kind, pairs in enumerate((across & same, across & ~same)):
            counts[kind] += np.histogram(similarity[pairs].clip(-1, 1), len(_CENTRES), (-1, 1))[0]
    if not counts.any(axis=1).all():
        raise ReidkitError(
            "Expected test pairs of one person and of two people across cameras, but one kind is absent."
        )
    return counts


def d_prime(counts: np.ndarray) -> float:
    """d′ of `pair_counts`: the gap between the two means, over the root of their mean variance."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    means = shares @ _CENTRES
    variance = (shares * (_CENTRES - means[:, None]) ** 2).sum(axis=1).mean()
    return float((means[0] - means[1]) / np.sqrt(variance)) if variance > 0 else float("nan")


def similarity_histograms(runs: Runs, axes: Panels = None, *, data: Dataset | None = None) -> Figure:
    """A panel per label: the similarity of test pairs, pooled over its runs. Each histogram has area 1."""
    rows = by_label(runs)
    figure, axs = panels(axes, len(rows), (3.7, 3.2))
    counts: list[list[np.ndarray]] = []
    kinds = []
    for row in rows.values():
        counts.append([])
        for run in row:
            shown, features = embedded_test_set(run, data)
            counts[-1].append(pair_counts(unit_rows(features, np.arange(len(features))), shown.test))
            credit(figure, [source_of(run, shown)])
        kinds.append("visible–infrared" if _two_modalities(shown.test) else "cross-camera")
    used = np.flatnonzero(sum(np.sum(row, axis=(0, 1)) for row in counts))
    edges = _EDGES[[*range(used[0], used[-1] + 1, max(1, (used[-1] - used[0]) // 50)), used[-1] + 1]].tolist()
    for ax, label, per_run, kind in zip(axs, rows, counts, kinds, strict=True):
        same, different = np.sum(per_run, axis=0)
        common = {"x": _CENTRES, "bins": edges, "stat": "density", "element": "step", "ax": ax}
        sns.histplot(weights=different, color=WRONG, alpha=0.1, hatch="////", label="two people", **common)
        sns.histplot(weights=same, color=RIGHT, alpha=0.6, label="one person", **common)
        gaps = [d_prime(one) for one in per_run]
        spread = f" ± {np.std(gaps, ddof=1):.2f} over {len(gaps)} runs" if len(gaps) > 1 else ""
        ax.set_title(f"{plain(label)}\nd′ = {np.mean(gaps):.2f}{spread}".strip())
        ax.set(xlabel=f"Cosine similarity of {kind} pairs", ylabel="Density")
    top = 1.25 * max(ax.get_ylim()[1] for ax in axs)
    for ax in axs:
        ax.set_ylim(0, top)
    axs[0].legend(loc="upper left", ncols=2, columnspacing=1)
    return figure


def sample_people(images: Images, people: int, each: int, seed: int) -> np.ndarray:
    """Rows of `people` random people, with at most `each` images of each in each modality."""
    random = np.random.default_rng(seed)
    chosen = np.sort(random.permutation(np.unique(images.person))[:people])
    groups = [(images.person == person) & (images.infrared == infrared) for person in chosen for infrared in (0, 1)]
    return np.concatenate([random.permutation(np.flatnonzero(group))[:each] for group in groups])


def tsne(
    runs: Runs, *, people: int = 20, each: int = 10, seed: int = 0, data: Dataset | None = None, axes: Panels = None
) -> Figure:
    """t-SNE of the same images of `people` random test people: a column per label and a row per seed."""
    from sklearn.manifold import TSNE  # slow to import

    if people < 2 or each < 1:
        raise ReidkitError(f"t-SNE needs at least 2 people and 1 image of each, but got {people} and {each}.")
    rows = by_label(runs)
    cells = sorted(((label, run) for label, row in rows.items() for run in row), key=lambda cell: cell[1].seed)
    figure, axs = panels(axes, len(cells), (4.8, 4.6), columns=len(rows))
    for ax, (label, run) in zip(axs, cells, strict=True):
        shown, features = embedded_test_set(run, data)
        chosen = sample_people(shown.test, people, each, seed)
        images = shown.test[chosen]
        projection = TSNE(perplexity=min(30, (len(chosen) - 1) / 3), metric="cosine", init="random", random_state=seed)
        _scatter(ax, projection.fit_transform(features[chosen]), images)
        split = f", split {shown.split}" if len(shown.splits) > 1 else ""
        ax.set_title(plain(f"{label} (seed {run.seed}{split})".strip()))
        ax.set_xlabel(f"{len(images)} test images of {len(images.people)} people; t-SNE seed {seed}", color=MUTED)
        credit(figure, [source_of(run, shown)])
    keys = [
        Line2D([], [], marker=m, color=MUTED, markerfacecolor=f, linestyle="") for m, f in (("o", MUTED), ("^", "none"))
    ]
    axs[-1].legend(keys, ["visible", "infrared"], loc="upper right", bbox_to_anchor=(1, -0.06), ncols=2)
    return figure


def _scatter(ax: Axes, points: np.ndarray, images: Images) -> None:
    """Colours repeat, so each person's number is written on the most central of their points."""
    (x, y), halo = points.T, [withStroke(linewidth=2.5, foreground="white")]
    for number, person in enumerate(np.unique(images.person)):
        colour, mine = PALETTE[number % len(PALETTE)], images.person == person
        own = points[mine]
        centre = own[np.linalg.norm(own[:, None] - own, axis=2).sum(axis=1).argmin()]
        for point in own:
            ax.plot(*zip(centre, point, strict=True), color=colour, linewidth=0.4, alpha=0.3, zorder=1)
        visible, infrared = mine & ~images.infrared, mine & images.infrared
        ax.scatter(x[visible], y[visible], s=16, color=colour, linewidths=0)
        ax.scatter(x[infrared], y[infrared], s=20, marker="^", facecolors="none", edgecolors=colour)
        ax.annotate(str(person), tuple(centre), fontsize=8, fontweight="bold", path_effects=halo)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="#CCCCCC")


def _two_modalities(images: Images) -> bool:
    return bool(images.infrared.any() and not images.infrared.all())
