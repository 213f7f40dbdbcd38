"""An executed notebook as a page."""

import posixpath
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from math_core import LatexToMathML
from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode

from reidkit.workbench.notebook.filing import Record

from .index import document

WIDGET = "application/vnd.jupyter.widget-view+json"


def link_to(notebook: str, page: Record, text: str) -> str:
    """Returns a link from `page` to a notebook's place in the index, which has its latest page and its results."""
    index = posixpath.relpath("index.html", posixpath.dirname(page.stem))
    return f'<a href="{index}#{quote(notebook)}">{text}</a>'


class Prose(IPythonRenderer):
    """Jupyter's Markdown, with attached images inline and the mathematics as MathML, which needs no script."""

    def __init__(self, page: Record, attachments: dict | None) -> None:
        """Prepares to render one cell of `page`."""
        super().__init__(escape=False, exclude_anchor_links=True, attachments=attachments)
        self.page = page

    def inline_math(self, body: str, displayed: bool = False) -> str:
        """Renders `$...$`."""
        converter = LatexToMathML(continue_on_error=True, allow_unreliable_rendering=True)
        return converter.convert_with_local_state(body, displaystyle=displayed)

    def block_math(self, body: str) -> str:
        """Renders `$$...$$`, with its number beside it, since the converter numbers only an environment's lines."""
        number = ""
        tag = re.search(r"\\tag\{([^{}]*)\}\s*$", body)
        if tag:
            body = body[: tag.start()]
            number = f"({escape(tag[1])})"
        return f'<div class="equation"><div class="wide">{self.inline_math(body, True)}</div>{number}</div>'

    def latex_environment(self, name: str, body: str) -> str:
        """Renders an environment such as `align`."""
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """Renders a link. One to another notebook leads to that notebook's results."""
        address = urlsplit(url)
        if address.scheme or not address.path:
            return super().link(text, url, title)
        if not address.path.endswith(".ipynb"):
            return text  # a file of the repository, which does not travel with the outputs
        name = posixpath.join(posixpath.dirname(self.page.notebook), unquote(address.path).removesuffix(".ipynb"))
        return link_to(posixpath.normpath(name), self.page, text)

    def to_html(self, source: str) -> str:
        """Renders Markdown, with its tables in boxes that scroll sideways."""
        html = MarkdownWithMath(renderer=self).render(source)
        return html.replace("<table>", '<div class="wide prose"><table>').replace("</table>", "</table></div>")


def is_for_jupyter_only(output: NotebookNode) -> bool:
    """Returns whether an output is a progress bar, or the spare copy of a widget's image for a reopened notebook."""
    data = output.get("data", {})
    return (WIDGET in data and "image/png" not in data) or output.get("metadata", {}).get("reidkit") == "still"


def output_as_html(output: NotebookNode, prose: Prose) -> str:
    """Returns the richest form of a cell's output that needs no script."""
    data = output.get("data", {})
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            image = f'<img alt="This cell\'s figure" src="data:{kind};base64,{data[kind]}">'
            if WIDGET in data:
                image += "<figcaption>A still image. Run the notebook to use its controls.</figcaption>"
            return f"<figure>{image}</figure>"
    html = data.get("text/html") or data.get("image/svg+xml")
    if html:
        return f'<div class="wide">{html}</div>'
    markdown = data.get("text/markdown") or data.get("text/latex")
    if markdown:
        return prose.to_html(markdown)
    text = data.get("text/plain") or output.get("text") or "\n".join(output.get("traceback", []))
    return f"<pre>{escape(strip_ansi(text))}</pre>"


def body_of(notebook: NotebookNode, record: Record) -> Iterator[str]:
    """Yields the lines of a notebook's page."""
    source = quote(record.path(Path(), ".ipynb").name)
    yield f'<nav>{link_to("", record, "All results")}<a href="{source}">This notebook</a></nav>'
    yield f'<p class="about">Executed with {escape(record.settings())}.</p>'
    if record.failure:
        yield f'<p class="failed">This notebook failed. {escape(record.failure)}</p>'
    for cell in notebook.cells:
        prose = Prose(record, cell.get("attachments"))
        if cell.cell_type == "markdown":
            yield prose.to_html(cell.source)
        elif cell.cell_type == "code" and cell.source.strip():
            yield prose.block_code(cell.source, "python")
            yield from (output_as_html(output, prose) for output in cell.outputs if not is_for_jupyter_only(output))


def page_of(notebook: NotebookNode, record: Record) -> str:
    """Returns an executed notebook as a whole HTML page."""
    return document(record.title or record.notebook, body_of(notebook, record))
