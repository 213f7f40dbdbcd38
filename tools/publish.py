"""Puts results under `outputs/published`, where a visitor to the repository can read them.

By default, it executes the lessons and the notebooks under `start/` on generated people, and publishes them with their
outputs. With `--results` it executes nothing. It publishes the papers' tables and figures, and those of the reports,
that `reidkit reproduce` has already made, and lists them in `README.md`.
"""

import ast
import os
import posixpath
import re
import shlex
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path

import nbformat
from PIL import Image

from reidkit.scale import SCALES
from reidkit.workbench import cli
from reidkit.workbench.config import cache_folder, outputs_folder, project_folder
from reidkit.workbench.notebook.book.pages import WIDGET, is_for_jupyter_only
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.filing import Record, results
from reidkit.workbench.notebook.library import available, chapter_of, folder_of, select

LIMIT = 25_000_000  # bytes, for all of outputs/published
LARGE_IMAGE = 200_000  # characters of base 64
MARKER = "<!-- tools/publish.py writes everything below this line. -->"
INTRODUCTION = """\
# The papers' tables and figures

No number of either paper is reproduced here. Rows marked *quoted* are copied from the papers, and rows marked
*measured* come from the data and scale that each caption names. [The lessons](notebooks/README.md) are published too.

"""
# The endings of the names of figures that hold numbers alone. Any other figure may show a person.
PLOTS = ("", "_losses", "_cmc", "_gradients")

# The papers' tables and figures in their order, each with what it does and does not show.
RESULTS = {
    "lpgat/table1_sysu": "The whole method runs, but its score cannot be ranked among those on SYSU-MM01.",
    "lpgat/table2_regdb": "The whole method runs, but its score says nothing about RegDB's thermal images.",
    "lpgat/table3_ablation": "It shows what each idea adds on these data, and not what it adds on SYSU-MM01.",
    "lpgat/fig4_beta": "It shows how much the score depends on β here, and does not locate the best β for SYSU-MM01.",
    "lpgat/fig5_tau": "It shows how much the score depends on τ here, and does not locate the best τ for SYSU-MM01.",
    "lpgat/fig6_weights": "It moves one loss weight at a time, so it cannot show weights that replace each other.",
    "lpgat/fig7_similarity": "It shows how far matching pairs lie from the others, which need not improve retrieval.",
    "cminfonet/table1_modules": "It shows what each module adds on these data, and not what it adds on SYSU-MM01.",
    "cminfonet/table2_main_auxiliary": "The consensus module acts only in training, so its effect here is indirect.",
    "cminfonet/table3_objectives": "It shows what each loss adds in a short run, in which tiny weights can do little.",
    "cminfonet/table4_similarity": "The three measures share one weight, so a row can win by strength alone.",
    "cminfonet/table5_sysu": "The whole method runs, but its score cannot be ranked among those on SYSU-MM01.",
    "cminfonet/table6_regdb": "The whole method runs, but its score says nothing about RegDB's thermal images.",
    "cminfonet/table7_occluded_duke": "The notebook runs, but its substitute data say nothing about occlusion.",
    "cminfonet/table8_partial": "The notebook runs, but its substitute data say nothing about partial images.",
    "cminfonet/table9_occluded_reid": "The notebook runs, but its substitute data say nothing about occlusion.",
    "cminfonet/fig5_tsne": "It shows which images lie beside which, but the gaps between groups mean little.",
}

Files = dict[str, bytes]  # the content of each file to write, by its path under outputs/published


def name_of(record: Record) -> str:
    """Returns a result's name without its kind, scale and data, such as lpgat/table3_ablation_gains."""
    return record.stem.split("/", 3)[3]


def as_jpeg(png: str) -> str:
    """Converts a PNG image to JPEG, both in base 64. A sheet of people then takes far less room."""
    jpeg = BytesIO()
    Image.open(BytesIO(b64decode(png))).convert("RGB").save(jpeg, "JPEG", quality=88, subsampling=0)
    return b64encode(jpeg.getvalue()).decode()


