"""What belongs to the camera and the frame: view, framing, light, background, obstacles and noise."""

from dataclasses import dataclass
from math import pi
from random import Random
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from reidkit.workbench.synthetic.canvas import HEIGHT, SUPERSAMPLE, WIDTH, Canvas
from reidkit.workbench.synthetic.figure import Figure
from reidkit.workbench.synthetic.people import Colour, Material, Person
from reidkit.workbench.synthetic.scenes import BACKDROP_HEIGHT, BACKDROP_WIDTH, Box, backdrop, draw_obstacle

Spectrum = Literal["visible", "near-infrared", "thermal"]
View = Literal["front", "back", "left", "right"]
Framing = Literal["whole", "occluded", "partial", "missed"]

YAWS: dict[View, float] = {"front": 0, "back": pi, "left": -pi / 2, "right": pi / 2}
VIEWS: tuple[View, ...] = ("front", "front", "front", "back", "back", "left", "right")
OBSTACLE_COLOURS = [(84, 122, 72), (104, 132, 84), (150, 150, 146), (132, 104, 78), (84, 108, 124)]
CHANCE_OF_SMALL_OBSTACLE = 0.06
GRAIN: dict[Spectrum, int] = {"visible": 2, "near-infrared": 17, "thermal": 12}  # grey levels, before any blur


@dataclass(frozen=True)
class Camera:
    place: str  # seeds the backdrop and the colour of the light
    spectrum: Spectrum = "visible"
    indoors: bool = False
    night: bool = False


def photograph(
    person: Person, camera: Camera, moment: str, framing: Framing = "whole", view: View | None = None
) -> Image.Image:
    """An RGB picture, 128 × 64 unless partial. Everything but the person is drawn from the seed `moment`.

    A partial picture is the occluded one cropped to what is in view. A missed one is a detector's bad box.
    """
    random = Random(moment)
    yaw = YAWS[view or random.choice(VIEWS)] + random.uniform(-0.5, 0.5)
    stature = random.uniform(0.87, 0.96)
    feet = (random.uniform(0.44, 0.56), 0.495 + stature / 2 + random.uniform(-0.018, 0.018))
    if framing == "missed":
        stature, feet = 1.8, (random.choice([0.05, 0.95]), random.uniform(0.9, 1.5))
    canvas = Canvas(yaw, feet, stature, lean=random.uniform(-0.03, 0.03), light=random.uniform(-0.9, 0.9))
    scene = _background(camera, feet, random)
    obstacle = {material: random.choice(OBSTACLE_COLOURS) for material in Material if material >= Material.OBSTACLE}
    hidden = random.uniform(0.12, 0.25) if random.random() < CHANCE_OF_SMALL_OBSTACLE else 0
    if framing in ("occluded", "partial"):
        hidden = random.uniform(0.33, 0.52)

    Figure(canvas, person, Random(random.random())).draw()  # its own stream, so that the person cannot sway the light
    in_view: Box = draw_obstacle(canvas, random, hidden) if hidden else (0, 0, 1, 1)
    picture = _expose(_compose(canvas, scene, _palette(person, obstacle, camera.spectrum), camera), camera, random)
    if framing == "partial":
        left, top, right, bottom = in_view
        return picture.crop((round(left * WIDTH), round(top * HEIGHT), round(right * WIDTH), round(bottom * HEIGHT)))
    return picture


def _background(camera: Camera, feet: tuple[float, float], random: Random) -> Image.Image:
    left, top = random.randrange(BACKDROP_WIDTH - WIDTH), random.randrange(BACKDROP_HEIGHT - HEIGHT)
    scene = backdrop(camera.place, camera.indoors).crop((left, top, left + WIDTH, top + HEIGHT))
    x, y, draw = feet[0] * WIDTH, feet[1] * HEIGHT - 2, ImageDraw.Draw(scene, "RGBA")
    for radius in (24, 19, 14):
        draw.ellipse((x - radius, y - radius / 4, x + radius, y + radius / 4), (0, 0, 0, 26))
    return scene


def _palette(person: Person, obstacle: dict[Material, Colour], spectrum: Spectrum) -> list[Colour]:
    if spectrum == "visible":
        return [obstacle.get(material, person.colours[material]) for material in Material]
    levels = person.warmth if spectrum == "thermal" else person.near_infrared
    levels = levels | {material: colour[0] / 400 for material, colour in obstacle.items()}
    return [(grey, grey, grey) for grey in (round(255 * levels[material]) for material in Material)]


def _compose(canvas: Canvas, scene: Image.Image, palette: list[Colour], camera: Camera) -> np.ndarray:
    """Colour the canvas and lay it over the scene: float32 (H, W, 3), or (H, W, 1) in infrared."""
    canvas.materials.putpalette([0, 0, 0, 0, *(value for colour in palette for value in (*colour, 255))], "RGBA")
    layer = Image.frombuffer("RGBa", canvas.materials.size, canvas.materials.convert("RGBA").tobytes())
    figure = np.asarray(layer.reduce(SUPERSAMPLE), np.float32)
    shading = np.asarray(canvas.shading.reduce(SUPERSAMPLE).filter(ImageFilter.SMOOTH), np.float32)[..., None] / 240
    clear = 1 - figure[..., 3:] / 255
    if camera.spectrum == "visible":
        return figure[..., :3] * shading + clear * np.asarray(scene)
    grey = np.asarray(scene.convert("L"), np.float32)[..., None]
    if camera.spectrum == "thermal":
        return figure[..., :1] * (0.6 + 0.4 * shading) + clear * (14 + 0.24 * grey)
    return 26 + 0.85 * figure[..., :1] * shading + clear * 0.42 * grey  # scattered light lifts the blacks


def _expose(light: np.ndarray, camera: Camera, random: Random) -> Image.Image:
    """Add the lamp's tint, uneven light, the sensor's noise and the lens's blur."""
    gain, noise = random.uniform(0.82, 1.12), GRAIN[camera.spectrum]
    if camera.night:
        gain, noise = gain * (random.uniform(0.3, 0.65) if camera.spectrum == "visible" else 0.8), max(noise, 5)
    slope = random.uniform(-0.08, 0.16)
    lamp = gain * np.linspace(1 + slope, 1 - slope, HEIGHT, dtype=np.float32)[:, None, None]
    grain = np.random.default_rng(random.getrandbits(64)).standard_normal((HEIGHT, WIDTH, 1), np.float32)
    if camera.spectrum == "visible":
        warm = Random(camera.place).uniform(-0.1, 0.1) + random.uniform(-0.03, 0.03)
        lamp = lamp * np.array([1 + warm, 1, 1 - warm], np.float32)
    pixels = (light * lamp + noise * grain).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(pixels.squeeze())
    if camera.spectrum != "visible":
        picture = picture.filter(ImageFilter.GaussianBlur(0.8))
    return picture.convert("RGB")
