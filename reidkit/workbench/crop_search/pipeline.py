"""A search from start to finish.

Everything that can be checked is checked before the first image is embedded.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from reidkit.errors import ReidkitError
from reidkit.experiment.recipe import converted
from reidkit.workbench.data.copies import find_copies
from reidkit.workbench.data.crops import check_readable, list_crops
from reidkit.workbench.data.folders import printable
from reidkit.workbench.runs import Run, load_network
from reidkit.workbench.runs.embedding import is_infrared
from reidkit.workbench.runs.store import finished_run

from . import out_folder
from .nearest import rank, unit_features
from .pairs import NO_PAIRS, read_pairs
from .result import SearchResult, as_csv, match_table, provenance, sheet_pages
from .threshold import Threshold, place

MAX_QUERIES = 20_000  # their features stay in memory
MAX_ROWS = 1_000_000  # about what a spreadsheet holds
DEFAULT_RATE = 0.01


def search(
    run: Run | str,
    query: str | Path,
    gallery: str | Path,
    *,
    query_modality: str,
    gallery_modality: str,
    out: str | Path,
    top: int = 10,
    pairs: str | Path | None = None,
    false_match_rate: float = DEFAULT_RATE,
) -> SearchResult:
    """Ranks the crops in the folder `gallery` for each crop in the folder `query`, by cosine similarity.

    Args:
        run: A finished run, or its key.
        query: The folder of the crops to look for. It is searched at every depth.
        gallery: The folder of the crops to look among. If it is `query`, no image is matched with
            itself.
        query_modality: "visible" or "infrared", for the whole query folder.
        gallery_modality: The same for the gallery.
        out: The folder for matches.csv, the contact sheets and search.json.
        top: How many matches to keep for each query.
        pairs: A CSV file with the columns query, match and same. It sets a threshold for answering
            "no match".
        false_match_rate: The share of comparisons between different people that may pass that
            threshold.

    Returns:
        A result to print, with `.matches` (a DataFrame), `.csv`, `.sheets`, `.threshold`,
        `.unmatched` and `.ignored`.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        run = rk.train({"AGW": rk.presets.agw(data, "smoke")})["AGW"][0]
        night, day = data.test.root / "cam3", data.test.root / "cam1"
        print(rk.search(run, night, day, query_modality="infrared", gallery_modality="visible", out="matches", top=3))
    """
    run = finished_run(run)
    top = converted("top", top, PositiveInt)
    rate = converted("false_match_rate", false_match_rate, Annotated[float, Field(gt=0, lt=1)])
    if not pairs and rate != DEFAULT_RATE:
        raise ReidkitError("A false-match rate needs labelled pairs to set the threshold from. Give pairs too.")
    query_infrared = is_infrared(query_modality, run)
    gallery_infrared = is_infrared(gallery_modality, run)
    query = _path("query", query)
    gallery = _path("gallery", gallery)
    out = _path("out", out)
    within = query == gallery
    if within and query_infrared != gallery_infrared:
        raise ReidkitError(f"{query} is both the queries and the gallery, so it cannot have two modalities.")

    apart = {query: "the query folder", gallery: "the gallery folder", out: "the folder for the results"}
    queries = list_crops(query, "query", apart, out_folder.written_in)
    candidates = queries if within else list_crops(gallery, "gallery", apart, out_folder.written_in)
    folders = [queries] if within else [queries, candidates]
    size = len(candidates) - 1 if within else len(candidates)
    top = min(top, size)
    if len(queries) > MAX_QUERIES or len(queries) * top > MAX_ROWS:
        raise ReidkitError(
            f"A search takes up to {MAX_QUERIES:,} queries and writes up to {MAX_ROWS:,} rows, but this one has "
            f"{len(queries):,} queries with {top:,} matches each. Split the query folder, or lower top."
        )
    check_readable(folders)
    if not size:
        raise ReidkitError(f"{query} holds one image, which has nothing to be compared with. Add others.")
    labelled = NO_PAIRS
    if pairs:
        labelled = read_pairs(_path("pairs", pairs), queries, candidates)
        place(int((~labelled.same).sum()), rate)  # refuses too few
        seen = find_copies([*labelled.signatures], run.training_pictures, np.zeros(len(labelled.signatures)))
        if seen:
            raise ReidkitError(
                f"Run {run.key} trained on {len(seen):,} of the images in {printable(pairs)}. It tells those apart "
                "too easily, so the threshold would pass more strangers than stated. Label pairs of other people."
            )
    out_folder.check_free(out)

    network = load_network(run)
    features = np.concatenate(list(unit_features(run, network, queries.paths, query_infrared)))
    nearest = rank(features, unit_features(run, network, candidates.paths, gallery_infrared), top, labelled, within)
    threshold = Threshold.of(nearest.of_pairs, labelled.same, rate, labelled.copies) if pairs else None
    cut = threshold.similarity if threshold else None

    table = match_table(queries, candidates, nearest, cut)
    sheets = sheet_pages(queries, candidates, nearest, cut, provenance(run))
    ignored = [entry for crops in folders for entry in crops.ignored]
    about = {
        "run": run.key,
        "query": {"folder": printable(query), "modality": query_modality, "pictures": len(queries)},
        "gallery": {"folder": printable(gallery), "modality": gallery_modality, "pictures": len(candidates)},
        "threshold": asdict(threshold) if threshold else None,
        "ignored": ignored,
    }
    out_folder.write(out, {out_folder.TABLE: as_csv(table), **sheets}, about)
    return SearchResult(table, out / out_folder.TABLE, [out / name for name in sheets], threshold, ignored, size, run)


def _path(name: str, path: str | Path) -> Path:
    """Returns the argument `name` as an absolute path."""
    if path == "":
        raise ReidkitError(f'{name} is empty. Give a path, or "." for the working folder.')
    return Path(path).expanduser().resolve()