def for_visitors(path: Path, name: str, published: list[str]) -> str:
    """Returns a notebook without widgets, timings and warnings, and with links that work from its new folder."""

    def relinked(link: re.Match[str]) -> str:
        """Points a link at the repository's own file, unless its target is published too."""
        target = posixpath.normpath(posixpath.join("notebooks", posixpath.dirname(name), link[1]))
        if target.removeprefix("notebooks/").removesuffix(".ipynb") in published:
            return link[0]
        return f"]({posixpath.relpath(target, posixpath.dirname(f'outputs/published/notebooks/{name}'))}"

    notebook = nbformat.read(path, as_version=4)
    notebook.metadata = {key: notebook.metadata[key] for key in notebook.metadata if key != "papermill"}
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        cell.metadata = {}
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"\]\(([\w./-]+\.(?:ipynb|md|py))", relinked, cell.source)
        elif cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if not is_for_jupyter_only(out) and out.get("name") != "stderr"]
            for output in cell.outputs:
                data = output.get("data", {})
                data.pop(WIDGET, None)
                if len(data.get("image/png", "")) > LARGE_IMAGE:
                    data["image/jpeg"] = as_jpeg(data.pop("image/png"))
    return nbformat.writes(notebook) + "\n"


def without_local_paths(text: str, project: Path, outputs: Path) -> str:
    """Replaces this machine's folders by short names, the longest first."""
    places = {
        outputs: "outputs",
        cache_folder(): "cache",
        Path(tempfile.gettempdir()): "temporary",
        project: ".",
        Path(sys.prefix): "environment",
        Path.home(): "~",
    }
    for place in sorted(places, key=lambda place: -len(str(place))):
        text = re.sub(rf"(?<![\w/+]){re.escape(str(place))}(?!\w)", places[place], text)
    return text


def gather_lessons(names: list[str], scale: str, project: Path, outputs: Path) -> Files:
    """Returns the executed notebooks, a list of them, and those of their figures that the README shows."""
    readme = (project / "README.md").read_text(encoding="utf-8")
    files = {}
    entries = {}
    for record in results(outputs)[0]:
        if record.scale != scale or record.real or record.failure or record.notebook not in names:
            continue
        name = name_of(record)
        if record.kind == "executed":
            text = for_visitors(record.path(outputs, ".ipynb"), name, names)
            files[f"notebooks/{name}.ipynb"] = without_local_paths(text, project, outputs).encode()
            seeds = record.parameters.get("seeds", "[]")
            entries[name] = f"- [{record.title}]({name}.ipynb)" + ("" if seeds == "[]" else f", with `seeds = {seeds}`")
        elif f"published/figures/{name}.png" in readme:
            files[f"figures/{name}.png"] = record.path(outputs, ".png").read_bytes()
    missing = [name for name in names if name not in entries]
    if missing:
        sys.exit(f"Nothing was published: {', '.join(missing)} did not run on generated people.")
    lines = ["# The lessons, executed", "", f"They ran at `{scale}` scale, on generated people."]
    for chapter in dict.fromkeys(map(chapter_of, names)):
        lines += ["", f"## {chapter}", ""]
        lines += [entries[name] for name in names if chapter_of(name) == chapter]
    files["notebooks/README.md"] = "\n".join([*lines, ""]).encode()
    return files


def command_of(executed: Record) -> str:
    """Returns the command that makes an executed notebook's results, without the local paths of its data."""
    defaults = Document(available()[executed.notebook]).defaults()
    words = ["reidkit", "reproduce", executed.notebook, "--scale", executed.scale]
    for name, text in executed.parameters.items():
        if name == "data":
            for entry in ast.literal_eval(text):
                words += ["--data", entry.partition("=")[0]]
        elif name != "scale" and text != repr(defaults.get(name)):
            words += ["-p", name, text.strip("'")]
    return shlex.join(words)


def section_of(run: Record, files: Files) -> list[str]:
    """Returns the README's paragraphs on one notebook: its figure, or else its table, and links to its other files."""
    figure = f"figures/{run.notebook}.png"
    table = f"tables/{run.notebook}.md"
    if figure in files:
        shown = f"![{run.title}]({figure})"
    else:
        shown = re.sub(r"^### .*\n\n", "", files[table].decode()).strip()
    links = [f"[{posixpath.basename(name)}]({name})" for name in sorted(files)]
    return [
        f"## {run.title}",
        f"{RESULTS[run.notebook]} [The notebook](../../notebooks/{run.notebook}.ipynb) says how to read it.",
        f"```sh\n{command_of(run)}\n```",
        shown,
        f"Files: {', '.join(links)}.",
    ]


