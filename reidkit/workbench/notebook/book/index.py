"""`outputs/index.html`: what was measured, and then a chapter for each folder of notebooks."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from html import escape
from itertools import dropwhile, groupby
from pathlib import Path
from urllib.parse import quote

from reidkit.scale import SCALES
from reidkit.workbench.files import lock, write_text
from reidkit.workbench.notebook.filing import RECORDS, Record, results
from reidkit.workbench.notebook.library import HEADLINES, available, chapter_of, reading_order
from reidkit.workbench.report import Table

LONG_LIST = 8  # more quoted rows than this are folded
PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style></head>
<body><main>
{body}
</main></body></html>
"""


def measured_part(table: Table, note: str) -> tuple[str, int]:
    """Returns the table from its measured rows on as HTML, if it has any, and the number of rows before them."""
    grids = []
    left_out = 0
    for grid in table.grids:
        kept = list(dropwhile(lambda block: not block.emphasised, grid.blocks))
        left_out += sum(len(block.rows) for block in grid.blocks if block not in kept)
        if kept:
            grids.append(replace(grid, blocks=kept))
    return replace(table, grids=grids).to_html(note) if grids else "", left_out


def weight(record: Record) -> tuple[int, bool]:
    """Returns a key that sorts the largest scale first, and then real data first."""
    return -max(map(SCALES.index, record.scale.split("+"))), not record.real


def link(anchor: str, text: str = "") -> str:
    """Returns a link to a place on this page."""
    return f'<a href="#{quote(anchor)}">{escape(text or anchor)}</a>'


def downloads(outputs: Path, record: Record) -> str:
    """Returns a link to each of a result's files."""
    links = []
    for path in record.files(outputs):
        text = "Read the notebook" if path.suffix == ".html" else path.suffix[1:].upper()
        if record.kind != "tables" or path.suffix != ".html":
            links.append(f'<a href="{quote(path.relative_to(outputs).as_posix())}">{text}</a>')
    return " · ".join(links)


def item(outputs: Path, record: Record) -> str:
    """Returns one result as HTML, with links to its files."""
    links = downloads(outputs, record)
    if record.failure:
        return f'<p class="failed">This notebook failed. {escape(record.failure)} {links}</p>'
    if record.kind == "executed":
        return f"<p>{links}</p>"
    if record.kind == "figures":
        source = quote(f"{record.stem}.png")
        description = escape(f"{Path(record.stem).name}. {record.caption}")
        image = f'<a href="{source}"><img loading="lazy" src="{source}" alt="{description}"></a>'
        return f"<figure>{image}<figcaption>{links}</figcaption></figure>"
    table = ""
    with suppress(OSError):
        table = record.path(outputs, ".html").read_text(encoding="utf-8")
    if record.measured and record.quoted_rows > LONG_LIST:
        table = f"{record.measured}<details><summary>With the quoted rows</summary>{table}</details>"
    return f'<figure><div class="wide">{table}</div><figcaption>{links}</figcaption></figure>'


def opening(outputs: Path, current: list[Record]) -> Iterator[str]:
    """Yields the top of the page: any failures, the headline scores and the verdicts on the papers' claims."""
    for record in current:
        if record.failure:
            failure = escape(record.failure)
            yield f'<p class="failed">{link(record.notebook)} failed at {record.scale} scale. {failure}</p>'
    measured = [record for record in current if record.measured and not record.has_verdicts]
    headlines = [record for record in measured if record.notebook.startswith(HEADLINES)] or measured[-2:]
    if headlines:
        yield "<h2>What was measured</h2>"
    for record in sorted(headlines, key=lambda record: (weight(record), reading_order(record.notebook))):
        source = link(record.notebook, record.title)
        yield f'<figure><div class="wide">{record.measured}</div><figcaption>From {source}</figcaption></figure>'
    verdicts = [item(outputs, record) for record in sorted(current, key=weight) if record.has_verdicts]
    if verdicts:
        yield "<h2>The papers' claims</h2>"
        yield from verdicts


def section(outputs: Path, name: str, current: list[Record], earlier: list[Record]) -> Iterator[str]:
    """Yields the results of the notebook `name`, each under its settings, and then links to its earlier results."""
    current = [record for record in current if record.notebook == name]
    earlier = [record for record in earlier if record.notebook == name]
    yield f'<h3 id="{escape(name)}">{escape([*earlier, *current][-1].title or name)}</h3>'
    current.sort(key=lambda record: (weight(record), record.kind != "executed"))
    for settings, records in groupby(current, Record.settings):
        yield f'<p class="about">{escape(name)}, with {escape(settings)}</p>'
        for record in records:
            yield "<p>Its verdicts are at the top of this page.</p>" if record.has_verdicts else item(outputs, record)
    if earlier:
        yield '<details class="about"><summary>Earlier results, since replaced</summary><ul>'
        for record in reversed(earlier):
            when = time.strftime("%d %b %Y, %H:%M", time.localtime(record.finished))
            what = escape(f"{Path(record.stem).name} on {record.data}, with {record.settings()}")
            yield f"<li>{when}: {what}. {downloads(outputs, record)}</li>"
        yield "</ul></details>"


def body_of(outputs: Path) -> Iterator[str]:
    """Yields the lines of the index."""
    current, earlier = results(outputs)
    made = {record.notebook for record in [*current, *earlier]}
    order = sorted({*made, *available()}, key=lambda name: (name.startswith("start/"), reading_order(name)))
    chapters = dict.fromkeys(map(chapter_of, order))
    yield f"<h1>reidkit results</h1><nav>{' '.join(map(link, chapters))}</nav>"
    yield from opening(outputs, current)
    for chapter, names in groupby(order, chapter_of):
        yield f'<h2 id="{escape(chapter)}">{escape(chapter)}</h2>'
        missing = ""
        for name in names:
            if name in made:
                yield from section(outputs, name, current, earlier)
            else:
                missing += f'<li id="{escape(name)}"><code>reidkit reproduce {escape(name)}</code></li>'
        if missing:
            yield f'<details class="about"><summary>Not run yet</summary><ul>{missing}</ul></details>'


def write_index(outputs: Path) -> Path:
    """Writes `index.html` from the records in the outputs folder, and returns its path."""
    with lock(outputs / RECORDS / "lock"):
        write_text(outputs / "index.html", document("reidkit results", body_of(outputs)))
    return outputs / "index.html"


def document(title: str, body: Iterable[str]) -> str:
    """Returns a whole HTML page around the lines of `body`."""
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    return PAGE.format(title=escape(title), style=style, body="\n".join(body))
