"""What the index and the pages share."""

from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files

from reidkit.experiment.scale import SCALES
from reidkit.workbench.notebook.filing import Record

UNSAID = {"''", "[]", "{}", "False", "'community'"}


def document(title: str, body: Iterable[str]) -> str:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    start = f'<!doctype html>\n<html lang="en"><head>{head}<title>{escape(title)}</title><style>{style}</style></head>'
    return "\n".join([start, "<body><main>", *body, "</main></body></html>\n"])


def in_words(parameters: Mapping[str, str]) -> str:
    """As HTML, without those that are empty or off."""
    return escape(", ".join(f"{name} = {text}" for name, text in parameters.items() if text not in UNSAID), quote=False)


def weight(record: Record) -> tuple[int, bool]:
    """Sorts first the largest scale, and then real data."""
    return -SCALES.index(record.scale), record.data.startswith(("generated-", "made-up"))
