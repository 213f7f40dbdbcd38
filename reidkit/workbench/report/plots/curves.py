"""Cumulative matching curves."""

from textwrap import fill

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError
from reidkit.workbench.report.provenance import attach
from reidkit.workbench.report.style import MARKERS, distinguishing, line_style, panels, with_journal_text
from reidkit.workbench.report.tables.statistics import Result, results


def cmc(scores: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draws cumulative matching curves (CMC), one for each label and protocol.

    Args:
        scores: What `rk.evaluate` returns, or that table read back from a CSV file.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The figure. A band around a curve is one standard deviation between seeds.
    """
    found = results(scores)
    figure, (ax,) = panels(ax, 1, (6, 3.8))
    conditions = distinguishing([(result.protocol, *result.conditions) for result in found])
    lines = []
    names = []
    for number, result in enumerate(found):
        style = line_style(number) | {"marker": MARKERS[number % len(MARKERS)], "err_kws": {"linewidth": 0}}
        sns.lineplot(_by_seed_and_rank(result), x="rank", y="matched", errorbar="sd", ax=ax, **style)
        lines.append(ax.lines[-1])
        name = ", ".join([result.name, *dict.fromkeys([result.protocol, *conditions[number]])])
        if len(result.scores) > 1 or result.all_splits > 1:
            name += f", {result.extent}"
        # A journal's legend has the label alone, unless another experiment has the same label.
        shares_label = any(other.label == result.label and other.name != result.name for other in found)
        short = ", ".join([result.name if shares_label else result.label, *conditions[number]])
        names.append(with_journal_text(ax, fill(name, 60), fill(short, 46)))
    ax.set(xlabel="Rank k", ylabel="Matched within rank k (%)", ylim=(0, 102), xticks=[1, 5, 10, 15, 20])
    ax.legend(lines, names)
    return attach(figure, found)


def _by_seed_and_rank(result: Result) -> pd.DataFrame:
    """Averages each seed's curves over its splits, and returns the columns `rank` and `matched`."""
    if "cmc" not in result.scores or result.scores["cmc"].isna().any():
        raise ReidkitError(f"The scores of {result.label!r} lack the column cmc. Pass all that rk.evaluate returns.")
    curves = pd.DataFrame(map(list, result.scores["cmc"]), result.scores["seed"])
    curves.columns += 1  # ranks count from 1
    return curves.groupby("seed").mean().melt(var_name="rank", value_name="matched")
