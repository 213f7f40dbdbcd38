"""What stands behind and in front of people: each camera's backdrop, and obstacles."""

from functools import lru_cache
from random import Random

from PIL import Image, ImageDraw, ImageFilter

from reidkit.workbench.synthetic.canvas import Canvas
from reidkit.workbench.synthetic.people import Colour, Material

BACKDROP_HEIGHT, BACKDROP_WIDTH = 170, 900
HORIZON = 100
WALLS = [(206, 198, 182), (186, 194, 198), (198, 178, 158), (180, 188, 174), (172, 140, 122), (204, 202, 198)]
FLOORS = [(150, 146, 140), (164, 152, 136), (128, 132, 138), (156, 138, 126)]

Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the picture


@lru_cache(maxsize=16)
def backdrop(place: str, indoors: bool) -> Image.Image:
    """A long wall and floor, of which each frame shows a random part."""
    random = Random(place)
    wall, floor = random.choice(WALLS), random.choice(FLOORS)
    image = Image.new("RGB", (BACKDROP_WIDTH, BACKDROP_HEIGHT))
    draw = ImageDraw.Draw(image)
    for y in range(BACKDROP_HEIGHT):
        colour = _dim(wall, 1 - 0.0016 * y) if y < HORIZON else _dim(floor, 0.5 + 0.0036 * y)
        draw.line((0, y, BACKDROP_WIDTH, y), colour)
    for y in (106, 115, 128, 145, 166):
        draw.line((0, y, BACKDROP_WIDTH, y), _dim(floor, 0.84))
    for x in range(0, BACKDROP_WIDTH, 30):
        draw.line((x, HORIZON, x + 0.25 * (x - BACKDROP_WIDTH / 2), BACKDROP_HEIGHT), _dim(floor, 0.84))
    draw.rectangle((0, HORIZON - 5, BACKDROP_WIDTH, HORIZON), _dim(wall, 0.6))
    for x in range(0, BACKDROP_WIDTH, 75):
        furnish = random.choice((_door, _window, _pillar) if indoors else (_window, _tree, _tree, _railing))
        furnish(draw, x + random.randrange(20), wall, random)
    return image.filter(ImageFilter.GaussianBlur(1.1))


def _dim(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, round(channel * factor)) for channel in colour)
    return red, green, blue


def _door(draw: ImageDraw.ImageDraw, x: int, wall: Colour, random: Random) -> None:
    wood = random.choice([(140, 108, 82), (112, 126, 138), (150, 146, 136)])
    draw.rectangle((x, 14, x + 40, HORIZON), wood, _dim(wall, 0.66), 3)
    draw.rectangle((x + 10, 24, x + 30, 50), (176, 192, 200))
    draw.line((x + 29, 62, x + 35, 62), (220, 218, 206), 2)


def _window(draw: ImageDraw.ImageDraw, x: int, wall: Colour, random: Random) -> None:
    glass = _dim((142, 166, 184), random.uniform(0.7, 1.25))
    for pane in (x, x + 24):
        draw.rectangle((pane, 16, pane + 25, 64), glass, _dim(wall, 1.12), 2)
    draw.rectangle((x - 3, 65, x + 52, 68), _dim(wall, 0.7))


def _pillar(draw: ImageDraw.ImageDraw, x: int, wall: Colour, random: Random) -> None:
    width = random.randrange(16, 30)
    draw.rectangle((x, 0, x + width, HORIZON + 6), _dim(wall, 1.04))
    draw.rectangle((x + width, 0, x + width + 7, HORIZON + 4), _dim(wall, 0.74))


def _tree(draw: ImageDraw.ImageDraw, x: int, wall: Colour, random: Random) -> None:
    height = random.choice([22, 84])  # a crown or a shrub
    draw.rectangle((x + 22, height, x + 28, HORIZON + 3), (98, 82, 68))
    for leaf in range(90):
        left, top = random.gauss(x + 20, 13), random.gauss(height - leaf / 12, 8)
        draw.ellipse((left, top, left + 10, top + 8), _dim((92, 124, 78), random.uniform(0.6, 0.9) + leaf / 250))


def _railing(draw: ImageDraw.ImageDraw, x: int, wall: Colour, random: Random) -> None:
    top, iron = random.randrange(58, 74), _dim(wall, 0.55)
    draw.line((x, top, x + 56, top), iron, 2)
    for bar in range(x, x + 57, 8):
        draw.line((bar, top, bar, HORIZON + 3), iron)


def draw_obstacle(canvas: Canvas, random: Random, share: float) -> Box:
    """Hide about `share` of the picture behind a hedge, a barrier or a pillar. Returns the part left in view."""
    width, height = canvas.materials.size

    def block(left: float, top: float, right: float, bottom: float, material: Material, level: int) -> None:
        corners = (left * width, top * height, right * width, bottom * height)
        canvas.paint.rectangle(corners, material)
        canvas.shade.rectangle(corners, level)

    kind, top = random.choice(["hedge", "barrier", "sign", "pillar"]), 1 - share
    if kind == "pillar":
        left = random.choice([0, top])
        for step, level in enumerate((170, 215, 245, 230, 195, 150)):
            block(left + share * step / 6, 0, left + share * (step + 1) / 6, 1, Material.OBSTACLE, level)
        return (0, 0, top, 1) if left else (share, 0, 1, 1)
    if kind == "hedge":
        block(0, top + 0.04, 1, 1, Material.OBSTACLE, 150)
        for _ in range(70):
            x, y = random.uniform(-0.1, 1) * width, random.uniform(top - 0.02, 1) * height
            leaf = (x, y, x + 0.16 * width, y + 0.06 * height)
            canvas.paint.ellipse(leaf, Material.OBSTACLE)
            canvas.shade.ellipse(leaf, random.randrange(130, 250))
    elif kind == "barrier":
        block(0, top, 1, 1, Material.OBSTACLE, 205)
        block(0, top, 1, top + 0.04, Material.OBSTACLE_TRIM, 250)
        for plank in range(4):
            block(plank / 4 + 0.1, top + 0.04, plank / 4 + 0.12, 1, Material.OBSTACLE, 130)
    else:
        left = random.uniform(-0.1, 0.15)
        block(left, top, left + 0.95, 1, Material.OBSTACLE, 180)
        block(left + 0.07, top + 0.03, left + 0.88, 1, Material.OBSTACLE_TRIM, 240)
        for line in range(5):
            y = top + 0.08 + 0.07 * line
            block(left + 0.17, y, left + random.uniform(0.5, 0.78), y + 0.02, Material.OBSTACLE, 200)
    return 0, 0, 1, top
