"""Draws each diagram, and attaches it to every Markdown cell that shows `attachment:<its name>.png`.

Run `python -m tools.diagrams` in the repository's root after editing a diagram.
"""

import re
from argparse import ArgumentParser
from base64 import b64encode
from io import BytesIO
from pathlib import Path

import nbformat
from PIL import Image

import reidkit as rk
from tools.diagrams import DIAGRAMS

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def small_png(name: str) -> str:
    """Draws a diagram as a PNG in base 64. A palette of 256 colours keeps the file small."""
    drawn = BytesIO()
    DIAGRAMS[name]().savefig(drawn, format="png", dpi=100)
    image = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    small = BytesIO()
    image.save(small, format="png", optimize=True)
    return b64encode(small.getvalue()).decode()


def attach(path: Path) -> None:
    """Replaces the diagrams that are attached to one notebook."""
    notebook = nbformat.read(path, as_version=4)
    changed = False
    for cell in notebook.cells:
        for name in re.findall(r"\(attachment:(\w+)\.png\)", cell.source):
            cell.setdefault("attachments", {})[f"{name}.png"] = {"image/png": small_png(name)}
            print(f"Attached {name} to {path.name}.")
            changed = True
    if changed:
        nbformat.write(notebook, path)


def main() -> None:
    """Attaches the diagrams to the lessons, or writes them to a folder."""
    parser = ArgumentParser(prog="python -m tools.diagrams", description=__doc__)
    parser.add_argument("--out", type=Path, help="write PNG and PDF files to this folder, and change no notebook")
    folder = parser.parse_args().out
    rk.report.use_style()
    if folder is None:
        for path in sorted(NOTEBOOKS.glob("*/sec*.ipynb")):
            attach(path)
    else:
        for name, draw in DIAGRAMS.items():
            rk.report.save_figure(draw(), folder / name)


if __name__ == "__main__":
    main()
