"""What someone who is handed an exported model needs to know, as Markdown."""

import re
from pathlib import Path

import torch

from reidkit import __version__
from reidkit.experiment.variant import in_words
from reidkit.workbench.runs.run import Run

CALLS = {
    ".pt2": """import torch

model = torch.export.load({name!r}).module()
features = model(torch.from_numpy(images), torch.from_numpy(infrared)).numpy()""",
    ".onnx": """import onnxruntime

model = onnxruntime.InferenceSession({name!r})
features = model.run(None, {{"images": images, "infrared": infrared}})[0]""",
}
CARD = """# {title}

A person re-identification model: pictures of one person get similar features. Compare them by {similarity}.

| | Type | Shape | Holds |
|---|---|---|---|
| `images` | uint8 | (N, {height}, {width}, 3) | RGB crops of one person each, from 0 to 255. Any N |
| `infrared` | bool | (N,) | True for an infrared picture. Any mix |
| Result | float32 | (N, {size}) | The features |

**Resize** each whole crop to {height} high by {width} wide, with Pillow's Lanczos filter, whatever its proportions.
Another filter gives other features. Do nothing else: {inside}.

```python
import numpy as np
from PIL import Image, ImageOps

crops = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in ["crop.jpg"]]  # 8-bit files
images = np.stack([crop.resize(({width}, {height}), Image.Resampling.LANCZOS) for crop in crops])
infrared = np.array([False])

{call}
```

## Origin

{origin}

## Limits

{limits}
"""


def literal(text: object) -> str:
    """As a code span, so that a name stays text."""
    line = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def model_card(run: Run, path: Path, size: int, difference: float, both_streams: bool) -> str:
    record, (height, width), row = run.record, run.image_size, run.row
    steps = ["ImageNet normalisation"] + ["averaging with the mirror image"] * run.testing.flip_test
    steps += ["keeping only an infrared picture's red channel"] * record["simulated_infrared"]
    changes = in_words({name: value for name, value in row.changes.items() if name != "rerank"})
    origin = [
        f"Run `{run.key}` of reidkit: {literal(row.method)} at {row.scale} scale, seed {run.seed}.",
        changes and f"It differs from that preset in {literal(changes)}.",
        record["imported"] and "Its weights were imported from another program's checkpoint.",
        f"Trained on {len(record['training_people']):,} people of {literal(row.trained_on)}, split {row.split}.",
        *(f"It started from run `{one['key']}`, trained on {literal(one['data'])}." for one in record["ancestors"]),
        f"Exported by reidkit {__version__} with torch {torch.__version__}. On made-up pictures, in batches of other "
        f"sizes than the one traced, it differed from `rk.embed` by at most {difference:.0e} of a feature's length.",
    ]
    limits = [
        row.scale != "paper" and f"The {row.scale} scale is a small trial of the method, and not its published recipe.",
        row.trained_on.startswith("generated-") and "Its training people were drawn by a program, not photographed.",
        record["simulated_infrared"] and "Its infrared was simulated from colour photographs.",
        len(record["modalities"]) == 1 and f"It was trained on {record['modalities'][0]} pictures only.",
        record["collapsed"] and "Its features collapsed in training, so they do not tell people apart.",
        run.other_code and "It was trained by other code than that which was exported.",
        run.testing.rerank and "Its scores were re-ranked, which this file does not do.",
        both_streams and "Each picture passes through both modalities' streams, which doubles the work.",
        "Similar features are a lead, and no proof of identity. The terms of the training images apply.",
    ]
    return CARD.format(
        title=literal(path.name),
        similarity="their dot product" if run.testing.rank_by == "dot" else "cosine similarity",
        height=height,
        width=width,
        size=size,
        inside=f"{' and '.join(steps)} {'are' if steps[1:] else 'is'} inside",
        call=CALLS[path.suffix].format(name=path.name),
        origin="\n".join(f"- {line}" for line in origin if line),
        limits="\n".join(f"- {line}" for line in limits if line),
    )
