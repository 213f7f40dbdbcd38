"""The papers' claims at a glance: each measured gain and its interval, beside the printed gain."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from reidkit.errors import ReidkitError
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import INK, MUTED, RIGHT, WRONG, legend_below, metric_title, panels, plain
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.verdicts import NOT_RUN

_LOOKS = {"supported": (RIGHT, "^"), "contradicted": (WRONG, "v"), "cannot tell": (MUTED, "o")}
_PRINTED: dict[str, Any] = {"marker": "D", "markerfacecolor": "none", "color": INK, "linestyle": "none"}


def forest(verdicts: Table | pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draws the measured gain, its interval and the printed gain of each claim that was run.

    Args:
        verdicts: The table that `rk.report.verdicts` returns, or its CSV file read as a DataFrame.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The figure. An interval that goes far beyond all the gains runs off the edge of the axes.
    """
    frame: Any = getattr(verdicts, "frame", verdicts)
    if "verdict" not in getattr(frame, "columns", ()):
        raise ReidkitError(f"Expected the table that rk.report.verdicts returns, but got a {type(verdicts).__name__}.")
    frame = frame[frame["verdict"] != NOT_RUN]
    if frame.empty:
        raise ReidkitError("No claim was run, so there is nothing to draw. Score the rows of rk.report.claim_rows.")
    frame = frame.assign(step=frame["from"] + "  →  " + frame["to"])
    subjects = frame["verdict_on"].unique()
    groups = frame.groupby(["where", "verdict_on"], sort=False)
    width = 5.5 + 0.07 * frame["step"].str.len().max()  # the axes keep about 5 inches, however long the names are
    figure, (ax,) = panels(ax, 1, (width, 1.9 + 0.26 * (len(frame) + len(groups))))
    names: list[str] = []
    headings = []
    for (where, subject), rows in groups:
        if len(subjects) > 1:
            ax.annotate(plain(f"on {subject}"), (0.01, len(names) + 0.2), xycoords=("axes fraction", "data"), size=8)
        headings.append(len(names))
        names.append(where)
        for row in rows.to_dict("records"):
            colour, marker = _LOOKS[row["verdict"]]
            ax.plot([row["low"], row["high"]], [len(names)] * 2, color=colour)
            ax.plot(row["gain"], len(names), marker=marker, color=colour, markersize=6)
            ax.plot(row["printed_gain"], len(names), **_PRINTED)
            names.append(row["step"])
    ax.axvline(0, color=INK, linewidth=0.8)
    # With two seeds an interval can span a thousand points, which would hide the gains.
    limit = 2 * max(5, frame[["gain", "printed_gain"]].abs().max(axis=None))
    ax.set_xlim(*np.clip(ax.get_xlim(), -limit, limit))
    ax.set_yticks(range(len(names)), map(plain, names), fontsize=9, color=INK)
    for position in headings:
        ax.get_yticklabels()[position].set_fontweight("bold")
    ax.tick_params(axis="y", length=0)
    ax.grid(visible=False, axis="y")
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Gain in {metric_title(frame['metric'].iloc[0])} (points)")
    seeds = sorted(set(frame["seeds"].astype(int)))
    bars = "one seed, so no intervals" if seeds == [1] else f"{' or '.join(map(str, seeds))} seeds; joint 95% intervals"
    ax.set_title(plain(fill(f"Verdicts on {' and '.join(subjects)}", 60) + f"\n{bars}"))
    keys = [Line2D([], [], color=colour, marker=marker, label=name) for name, (colour, marker) in _LOOKS.items()]
    keys.append(Line2D([], [], label="printed in the paper", **_PRINTED))
    legend_below(ax, 3.5, handles=keys, ncols=4)
    return attach(figure, verdicts)