def files_of(run: Record, records: list[Record], outputs: Path) -> Files:
    """Returns the tables and plots that one execution of a notebook saved."""
    files = {}
    for record in records:
        if record.notebook != run.notebook or not run.started <= record.started <= run.finished:
            continue
        name = name_of(record)
        if record.kind == "tables":
            files[f"tables/{name}.csv"] = record.path(outputs, ".csv").read_bytes()
            files[f"tables/{name}.md"] = record.path(outputs, ".md").read_bytes()
        elif record.kind == "figures" and name.removeprefix(run.notebook) in PLOTS:
            files[f"figures/{name}.png"] = record.path(outputs, ".png").read_bytes()
    return files


def gather_results(scale: str, project: Path, outputs: Path) -> Files:
    """Returns the papers' and the reports' tables and plots, on real photographs where there are any, and a README."""
    current = [record for record in results(outputs)[0] if record.scale == scale and not record.failure]
    current.sort(key=lambda record: record.real)
    executed = {record.notebook: record for record in current if record.kind == "executed"}
    missing = [name for name in RESULTS if name not in executed]
    if missing:
        sys.exit(f"Nothing was published: run `reidkit reproduce {' '.join(missing)} --scale {scale}` first.")
    files = {}
    lines = []
    reports = [name for name in executed if folder_of(name) == "report" and executed[name].real]
    for notebook in [*RESULTS, *reports]:
        own = files_of(executed[notebook], current, outputs)
        files.update(own)
        if notebook in RESULTS:
            lines += section_of(executed[notebook], own)
    # What stands above the marker was written by hand, and stays.
    readme = project / "outputs/published/README.md"
    opening = readme.read_text(encoding="utf-8").partition(MARKER)[0] if readme.exists() else INTRODUCTION
    files["README.md"] = (opening + "\n\n".join([MARKER, *lines]) + "\n").encode()
    return files


def write(files: Files, published: Path) -> None:
    """Writes the files if they fit. New notebooks replace all the old ones, and any other file stays."""
    replaces_notebooks = any(name.startswith("notebooks/") for name in files)
    sizes = {}
    for path in published.rglob("*.*"):
        name = path.relative_to(published).as_posix()
        if not (replaces_notebooks and name.startswith("notebooks/")):
            sizes[name] = path.stat().st_size
    sizes.update({name: len(content) for name, content in files.items()})
    size = sum(sizes.values())
    if size >= LIMIT:
        sys.exit(f"Nothing was published: it would take {size / 1e6:.1f} MB, and the limit is {LIMIT / 1e6:g}.")
    if replaces_notebooks:
        shutil.rmtree(published / "notebooks", ignore_errors=True)
    for name, content in files.items():
        (published / name).parent.mkdir(parents=True, exist_ok=True)
        (published / name).write_bytes(content)
    print(f"Wrote {len(files)} files. {published} takes {size / 1e6:.1f} MB.")


def main() -> None:
    """Publishes the lessons, or with `--results` the tables and figures."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="notebooks to publish; default: the lessons and all of start/")
    parser.add_argument("--scale", choices=SCALES, default="demo")
    parser.add_argument("--seeds", help="the lessons' seeds, such as [0]; default: each lesson's own")
    parser.add_argument("--results", action="store_true", help="publish the stored tables and figures instead")
    options = parser.parse_args()
    project = project_folder()
    outputs = outputs_folder()
    if options.results:
        files = gather_results(options.scale, project, outputs)
    else:
        lessons = [name for name, path in available().items() if folder_of(name) == "start" or Document(path).is_lesson]
        names = list(select(options.names or lessons))
        os.environ.update(REIDKIT_OUTPUTS=str(outputs), REIDKIT_CONFIG=os.devnull)  # so that no real set is located
        seeds = ["-p", "seeds", options.seeds] if options.seeds else []
        cli.main(["reproduce", *names, "--scale", options.scale, *seeds])
        files = gather_lessons(names, options.scale, project, outputs)
    write(files, project / "outputs/published")


if __name__ == "__main__":
    main()
