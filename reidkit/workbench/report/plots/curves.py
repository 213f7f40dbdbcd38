"""Cumulative matching curves."""

from collections.abc import Sequence
from textwrap import fill

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError
from reidkit.workbench.report.plots.runs import sources_of
from reidkit.workbench.report.saving import credit
from reidkit.workbench.report.style import MARKERS, line_style, panels, plain
from reidkit.workbench.report.tables.statistics import CONDITIONS, Result, results


def cmc(scores: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Cumulative matching curves, one per label and protocol. A band is one standard deviation between seeds."""
    found = results(scores)
    figure, (ax,) = panels(ax, 1, (6, 3.8))
    lines = []
    for number, result in enumerate(found):
        style = line_style(number) | {"marker": MARKERS[number % len(MARKERS)], "err_kws": {"linewidth": 0}}
        sns.lineplot(_by_seed_and_rank(result), x="rank", y="matched", errorbar="sd", ax=ax, **style)
        lines.append(ax.lines[-1])
    ax.set(xlabel="Rank k", ylabel="Matched within rank k (%)", ylim=(0, 102), xticks=[1, 5, 10, 15, 20])
    names = [", ".join([result.name, result.protocol, *_particulars(result, found)]) for result in found]
    ax.legend(lines, [plain(fill(name, 46) if len(name) > 60 else name) for name in names])  # to fit a column
    return credit(figure, sources_of(found))


def _by_seed_and_rank(result: Result) -> pd.DataFrame:
    """Each seed's mean curve over its splits."""
    if "cmc" not in result.scores or result.scores["cmc"].isna().any():
        raise ReidkitError(f"The scores of {result.label!r} lack the column cmc. Pass all that rk.evaluate returns.")
    table = pd.DataFrame(map(list, result.scores["cmc"]), result.scores["seed"]).rename(columns=lambda place: place + 1)
    return table.groupby("seed").mean().melt(var_name="rank", value_name="matched")


def _particulars(result: Result, among: Sequence[Result]) -> list[str]:
    """The conditions that set a result apart from the others on its plot, and its runs if there are several."""
    varying = [name for name in CONDITIONS if name != "dataset" and len({getattr(r, name) for r in among}) > 1]
    extent = [result.extent] if len(result.scores) > 1 or result.all_splits > 1 else []
    return [*dict.fromkeys(getattr(result, name) for name in varying), *extent]
