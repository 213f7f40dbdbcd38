"""`make publish`: puts the tour and the lessons, executed on generated people, where a visitor can read them.

The papers' tables, the README's figures and the reports on `ward-ir` are brought up to date too, where there is a
current result for them.
"""

import os
import posixpath
import re
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path

import nbformat
from PIL import Image

from reidkit.experiment.scale import SCALES
from reidkit.workbench import cli
from reidkit.workbench.config import cache_folder, outputs_folder, project_folder
from reidkit.workbench.notebook.book.pages import WIDGET
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.filing import Record, results
from reidkit.workbench.notebook.library import PAPERS, available, chapter_of, folder_of, select

LIMIT = 15_000_000  # bytes, for all of outputs/published
LARGE_PICTURE = 200_000  # characters
TOUR = "start/tour"


def tour_and_lessons() -> list[str]:
    return [
        TOUR,
        *(name for name, path in available().items() if folder_of(name) != "start" and Document(path).is_lesson),
    ]


def may_be_published(record: Record) -> bool:
    """No real person is shown. A report's tables and plots hold numbers alone, and those of real photographs count."""
    if folder_of(record.notebook) == "report" and record.kind != "executed":
        return record.data == "ward-ir"
    return all(label == "made-up" or label.startswith("generated-") for label in record.data.split("+"))


def as_jpeg(png: str) -> str:
    """From base 64 to base 64. Sheets of people take far less room."""
    Image.open(BytesIO(b64decode(png))).convert("RGB").save(jpeg := BytesIO(), "JPEG", quality=88, subsampling=0)
    return b64encode(jpeg.getvalue()).decode()


def for_visitors(path: Path, name: str, published: list[str]) -> str:
    """Without widgets, timings and warnings, and with links that lead somewhere from its new folder."""

    def relinked(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join("notebooks", posixpath.dirname(name), link[1]))
        if target.removeprefix("notebooks/").removesuffix(".ipynb") in published:
            return link[0]
        return f"]({posixpath.relpath(target, posixpath.dirname(f'outputs/published/notebooks/{name}'))}"

    notebook = nbformat.read(path, as_version=4)
    notebook.metadata = {
        key: value for key, value in notebook.metadata.items() if key in ("kernelspec", "language_info")
    }
    for cell in notebook.cells:
        cell.metadata = {}
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"\]\(([\w./-]+\.(?:ipynb|md|py))", relinked, cell.source)
        elif cell.cell_type == "code":
            bars = [o for o in cell.outputs if WIDGET in o.get("data", {}) and "image/png" not in o.data]
            cell.outputs = [o for o in cell.outputs if o not in bars and o.get("name") != "stderr"]
            for output in cell.outputs:
                data = output.get("data", {})
                data.pop(WIDGET, None)
                if len(data.get("image/png", "")) > LARGE_PICTURE:
                    data["image/jpeg"] = as_jpeg(data.pop("image/png"))
    return nbformat.writes(notebook) + "\n"


def contents(names: list[str], titles: dict[str, str], scale: str) -> str:
    lines = ["# The tour and the lessons, executed", "", f"They ran at `{scale}` scale, on generated people."]
    for chapter in dict.fromkeys(map(chapter_of, names)):
        lines += ["", f"## {chapter}", ""]
        lines += [f"- [{titles[name]}]({name}.ipynb)" for name in names if chapter_of(name) == chapter]
    return "\n".join([*lines, ""])


def gather(names: list[str], scale: str, project: Path, outputs: Path) -> dict[str, bytes]:
    """Each file to write, by its path under outputs/published."""
    current = [record for record in results(outputs)[0] if record.scale == scale and may_be_published(record)]
    readme, files, titles = (project / "README.md").read_text(encoding="utf-8"), {}, {}
    places = {outputs: "outputs", cache_folder(): "cache", Path(tempfile.gettempdir()): "temporary", project: "."}
    places |= {Path(sys.prefix): "environment", Path.home(): "~"}
    for record in current:
        name = record.stem.split("/", 3)[3]
        is_papers_table = folder_of(name) in PAPERS and "/table" in name and record.kind == "tables"
        is_wanted = is_papers_table or folder_of(name) == "report"
        for path in record.files(outputs):
            target = f"{record.kind.replace('executed', 'notebooks')}/{name}{path.suffix}"
            if name in names and path.suffix == ".ipynb":
                text, titles[name] = for_visitors(path, name, names), record.title
                for place in sorted(places, key=lambda place: -len(str(place))):
                    text = re.sub(rf"(?<![\w/+]){re.escape(str(place))}(?!\w)", places[place], text)
                files[target] = text.encode()
            elif (is_wanted and path.suffix in (".md", ".csv", ".png")) or f"published/{target}" in readme:
                files[target] = path.read_bytes()
    if missing := [name for name in names if name not in titles]:
        sys.exit(f"Nothing was published: {', '.join(missing)} did not run on generated people.")
    return files | {"notebooks/README.md": contents(names, titles, scale).encode()}


def write(files: dict[str, bytes], published: Path) -> None:
    """Replaces the notebooks. Other files, such as the claims, stay unless there are new ones of their names."""
    there = {path.relative_to(published).as_posix(): path for path in published.rglob("*") if path.is_file()}
    sizes = {name: path.stat().st_size for name, path in there.items() if not name.startswith("notebooks/")}
    if (size := sum((sizes | {name: len(content) for name, content in files.items()}).values())) >= LIMIT:
        sys.exit(f"Nothing was published: it would take {size / 1e6:.1f} MB, and the limit is {LIMIT / 1e6:g}.")
    shutil.rmtree(published / "notebooks", ignore_errors=True)
    for name, content in files.items():
        (published / name).parent.mkdir(parents=True, exist_ok=True)
        (published / name).write_bytes(content)
    print(f"Wrote {len(files)} files. {published} takes {size / 1e6:.1f} MB.")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="notebooks to publish; default: the tour and the lessons")
    parser.add_argument("--scale", choices=SCALES[:2], default="demo")
    options = parser.parse_args()
    project, outputs = project_folder(), outputs_folder()
    names = list(select(options.names)) if options.names else tour_and_lessons()
    os.environ.update(REIDKIT_OUTPUTS=str(outputs), REIDKIT_CONFIG=os.devnull)  # so that no real set is located
    cli.main(["reproduce", *names, "--scale", options.scale])
    write(gather(names, options.scale, project, outputs), project / "outputs/published")


if __name__ == "__main__":
    main()
