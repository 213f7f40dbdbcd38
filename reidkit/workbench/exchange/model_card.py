"""What someone who is handed an exported model needs to know, as Markdown."""

import inspect
import re
from pathlib import Path

import torch

from reidkit import __version__
from reidkit.experiment.variant import in_words
from reidkit.workbench.data import thermal
from reidkit.workbench.data.facts import set_facts
from reidkit.workbench.runs.run import Run

CALLS = {
    ".pt2": """import torch
from torch.export.passes import move_to_device_pass

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False  # or a GPU rounds the features to about three digits
model = move_to_device_pass(torch.export.load({name!r}), device).module()
features = model(torch.from_numpy(images).to(device), torch.from_numpy(infrared).to(device)).cpu().numpy()""",
    ".onnx": """import onnxruntime

model = onnxruntime.InferenceSession({name!r})
features = model.run(None, {{"images": images, "infrared": infrared}})[0]""",
}
CARD = """# {title}

A person re-identification model: images of one person get similar features. Compare them by {similarity}.

| | Type | Shape | Holds |
|---|---|---|---|
| `images` | uint8 | (N, {height}, {width}, 3) | RGB crops of one person each, from 0 to 255. Any N |
| `infrared` | bool | (N,) | True for an infrared image. One for each image, in any mix |
| Result | float32 | (N, {size}) | The features |

Prepare each crop as [the code below](#code) does, since anything else gives other features:

1. Turn it upright, and show anything transparent on white.
2. If it is a thermal image of more than 8 bits, **stretch** it between its own 0.5th and 99.5th percentiles.
3. **Resize** all of it to {height} high by {width} wide with Pillow's Lanczos filter, whatever its proportions.

The file does the rest itself: {inside}.

## Origin

- {origin}
- Exported by reidkit {version} with torch {torch}. On made-up images, in batches of other sizes than the one traced,
  it differed from `rk.embed` by at most {difference:.0e} of a feature's length.

## Limits

- {limits}

## Code

Edit `paths` and `infrared`, near the end. All that comes before `read_crop` is for stretching thermal images.

```python
{thermal}

from PIL import Image, ImageOps


def read_crop(path):
    # TIFF tag 262 is 0 in a negative, and tag 284 is 2 where the channels are stored apart.
    with open(path, "rb") as file, Image.open(file) as stored:
        tags = getattr(stored, "tag_v2", {{}})
        is_grey = stored.mode.startswith(("I", "F"))
        if is_grey:
            is_unusual = tags.get(262) == 0 or "transparency" in stored.info or (tags and tags.prefix == b"MM")
        else:
            is_unusual = ";16" in str(stored.tile)
        if is_unusual or tags.get(284) == 2:
            raise ValueError(f"Pillow may misread {{path}}. Save it as a PNG file of 8 bits, or of 16-bit plain grey.")
        image = ImageOps.exif_transpose(stored)
    if is_grey:
        image = Image.fromarray(stretched(np.asarray(image, np.float64))[0])
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return np.asarray(image.resize(({width}, {height}), Image.Resampling.LANCZOS))


paths = ["crop.jpg"]
images = np.stack([read_crop(path) for path in paths])
infrared = np.array([False] * len(paths))

{call}
```
"""


def literal(text: object) -> str:
    """Writes a name as a Markdown code span, so that it stays text."""
    line = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def model_card(run: Run, path: Path, size: int, difference: float, both_streams: bool) -> str:
    """Returns the card of the file `path`, whose features have `size` values and are within `difference` of ours."""
    record = run.record
    row = run.row
    height, width = run.image_size
    changes = in_words({name: value for name, value in row.changes.items() if name != "rerank"})
    # Each of these dicts has a sentence or a phrase, and whether it applies.
    inside = {
        "ImageNet normalisation": True,
        "averaging with the mirror image": run.testing.flip_test,
        "keeping only an infrared image's red channel": record["simulated_infrared"],
    }
    origin = {
        f"Run `{run.key}` of reidkit: {literal(row.method)} at {row.scale} scale, seed {run.seed}.": True,
        f"It differs from that preset in {literal(changes)}.": changes,
        "Its weights were imported from another program's checkpoint.": record["imported"],
        f"Trained on {len(record['training_people']):,} people of {literal(row.trained_on)}, split {row.split}.": True,
    }
    for ancestor in record["ancestors"]:
        origin[f"It started from run `{ancestor['key']}`, trained on {literal(ancestor['data'])}."] = True
    limits = {
        f"The {row.scale} scale is a trial of the method, and not its published recipe.": row.scale != "paper",
        "Its training people were drawn by a program, not photographed.": set_facts(row.trained_on).generated,
        "Its infrared was simulated from colour photographs.": record["simulated_infrared"],
        f"It was trained on {record['modalities'][0]} images only.": len(record["modalities"]) == 1,
        "Its features collapsed in training, so they do not tell people apart.": record["collapsed"],
        "It was trained by other code than that which was exported.": run.other_code,
        "Its scores were re-ranked, which this file does not do.": run.testing.rerank,
        "Each image passes through both modalities' streams, which doubles the work.": both_streams,
        "Similar features are a lead, and no proof of identity. The terms of the training images apply.": True,
    }
    return CARD.format(
        title=literal(path.name),
        similarity="their dot product" if run.testing.rank_by == "dot" else "cosine similarity",
        height=height,
        width=width,
        size=size,
        inside=_applying(inside, ", "),
        origin=_applying(origin, "\n- "),
        limits=_applying(limits, "\n- "),
        version=__version__,
        torch=torch.__version__,
        difference=difference,
        thermal=inspect.getsource(thermal),
        call=CALLS[path.suffix].format(name=path.name),
    )


def _applying(phrases: dict, separator: str) -> str:
    """Joins the phrases that apply."""
    return separator.join(filter(phrases.get, phrases))
