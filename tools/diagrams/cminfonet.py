"""CMInfoNet's Fig. 1 to 4, drawn from the paper's text. They are not copies of the originals."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse

from reidkit.models.resnet import stage_channels, stage_sizes
from reidkit.workbench.lessons.drawing import Point, canvas, label
from reidkit.workbench.report.style import INFRARED, MUTED, PALETTE, RIGHT, VISIBLE, WRONG
from tools.diagrams.shapes import arrow, box, pedestrian, tint

GATE, CRITIC, CONSENSUS = RIGHT, PALETTE[3], WRONG


def times(ax: Axes, centre: Point, colour: str) -> None:
    """An element-wise product, 0.24 inches across."""
    ax.add_patch(Circle(centre, 0.12, facecolor="white", edgecolor=colour, linewidth=1.2, zorder=4))
    label(ax, centre, "×", zorder=5)


def two_problems() -> Figure:
    """Fig. 1: information redundancy and modality complementarity."""
    figure, ax = canvas(10, 3.1)
    label(ax, (2.1, 2.9), "(a) Redundancy: much of a crop is not the person", weight="bold")
    pedestrian(ax, (0.85, 1.55), 2, False)
    pedestrian(ax, (2.1, 1.55), 2, False, framing="occluded")
    pedestrian(ax, (3.35, 1.55), 2, False, night=True)
    for x, name in [(0.85, "background"), (2.1, "occlusion"), (3.35, "lighting")]:
        label(ax, (x, 0.33), name)
    label(ax, (7.25, 2.9), "(b) Complementarity: each camera sees something of its own", weight="bold")
    sides = [(-1, "visible", VISIBLE, "colour\nfine detail"), (1, "infrared", INFRARED, "heat\nfabric")]
    for side, name, colour, own in sides:
        pedestrian(ax, (7.25 + 2.2 * side, 1.55), 1.7, infrared=side > 0)
        label(ax, (7.25 + 2.2 * side, 0.48), name)
        ax.add_patch(Ellipse((7.25 + 0.52 * side, 1.55), 2.2, 1.9, facecolor=(colour, 0.15), edgecolor=colour))
        label(ax, (7.25 + 1.08 * side, 1.55), own)
    label(ax, (7.25, 1.55), "build\noutline\nbag")
    label(ax, (7.25, 0.33), "shared features keep only the overlap", color=MUTED)
    return figure


def cminfonet_overview() -> Figure:
    """Fig. 2: the whole network at the paper's sizes. Dashed parts exist only in training."""
    figure, ax = canvas(10, 5)
    for y, name, colour in [(4.25, "visible", VISIBLE), (3.15, "infrared", INFRARED)]:
        pedestrian(ax, (0.35, y), 0.95, infrared=name == "infrared")
        box(ax, (1.25, y), (0.8, 0.55), f"{name}\nstem", colour)
        arrow(ax, (0.6, y), (0.85, y))
        arrow(ax, (1.65, y), (1.85, y), (1.85, 3.7), (2.1, 3.7))
    shapes = zip(stage_channels("resnet50"), stage_sizes((288, 144), 2), strict=True)
    for stage, (channels, (height, width)) in enumerate(shapes):
        left = 2.1 + 1.9 * stage
        box(ax, (left + 0.36, 3.7), (0.72, 0.6), f"stage {stage + 1}\n{channels}")
        box(ax, (left + 1.08, 3.7), (0.36, 0.6), "NL")
        box(ax, (left + 1.56, 4.55), (0.85, 0.5), f"2 gates\n{height}×{width}", GATE)
        times(ax, (left + 1.56, 3.7), GATE)
        arrow(ax, (left + 1.56, 4.3), (left + 1.56, 3.82), colour=GATE)
        for start, end in [(0.72, 0.9), (1.26, 1.44), (1.68, 1.9)]:
            arrow(ax, (left + start, 3.7), (left + end, 3.7), **({"arrowstyle": "-"} if left + end > 9.6 else {}))
    box(ax, (2.9, 2.45), (1.35, 0.55), "critic 1 measures\n$I(I_1; O_1)$", CRITIC, linestyle="--")
    box(ax, (6.7, 2.45), (1.35, 0.55), "critic 2 measures\n$I(O_1; O_4)$", CRITIC, linestyle="--")
    arrow(ax, (2.88, 3.7), (2.88, 2.73), colour=CRITIC)
    for end in (3.58, 6.02):
        arrow(ax, (3.85, 3.7), (3.85, 2.45), (end, 2.45), colour=CRITIC)
    arrow(ax, (9.7, 2.45), (7.38, 2.45), colour=CRITIC)
    for x, name in [(2.7, "$I_1$"), (4.03, "$O_1$"), (9.5, "$O_4$")]:
        label(ax, (x, 3.05), name, fontsize=11)
    box(ax, (8.55, 0.5), (1.3, 0.6), "consensus\n(CMC)", CONSENSUS, linestyle="--")
    arrow(ax, (9.7, 3.7), (9.7, 1.4), (7.45, 1.4))
    arrow(ax, (9.7, 1.4), (9.7, 0.5), (9.2, 0.5))
    arrow(ax, (7.9, 0.5), (7.45, 0.5))
    for y, dashes, pooled_losses in [(1.4, "-", "$L_{wrq}$"), (0.5, "--", "$L_{wrq}$, $L_{ml}$")]:
        box(ax, (6.7, y), (1.5, 0.6), f"GeM pooling\nfeeds {pooled_losses}", linestyle=dashes)
        box(ax, (4.75, y), (1.5, 0.6), "BN neck\nfeeds $L_{id}$", linestyle=dashes)
        arrow(ax, (5.95, y), (5.5, y))
    box(ax, (2.9, 1.4), (1.35, 0.6), "test feature\n2048 numbers", VISIBLE, linewidth=2)
    arrow(ax, (4, 1.4), (3.58, 1.4))
    key = "256 to 2048: channels\nNL: non-local block\nDashed: training only"
    label(ax, (0.1, 0.5), key, ha="left", color=MUTED)
    return figure


