"""Writing a figure, and what it was drawn from: stamped for a report, or at a journal's width without the stamp."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from textwrap import fill

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.files import atomic
from reidkit.workbench.report.provenance import Provenance, Source, attach, provenance_of
from reidkit.workbench.report.style import MUTED, plain

COLUMN = 3.4  # inches
_LETTERING = 0.75  # of the screen's, so 10 points become 7.5
_NARROWEST = 0.5  # of its width on the screen, under which a panel moves to the next row


def credit(figure: Figure, drawn: Iterable[Source]) -> Figure:
    """Until the plots call `attach`."""
    return attach(figure, list(drawn))


def save_figure(
    figure: Figure, stem: str | Path, note: str = "", *, style: str = "report", width: float = COLUMN, caveat: str = ""
) -> list[Path]:
    """Write `stem`.png and `stem`.pdf. Their metadata hold `note` (by default, the data and scale) and the runs' keys.

    The "report" style prints the note under the figure. The "journal" style draws a copy `width` inches wide, and
    prints only a `caveat`. The kit's plots supply their own, if they show generated people or less than paper scale.
    """
    if style not in ("report", "journal"):
        raise unknown("style", style, ["report", "journal"])
    if not isinstance(figure, Figure):
        raise ReidkitError(f"Expected a matplotlib figure, such as ax.figure, but got {figure!r:.80}.")
    drawn = provenance_of(figure) or Provenance()
    note = note or drawn.caption
    runs = " ".join(drawn.values("run"))
    provenance = f"{note} Runs: {runs}".strip() if runs else note
    for earlier in [text for text in figure.texts if text.get_gid() == "note"]:
        earlier.remove()
    if style == "journal":
        figure = _for_journal(figure, width, drawn.caveat or caveat)
    else:
        lines = fill(note, width=max(40, int(15 * figure.get_figwidth())))
        figure.text(0.01, -0.01, plain(lines), gid="note", va="top", fontsize=8, color=MUTED)
    dots, box = (300, figure.bbox_inches) if style == "journal" else (150, "tight")
    paths = []
    for kind, metadata in {
        "png": {"Description": provenance},
        "pdf": {"Subject": provenance, "CreationDate": None},
    }.items():
        paths.append(Path(f"{stem}.{kind}"))
        with atomic(paths[-1]) as scratch:
            figure.savefig(scratch, format=kind, dpi=dots, bbox_inches=box, metadata=metadata)
    return paths


def caveat_on(sets: Iterable[str], scales: Iterable[str]) -> str:
    """Until the notebook asks a Provenance."""
    return Provenance((*(Source(data=name) for name in sets), *(Source(scale=scale) for scale in scales))).caveat


def _for_journal(original: Figure, width: float, caveat: str) -> Figure:
    if not isinstance(width, int | float) or not 1 <= width <= 20:
        raise ReidkitError(
            f"Expected a width in inches, such as {COLUMN} for a column or 7 for a page. Found {width!r}."
        )
    from matplotlib import pyplot  # slow to import

    figure = deepcopy(original)
    pyplot.close(figure)  # or a notebook would show the copy of a pyplot figure
    shrink = width / figure.get_figwidth()
    if any(ax.axison for ax in figure.axes):
        lettering, height = _LETTERING, _reflow(figure, width)
    else:  # a sheet or a diagram, whose words must keep their size beside its shapes
        lettering, height = shrink, shrink * figure.get_figheight()
    figure.set_size_inches(width, height)
    for text in figure.findobj(Text):
        text.set_fontsize(lettering * float(text.get_fontsize()))
    for line in figure.findobj(Line2D):
        line.set(linewidth=lettering * line.get_linewidth(), markersize=lettering * line.get_markersize())
    for ax in figure.axes:
        ax.title.set_wrap(True)
        for axis in (ax.xaxis, ax.yaxis):  # ticks are made again for the new size
            axis.set_tick_params(labelsize=9 * lettering)
    strip = 0.14 / height if caveat else 0
    figure.text(0.99, 0.2 * strip, plain(caveat), ha="right", fontsize=6, color=MUTED)
    figure.set_layout_engine("constrained", rect=(0, strip, 1, 1 - strip))
    return figure


def _reflow(figure: Figure, width: float) -> float:
    """Puts as many panels in a row as stay readable, and returns the height that the figure then needs."""
    wide, high = figure.get_size_inches()
    rows = columns = fitting = needed = 1
    if getattr(figure, "equal_panels", 0) == len(figure.axes):
        rows, columns = figure.axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
        fitting = max(1, min(columns, int(width * columns / wide / _NARROWEST)))
        needed = -(-len(figure.axes) // fitting)
        for ax, cell in zip(figure.axes, figure.add_gridspec(needed, fitting), strict=False):  # type: ignore[call-overload]
            ax.set_subplotspec(cell)
    return needed * high / rows * min(max(width / fitting * columns / wide, 0.6), _LETTERING)
