"""Patterns on cloth. They are coarse enough to survive in a picture 96 pixels tall."""

from math import pi, tau

from reidkit.workbench.synthetic.canvas import Solid
from reidkit.workbench.synthetic.people import Material


def print_on_top(torso: Solid, pattern: str, waist: float) -> None:
    """`waist` is the drop of the waist, so that a print is as large on a coat as on a shirt."""
    ink = Material.TOP_PRINT
    match pattern:
        case "hoops":
            hoops(torso, ink, 0.2 * waist, 0.5)
        case "broad hoops":
            hoops(torso, ink, 0.46 * waist, 0.5)
        case "stripes":
            stripes(torso, ink, 10, 0.45)
        case "check":
            hoops(torso, ink, 0.3 * waist, 0.27)
            stripes(torso, ink, 8, 0.27)
        case "band":
            torso.band(ink, 0.36 * waist, 0.66 * waist)
        case "yoke":
            torso.band(ink, 0, 0.42 * waist)
        case "dots":
            for row in range(int(4.4 / waist)):
                for column in range(8):
                    torso.spot(ink, (column + row / 2) * tau / 8, (0.2 + 0.2 * row) * waist, 0.015)
        case "emblem":
            for angle in (0, pi):
                torso.spot(ink, angle, 0.48 * waist, 0.062)
                torso.spot(Material.TOP, angle, 0.48 * waist, 0.024)
        case "open":
            for angle in (0, pi):
                torso.patch(ink, angle, 0.36, 0, 1)
        case "sash":
            diagonal(torso, ink, 1, 0.9 * waist, 0.055)


def print_on_sleeve(arm: Solid, pattern: str, length: float, swell: float) -> None:
    ink = Material.TOP_PRINT
    match pattern:
        case "hoops" | "check":
            hoops(arm, ink, 0.16, 0.45, length, swell)
        case "broad hoops":
            hoops(arm, ink, 0.36, 0.5, length, swell)
        case "yoke":
            arm.band(ink, 0, 0.2, swell)
        case "sleeves":
            arm.band(ink, 0, length, swell)


def print_on_bottom(cloth: Solid, pattern: str, length: float, stripe_count: int) -> None:
    ink = Material.BOTTOM_PRINT
    match pattern:
        case "stripes":
            stripes(cloth, ink, stripe_count, 0.3, length)
        case "hoops":
            hoops(cloth, ink, 0.2, 0.4, length)
        case "band":
            cloth.band(ink, 0.72 * length, 0.92 * length)


def hoops(solid: Solid, ink: Material, period: float, share: float, length: float = 1, swell: float = 1) -> None:
    top = period / 2
    while top < length:
        solid.band(ink, top, min(top + share * period, length), swell)
        top += period


def stripes(solid: Solid, ink: Material, count: int, share: float, length: float = 1) -> None:
    for stripe in range(count):
        solid.patch(ink, stripe * tau / count, share * pi / count, 0, length)


def diagonal(torso: Solid, ink: Material, side: int, drop: float, width: float) -> None:
    """From one shoulder to the other hip, across both chest and back."""
    front = [(side * (0.28 * step - 0.8), 0.1 + (drop - 0.1) * step / 7) for step in range(8)]
    torso.ribbon(ink, front, width)
    torso.ribbon(ink, [(pi - angle, height) for angle, height in front], width)
