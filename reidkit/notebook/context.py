"""One notebook's parameters, data and outputs."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from IPython.display import display
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from reidkit import report
from reidkit.config import checked_scale, outputs_folder
from reidkit.data import Dataset, load_data, location, outline
from reidkit.files import digest_of, write_text
from reidkit.notebook.parameters import injected, like
from reidkit.notebook.sources import PAPERS_SETS, parse_entries, source_for
from reidkit.runs.evaluation import Runs, evaluate, labelled_runs, scored_set
from reidkit.scoring import trials_of

DRY_RUN = "__reidkit_dry_run__"  # set in the namespace when the notebook is only being planned
MADE_UP = "made-up"
Shown = Dataset | str | list[Any] | None


class Notebook:
    """`Notebook("lpgat/table3_ablation", globals())` belongs in the cell after the parameters.

    It refuses unknown parameters, converts the others in place, seeds torch and sets the plot style.
    What it saves is filed under the scale, the data and `name`, so results from different data never overwrite
    each other.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        namespace.update(injected(namespace.get("In", []), namespace))
        self.name, self.dry_run = name, DRY_RUN in namespace
        self.scale = checked_scale(namespace["scale"])
        self.seeds: list[int] = like("seeds", namespace.get("seeds", []), []) or [namespace["seed"]]
        self.sources = parse_entries(like("data", namespace.get("data", []), []))
        self.held_out = namespace.get("held_out", False)
        self.draw, self.permutations = namespace.get("draw", "community"), namespace.get("permutations") or None
        self.labels: list[str] = []
        self._given = {k: str(v) for k, v in namespace.items() if k[0] != "_" and isinstance(v, str | int | float)}
        self.entries_used = False
        report.use_style()
        torch.manual_seed(self.seeds[0])  # so that a module made in a cell has the same weights after a restart

    def load(self, name: str) -> Dataset:
        """The set `name`, or what the `data` parameter puts in its place."""
        chosen, path = source_for(name, self.sources)
        self.entries_used |= chosen in self.sources
        if self.dry_run and self.scale == "paper" and chosen == name and not (path or location(name)):
            return outline(name)
        dataset = load_data(chosen, path, scale=self.scale)
        dataset = dataset.held_out() if self.held_out else dataset
        trials_of(dataset, dataset.protocols[0], **self.galleries(dataset))  # a bad draw stops here, before training
        if dataset.label not in self.labels:
            self.labels.append(dataset.label)
        return dataset

    def evaluate(self, runs: Runs, *protocols: str, data: Dataset | None = None) -> pd.DataFrame:
        """`rk.evaluate` with this notebook's draw. A stand-in that lacks `protocols` is scored on its own."""
        dataset = scored_set(labelled_runs(runs)[0][1], data)
        stands_in = dataset.is_held_out or dataset.name not in PAPERS_SETS
        lacking = stands_in and not set(protocols) <= set(dataset.protocols)
        chosen = dataset.protocols[: len(protocols)] if lacking else protocols  # as many as the notebook expects
        return evaluate(runs, chosen, data=data, **self.galleries(dataset))

    def galleries(self, dataset: Dataset) -> dict[str, Any]:
        """The draw is for SYSU-MM01, or for what stands in for it, and not for a notebook's other sets."""
        other_set = dataset.name in PAPERS_SETS and dataset.name != "sysu"
        return {} if other_set else {"draw": self.draw, "permutations": self.permutations}

    def stem(self, kind: str, suffix: str = "", *, data: Shown = None) -> Path:
        """outputs/<kind>/<scale>/<data>/<name>[_suffix], without an extension."""
        sets = re.sub(r"[^\w+.-]+", "-", "+".join(self._labels(data))) or MADE_UP
        draw = "" if self.draw == "community" else f"-{self.draw}-draw"
        return outputs_folder() / kind / self.scale / f"{sets}{draw}" / "_".join(filter(None, [self.name, suffix]))

    def folder(self, kind: str, *, data: Shown = None) -> Path:
        """A folder for other files. Each choice of the parameters has its own, so no trial replaces another."""
        folder = self.stem(kind, data=data) / digest_of(self._given)[:8]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _labels(self, data: Shown) -> list[str]:
        if data is None:
            return self.labels
        return [getattr(one, "label", one) for one in (data if isinstance(data, list) else [data]) if one != MADE_UP]

    def _caption(self, data: Shown, note: str = "") -> str:
        return (
            f"Data: {', '.join(self._labels(data)) or 'made up for this example'}. Scale: {self.scale}. {note}".strip()
        )

    @property
    def note(self) -> str:
        return self._caption(None)

    def save_table(
        self,
        table: report.Table | pd.DataFrame,
        suffix: str = "",
        title: str = "",
        *,
        data: Shown = None,
        note: str = "",
    ) -> None:
        """Shows the table, and writes it as CSV, Markdown and LaTeX. `title` is for a plain DataFrame."""
        if isinstance(table, pd.DataFrame):
            table = report.Table.from_frame(table, title or f"{self.name} {suffix}".strip())
        stem, caption = self.stem("tables", suffix, data=data), self._caption(data, note)
        table.save(stem, caption)
        write_text(stem.with_name(f"{stem.name}.html"), table.to_html(caption))  # for outputs/index.html
        display(table)

    def save_figure(self, figure: Figure, suffix: str = "", *, data: Shown = None, note: str = "") -> None:
        """Shows the figure, and writes it as PNG and PDF."""
        report.save_figure(figure, self.stem("figures", suffix, data=data), self._caption(data, note))
        display(figure)
        plt.close(figure)
