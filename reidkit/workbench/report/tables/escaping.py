"""Keeping text as text in CSV, HTML, Markdown and LaTeX."""

import re
import unicodedata
from html import escape
from typing import Self

from math_core import LatexToMathML


class Latex(str):
    r"""Text that goes into LaTeX as it stands. All other text in a table is escaped.

    Mathematics between dollar signs is also typeset in HTML and Markdown.

    Example:
        heading = rk.report.Latex(r"$\mathcal{L}_{id}$")
    """


class Styled(str):
    """Text with its own way to be written in LaTeX. HTML and Markdown can make it bold."""

    source: str
    bold: bool
    parts: tuple[str, ...] = ()  # what `extended` joined to make it

    def __new__(cls, text: str, source: str = "", bold: bool = False) -> Self:
        """Makes `text`, whose form in LaTeX is `source`."""
        styled = super().__new__(cls, text)
        styled.source = source
        styled.bold = bold
        return styled


# Each character is followed by its form in LaTeX.
# At the start of a row, a bare [ or * would be read as part of the \\ before it.
_IN_TEXT = r"""
    &\& %\% $\$ #\# _\_ {\{ }\} [{[} *{*} οo
    \\textbackslash{} ~\textasciitilde{} ^\textasciicircum{} <\textless{} >\textgreater{} |\textbar{}
"""
_IN_MATHEMATICS = r"""
    ±\pm −- ×\times ✗\times ✘\times ✕\times ✓\surd ✔\surd √\surd ∗\ast ⋆\star ★\star ′' ∘\circ ⋅\cdot
    →\rightarrow ←\leftarrow ↔\leftrightarrow ↑\uparrow ↓\downarrow ⇒\Rightarrow ⊕\oplus ⊗\otimes
    ≤\leq ≥\geq ≠\neq ≈\approx ∼\sim ∞\infty ∈\in ∑\Sigma ∆\Delta △\triangle ∇\nabla ℓ\ell ℒ\mathcal{L}
    ₀_0 ₁_1 ₂_2 ₃_3 ₄_4 ₅_5 ₆_6 ₇_7 ₈_8 ₉_9 ⁰^0 ¹^1 ²^2 ³^3 ⁴^4 ⁵^5 ⁶^6 ⁷^7 ⁸^8 ⁹^9 ⁺^+ ⁻^-
    α\alpha β\beta γ\gamma δ\delta ε\epsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda μ\mu ν\nu
    ξ\xi π\pi ρ\rho σ\sigma ς\varsigma τ\tau υ\upsilon φ\phi χ\chi ψ\psi ω\omega Γ\Gamma Δ\Delta
    Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega
"""
_COMMANDS = {entry[0]: entry[1:] for entry in _IN_TEXT.split()}
_COMMANDS |= {entry[0]: f"${entry[1:]}$" for entry in _IN_MATHEMATICS.split()}
# LaTeX's default font encoding lacks these letters.
_COMMANDS |= {letter: rf"{{\fontencoding{{T1}}\selectfont {letter}}}" for letter in "«»‹›‚„˛ÐðÞþĐđĄąĘęĮįŲųŊŋǪǫ"}


def extended(*parts: str) -> str:
    """Joins texts, each of which keeps its own form in every format."""
    joined = Styled("".join(parts).strip(), "".join(map(latex, parts)).strip())
    joined.parts = parts
    return joined


def latex(text: str) -> str:
    """Escapes text for LaTeX. No character stops pdflatex: `formats` defines the command for rare ones."""
    if isinstance(text, Latex):
        return str(text)
    if isinstance(text, Styled):
        return text.source
    characters = unicodedata.normalize("NFC", one_line(text))
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, characters)))


def _latex_character(character: str) -> str:
    """Returns a character's command, its ASCII twin, or the character itself."""
    if character in _COMMANDS:
        return _COMMANDS[character]
    if re.fullmatch("[ -~À-ÿ–—‘’“”†‡]", character):
        return character
    twin = unicodedata.normalize("NFKC", character)
    if twin != character and twin.isascii():  # such as a full-width bracket
        return latex(twin)
    return rf"\anycharacter{{{character}}}{{{ord(character):04X}}}"


def markdown(text: str) -> str:
    """Escapes text for Markdown."""
    escaped = ""
    for part, is_mathematics in _segments(text):
        plain = escape(one_line(part), quote=False)
        if is_mathematics:
            escaped += "$" + plain.replace("|", r"\vert ") + "$"
        else:
            escaped += re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", plain)
    return f"**{escaped.strip()}**" if getattr(text, "bold", False) else escaped.strip()


def html(text: str) -> str:
    """Escapes text for HTML."""
    escaped = ""
    for part, is_mathematics in _segments(text):
        if is_mathematics:
            escaped += LatexToMathML(continue_on_error=True).convert_with_local_state(part, displaystyle=False)
        else:
            escaped += escape(part)
    return f"<strong>{escaped}</strong>" if getattr(text, "bold", False) else escaped


def _segments(text: str) -> list[tuple[str, bool]]:
    """Cuts text into parts, and says of each whether it is mathematics. Only `Latex` holds any."""
    if isinstance(text, Styled) and text.parts:
        return [segment for part in text.parts for segment in _segments(part)]
    parts = re.split(r"(?<!\\)\$(.+?)\$", text) if isinstance(text, Latex) else [text]
    return [(part, position % 2 == 1) for position, part in enumerate(parts)]


def spreadsheet(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. Numbers stay."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def one_line(text: str) -> str:
    """Replaces each run of spaces, line breaks and control characters with one space."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)
