"""One notebook's parameters, data and outputs."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from IPython.display import display
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from reidkit.errors import ReidkitError
from reidkit.experiment import Rows
from reidkit.scale import SCALES, Scale
from reidkit.workbench import report
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.data import Dataset, load_data, location, outline
from reidkit.workbench.data.facts import set_facts
from reidkit.workbench.files import digest_of, ignore_in_git, write_text
from reidkit.workbench.report.provenance import Provenance, Source, provenance_of
from reidkit.workbench.runs.evaluation import Runs, evaluate, labelled_runs
from reidkit.workbench.scoring import trials_of

from .book.index import measured_part, write_index
from .document import BATCH, find
from .filing import Record, filing
from .parameters import COMMON, Parameters
from .recipes import recipes
from .sources import PAPERS_SETS, Sources, parse_entries, source_for

MADE_UP = "made-up"  # the label of results that show no data set
STATE = "__reidkit_parameters__"  # the name under which a namespace keeps its `Parameters`


class Notebook:
    """A notebook's parameters, its data and the place where its results are saved.

    Make it in the cell after the parameters. It checks and converts them, seeds torch and sets the plot style. Its
    methods read the parameters afresh at each call, so an edit to the first cell holds at once.

    Scores, tables and reidkit's figures know their own data and scale, and are filed and captioned by those. Only a
    plain DataFrame or a hand-drawn figure is filed by the present parameters and the data that were last loaded.

    Args:
        name: The notebook's path under `notebooks`, without `.ipynb`. Results are saved under this name.
        namespace: The notebook's `globals()`, which hold the parameters.

    Example:
        scale = "smoke"
        nb = rk.Notebook("mine/first", globals())
        runs = rk.train(rk.repeat(rk.presets.lpgat(nb.load("sysu"), scale), nb.seeds))
        nb.save_table(rk.compare(nb.evaluate(runs, "all-single")))
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        """Checks the parameters, and prepares torch and matplotlib."""
        if STATE not in namespace:
            namespace[STATE] = Parameters(name, namespace)
        parameters: Parameters = namespace[STATE]
        parameters.notebook = name
        parameters.document = find(name, namespace) or parameters.document  # a renamed file may not be saved yet
        if "scale" not in namespace:
            raise ReidkitError('Expected the parameter scale, such as scale = "demo". Run the first cell.')
        parameters.convert_in_place({*COMMON, *parameters.names})
        parameters.stated = parameters.texts()
        self.name = name
        self.parameters = parameters
        self.batch = namespace.get(BATCH)
        self.loaded_under = ""  # the parameters under which data were last loaded
        self.entries_used = False  # whether any of those data sets came from the `data` parameter
        self.seeded = self.seeds[0]
        torch.manual_seed(self.seeded)  # so that a module made in a cell has the same weights after a restart
        report.use_style()

    @property
    def scale(self) -> Scale:
        """The present value of the `scale` parameter."""
        return self.parameters["scale"]

    @property
    def seeds(self) -> list[int]:
        """The present value of the `seeds` parameter or, if that is empty, a list that holds `seed`."""
        return list(self.parameters["seeds"] or [self.parameters["seed"]])

    @property
    def note(self) -> str:
        """The caption that a plain DataFrame would get now, which names the data and the scale."""
        return self.record("tables").caption

    def load(self, name: str) -> Dataset:
        """Opens a data set at the notebook's scale, following the `data` and `held_out` parameters.

        Args:
            name: The data set that the notebook is about, such as "sysu".

        Returns:
            That data set, or the substitute that the `data` parameter gives for it.
        """
        self.parameters.convert_in_place(COMMON)
        if self.seeded != self.seeds[0]:  # the first cell has been edited
            self.seeded = self.seeds[0]
            torch.manual_seed(self.seeded)
        sources = parse_entries(self.parameters["data"])
        chosen = source_for(name, sources)
        path = sources.get(chosen)
        self._forget_earlier_data()
        self.entries_used |= chosen in sources
        if sources and not (self.entries_used or self.batch or self._may_load(sources)):
            raise ReidkitError(
                f"This notebook reads {name}, but data names only {', '.join(sources)}. "
                f'Set data = ["{name}=path/to/it"], or data = [].'
            )
        # A dry run at paper scale needs only the published counts of a data set that is not there.
        outlined = self.batch == "dry run" and self.scale == "paper" and chosen == name and not (path or location(name))
        dataset = outline(name) if outlined else load_data(chosen, path, scale=self.scale)
        if self.parameters["held_out"]:
            dataset = dataset.held_out()
        if not outlined:  # a bad `draw` stops here, before training
            trials_of(dataset, dataset.protocols[0], **self._galleries(dataset.name))
        self.shows(dataset.label)
        return dataset

    def shows(self, label: str) -> None:
        """Says that the notebook shows data that `load` did not open, so that its executed copy is filed under them.

        Args:
            label: A few words, such as "own photographs".
        """
        self._forget_earlier_data()
        self.parameters.shown.append(label)

    def _forget_earlier_data(self) -> None:
        """Starts a new list of loaded data if the parameters that choose the data have changed."""
        choice = repr([self.parameters[name] for name in ("scale", "data", "held_out")])
        if choice != self.loaded_under:
            self.loaded_under = choice
            self.entries_used = False
            self.parameters.shown.clear()

    def _may_load(self, sources: Sources) -> bool:
        """Returns whether the notebook's code, or another parameter, mentions one of the data sets in `sources`."""
        document = self.parameters.document
        others = "".join(text for name, text in self.parameters.texts().items() if name != "data")
        for source in sources:
            name = set_facts(source).name
            if repr(name) in others or (document and document.mentions(name)):
                return True
        return False

    def recipe(self, rows: Rows) -> report.Table:
        """Describes what the rows train.

        Args:
            rows: An experiment, or a dict from labels to experiments, as for `rk.train`.

        Returns:
            A table of each row's network, image size, batch size, epochs, learning rate and loss weights.
        """
        return report.Table.from_frame(recipes(rows), "Recipe")

    def evaluate(self, runs: Runs, *protocols: str, data: Dataset | None = None) -> pd.DataFrame:
        """Scores runs as `rk.evaluate` does, with the galleries that the `draw` parameter chooses.

        Args:
            runs: What `rk.train` returned.
            *protocols: The protocols to score. A substitute data set that lacks them is scored on as many of its own.
            data: The data set to score on. By default, each run's own.

        Returns:
            One row of scores for each run and protocol.
        """
        experiment = labelled_runs(runs)[0][1].experiment
        dataset = experiment.data if experiment and data is None else data
        if not isinstance(dataset, Dataset):
            return evaluate(runs, protocols, data=data, **self._galleries("sysu"))
        is_substitute = dataset.is_held_out or dataset.name not in PAPERS_SETS
        if is_substitute and not set(protocols) <= set(dataset.protocols):
            protocols = dataset.protocols[: len(protocols)]
        return evaluate(runs, protocols, data=data, **self._galleries(dataset.name))

    def _galleries(self, name: str) -> dict[str, Any]:
        """Returns the options that choose galleries. They apply to SYSU-MM01 and its substitutes only."""
        if name in PAPERS_SETS and name != "sysu":
            return {}
        return {option: self.parameters[option] or None for option in ("draw", "permutations")}

    def stem(self, kind: str, suffix: str = "", *, data: object = None) -> Path:
        """Gives the place for a file of your own.

        Args:
            kind: The folder under the outputs folder, such as "figures".
            suffix: Words to add to the notebook's name.
            data: What the file shows, as for `save_table`.

        Returns:
            The path `outputs/<kind>/<scale>/<data>/<name>[_suffix]`, without an extension.
        """
        ignore_in_git(outputs_folder(), kind)
        return outputs_folder() / self.record(kind, suffix, data).stem

    def folder(self, kind: str, *, data: object = None) -> Path:
        """Makes a folder for other files, such as an exported model.

        Args:
            kind: The folder under the outputs folder, such as "models".
            data: What the files show, as for `save_table`. Given runs, the folder belongs to those runs. Otherwise it
                belongs to the present values of the parameters. Either way, no trial replaces another.

        Returns:
            The folder `outputs/<kind>/<scale>/<data>/<name>/<digest>`.
        """
        record = self.record(kind, data=data)
        folder = self.stem(kind, data=data) / digest_of(record.runs or record.facts)[:8]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def record(self, kind: str, suffix: str = "", data: object = None, note: str = "", result: object = None) -> Record:
        """Returns how `result` is filed and captioned: by its own facts, else by `data` and the present parameters."""
        facts = self.parameters.texts()
        if data is None:
            data = self.parameters.shown
        given = data if isinstance(data, list) else [data]
        given = [Source(item) if isinstance(item, str) else item for item in given]
        provenance = provenance_of(result) or provenance_of(given) or Provenance((Source(MADE_UP),))
        scale = "+".join(scale for scale in SCALES if scale in provenance.scales)
        if scale:
            facts = {"scale": repr(scale), "seeds": repr(provenance.values("seed"))}
        else:  # no run is behind it
            scale = self.parameters.values["scale"]
            present = Source(scale=scale, draw=self.parameters.values["draw"])
            provenance = Provenance((*provenance.sources, present))
        labels = provenance.labels
        folder = re.sub(r"[^\w+.-]+|^\.", "-", "+".join(labels) or MADE_UP)
        if "official" in provenance.values("draw"):
            folder += "-official-draw"
        name = f"{self.name}_{suffix}" if suffix else self.name
        caption = provenance.caption
        if labels == [MADE_UP]:
            caption = f"Data: made up for this example. Scale: {scale}."
        document = self.parameters.document
        return Record(
            stem=f"{kind}/{scale}/{folder}/{name}",
            notebook=self.name,
            title=document.title if document else "",
            parameters=self.parameters.stated,
            code=digest_of(document.code) if document else "",
            caption=f"{caption} {note}".strip(),
            caveat=provenance.caveat,
            facts=facts,
            runs=provenance.values("run"),
            real=not all(label == MADE_UP or set_facts(label).generated for label in labels),
        )

    def save_table(
        self,
        table: report.Table | pd.DataFrame,
        suffix: str = "",
        title: str = "",
        *,
        data: object = None,
        note: str = "",
    ) -> None:
        """Shows a table, and writes it as CSV, Markdown, LaTeX and HTML under `outputs/tables`.

        Args:
            table: A table from `rk.compare` or `rk.report`, or any DataFrame.
            suffix: Words to add to the notebook's name, when it saves several tables.
            title: The title of a DataFrame.
            data: What a plain DataFrame shows: runs, a data set, a list of data sets, "made-up", or a few words.
                By default, the data sets that were last loaded. A table of scores knows its own, and ignores this.
            note: A sentence to add to the caption.
        """
        record = self.record("tables", suffix, data, note, table)
        if not isinstance(table, report.Table):
            table = report.Table.from_frame(table, title or f"{self.name} {suffix}".strip())
        measured, quoted_rows = measured_part(table, record.caption)
        record = replace(
            record,
            content=digest_of(table.to_csv()),
            measured=measured,
            quoted_rows=quoted_rows,
            has_verdicts="verdict" in table.frame.columns,
        )
        with filing(outputs_folder(), record) as stem:
            table.save(stem, record.caption)
            write_text(Path(f"{stem}.html"), table.to_html(record.caption))
        write_index(outputs_folder())
        display(table)

    def save_figure(
        self, figure: Figure, suffix: str = "", *, data: object = None, note: str = "", **options: Any
    ) -> None:
        """Shows a figure, and writes it as PNG and PDF under `outputs/figures`.

        Args:
            figure: A figure from `rk.report.plots`, or any matplotlib figure.
            suffix: Words to add to the notebook's name, when it saves several figures.
            data: What a hand-drawn figure shows, as for `save_table`. reidkit's figures of runs know their own.
            note: A sentence to add to the caption.
            **options: Passed to `rk.report.save_figure`, such as `style="journal"`.
        """
        if options.get("style") == "journal":  # it goes beside the stamped figure
            suffix = f"{suffix}_journal".lstrip("_")
        record = self.record("figures", suffix, data, note, figure)
        options.setdefault("caveat", record.caveat)
        with filing(outputs_folder(), record) as stem:
            report.save_figure(figure, stem, record.caption, **options)
        write_index(outputs_folder())
        display(figure)
        plt.close(figure)
