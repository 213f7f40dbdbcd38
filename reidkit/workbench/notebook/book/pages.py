"""An executed notebook as a page."""

import posixpath
import re
from collections.abc import Iterator
from html import escape, unescape
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode

from reidkit.workbench.files import write_text
from reidkit.workbench.notebook.book.layout import document, in_words, weight
from reidkit.workbench.notebook.filing import FAILED, Record, results

WIDGET = "application/vnd.jupyter.widget-view+json"
LINK = re.compile(r'<a data-notebook="([^"]*)" href="[^"]*">')


def link_to(notebook: str, page: Record, others: list[Record]) -> str:
    """An opening tag that leads to the notebook's page, from the same data if there is one, or else to the index."""
    found = [other for other in others if other.notebook == notebook]
    best = min(found, key=lambda r: (r.scale != page.scale, r.data != page.data, weight(r)), default=None)
    address = quote(posixpath.relpath(f"{best.stem}.html" if best else "index.html", posixpath.dirname(page.stem)))
    return f'<a data-notebook="{escape(notebook)}" href="{address}{"" if best else "#" + quote(notebook)}">'


def link_pages(outputs: Path) -> None:
    """Points every page's links at the pages that there now are."""
    current, earlier = ([record for record in records if record.kind == "executed"] for records in results(outputs))
    finished = [record for record in current if not record.failure]
    for record in [*current, *earlier]:
        for path in (path for path in record.files(outputs) if path.suffix == ".html"):
            old = path.read_text(encoding="utf-8")
            new = LINK.sub(lambda found: link_to(unescape(found[1]), record, finished), old)  # noqa: B023
            if new != old:
                write_text(path, new)


class Prose(IPythonRenderer):
    """Jupyter's Markdown, with the mathematics as MathML, which browsers set by themselves."""

    def __init__(self, page: Record, attachments: Any = None) -> None:
        super().__init__(escape=False, exclude_anchor_links=True, attachments=attachments)
        self.page = page

    def inline_math(self, body: str) -> str:
        return mathml(body, displayed=False)

    def block_math(self, body: str) -> str:
        tag = re.search(r"\\tag\{([^{}]*)\}\s*$", body)  # the converter numbers only the lines of an environment
        equation, number = (body[: tag.start()], f"({escape(tag[1])})") if tag else (body, "")
        return f'<div class="equation"><div class="wide">{mathml(equation, displayed=True)}</div>{number}</div>'

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        address = urlsplit(url)
        if address.scheme or not address.path:
            return super().link(text, url, title)
        if not address.path.endswith(".ipynb"):
            return text  # a file of the repository, which does not travel with the outputs
        name = posixpath.join(posixpath.dirname(self.page.notebook), unquote(address.path).removesuffix(".ipynb"))
        return f"{link_to(posixpath.normpath(name), self.page, [])}{text}</a>"

    def of(self, source: str) -> str:
        html = MarkdownWithMath(renderer=self).render(source)
        return html.replace("<table>", '<div class="wide prose"><table>').replace("</table>", "</table></div>")


def mathml(latex: str, displayed: bool) -> str:
    from math_core import LatexToMathML

    converter = LatexToMathML(continue_on_error=True, allow_unreliable_rendering=True)
    return converter.convert_with_local_state(latex, displaystyle=displayed)


def shown(output: NotebookNode, prose: Prose) -> str:
    data = output.get("data", {})
    if kind := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
        still = "<figcaption>A still picture. Run the notebook to use its controls.</figcaption>" * (WIDGET in data)
        return f'<figure><img alt="This cell\'s figure" src="data:{kind};base64,{data[kind]}">{still}</figure>'
    if WIDGET in data:  # a progress bar
        return ""
    if html := data.get("text/html") or data.get("image/svg+xml"):
        return f'<div class="wide">{html}</div>'
    if markdown := data.get("text/markdown") or data.get("text/latex"):
        return prose.of(markdown)
    text = data.get("text/plain") or output.get("text") or "\n".join(output.get("traceback", []))
    return f"<pre>{escape(strip_ansi(text))}</pre>"


def body_of(notebook: NotebookNode, record: Record) -> Iterator[str]:
    source = quote(f"{posixpath.basename(record.stem)}{FAILED * bool(record.failure)}.ipynb")
    yield f'<nav>{link_to("", record, [])}All results</a><a href="{source}">This notebook</a></nav>'
    yield f'<p class="about">Executed with {in_words(record.parameters)}.</p>'
    if record.failure:
        yield f'<p class="failed">This notebook failed. {escape(record.failure)}</p>'
    for cell in notebook.cells:
        prose = Prose(record, cell.get("attachments"))
        if cell.cell_type == "markdown":
            yield prose.of(cell.source)
        elif cell.cell_type == "code" and cell.source.strip():
            yield prose.block_code(cell.source, "python")
            yield from (shown(output, prose) for output in cell.outputs)


def page_of(notebook: NotebookNode, record: Record) -> str:
    return document(record.title or record.notebook, body_of(notebook, record))
