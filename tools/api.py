"""Fills docs/api.md from the package's docstrings. Run it as `python -m tools.api`.

The page itself lists what it documents. Everything between `<!-- full: rk.train rk.plan -->` and the next
`<!-- end -->` is written again from the docstrings of those names. With `brief` in place of `full`, each name gets one
list item and no example. The rest of the page is written by hand, and stays.
"""

import ast
import inspect
import re
import textwrap
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import reidkit as rk
from reidkit.experiment import Experiment
from reidkit.workbench.data import Dataset
from reidkit.workbench.runs import Run

PAGE = Path(__file__).parents[1] / "docs/api.md"
BLOCK = re.compile(r"<!-- (full|brief): ([\w.\s]+) -->\n.*?<!-- end -->", re.DOTALL)
# Results that the text at the top of a section describes.
SAID_ONCE = ("The figure.",)
OWNERS = {
    "rk": rk,
    "data": Dataset,
    "experiment": Experiment,
    "run": Run,
    "nb": rk.Notebook,
    "features": rk.Features,
}


@dataclass
class Docstring:
    """The sections of a Google-style docstring."""

    paragraphs: list[str]
    arguments: dict[str, str]  # one key may name several arguments, as in "high, low"
    returns: str
    example: str


def find(name: str) -> Any:
    """Returns the function, class or property that a name such as `rk.train` or `run.key` stands for."""
    owner, _, path = name.partition(".")
    return attrgetter(path)(OWNERS[owner])


def one_line(text: str) -> str:
    """Joins wrapped lines, and escapes what Markdown would take for a tag or for emphasis."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"[<*]", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts)


def docstring_of(name: str) -> Docstring:
    """Splits a name's docstring into its sections."""
    text = inspect.getdoc(find(name)) or ""
    opening, *rest = re.split(r"^(Args|Returns|Example):\n", text, flags=re.MULTILINE)
    sections = {heading: textwrap.dedent(body).strip() for heading, body in zip(rest[::2], rest[1::2], strict=True)}
    arguments = {}
    for entry in re.findall(r"^\S.*(?:\n .*)*", sections.get("Args", ""), re.MULTILINE):
        names, _, meaning = entry.partition(": ")
        arguments[names] = one_line(meaning)
    paragraphs = [one_line(paragraph) for paragraph in opening.strip().split("\n\n")]
    return Docstring(paragraphs, arguments, one_line(sections.get("Returns", "")), sections.get("Example", ""))


def parameters_of(name: str) -> list[inspect.Parameter]:
    """Returns the parameters that a caller can pass. A property, and a class without a constructor, have none."""
    value = find(name)
    if not inspect.isfunction(value) and not inspect.isfunction(getattr(value, "__init__", None)):
        return []
    return [parameter for parameter in inspect.signature(value).parameters.values() if parameter.name != "self"]


def signature_of(name: str) -> str:
    """Writes a call without its annotations. A default that is not a literal is written as three dots."""
    if not callable(find(name)):
        return name
    parameters = []
    for parameter in parameters_of(name):
        default = parameter.default
        if default is not parameter.empty:
            try:
                ast.literal_eval(repr(default))
            except (SyntaxError, ValueError):
                default = ...
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return name + str(inspect.Signature(parameters)).replace("'", '"').replace("Ellipsis", "...")


def explanations(docstring: Docstring) -> list[str]:
    """Writes a sentence or two for each argument, and for the result."""
    items = [f"`{names.replace(', ', '`, `')}`: {meaning}" for names, meaning in docstring.arguments.items()]
    if docstring.returns and docstring.returns not in SAID_ONCE:
        items.append(f"*Returns:* {docstring.returns}")
    return items


def full_entry(name: str) -> str:
    """Writes a heading, the description, a list of the arguments and any example."""
    docstring = docstring_of(name)
    blocks = [f"### {name}", f"`{signature_of(name)}`", *docstring.paragraphs]
    blocks.append("\n".join(f"- {item}" for item in explanations(docstring)))
    if docstring.example:
        blocks.append(f"```python\n{docstring.example}\n```")
    return "\n\n".join(blocks) + "\n"


def brief_entry(name: str) -> str:
    """Writes one list item, with a line for the call, one for its description and one for its arguments."""
    docstring = docstring_of(name)
    lines = [f"- **`{signature_of(name)}`**", " ".join(docstring.paragraphs), " ".join(explanations(docstring))]
    return "<br>\n  ".join(line for line in lines if line)


def names_on(page: str) -> list[str]:
    """Returns every name that the page takes from a docstring."""
    return [name for _, names in BLOCK.findall(page) for name in names.split()]


def filled(page: str) -> str:
    """Returns the page with all its entries written again."""

    def block(match: re.Match[str]) -> str:
        """Writes the entries between one pair of markers."""
        style, names = match.groups()
        entry = full_entry if style == "full" else brief_entry
        entries = "\n".join(entry(name) for name in names.split())
        return f"<!-- {style}: {names} -->\n\n{entries.rstrip()}\n\n<!-- end -->"

    return BLOCK.sub(block, page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
