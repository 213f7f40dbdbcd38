"""No model is scored on people or pictures that it, or any run that it started from, has trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data import Dataset, picture_digests
from reidkit.workbench.data.facts import CUSTOM


def refuse_leaks(record: Mapping[str, Any], pictures: set[str], data: Dataset) -> None:
    """`pictures` are the digests of all that the run and its ancestors have learnt from."""
    where = f"{data.label}, split {data.split}, so its score there would be inflated"
    lineage = [record, *record["ancestors"]]
    for one in lineage:
        who = f"Run {record['key']}" + f" started from run {one['key']}, which" * (one is not record)
        is_its_stand_in = (data.label, data.split) == (one.get("stand_in"), one["split"])
        if "stand_in" in one and data.name == one["data"] and not is_its_stand_in:
            raise ReidkitError(
                f"{who} was imported with a stand-in for {data.name}, so it may have seen the test people of "
                f"{data.label}, split {data.split}. Import it again with the set and split that it was trained on."
            )
        seen = np.intersect1d(data.test.person, one["training_people"])
        if data.population == one["population"] and len(seen):
            advice = " If these are other people of the same names, rename them in one file." * (data.name == CUSTOM)
            raise ReidkitError(
                f"{who} trained on {len(seen)} of the test people of {where}. It was trained on {one['data']}, split "
                f"{one['split']}.{advice}"
            )
    copies = pictures.intersection(picture_digests(data.test))
    if copies and (copies := copies.difference(picture_digests(data.train))):  # a set's own were reviewed as it loaded
        who = f"Run {record['key']}" + ", or one that it started from," * bool(record["ancestors"])
        origins = ", after ".join(f"{one['data']}, split {one['split']}" for one in lineage)
        raise ReidkitError(
            f"{who} trained on {len(copies):,} of the test pictures of {where}. It was trained on {origins}."
        )
