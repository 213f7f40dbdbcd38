"""A small painter of rounded solids. It records materials and shading, and leaves colour to the camera.

Body space is measured in standing heights: x to the side, y up from the ground, z forwards.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import cos, hypot, pi, sin, tau

from PIL import Image, ImageDraw

from reidkit.workbench.synthetic.people import Material

HEIGHT, WIDTH = 128, 64
SUPERSAMPLE = 3
STRETCH = 1.25  # a detector's box is narrower than 1:2, so resizing widens the person
TILT = 0.16  # the camera looks down a little, so nearer things sit lower

Point = tuple[float, float]
Ring = tuple[float, float, float, float, float]  # a horizontal ellipse: x, y, z, radius in x, radius in z


class Canvas:
    """`yaw` is 0 for a person facing the camera. `feet` and `stature` are fractions of the picture."""

    def __init__(self, yaw: float, feet: Point, stature: float, lean: float, light: float) -> None:
        size = (WIDTH * SUPERSAMPLE, HEIGHT * SUPERSAMPLE)
        self.materials, self.shading = Image.new("L", size), Image.new("L", size, 170)
        self.paint, self.shade = ImageDraw.Draw(self.materials), ImageDraw.Draw(self.shading)
        self.yaw, self.lean, self.light = yaw, lean, light
        self.cos, self.sin = cos(yaw), sin(yaw)
        self.feet = (feet[0] * size[0], feet[1] * size[1])
        self.stature = stature * size[1]

    def nearness(self, x: float, z: float) -> float:
        return z * self.cos - x * self.sin

    def project(self, x: float, y: float, z: float) -> Point:
        across = (x * self.cos + z * self.sin) * STRETCH + self.lean * (y - 0.5)
        return self.feet[0] + self.stature * across, self.feet[1] - self.stature * (y - TILT * self.nearness(x, z))


class Solid:
    """A stack of rings, top first. A place on its skin is an angle from the front and a drop, 0 (top) to 1 (bottom)."""

    def __init__(self, canvas: Canvas, rings: Sequence[Ring]) -> None:
        self.canvas = canvas
        top, bottom = rings[0][1], rings[-1][1]
        self.drops = [(top - ring[1]) / (top - bottom) for ring in rings]
        scale = canvas.stature * STRETCH
        self.rows = [
            (*canvas.project(x, y, z), scale * hypot(rx * canvas.cos, rz * canvas.sin)) for x, y, z, rx, rz in rings
        ]

    def fill(self, material: Material, top: float = 0, bottom: float = 1, swell: float = 1) -> None:
        """Paint the solid between two drops, shaded as a cylinder and lit from one side."""
        canvas, rows = self.canvas, self._between(top, bottom)
        outline = _strip(rows, -swell, swell)
        canvas.paint.polygon(outline, material)
        canvas.shade.polygon(outline, 160)
        for width, level in ((0.76, 212), (0.42, 250)):
            middle = canvas.light * (1 - width)
            canvas.shade.polygon(_strip(rows, (middle - width) * swell, (middle + width) * swell), level)

    def band(self, material: Material, top: float, bottom: float, swell: float = 1) -> None:
        """Print all the way round."""
        self.canvas.paint.polygon(_strip(self._between(top, bottom), -swell, swell), material)

    def patch(self, material: Material, angle: float, spread: float, top: float, bottom: float) -> None:
        """Print from `angle - spread` to `angle + spread`, as far as that faces the camera."""
        turned = self._turned(angle)
        for centre in (turned - tau, turned, turned + tau):
            left, right = max(centre - spread, -pi / 2), min(centre + spread, pi / 2)
            if left < right:
                self.canvas.paint.polygon(_strip(self._between(top, bottom), sin(left), sin(right)), material)

    def ribbon(self, material: Material, places: Sequence[Point], width: float) -> None:
        """A line through (angle, drop) places, left out where it passes behind."""
        points = [self._point(angle, drop) for angle, drop in places if abs(self._turned(angle)) < 1.4]
        if len(points) > 1:
            self.canvas.paint.line(points, material, round(width * self.canvas.stature), joint="curve")

    def spot(self, material: Material, angle: float, drop: float, radius: float) -> None:
        if (facing := cos(self._turned(angle))) > 0.45:
            (x, y), tall = self._point(angle, drop), radius * self.canvas.stature
            self.canvas.paint.ellipse((x - tall * facing, y - tall, x + tall * facing, y + tall), material)

    def crease(self, drop: float, slant: float, reach: float = 0.7, level: int = 165) -> None:
        """A line of shadow across the solid."""
        x, y, half = self._row(drop)
        ends = [(x + side * reach * half, y + side * slant * half) for side in (-1, 1)]
        self.canvas.shade.line(ends, level, SUPERSAMPLE)

    def _turned(self, angle: float) -> float:
        return (angle + self.canvas.yaw + pi) % tau - pi

    def _point(self, angle: float, drop: float) -> Point:
        x, y, half = self._row(drop)
        return x + half * sin(angle + self.canvas.yaw), y

    def _row(self, drop: float) -> tuple[float, float, float]:
        below = min(bisect_right(self.drops, drop), len(self.drops) - 1)
        share = (drop - self.drops[below - 1]) / (self.drops[below] - self.drops[below - 1])
        (x0, y0, half0), (x1, y1, half1) = self.rows[below - 1], self.rows[below]
        return x0 + share * (x1 - x0), y0 + share * (y1 - y0), half0 + share * (half1 - half0)

    def _between(self, top: float, bottom: float) -> list[tuple[float, float, float]]:
        if (top, bottom) == (0, 1):
            return self.rows
        inner = self.rows[bisect_right(self.drops, top) : bisect_left(self.drops, bottom)]
        return [self._row(top), *inner, self._row(bottom)]


def _strip(rows: list[tuple[float, float, float]], left: float, right: float) -> list[Point]:
    return [(x + left * half, y) for x, y, half in rows] + [(x + right * half, y) for x, y, half in reversed(rows)]


def egg(canvas: Canvas, x: float, y: float, z: float, rx: float, ry: float, rz: float) -> Solid:
    profile = ((1, 0.2), (0.85, 0.56), (0.5, 0.88), (0, 1), (-0.5, 0.88), (-0.85, 0.56), (-1, 0.2))
    return Solid(canvas, [(x, y + up * ry, z, rx * wide, rz * wide) for up, wide in profile])


def box(canvas: Canvas, x: float, y: float, z: float, rx: float, ry: float, rz: float) -> Solid:
    profile = ((1, 0.62), (0.85, 0.86), (0.5, 0.97), (-0.85, 1), (-1, 0.86))
    return Solid(canvas, [(x, y + up * ry, z, rx * wide, rz * wide) for up, wide in profile])
