"""The frame around the index and the pages."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style></head>
<body><main>
{body}
</main></body></html>
"""


def document(title: str, body: Iterable[str]) -> str:
    """Returns a whole HTML page around the lines of `body`."""
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    return PAGE.format(title=escape(title), style=style, body="\n".join(body))
