"""Keeping text as text in CSV, Markdown and LaTeX."""

import re
import unicodedata
from html import escape

from reidkit.workbench.report.tables.grid import Latex, Styled

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, a bare [ or * would be read as part of the \\ before it
    "*": "{*}",
    "ο": "o",  # LaTeX has no \omicron
    "ς": r"$\varsigma$",
}
_MATHEMATICS = {
    "±": r"\pm",
    "−": "-",
    "×": r"\times",
    "→": r"\rightarrow",
    "⋆": r"\star",
    "′": "'",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "✓": r"\surd",
}
_MATHEMATICS |= {digit: f"_{value}" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_MATHEMATICS |= {digit: f"^{value}" for value, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHEMATICS[_letter] = "\\" + (_name.lower() if _letter.islower() else _name.capitalize())
_TO_LATEX = str.maketrans(_LATEX | {character: f"${command}$" for character, command in _MATHEMATICS.items()})


def latex(text: str) -> str:
    """Greek letters and common symbols become commands. Other scripts are kept, and need XeLaTeX or LuaLaTeX."""
    if isinstance(text, Latex | Styled):
        return text.latex if isinstance(text, Styled) else str(text)
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_TO_LATEX))


def latex_comment(text: str) -> str:
    return f"% {_one_line(text)}"


def markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", _one_line(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"**{escaped}**" if isinstance(text, Styled) and text.bold else escaped


def html(text: str) -> str:
    return f"<strong>{escape(text)}</strong>" if isinstance(text, Styled) and text.bold else escape(text)


def spreadsheet(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _one_line(text: str) -> str:
    return " ".join(text.split())
