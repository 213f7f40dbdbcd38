"""The papers' comparative claims as data, and the experiments that test them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import nan
from typing import Any

from reidkit import losses, presets
from reidkit.errors import check_known
from reidkit.experiment import Experiment
from reidkit.workbench.data import Dataset
from reidkit.workbench.runs.score_rows import METRICS

from . import FOLDER, Variant, printed_table


@dataclass(frozen=True)
class Claim:
    """A paper's claim that the row `after` scores higher than the row `before`."""

    name: str  # such as "lpgat/table3/c3l"
    where: str  # such as "LPGAT, Table 3"
    dataset: str
    protocol: str
    before: str
    after: str
    variants: list[Any]  # the `Variant` of each of the two rows
    printed_gains: dict[str, float]  # by metric; empty where the paper has only a curve

    def printed_gain(self, metric: str) -> float:
        """Returns the printed gain in `metric`, such as "mAP", or NaN if the paper prints none."""
        check_known("metric", metric, among=METRICS)
        return self.printed_gains.get(metric, nan)


def claims(only: str | Sequence[str] = "all") -> list[Claim]:
    """Lists what the two papers say is better than what.

    Args:
        only: One name or several: "all", a paper ("lpgat"), a table or figure ("lpgat/table3"), or a
            claim ("lpgat/table3/c3l").

    Returns:
        The claims. Each has `.name`, `.where`, `.dataset`, the labels `.before` and `.after`, the dict
        `.printed_gains`, and `.printed_gain(metric)`.

    Example:
        for claim in rk.report.claims("lpgat/table3"):
            print(claim.before, "to", claim.after, claim.printed_gain("mAP"))
    """
    names = {only} if isinstance(only, str) else set(only or ["all"])
    check_known("claim", *names, among=set().union(*map(_names_of, _all_claims())))
    return [claim for claim in _all_claims() if names & _names_of(claim)]


def claim_rows(chosen: Sequence[Claim], sets: dict[str, Dataset], scale: str) -> dict[str, list[Experiment]]:
    """Makes the experiments that test some claims. They share their runs with the table notebooks.

    Args:
        chosen: Claims from `rk.report.claims`.
        sets: The loaded data for each claim's `.dataset`, such as `{"sysu": data}`.
        scale: "smoke", "demo", "short" or "paper".

    Returns:
        The experiments under each row's label, ready for `rk.train`.
    """
    rows: dict[str, dict[str, Experiment]] = {}
    for claim in chosen:
        check_known("data set", claim.dataset, among=sets)
        data = sets[claim.dataset]
        for label, variant in zip((claim.before, claim.after), claim.variants, strict=True):
            rows.setdefault(label, {})[data.label] = _experiment(variant, data, scale)
    return {label: list(row.values()) for label, row in rows.items()}


def _names_of(claim: Claim) -> set[str]:
    """Returns every name that selects a claim."""
    parts = claim.name.split("/")
    return {"all", *("/".join(parts[: count + 1]) for count in range(len(parts)))}


def _experiment(variant: Variant, data: Dataset, scale: str) -> Experiment:
    """Applies a variant's changes to its preset."""
    experiment = presets.named(variant.method)(data, scale)
    settings = {}
    for name, value in variant.changes.items():
        if value is None:
            experiment = experiment.without(name)
        elif f"{name}_weight" in variant.changes:
            experiment = experiment.with_loss(name, getattr(losses, value.removeprefix("rk.losses.")))
        else:
            settings[name] = value
    return experiment.vary(**settings)


@cache
def _all_claims() -> list[Claim]:
    """Reads claims.toml."""
    found = []
    for prefix, group in tomllib.loads((FOLDER / "claims.toml").read_text(encoding="utf-8")).items():
        dataset, protocol = group["benchmark"]
        for name, labels in group["steps"].items():
            gains = {}
            if "table" in group:
                printed = printed_table(group["table"])
                before, after = (printed.named[label] for label in labels)
                variants = [before.variant, after.variant]
                for metric in printed.metrics:
                    place = (dataset, protocol), metric
                    gains[metric] = round(after.number(place) - before.number(place), 2)
            else:
                variants = [Variant("lpgat", group["changes"].get(label, {})) for label in labels]
            found.append(
                Claim(f"{prefix}/{name}", group["where"], dataset, protocol, labels[0], labels[1], variants, gains)
            )
    return found
