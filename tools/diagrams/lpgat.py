"""LPGAT's Figures 1 to 3, drawn from the paper's text."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from reidkit.workbench.lessons.drawing import Point, canvas, label
from reidkit.workbench.report.style import INFRARED, INK, MUTED, PALETTE, RIGHT, VISIBLE, WRONG
from tools.diagrams.shapes import arrow, box, dots, pedestrian, tint

_SIDES = {False: (VISIBLE, "o"), True: (INFRARED, "^")}  # by `infrared`: colour and marker


def _person(ax: Axes, at: Point, infrared: bool, name: str) -> None:
    pedestrian(ax, (at[0], at[1] + 0.09), 0.76, infrared, who=2 + "ABC".index(name))
    label(ax, (at[0], at[1] - 0.4), name, fontweight="bold", fontsize=9)


def _ring(ax: Axes, centre: Point, count: int, radius: Point) -> list[Point]:
    """The places of a fully connected graph's nodes, with its edges drawn."""
    angles = np.pi / 2 - 2 * np.pi * np.arange(count) / count
    places = [(centre[0] + radius[0] * np.cos(angle), centre[1] + radius[1] * np.sin(angle)) for angle in angles]
    for edge in combinations(places, 2):
        ax.plot(*zip(*edge, strict=True), color="#C8C8C8", linewidth=1, zorder=1)
    return places


def graph_nodes() -> Figure:
    """Figure 1: single images as nodes, and visible-infrared pairs as nodes."""
    figure, ax = canvas(10, 4.7)
    label(ax, (2.3, 4.5), "(a) An ordinary graph: a node is an image", fontsize=11)
    for number, place in enumerate(_ring(ax, (2.3, 2.35), 6, (1.6, 1.35))):
        box(ax, place, (0.66, 1.04))
        _person(ax, place, infrared=number > 2, name="ABC"[number % 3])
    label(ax, (2.3, 0.25), "Each node is asked: who is this?", color=MUTED)
    label(ax, (7.3, 4.5), "(b) LPGAT: a node is the anchor minus an infrared image", fontsize=11)
    for (x, y), name in zip(_ring(ax, (7.3, 2.2), 5, (1.75, 1.45)), "AABCB", strict=True):
        colour, dashes, sign = (RIGHT, "-", "✓") if name == "A" else (WRONG, "--", "✗")
        box(ax, (x, y), (1.5, 1.04), colour=colour, linestyle=dashes)
        _person(ax, (x - 0.45, y), infrared=False, name="A")
        label(ax, (x - 0.125, y), "−", fontsize=12)
        _person(ax, (x + 0.2, y), infrared=True, name=name)
        label(ax, (x + 0.58, y), sign, color=colour, fontsize=12, fontweight="bold")
    label(ax, (7.3, 0.25), "Each node is asked: are these two the same person?", color=MUTED)
    return figure


def _stripes(ax: Axes, centre: Point, width: float, colour: str, gap: float = 0) -> None:
    for stripe in range(6):
        corner = (centre[0] - width / 2, centre[1] + 0.18 * (2 - stripe) + gap / 2)
        ax.add_patch(Rectangle(corner, width, 0.18 - gap, fc=tint(colour, 0.15 + 0.13 * stripe), ec=colour, zorder=3))


