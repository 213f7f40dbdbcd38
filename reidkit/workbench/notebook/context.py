"""One notebook's parameters, data and outputs."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError
from reidkit.experiment.scale import Scale
from reidkit.workbench import report
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.data import Dataset, load_data, location, outline
from reidkit.workbench.files import digest_of, ignore_in_git, write_text
from reidkit.workbench.notebook.book.index import without_quoted_rows, write_index
from reidkit.workbench.notebook.document import BATCH, find
from reidkit.workbench.notebook.filing import Record, filing
from reidkit.workbench.notebook.session import Session
from reidkit.workbench.notebook.sources import PAPERS_SETS, parse_entries, source_for
from reidkit.workbench.report.saving import caveat_on
from reidkit.workbench.runs.evaluation import Runs, evaluate, labelled_runs
from reidkit.workbench.scoring import trials_of

MADE_UP = "made-up"
CHOOSE_DATA = ("scale", "data", "held_out")
Shown = Dataset | str | list[Any] | None


class Notebook:
    """`Notebook("lpgat/table3_ablation", globals())` belongs in a cell after the parameters.

    It refuses unknown parameters, converts the others in place, seeds torch and sets the plot style. It follows later
    edits to the parameters, and saves nothing that was made under earlier values.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        self.name, self._batch = name, namespace.get(BATCH)
        self._session = session = Session.of(name, namespace)
        self._parameters, session.context = session.parameters, self
        if self._parameters.texts:  # the file may have been saved since this cell last ran
            self._parameters.document = find(name, namespace)
        document = self._parameters.document
        self._title, self._code = (document.title, document.digest) if document else ("", "")
        self.entries_used = False
        session.seed_torch()
        report.use_style()

    @property
    def scale(self) -> Scale:
        return self._session.ask("scale")

    @property
    def seeds(self) -> list[int]:
        return list(self._session.ask("seeds") or [self._session.ask("seed")])

    @property
    def sources(self) -> dict[str, str | None]:
        return parse_entries(self._session.ask("data"))

    @property
    def labels(self) -> list[str]:
        """Of the sets loaded under the present parameters."""
        return list(dict.fromkeys(label for label, choice in self._session.loaded if choice == self._data_choice()))

    def _data_choice(self) -> str:
        return repr([self._parameters[name] for name in CHOOSE_DATA])

    def load(self, name: str) -> Dataset:
        """The set `name`, or what the `data` parameter puts in its place."""
        chosen, path = source_for(name, self.sources)
        self.entries_used |= chosen in self.sources
        if self.sources and not (self.entries_used or self._batch or self._may_load_another()):
            raise ReidkitError(
                f"This notebook reads {name}, but data names only {', '.join(self.sources)}. "
                f'Set data = ["{name}=path/to/it"], or data = [].'
            )
        outlined = (
            self.scale == "paper" and self._batch == "dry run" and chosen == name and not (path or location(name))
        )
        dataset = outline(name) if outlined else load_data(chosen, path, scale=self.scale)
        dataset = dataset.held_out() if self._session.ask("held_out") else dataset
        if not outlined:  # a bad draw stops here, before training
            trials_of(dataset, dataset.protocols[0], **self._galleries(dataset.name))
        self.shows(dataset.label)
        return dataset

    def shows(self, label: str) -> None:
        """Says that the notebook shows this data, so that its executed copy is filed and captioned under it."""
        self._session.loaded.append((label, self._data_choice()))

    def _may_load_another(self) -> bool:
        """Whether `data` names a set that is in the notebook's code, or in a list among its parameters."""
        document, values = self._parameters.document, self._parameters.now()
        listed = [item for name in values.keys() - {"data"} if isinstance(values[name], list) for item in values[name]]
        mentioned = [*(document.texts() if document else ()), *listed]
        return any(name.removeprefix("generated-") in mentioned for name in self.sources)

    def evaluate(self, runs: Runs, *protocols: str, data: Dataset | None = None) -> pd.DataFrame:
        """`rk.evaluate` with this notebook's draw. A stand-in that lacks `protocols` is scored on its own."""
        experiment = labelled_runs(runs)[0][1].experiment
        dataset = experiment.data if experiment and data is None else data
        if not isinstance(dataset, Dataset):
            return evaluate(runs, protocols or None, data=data, **self._galleries("sysu"))
        stands_in = dataset.is_held_out or dataset.name not in PAPERS_SETS
        lacking = stands_in and not set(protocols) <= set(dataset.protocols)
        chosen = dataset.protocols[: len(protocols)] if lacking else protocols  # as many as the notebook expects
        return evaluate(runs, chosen, data=data, **self._galleries(dataset.name))

    def _galleries(self, name: str) -> dict[str, Any]:
        """The draw is for SYSU-MM01, or for what stands in for it, and not for a notebook's other sets."""
        other_set = name in PAPERS_SETS and name != "sysu"
        return {} if other_set else {key: self._session.ask(key) or None for key in ("draw", "permutations")}

    def stem(self, kind: str, suffix: str = "", *, data: Shown = None) -> Path:
        """outputs/<kind>/<scale>/<data>/<name>[_suffix], without an extension."""
        stem = self.record(kind, suffix, data).stem
        self._session.asked.update(CHOOSE_DATA)
        ignore_in_git(outputs_folder(), kind)
        return outputs_folder() / stem

    def folder(self, kind: str, *, data: Shown = None) -> Path:
        """A folder for other files. Each choice of the parameters has its own, so no trial replaces another."""
        folder = self.stem(kind, data=data) / digest_of(self._parameters.texts)[:8]
        self._session.asked.update(self._parameters.texts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def record(self, kind: str, suffix: str = "", data: Shown = None, note: str = "") -> Record:
        """How something made now is filed and captioned."""
        if why := self._session.out_of_date():
            raise ReidkitError(f"Nothing was saved. {why}")
        if data is None and self._session.loaded and not self.labels and self._session is not Session.followed:
            raise ReidkitError("Nothing was saved. The data were loaded under other parameters, so load them again.")
        shown = self.labels if data is None else data if isinstance(data, list) else [data]
        labels = [one.label if isinstance(one, Dataset) else str(one) for one in shown if one != MADE_UP]
        scale, draw = self._parameters["scale"], self._parameters["draw"]
        folder = re.sub(r"[^\w+.-]+|^\.", "-", "+".join(labels)) or MADE_UP
        folder += "" if draw == "community" else f"-{draw}-draw"
        stem = "/".join([kind, scale, folder, "_".join(filter(None, [self.name, suffix]))])
        caption = f"Data: {', '.join(labels) or 'made up for this example'}. Scale: {scale}. {note}".strip()
        return Record(stem, self.name, self._title, dict(self._parameters.texts), self._code, caption)

    @property
    def note(self) -> str:
        return self.record("tables").caption

    def save_table(
        self,
        table: report.Table | pd.DataFrame,
        suffix: str = "",
        title: str = "",
        *,
        data: Shown = None,
        note: str = "",
    ) -> None:
        """Shows the table, and writes it as CSV, Markdown, LaTeX and HTML. `title` is for a plain DataFrame."""
        if not isinstance(table, report.Table):
            table = report.Table.from_frame(table, title or f"{self.name} {suffix}".strip())
        record = self.record("tables", suffix, data, note)
        record = replace(
            record,
            content=digest_of(table.to_csv()),
            measured=without_quoted_rows(table, record.caption),
            has_verdicts="verdict" in table.frame.columns,
        )
        with filing(outputs_folder(), record) as stem:
            table.save(stem, record.caption)
            write_text(Path(f"{stem}.html"), table.to_html(record.caption))
        write_index(outputs_folder())
        display(table)

    def save_figure(
        self, figure: Figure, suffix: str = "", *, data: Shown = None, note: str = "", **options: Any
    ) -> None:
        """Shows the figure, and writes it as PNG and PDF. `options` go to `rk.report.save_figure`."""
        if options.get("style") == "journal":  # beside the stamped one
            suffix = f"{suffix}_journal".lstrip("_")
        record = self.record("figures", suffix, data, note)
        options.setdefault("caveat", caveat_on(record.data.split("+"), [record.scale]))
        with filing(outputs_folder(), record) as stem:
            report.save_figure(figure, stem, record.caption, **options)
        write_index(outputs_folder())
        display(figure)
        plt.close(figure)
