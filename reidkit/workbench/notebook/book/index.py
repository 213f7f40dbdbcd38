"""`outputs/index.html`: what was measured, and then a chapter for each folder of notebooks."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from html import escape
from itertools import dropwhile, groupby
from pathlib import Path
from urllib.parse import quote

from reidkit.errors import ReidkitError
from reidkit.workbench.files import lock, write_text
from reidkit.workbench.notebook.book.layout import document, in_words, weight
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.filing import RECORDS, Record, results
from reidkit.workbench.notebook.library import HEADLINES, available, chapter_of, reading_order
from reidkit.workbench.report import Table

LONG_LIST = 8  # more quoted rows than this are folded


def without_quoted_rows(table: Table, note: str) -> str:
    """The measured rows, and what follows them, as HTML. A table that has none gives nothing."""
    grids = [replace(g, blocks=list(dropwhile(lambda block: not block.emphasised, g.blocks))) for g in table.grids]
    grids = [grid for grid in grids if grid.blocks]
    return replace(table, grids=grids).to_html(note) if grids else ""


def downloads(outputs: Path, record: Record) -> str:
    files = [path for path in record.files(outputs) if record.kind != "tables" or path.suffix != ".html"]
    names = {".html": "Read the notebook"}
    links = [f'<a href="{address(outputs, f)}">{names.get(f.suffix, f.suffix[1:].upper())}</a>' for f in files]
    return " · ".join(links)


def address(outputs: Path, path: Path) -> str:
    return quote(path.relative_to(outputs).as_posix())


def table(outputs: Path, record: Record) -> str:
    whole = "".join(path.read_text(encoding="utf-8") for path in record.files(outputs) if path.suffix == ".html")
    if record.measured and whole.count("<tr") - record.measured.count("<tr") > LONG_LIST:
        return f"{record.measured}<details><summary>With the quoted rows</summary>{whole}</details>"
    return whole


def item(outputs: Path, record: Record) -> str:
    links = downloads(outputs, record)
    if record.failure:
        return f'<p class="failed">This notebook failed. {escape(record.failure)} {links}</p>'
    if record.kind == "executed":
        return f"<p>{links}</p>"
    if record.kind == "tables":
        return f'<figure><div class="wide">{table(outputs, record)}</div><figcaption>{links}</figcaption></figure>'
    name, source = escape(f"{Path(record.stem).name}. {record.caption}"), quote(f"{record.stem}.png")
    picture = f'<a href="{source}"><img loading="lazy" src="{source}" alt="{name}"></a>'
    return f"<figure>{picture}<figcaption>{links}</figcaption></figure>"


def opening(outputs: Path, current: list[Record]) -> Iterator[str]:
    for record in (record for record in current if record.failure):
        link = f'<a href="#{quote(record.notebook)}">{escape(record.notebook)}</a>'
        yield f'<p class="failed">{link} failed at {record.scale} scale. {escape(record.failure)}</p>'
    measured = [record for record in current if record.measured and not record.has_verdicts]
    headlines = [record for record in measured if record.notebook.startswith(HEADLINES)] or measured[-2:]
    if headlines:
        yield "<h2>What was measured</h2>"
    for record in sorted(headlines, key=lambda record: (weight(record), reading_order(record.notebook))):
        link = f'<a href="#{quote(record.notebook)}">{escape(record.title or record.notebook)}</a>'
        yield f'<figure><div class="wide">{record.measured}</div><figcaption>From {link}</figcaption></figure>'
    if verdicts := sorted((record for record in current if record.has_verdicts), key=weight):
        yield "<h2>The papers' claims</h2>"
        yield from (item(outputs, record) for record in verdicts)


def section(outputs: Path, name: str, current: list[Record], earlier: list[Record]) -> Iterator[str]:
    yield f'<h3 id="{escape(name)}">{escape([*earlier, *current][-1].title or name)}</h3>'
    editions: dict[str, list[Record]] = {}
    for record in sorted(current, key=weight):
        editions.setdefault(in_words(record.parameters), []).append(record)
    for parameters, records in editions.items():
        yield f'<p class="about">{escape(name)}{parameters and ", with "}{parameters}</p>'
        for record in sorted(records, key=lambda record: (record.kind != "executed", record.finished)):
            yield "<p>Its verdicts are at the top of this page.</p>" if record.has_verdicts else item(outputs, record)
    if earlier:
        yield '<details class="about"><summary>Earlier results, since replaced</summary><ul>'
        for record in reversed(earlier):
            when = time.strftime("%d %b %Y, %H:%M", time.localtime(record.finished))
            what = escape(f"{Path(record.stem).name} on {record.data}")
            yield f"<li>{when}: {what}, with {in_words(record.parameters)}. {downloads(outputs, record)}</li>"
        yield "</ul></details>"


def not_run(name: str, path: Path) -> str:
    title = name
    with suppress(ReidkitError):
        title = Document(path).title or name
    return f'<li id="{escape(name)}">{escape(title)} <code>reidkit reproduce {escape(name)}</code></li>'


def body_of(outputs: Path) -> Iterator[str]:
    (current, earlier), notebooks = results(outputs), available()
    made = {record.notebook for record in [*current, *earlier]}
    order = sorted({*made, *notebooks}, key=lambda name: (name.startswith("start/"), reading_order(name)))
    chapters = [(chapter, list(names)) for chapter, names in groupby(order, chapter_of)]
    yield "<h1>reidkit results</h1>"
    yield f"""<nav>{" ".join(f'<a href="#{quote(chapter)}">{escape(chapter)}</a>' for chapter, _ in chapters)}</nav>"""
    yield from opening(outputs, current)
    for chapter, names in chapters:
        yield f'<h2 id="{escape(chapter)}">{escape(chapter)}</h2>'
        for name in (name for name in names if name in made):
            yield from section(outputs, name, *([r for r in some if r.notebook == name] for some in (current, earlier)))
        if missing := [not_run(name, notebooks[name]) for name in names if name not in made]:
            yield f'<details class="about"><summary>Not run yet</summary><ul>{"".join(missing)}</ul></details>'


def write_index(outputs: Path) -> Path:
    with lock(outputs / RECORDS / "lock"):
        write_text(outputs / "index.html", document("reidkit results", body_of(outputs)))
    return outputs / "index.html"
