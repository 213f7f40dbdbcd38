"""What the index and the pages share."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from reidkit.experiment.scale import SCALES
from reidkit.workbench.notebook.filing import Record

UNSAID = {"''", "[]", "{}", "False", "'community'"}  # values that mean "not set"
PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style></head>
<body><main>
{body}
</main></body></html>
"""


def document(title: str, body: Iterable[str]) -> str:
    """Returns a whole HTML page around the lines of `body`."""
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return PAGE.format(title=escape(title), style=style, body="\n".join(body))


def settings_of(record: Record) -> str:
    """Returns a result's settings as HTML, without those that are empty or off."""
    settings = record.facts or record.parameters
    return escape(", ".join(f"{name} = {text}" for name, text in settings.items() if text not in UNSAID), quote=False)


def weight(record: Record) -> tuple[int, bool]:
    """Returns a key that sorts the largest scale first, and then real data first."""
    return -max(map(SCALES.index, record.scale.split("+"))), not record.real
