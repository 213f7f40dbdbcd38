"""How long a SYSU-sized set takes to open: find and check it, digest it, and have its pixels at hand."""

import io
import json
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from reidkit.workbench.data import digest, load_data, pixels
from reidkit.workbench.data.contents import CLOCK_TICK_NS

FILES, TRAINING_PEOPLE, TEST_PEOPLE = 45_863, 395, 96
SIZE = (32, 16)  # a second opening maps the pixels without reading them, so their size does not matter to it


def build(root: Path, shrink: int) -> int:
    """Write a tree of distinct small JPEG files in SYSU-MM01's layout, and return how many."""
    files, training, people = FILES // shrink, TRAINING_PEOPLE // shrink, (TRAINING_PEOPLE + TEST_PEOPLE) // shrink
    jpeg = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)).save(jpeg, "JPEG")
    for index in range(files):
        shot, place = divmod(index, 6 * people)
        folder = root / f"cam{place // people + 1}/{place % people:04d}"
        if shot == 0:
            folder.mkdir(parents=True)
        (folder / f"{shot + 1:04d}.jpg").write_bytes(jpeg.getvalue() + str(index).encode())
    (root / "exp").mkdir()
    for part, numbers in {"train": range(1, training), "val": [0], "test": range(training, people)}.items():
        (root / f"exp/{part}_id.txt").write_text(",".join(map(str, numbers)))
    trained = sum(index % people < training for index in range(files))
    counts = {
        "train_people": training,
        "train_images": trained,
        "test_people": people - training,
        "test_images": files - trained,
    }
    (root / "generated.json").write_text(json.dumps({"format": 1, "name": "sysu", "counts": counts}))
    return files


def seconds_to_open(root: Path) -> float:
    start = time.perf_counter()
    data = load_data("sysu", root)
    for images in (data.train, data.test):
        digest(images)
        pixels(images, SIZE)
    return time.perf_counter() - start


def measure() -> list[dict]:
    rows, again = [], {}
    for shrink in (10, 1):
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, REIDKIT_CACHE=str(Path(folder, "cache"))):
            root = Path(folder, "SYSU-MM01")
            files = build(root, shrink)
            time.sleep(CLOCK_TICK_NS / 1e9)  # files written a moment ago are always read again
            first, again[shrink] = seconds_to_open(root), seconds_to_open(root)
        rows.append({"measure": f"Opening {files:,} small images, first time", "value": first, "unit": "s"})
        rows.append({"measure": f"Opening {files:,} small images, second time", "value": again[shrink], "unit": "s"})
    return [*rows, {"measure": "Second opening, ten times the images", "value": again[1] / again[10], "unit": "×"}]


if __name__ == "__main__":
    for row in measure():
        print(f"{row['measure']}: {row['value']:.2f} {row['unit']}")
