"""What belongs to a person: build, hair, clothes, bag, and how each material looks in each kind of light."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from random import Random

Colour = tuple[int, int, int]


class Material(IntEnum):
    """What a pixel shows. Zero is the background."""

    SKIN = auto()
    HAIR = auto()
    HAT = auto()
    TOP = auto()
    TOP_PRINT = auto()
    BOTTOM = auto()
    BOTTOM_PRINT = auto()
    SHOES = auto()
    BAG = auto()
    BAG_PRINT = auto()
    OBSTACLE = auto()
    OBSTACLE_TRIM = auto()


SKINS = [(244, 208, 184), (232, 188, 156), (214, 166, 126), (186, 134, 96), (148, 100, 70), (110, 74, 54)]
HAIRS = [(30, 27, 28), (30, 27, 28), (58, 42, 34), (92, 62, 40), (140, 76, 42), (196, 160, 98), (164, 162, 160)]
DARK_DYES = [(36, 36, 42), (38, 52, 92), (74, 76, 84), (116, 38, 50), (42, 88, 68), (98, 70, 50), (58, 88, 142)]
DARK_DYES += [(182, 46, 46), (96, 62, 128), (28, 108, 122)]
LIGHT_DYES = [(238, 236, 230), (238, 236, 230), (188, 190, 196), (214, 194, 156), (150, 188, 224), (236, 196, 76)]
LIGHT_DYES += [(234, 166, 178), (156, 200, 160), (240, 150, 76)]
TROUSER_DYES = [*DARK_DYES[:7], (36, 36, 42), (58, 88, 142), (188, 190, 196), (214, 194, 156), (128, 158, 194)]

TOP_PRINTS = ["plain", "hoops", "broad hoops", "stripes", "check", "band", "yoke", "sleeves", "dots", "emblem"]
TOP_PRINTS += ["open", "sash"]


@dataclass(frozen=True)
class Person:
    """Lengths are fractions of standing height, except where noted."""

    female: bool
    girth: float  # 1 is average
    hip_height: float
    hair: str
    hat: str
    hem_height: float
    sleeve: float  # fraction of the arm that is covered
    top_print: str
    skirt: bool
    leg_cover: float  # fraction of the leg that is covered
    flare: float  # 1 hugs the leg
    bottom_print: str
    boots: bool
    bag: str
    bag_side: int
    bag_size: float  # 1 is average
    colours: dict[Material, Colour]
    near_infrared: dict[Material, float]  # reflectance, 0 to 1
    warmth: dict[Material, float]  # what a thermal camera sees, 0 to 1


@lru_cache(maxsize=8)
def invent_person(population: str, number: int) -> Person:
    """Shape, colour and infrared brightness each have their own random stream, so none predicts another."""
    shape, dye, infrared = (Random(f"{population}/{number}/{stream}") for stream in ("shape", "dye", "infrared"))
    female = shape.random() < 0.5
    skirt = female and shape.random() < 0.5
    coat = not skirt and shape.random() < 0.2
    return Person(
        female=female,
        girth=shape.uniform(0.84, 1.15 if female else 1.32),
        hip_height=shape.uniform(0.48, 0.53),
        hair=shape.choice(
            ["bob", "long", "long", "ponytail", "bun"] if female else ["short", "short", "curls", "bald"]
        ),
        hat=shape.choice(["", "", "", "", "", "cap", "brim"]),
        hem_height=shape.uniform(0.32, 0.38) if coat else shape.uniform(0.55 if skirt else 0.46, 0.58),
        sleeve=0.9 if coat else shape.choice([0.0, 0.3, 0.3, 0.55, 0.9, 0.9]),
        top_print=shape.choice(TOP_PRINTS),
        skirt=skirt,
        leg_cover=shape.choice([0.35, 0.55, 0.82] if skirt else [1.0] if coat else [0.33, 0.48, 0.72, 1.0, 1.0, 1.0]),
        flare=shape.choice([1.05, 1.2, 1.45]),
        bottom_print=shape.choice(["plain", "plain", "plain", "stripes", "hoops", "band"]),
        boots=shape.random() < 0.2,
        bag=shape.choice(["", "", "backpack", "satchel", "case"]),
        bag_side=shape.choice([-1, 1]),
        bag_size=shape.uniform(0.85, 1.2),
        colours=_colours(dye),
        near_infrared=_brightness(infrared, skin=(0.72, 0.85), hair=(0.1, 0.3), cloth=(0.1, 0.95)),
        warmth=_brightness(infrared, skin=(0.92, 1.0), hair=(0.5, 0.7), cloth=(0.35, 0.85)),
    )


PRINTED = {Material.TOP: Material.TOP_PRINT, Material.BOTTOM: Material.BOTTOM_PRINT, Material.BAG: Material.BAG_PRINT}


def _colours(random: Random) -> dict[Material, Colour]:
    colours = {material: random.choice(DARK_DYES + LIGHT_DYES) for material in Material}
    colours[Material.SKIN] = random.choice(SKINS)
    colours[Material.HAIR] = random.choice(HAIRS)
    colours[Material.BOTTOM] = random.choice(TROUSER_DYES)
    colours[Material.SHOES] = random.choice([*DARK_DYES[:6], *LIGHT_DYES[:3]])
    for cloth, ink in PRINTED.items():
        colours[ink] = random.choice(LIGHT_DYES if colours[cloth] in DARK_DYES else DARK_DYES)
    return colours


def _brightness(
    random: Random, skin: tuple[float, float], hair: tuple[float, float], cloth: tuple[float, float]
) -> dict[Material, float]:
    """A print may be lighter or darker than its cloth, whatever their colours, but it never vanishes."""
    levels = {material: random.uniform(*cloth) for material in Material}
    levels[Material.SKIN] = random.uniform(*skin)
    levels[Material.HAIR] = random.uniform(*hair)
    for ground, ink in PRINTED.items():
        while abs(levels[ink] - levels[ground]) < 0.35 * (cloth[1] - cloth[0]):
            levels[ink] = random.uniform(*cloth)
    return levels
