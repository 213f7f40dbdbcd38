"""The fixed diagrams can be read, and the lessons hold them as small attachments."""

import re
from base64 import b64decode
from importlib import import_module
from io import BytesIO
from pathlib import Path

import matplotlib
import nbformat
import pytest
from PIL import Image

import reidkit as rk

ROOT = Path(__file__).parents[2]


@pytest.fixture
def diagrams(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    with matplotlib.rc_context():
        rk.report.use_style()
        yield import_module("tools.diagrams").DIAGRAMS


def test_the_labels_stay_inside_each_diagram_and_apart(diagrams):
    for name, draw in diagrams.items():
        figure = draw()
        boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
        assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes), name
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes), name


def test_every_diagram_is_attached_where_a_lesson_shows_it(diagrams):
    shown = set()
    for path in ROOT.glob("notebooks/*/sec*.ipynb"):
        for cell in nbformat.read(path, 4).cells:
            attachments = cell.get("attachments", {})
            assert re.findall(r"\(attachment:(.+?)\)", cell.source) == list(attachments)
            for attachment in attachments.values():
                content = b64decode(attachment["image/png"])
                assert len(content) < 60_000 and Image.open(BytesIO(content)).width >= 1000
            shown.update(attachments)
    assert shown == {f"{name}.png" for name in diagrams}
