"""`outputs/index.html`: every table, figure and executed notebook in the outputs folder, on one page."""

from collections import defaultdict
from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

from reidkit.files import write_text
from reidkit.notebook.executing import FAILED
from reidkit.notebook.library import reading_order

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 0; color: #222; display: flex; }
nav { position: sticky; top: 0; height: 100vh; overflow: auto; flex: 0 0 19em; padding: 0 1em; background: #f4f4f2;
      box-sizing: border-box; font-size: 13px; }
nav a { display: block; text-decoration: none; } nav b { display: block; margin-top: 1.2em; }
main { flex: 1; min-width: 0; padding: 0 2em 4em; } a { color: #0b5394; }
h2 { margin-top: 2em; border-bottom: 2px solid #222; } h3 { margin: 2em 0 .3em; }
img { max-width: min(100%, 900px); } .table { overflow-x: auto; margin-top: 1em; } .files { font-size: 13px; }
.failed { color: #b3400b; white-space: pre-wrap; }
"""
FORMATS = {"tables": (".csv", ".md", ".tex"), "figures": (".png", ".pdf"), "executed": (".html", ".ipynb")}


def item(outputs: Path, path: Path) -> str:
    def address(ending: str) -> str:
        return quote(path.with_suffix(ending).relative_to(outputs).as_posix())

    kind = path.relative_to(outputs).parts[0]
    links = " · ".join(f'<a href="{address(ending)}">{ending[1:].upper()}</a>' for ending in FORMATS[kind])
    if kind == "tables":
        return f'<div class="table">{path.read_text(encoding="utf-8")}</div><p class="files">{links}</p>'
    if kind == "figures":
        picture = f'<img loading="lazy" src="{address(".png")}" alt="{escape(path.stem)}">'
        return f'<p class="files">{picture}<br>{links}</p>'
    if path.stem.endswith(FAILED):
        return f'<p class="failed">This notebook failed, so what follows may be from an earlier time: {links}</p>'
    return f'<p class="files">Executed notebook: {links}</p>'


def results(outputs: Path) -> dict[tuple[str, str], dict[str, list[Path]]]:
    """From (scale, data) and a notebook's name to its files. What a notebook saves starts with its name."""
    found: dict[tuple[str, str], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    notebooks: set[str] = set()
    for kind, ending in (("executed", ".html"), ("tables", ".html"), ("figures", ".png")):
        for path in sorted((outputs / kind).glob(f"*/*/**/[!.]*{ending}")):
            scale, data, *parts = path.with_suffix("").relative_to(outputs / kind).parts
            name = "/".join(parts).removesuffix(FAILED)
            if kind == "executed":
                notebooks.add(name)
            owner = max((n for n in notebooks if f"{name}_".startswith(f"{n}_")), key=len, default=name)
            found[scale, data][owner].append(path)
    return found


def write_index(outputs: Path, failures: Mapping[str, str]) -> Path:
    menu, body = [], ["<h1>reidkit results</h1>"]
    body += [f'<p class="failed"><b>{escape(name)} failed.</b> {escape(why)}</p>' for name, why in failures.items()]
    for (scale, data), notebooks in sorted(results(outputs).items(), key=lambda group: (group[0][0], -len(group[1]))):
        heading = escape(f"{data}, {scale} scale")
        menu.append(f"<b>{heading}</b>")
        body.append(f"<h2>{heading}</h2>")
        for name in sorted(notebooks, key=reading_order):
            anchor = quote(f"{scale}/{data}/{name}")
            menu.append(f'<a href="#{anchor}">{escape(name)}</a>')
            body += [f'<h3 id="{anchor}">{escape(name)}</h3>', *(item(outputs, path) for path in notebooks[name])]
    head = (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>reidkit results</title><style>{STYLE}</style>'
    )
    write_text(outputs / "index.html", "\n".join([head, "<nav>", *menu, "</nav><main>", *body, "</main></html>\n"]))
    return outputs / "index.html"