def critic_layers() -> Figure:
    """Fig. 3: one critic, which scores true pairs and shuffled pairs of maps."""
    figure, ax = canvas(10, 3.5)
    for y, name in [(2.75, "$I_1$"), (0.65, "$O_1$")]:
        box(ax, (0.65, y), (1.1, 0.7), f"{name}\nN×C×H×W")
        box(ax, (2.2, y), (1.4, 0.7), "block 1\nthree 3×3 convs,\naverage", CRITIC)
        box(ax, (3.8, y), (1.2, 0.7), "block 2\nlinear, BN", CRITIC)
        arrow(ax, (1.2, y), (1.5, y))
        arrow(ax, (2.9, y), (3.2, y))
        label(ax, (3.8, y + 0.5), "N×128", color=MUTED)
    box(ax, (5.3, 0.65), (0.8, 0.55), "shuffle\nrows", WRONG)
    arrow(ax, (4.4, 0.65), (4.9, 0.65))
    arrow(ax, (5.7, 0.65), (6.1, 0.65), colour=WRONG)
    arrow(ax, (4.4, 2.75), (6.1, 2.75))
    arrow(ax, (4.62, 0.65), (4.62, 1.25), (5.8, 2.5), (6.1, 2.5))
    arrow(ax, (4.62, 2.75), (4.62, 2.15), (5.8, 0.9), (6.1, 0.9))
    for y, name, colour, sign in [(2.65, "true pairs", RIGHT, "-"), (0.75, "shuffled", WRONG, "")]:
        box(ax, (6.65, y), (1.1, 0.7), f"joined:\n{name}", colour)
        box(ax, (7.85, y), (0.8, 0.7), "score $T$", CRITIC)
        box(ax, (9.2, y), (1.4, 0.7), f"mean of\n$-$softplus$({sign}T)$", colour)
        arrow(ax, (7.2, y), (7.45, y))
        arrow(ax, (8.25, y), (8.5, y))
    arrow(ax, (7.85, 2.3), (7.85, 1.1), colour=CRITIC, arrowstyle="-", linestyle=":")
    label(ax, (7.75, 1.7), "same\nweights", ha="right", color=MUTED)
    box(ax, (9.2, 1.7), (1.4, 0.5), r"sum: $\hat I(I_1; O_1)$", linewidth=2)
    arrow(ax, (9.2, 2.3), (9.2, 1.95))
    arrow(ax, (9.2, 1.1), (9.2, 1.45))
    return figure


def consensus_module() -> Figure:
    """Fig. 4: the consensus module, with visible as the main modality."""
    figure, ax = canvas(10, 3.7)
    for y, name, colour in [(2.3, "global-aware unit", VISIBLE), (0.75, "cross-aware unit", INFRARED)]:
        box(ax, (4.15, y + 0.1), (4, 1.15), colour=colour, facecolor=tint(colour, 0.05), linestyle=":", zorder=1)
        label(ax, (2.25, y + 0.52), name, ha="left", color=MUTED)
    pedestrian(ax, (0.3, 2.3), 0.95, infrared=False)
    pedestrian(ax, (0.3, 0.75), 0.95, infrared=True)
    box(ax, (1.25, 2.3), (1.2, 0.6), "main $O^V$\nC×H×W", VISIBLE)
    box(ax, (1.25, 0.75), (1.2, 0.6), "auxiliary $O^I$\nC×H×W", INFRARED)
    box(ax, (2.8, 2.3), (0.9, 0.6), "average\npooling")
    for y, name, colour, start in [(2.3, "$G^V$\nC×1×1", VISIBLE, 3.25), (0.75, "$L^I$\nC×H×W", INFRARED, 1.85)]:
        box(ax, (4.1, y), (0.9, 0.6), "1×1 conv")
        box(ax, (5.45, y), (0.95, 0.6), name, colour)
        arrow(ax, (start, y), (3.65, y))
        arrow(ax, (4.55, y), (4.97, y))
        arrow(ax, (5.93, y), (6.5, y), (6.5, 1.64 if y > 1.5 else 1.4))
    arrow(ax, (1.85, 2.3), (2.35, 2.3))
    times(ax, (6.5, 1.52), CONSENSUS)
    box(ax, (7.45, 1.52), (1, 0.6), "gate $\\sigma(C^V)$\nC×H×W", CONSENSUS)
    times(ax, (8.35, 1.52), CONSENSUS)
    box(ax, (9.35, 1.52), (1.15, 0.6), "calibrated $\\hat O^V$\nC×H×W", VISIBLE, linewidth=2)
    for start, end in [(6.62, 6.95), (7.95, 8.23), (8.47, 8.77)]:
        arrow(ax, (start, 1.52), (end, 1.52))
    arrow(ax, (1.25, 2.6), (1.25, 3.3), (8.35, 3.3), (8.35, 1.64), colour=VISIBLE)
    label(ax, (4.8, 3.47), "the main map itself, unchanged", color=MUTED)
    label(ax, (8.3, 0.35), "Then again, with the roles swapped", color=MUTED)
    return figure
