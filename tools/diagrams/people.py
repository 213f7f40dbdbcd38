"""The drawn people that appear in the diagrams."""

from matplotlib.axes import Axes

from reidkit.workbench.lessons.drawing import Point
from reidkit.workbench.synthetic.cameras import Camera, Framing, photograph
from reidkit.workbench.synthetic.people import invent_person


def pedestrian(
    ax: Axes, at: Point, height: float, infrared: bool, who: int = 2, framing: Framing = "whole", night: bool = False
) -> None:
    """Draws a crop of one generated person, centred on `at` and twice as high as it is wide."""
    camera = Camera("lesson", "near-infrared" if infrared else "visible", night=night)
    image = photograph(invent_person("lesson", who), camera, f"{who} {framing} {night}", framing, "front")
    x, y = at
    extent = x - height / 4, x + height / 4, y - height / 2, y + height / 2
    ax.imshow(image, extent=extent, aspect="auto", interpolation="lanczos", zorder=3)