def lpgat_overview() -> Figure:
    """Figure 2: the extractor, the four losses, and what is left at test time."""
    figure, ax = canvas(10.4, 4.9)
    for x, width, title in ((3.3, 6.4, "Local feature extractor"), (8.55, 3.5, "Training only, for each stripe")):
        box(ax, (x, 2.85), (width, 3.9), fill=False, linestyle="--", linewidth=0.8)
        label(ax, (x, 4.58), title, fontsize=11)
    for y, infrared, name, letter in ((3.7, False, "visible", "R"), (1.95, True, "infrared", "I")):
        colour = _SIDES[infrared][0]
        pedestrian(ax, (0.62, y), 1.08, infrared)
        box(ax, (1.75, y), (1.0, 0.8), f"ResNet-50\n{name}", colour)
        _stripes(ax, (2.85, y), 0.54, colour)
        _stripes(ax, (3.98, y), 0.5, colour, gap=0.08)
        _stripes(ax, (5.85, y), 0.26, colour, gap=0.08)
        for start, end in ((0.95, 1.22), (2.28, 2.55), (3.16, 3.69), (4.27, 4.55), (5.35, 5.68)):
            arrow(ax, (start, y), (end, y))
        arrow(ax, (6.02, y), (6.65, y), arrowstyle="-")
        label(ax, (3.41, y + 0.15), "mean", fontsize=8.5)
        label(ax, (6.24, y + 0.18), f"$f^{letter}_p$", fontsize=11)
        for x, shape in ((0.62, "288×144"), (2.85, "18×9×2048"), (3.98, "6×2048"), (5.85, "6×512")):
            label(ax, (x, y - 0.72), shape, fontsize=8.5, color=MUTED)
    box(ax, (4.95, 2.825), (0.74, 2.6), "Linear\n+ BN\n\none per\nstripe,\nshared")
    terms = ("Identity", "Hetero-centre", "Paired graph\nEq. 1–7", "Cross-centre contrast\nEq. 8–11")
    for y, text, weight, colour in zip(
        (3.95, 3.15, 2.35, 1.55), terms, ("1", "λ₁", "λ₂", "λ₃"), (MUTED, MUTED, RIGHT, PALETTE[3]), strict=True
    ):
        arrow(ax, (6.65, y), (7.05, y))
        box(ax, (7.92, y), (1.7, 0.6), text, colour)
        arrow(ax, (8.8, y), (9.42, y))
        label(ax, (9.08, y + 0.15), f"× {weight}")
    box(ax, (9.8, 2.75), (0.7, 3.0), "Sum\n\nEq. 12")
    arrow(ax, (6.65, 3.95), (6.65, 0.42), (6.32, 0.42))
    box(ax, (3.3, 0.42), (6, 0.5), "Test time: join the six unit-length stripes (3072 numbers) and rank by cosine", INK)
    return figure


def centre_constraints() -> Figure:
    """Figure 3: a constraint between centres leaves stray features; C3L acts on every feature."""
    figure, ax = canvas(10, 4.3)
    clouds = {
        False: np.array([(0.75, 3.2), (0.3, 2.3), (0.75, 1.3), (3.3, 1.3)]),
        True: np.array([(2.0, 3.6), (3.2, 3.7), (4.0, 2.9), (2.7, 2.0)]),
    }
    titles = "(a) Hetero-centre loss: centre to centre", "(b) C3L: every feature to the other modality's centre"
    for left, title, crossed in zip((0.1, 5.2), titles, (False, True), strict=True):
        points = {side: cloud + np.array([left, 0]) for side, cloud in clouds.items()}
        centres, rival = {side: cloud.mean(0) for side, cloud in points.items()}, np.array([left + 4.3, 1.15])
        label(ax, (left + 2.35, 4.1), title, fontsize=11)
        for side, (colour, marker) in _SIDES.items():
            dots(ax, points[side], s=55, marker=marker, color=colour, zorder=4)
            dots(ax, centres[side], s=330, marker="*", color=colour, edgecolors=INK, zorder=5)
            for point in points[side] if crossed else [centres[side]]:
                _between(ax, point, centres[not side], colour=colour if crossed else INK)
        dots(ax, rival, s=330, marker="*", color="white", edgecolors=MUTED)
        label(ax, (rival[0], rival[1] + 0.45), "someone else's\ncentre", fontsize=8.5, color=MUTED)
        stray = points[False][-1]
        if crossed:
            _between(ax, rival, stray, colour=WRONG, linestyle="--")
        else:
            ax.add_patch(Circle(tuple(stray), 0.18, fill=False, edgecolor=WRONG, linestyle="--"))
        note = "pulled home, and pushed from rivals" if crossed else "a stray is pulled no harder than the rest"
        label(ax, (stray[0] - 0.45, stray[1] - 0.45), note, color=WRONG)
    for x, marker, colour, text in (
        (2.6, "o", VISIBLE, "visible"),
        (3.8, "^", INFRARED, "infrared"),
        (5.1, "*", INK, "the centre of one person's features"),
    ):
        ax.scatter(x, 0.25, s=130 if marker == "*" else 55, marker=marker, color=colour)
        label(ax, (x + 0.16, 0.25), text, ha="left")
    return figure


def _between(ax: Axes, start: np.ndarray, end: np.ndarray, colour: str, linestyle: str = "-") -> None:
    """An arrow that stops short of both markers."""
    margin = 0.17 * (end - start) / np.linalg.norm(end - start)
    arrow(ax, tuple(start + margin), tuple(end - margin), colour=colour, linestyle=linestyle)
