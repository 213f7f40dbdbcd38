"""A walking person, built from solids and painted from far to near."""

from collections.abc import Callable
from functools import partial
from math import cos, pi, sin, tau
from random import Random

from reidkit.workbench.synthetic import prints
from reidkit.workbench.synthetic.canvas import Canvas, Ring, Solid, box, egg
from reidkit.workbench.synthetic.people import Material, Person

SHOULDER_HEIGHT = 0.815
HEAD_HEIGHT = 0.925
Joint = tuple[float, float, float]


class Figure:
    """One person at one moment of their stride."""

    def __init__(self, canvas: Canvas, person: Person, random: Random) -> None:
        self.canvas, self.person, self.random = canvas, person, random
        self.phase, self.stride = random.uniform(0, tau), random.uniform(0.16, 0.31)
        self.shoulders = (0.088 if person.female else 0.098) * person.girth**0.7
        self.hips = (0.094 if person.female else 0.086) * person.girth

    def draw(self) -> None:
        person, nearness = self.person, self.canvas.nearness
        parts: list[tuple[float, Callable[[], None]]] = [(0, self._body)]
        parts += [(nearness(side * 0.1, 0) + 0.03, partial(self._arm, side)) for side in (-1, 1)]
        if person.hair in ("long", "ponytail"):
            parts.append((nearness(0, -0.05) + 0.01, self._hanging_hair))
        if person.bag == "backpack":
            parts.append((nearness(0, -0.11), self._backpack))
        if person.bag == "satchel":
            parts.append((nearness(person.bag_side * 0.06, 0) + 0.028, self._satchel))
        for _, paint in sorted(parts, key=lambda part: part[0]):
            paint()

    def _body(self) -> None:
        for side in sorted((-1, 1), key=lambda side: self.canvas.nearness(side, 0)):
            self._leg(side)
        self._seat()
        self._torso()
        self._head()

    def _leg(self, side: int) -> None:
        person, phase = self.person, self.phase + (side > 0) * pi
        swing = self.stride * sin(phase) + 0.06
        bend = 0.08 + 2.4 * self.stride * max(0, cos(phase + 0.35)) ** 2
        bone = (person.hip_height - 0.04) / 2
        hip = (side * self.hips * 0.5, person.hip_height, 0.0)
        knee = _reach(hip, bone, swing, -side * 0.004)
        x, y, z = ankle = _reach(knee, bone, swing - bend, -side * 0.003)
        radii = (0.044, 0.04, 0.029, 0.03, 0.018)
        leg = Solid(self.canvas, _limb(hip, knee, ankle, [radius * person.girth for radius in radii]))
        leg.fill(Material.SKIN)
        if not person.skirt:
            radii = (
                0.046,
                0.04 + 0.004 * person.flare,
                0.03 * person.flare,
                0.029 * person.flare,
                0.021 * person.flare,
            )
            cloth = Solid(self.canvas, _limb(hip, knee, ankle, [radius * person.girth for radius in radii]))
            cloth.fill(Material.BOTTOM, 0, person.leg_cover)
            prints.print_on_bottom(cloth, person.bottom_print, person.leg_cover, stripe_count=4)
            cloth.crease(self.random.uniform(0.3, 0.6) * person.leg_cover, self.random.uniform(-0.6, 0.6))
        if person.boots:
            leg.fill(Material.SHOES, 0.7, 1, swell=1.3)
        toe = 0.03 * min(0, swing - bend)
        shoe = [(x, y + 0.008, z, 0.019, 0.022), (x, y - 0.016, z + 0.016 + toe, 0.026, 0.044)]
        shoe += [(x, y - 0.034, z + 0.024 + toe, 0.028, 0.056), (x, y - 0.042, z + 0.024 + toe, 0.022, 0.052)]
        Solid(self.canvas, shoe).fill(Material.SHOES)

    def _seat(self) -> None:
        """A skirt, or the top of the trousers."""
        person, deep = self.person, 0.06 * self.person.girth
        rings = [(0.0, 0.6, 0.0, self.hips * 0.8, deep * 0.9), (0.0, person.hip_height, 0.0, self.hips * 1.03, deep)]
        if not person.skirt:
            Solid(self.canvas, [*rings, (0, person.hip_height - 0.035, 0, self.hips, deep * 0.9)]).fill(Material.BOTTOM)
            return
        length = person.leg_cover * (person.hip_height - 0.04)
        wide, sway = self.hips * (0.3 + 0.72 * person.flare), length * self.stride * abs(sin(self.phase))
        skirt = Solid(self.canvas, [*rings, (0, person.hip_height - length, 0, wide, 0.7 * wide + 0.8 * sway)])
        skirt.fill(Material.BOTTOM)
        prints.print_on_bottom(skirt, person.bottom_print, 1, stripe_count=10)

    def _torso(self) -> None:
        person, girth, hem = self.person, self.person.girth, self.person.hem_height
        waist = (0.072 if person.female else 0.084) * girth**1.2
        rings: list[Ring] = [
            (0, 0.85, -0.004, 0.03, 0.028),
            (0, SHOULDER_HEIGHT + 0.008, -0.004, self.shoulders * 0.88, 0.044 * girth),
            (0, 0.79, 0, self.shoulders, 0.056 * girth),
            (0, 0.73, 0.006, self.shoulders * 0.93, 0.066 * girth),
            (0, 0.63, 0.004, waist, 0.058 * girth**1.4),
        ]
        spread = 1 + 1.1 * (0.55 - hem)
        rings.append((0, hem, 0, self.hips * spread, 0.063 * girth * spread**1.8))
        torso = Solid(self.canvas, rings)
        torso.fill(Material.TOP)
        drop = min(1, 0.31 / (0.85 - hem))
        prints.print_on_top(torso, person.top_print, drop)
        for _ in range(2):
            torso.crease(self.random.uniform(0.5, 0.92), self.random.uniform(-0.3, 0.3), 0.55, 200)
        torso.crease(1, 0, 0.95, 130)
        torso.spot(Material.SKIN, 0, 0.05 * drop, 0.026)
        if person.bag == "satchel":
            prints.diagonal(torso, Material.BAG, person.bag_side, 0.95 * drop, 0.016)
        if person.bag == "backpack":
            for angle in (-0.6, 0.6):
                torso.patch(Material.BAG, angle, 0.14, 0.04, 0.62 * drop)

    def _head(self) -> None:
        canvas, hair = self.canvas, self.person.hair
        Solid(canvas, [(0, 0.89, 0, 0.022, 0.023), (0, 0.842, 0, 0.024, 0.025)]).fill(Material.SKIN)
        if hair == "bun":
            egg(canvas, 0, 0.99, -0.04, 0.026, 0.026, 0.028).fill(Material.HAIR)
        mane = {"curls": (0.945, 0.058, 0.062), "bob": (0.925, 0.057, 0.072), "long": (0.925, 0.054, 0.072)}.get(hair)
        if mane:
            height, wide, tall = mane
            (egg if hair == "curls" else box)(canvas, 0, height, -0.01, wide, tall, wide).fill(Material.HAIR)
        head = egg(canvas, 0, HEAD_HEIGHT, 0.006, 0.043, 0.066, 0.049)
        head.fill(Material.SKIN)
        if hair == "bald":
            head.patch(Material.HAIR, pi, 1.7, 0.4, 0.65)
        else:
            head.fill(Material.HAIR, 0, 0.27, swell=1.1)
            head.patch(Material.HAIR, pi, 2.0, 0.2, 0.5)
            head.patch(Material.HAIR, pi, 1.9 if hair in ("bob", "long") else 1.25, 0.2, 1 if mane else 0.8)
        for angle in (-0.42, 0.42):
            head.spot(Material.HAIR, angle, 0.48, 0.0045)
        if canvas.cos > 0.6:
            head.crease(0.78, 0, 0.25, 150)
        self._hat()

    def _hat(self) -> None:
        if not self.person.hat:
            return
        egg(self.canvas, 0, 0.955, 0.002, 0.052, 0.05, 0.057).fill(Material.HAT, 0, 0.5)
        ahead, wide, deep = (0.032, 0.048, 0.064) if self.person.hat == "cap" else (0.0, 0.088, 0.09)
        rim = [(0.0, 0.968, 0.0, 0.05, 0.055), (0.0, 0.952, ahead, wide, deep), (0.0, 0.946, ahead, wide * 0.9, deep)]
        Solid(self.canvas, rim).fill(Material.HAT)

    def _hanging_hair(self) -> None:
        wide = 0.054 if self.person.hair == "long" else 0.02
        rings = [(0.0, 0.95, -0.04, wide * 0.8, 0.018), (0.0, 0.87, -0.052, wide, 0.024)]
        rings += [(0.0, 0.78, -0.062, wide, 0.018), (0.0, 0.745, -0.064, wide * 0.55, 0.008)]
        Solid(self.canvas, rings).fill(Material.HAIR)

    def _arm(self, side: int) -> None:
        person, carrying = self.person, self.person.bag == "case" and side == self.person.bag_side
        swing = (0.3 if carrying else 1.0) * self.stride * sin(self.phase + (side < 0) * pi) - 0.06
        bend = 0.1 if carrying else self.random.uniform(0.15, 0.55)
        shoulder = (side * (self.shoulders + 0.002), SHOULDER_HEIGHT - 0.026, -0.004)
        elbow = _reach(shoulder, 0.15, swing, side * self.random.uniform(0.014, 0.028) * person.girth)
        x, y, z = wrist = _reach(elbow, 0.15, swing + bend, side * self.random.uniform(-0.008, 0.012))
        if carrying:
            size = person.bag_size
            self._bag(box(self.canvas, x + side * 0.012, y - 0.04 - 0.07 * size, z, 0.036, 0.07 * size, 0.085 * size))
        radii = [radius * person.girth**0.8 for radius in (0.025, 0.025, 0.02, 0.02, 0.014)]
        cap = (shoulder[0] - side * 0.014, SHOULDER_HEIGHT + 0.006, -0.004, 0.012, 0.014)
        arm = Solid(self.canvas, [cap, *_limb(shoulder, elbow, wrist, radii)])
        egg(self.canvas, x, y - 0.018, z + 0.018 * (swing + bend), 0.015, 0.028, 0.018).fill(Material.SKIN)
        arm.fill(Material.SKIN, person.sleeve)
        if person.sleeve:
            arm.fill(Material.TOP, 0, person.sleeve, swell=1.16)
            prints.print_on_sleeve(arm, person.top_print, person.sleeve, 1.16)

    def _backpack(self) -> None:
        size, back = self.person.bag_size, -0.058 * self.person.girth - 0.036
        self._bag(box(self.canvas, 0, 0.79 - 0.095 * size, back, 0.064 * size, 0.095 * size, 0.044 * size))

    def _satchel(self) -> None:
        size, out = self.person.bag_size, self.person.bag_side * (self.hips + 0.028)
        self._bag(box(self.canvas, out, 0.49, -0.01, 0.042 * size, 0.056 * size, 0.07 * size))

    def _bag(self, bag: Solid) -> None:
        bag.fill(Material.BAG)
        bag.band(Material.BAG_PRINT, 0.42, 0.54)
        bag.crease(1, 0, 0.85, 130)


def _reach(start: Joint, length: float, angle: float, sideways: float) -> Joint:
    """The far end of a bone that hangs from `start`, swung forwards by `angle`."""
    return start[0] + sideways, start[1] - length * cos(angle), start[2] + length * sin(angle)


def _limb(top: Joint, middle: Joint, end: Joint, radii: list[float]) -> list[Ring]:
    def along(start: Joint, stop: Joint) -> Joint:
        x, y, z = (0.62 * a + 0.38 * b for a, b in zip(start, stop, strict=True))
        return x, y, z

    joints = (top, along(top, middle), middle, along(middle, end), end)
    return [(*joint, radius, 1.15 * radius) for joint, radius in zip(joints, radii, strict=True)]
