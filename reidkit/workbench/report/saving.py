"""Writes a figure with its provenance: stamped for a report, or at a journal's width without the stamp."""

from copy import deepcopy
from math import ceil
from pathlib import Path
from textwrap import fill, wrap

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from reidkit.errors import ReidkitError, check_known
from reidkit.workbench.files import atomic

from .provenance import Provenance, provenance_of
from .style import MUTED, plain

COLUMN = 3.4  # inches
_LETTERING = 0.75  # of the size on the screen, so 10 points become 7.5
_NARROWEST = 0.5  # of its width on the screen, under which a panel moves to the next row


def save_figure(
    figure: Figure, stem: str | Path, note: str = "", *, style: str = "report", width: float = COLUMN, caveat: str = ""
) -> list[Path]:
    """Writes a figure as PNG and PDF files, whose metadata hold the note and the keys of the runs.

    Args:
        figure: Any matplotlib figure. reidkit's own plots know their data, scale and runs.
        stem: The path of both files, without an extension.
        note: What to say about the figure. By default it is the data and the scale.
        style: "report" prints the note under the figure. "journal" draws a copy with smaller lettering, whose legends
            and titles give labels without settings, and prints only the caveat.
        width: The width of a journal's copy in inches: 3.4 for a column, or 7 for a page.
        caveat: What a journal's reader must be told about a figure that you drew yourself. reidkit's plots supply
            their own, for example if they show generated people or less than paper scale.

    Returns:
        The paths of the PNG file and the PDF file.
    """
    check_known("style", style, among=("report", "journal"))
    if not isinstance(figure, Figure):
        raise ReidkitError(f"Expected a matplotlib figure, such as ax.figure, but got {figure!r:.80}.")
    provenance = provenance_of(figure) or Provenance()
    note = note or provenance.caption
    runs = " ".join(provenance.values("run"))
    description = f"{note} Runs: {runs}".strip() if runs else note
    for earlier in [text for text in figure.texts if text.get_gid() == "note"]:
        earlier.remove()
    if style == "journal":
        figure = _for_journal(figure, width, provenance.caveat or caveat)
        size = {"dpi": 300, "bbox_inches": figure.bbox_inches}
    else:
        lines = fill(note, width=max(40, int(15 * figure.get_figwidth())))
        figure.text(0.01, -0.01, plain(lines), gid="note", va="top", fontsize=8, color=MUTED)
        size = {"dpi": 150, "bbox_inches": "tight"}
    metadata = {"png": {"Description": description}, "pdf": {"Subject": description, "CreationDate": None}}
    paths = [Path(f"{stem}.{kind}") for kind in metadata]
    for kind, path in zip(metadata, paths, strict=True):
        with atomic(path) as scratch:
            figure.savefig(scratch, format=kind, metadata=metadata[kind], **size)  # type: ignore[arg-type]
    return paths


def _for_journal(original: Figure, width: float, caveat: str) -> Figure:
    """Returns a copy of a figure that is `width` inches wide, with the caveat in its corner."""
    if not isinstance(width, int | float) or not 1 <= width <= 20:
        raise ReidkitError(
            f"Expected a width in inches, such as {COLUMN} for a column or 7 for a page. Found {width!r}."
        )
    from matplotlib import pyplot  # slow to import

    figure = deepcopy(original)
    pyplot.close(figure)  # or a notebook would show the copy of a pyplot figure
    if any(ax.axison for ax in figure.axes):
        lettering = _LETTERING
        height = _reflow(figure, width)
    else:  # a sheet of images, whose words must keep their size beside the images
        lettering = width / figure.get_figwidth()
        height = lettering * figure.get_figheight()
    figure.set_size_inches(width, height)
    shorter = getattr(figure, "journal_texts", {})
    for text in figure.findobj(Text):
        text.set_text(shorter.get(text.get_text(), text.get_text()))
        text.set_fontsize(lettering * float(text.get_fontsize()))
    for line in figure.findobj(Line2D):
        line.set(linewidth=lettering * line.get_linewidth(), markersize=lettering * line.get_markersize())
    for ax in figure.axes:
        ax.title.set_wrap(True)
        ax.tick_params(labelsize=9 * lettering)  # ticks are made again for the new size
    lines = wrap(caveat, int(20 * width))
    strip = 0.12 * len(lines) / height
    figure.text(0.99, 0.03 / height, plain("\n".join(lines)), ha="right", fontsize=6, color=MUTED)
    figure.set_layout_engine("constrained", rect=(0, strip, 1, 1 - strip))
    return figure


def _reflow(figure: Figure, width: float) -> float:
    """Puts as many panels in a row as stay readable, and returns the height that the figure then needs."""
    panel_width, panel_height = figure.get_size_inches()
    rows = 1
    columns = 1
    if getattr(figure, "equal_panels", 0) == len(figure.axes):
        old_rows, old_columns = figure.axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
        panel_width /= old_columns
        panel_height /= old_rows
        columns = max(1, min(old_columns, int(width / (_NARROWEST * panel_width))))
        rows = ceil(len(figure.axes) / columns)
        for ax, cell in zip(figure.axes, figure.add_gridspec(rows, columns), strict=False):  # type: ignore[call-overload]
            ax.set_subplotspec(cell)
    shrink = width / columns / panel_width
    return rows * panel_height * min(max(shrink, 0.6), _LETTERING)
