"""The papers' claims at a glance: each measured gain and its interval, beside the printed gain."""

from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from reidkit.errors import ReidkitError
from reidkit.workbench.report.style import INK, MUTED, RIGHT, WRONG, panels, plain
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.verdicts import NOT_RUN
from reidkit.workbench.report.tables.wording import metric_name

_LOOKS = {"supported": (RIGHT, "^"), "contradicted": (WRONG, "v"), "cannot tell": (MUTED, "o")}
_PRINTED: dict[str, Any] = {"marker": "D", "markerfacecolor": "none", "color": INK, "linestyle": "none"}


def forest(verdicts: Table, ax: Axes | None = None) -> Figure:
    """A line for each claim that was run, from the table of `rk.report.verdicts` or from its CSV file's DataFrame."""
    frame: Any = getattr(verdicts, "frame", verdicts)
    if "verdict" not in getattr(frame, "columns", ()):
        raise ReidkitError(f"Expected the table that rk.report.verdicts returns, but got a {type(verdicts).__name__}.")
    frame = frame[frame["verdict"] != NOT_RUN]
    if frame.empty:
        raise ReidkitError("No claim was run, so there is nothing to draw. Score the rows of rk.report.claim_rows.")
    subjects = frame["verdict_on"].unique()
    groups = frame.groupby(["where", "verdict_on"], sort=False)
    figure, (ax,) = panels(ax, 1, (8, 1.5 + 0.26 * (len(frame) + len(groups))))
    names: list[str] = []
    headings = []
    for (where, subject), rows in groups:
        headings.append(len(names))
        names.append(f"{where}, on {subject}" if len(subjects) > 1 else where)
        for row in rows.to_dict("records"):
            colour, marker = _LOOKS[row["verdict"]]
            ax.plot([row["low"], row["high"]], [len(names)] * 2, color=colour)
            ax.plot(row["gain"], len(names), marker=marker, color=colour, markersize=6)
            ax.plot(row["printed_gain"], len(names), **_PRINTED)
            names.append(f"{row['from']}  →  {row['to']}")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(range(len(names)), map(plain, names), fontsize=9, color=INK)
    for position in headings:
        ax.get_yticklabels()[position].set_fontweight("bold")
    ax.tick_params(axis="y", length=0)
    ax.grid(visible=False, axis="y")
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Gain in {metric_name(frame['metric'].iloc[0])} (points)")
    seeds = sorted(set(frame["seeds"].astype(int)))
    bars = "one seed, so no intervals" if seeds == [1] else f"{' or '.join(map(str, seeds))} seeds; joint 95% intervals"
    ax.set_title(plain(fill(f"Verdicts on {' and '.join(subjects)}", 60) + f"\n{bars}"))
    keys = [Line2D([], [], color=colour, marker=marker, label=name) for name, (colour, marker) in _LOOKS.items()]
    keys.append(Line2D([], [], label="printed in the paper", **_PRINTED))
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
