"""The papers' comparative claims as data, and the experiments that test them."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from reidkit import losses, presets
from reidkit.errors import unknown
from reidkit.experiment import Experiment
from reidkit.workbench.data import Dataset
from reidkit.workbench.report.printed import FOLDER, Column, Variant, number, printed_table
from reidkit.workbench.report.sweeps import setting_label


@dataclass(frozen=True)
class Claim:
    """That the row `after` scores higher than the row `before`."""

    name: str  # such as "lpgat/table3/c3l"
    where: str  # such as "LPGAT, Table 3"
    column: Column
    before: str
    after: str
    variants: tuple[Variant, Variant]
    printed_gains: dict[str, float]  # by metric; none where the paper has only a curve

    @property
    def dataset(self) -> str:
        return self.column.dataset


def claims(only: str | Sequence[str] = "all") -> list[Claim]:
    """The claims of a paper ("lpgat"), of a table or figure ("lpgat/table3"), or by their own names."""
    groups: dict[str, list[Claim]] = {}
    for claim in _all_claims():
        parts = claim.name.split("/")
        for group in ("all", *("/".join(parts[:n]) for n in range(1, len(parts) + 1))):
            groups.setdefault(group, []).append(claim)
    names = [only] if isinstance(only, str) else only or ["all"]
    for name in set(names) - groups.keys():
        raise unknown("claim", name, groups)
    return [claim for claim in groups["all"] if any(claim in groups[name] for name in names)]


def claim_rows(chosen: Sequence[Claim], sets: dict[str, Dataset], scale: str) -> dict[str, list[Experiment]]:
    """The rows that test these claims, as the tables' notebooks label them. `sets` has the data for each `.dataset`."""
    rows: dict[str, dict[str, Experiment]] = {}
    for claim in chosen:
        if claim.dataset not in sets:
            raise unknown("data set", claim.dataset, sets)
        data = sets[claim.dataset]
        for label, variant in zip((claim.before, claim.after), claim.variants, strict=True):
            rows.setdefault(label, {})[data.label] = experiment_of(variant, data, scale)
    return {label: list(row.values()) for label, row in rows.items()}


def experiment_of(variant: Variant, data: Dataset, scale: str) -> Experiment:
    experiment, settings = getattr(presets, variant.method)(data, scale), {}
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
    declared = tomllib.loads((FOLDER / "claims.toml").read_text(encoding="utf-8"))
    found = [claim for item, steps in declared["steps"].items() for claim in _steps(item, steps)]
    found += [claim for item, peaks in declared["peaks"].items() for claim in _peaks(item, peaks)]
    return sorted(found, key=lambda claim: not claim.name.startswith("lpgat"))


def _steps(item: str, steps: dict[str, list[str]]) -> Iterator[Claim]:
    """Each step once for each data set of its table, on that set's first protocol."""
    printed = printed_table(item)
    for dataset in (datasets := dict.fromkeys(column.dataset for column in printed.columns)):
        column = next(column for column in printed.columns if column.dataset == dataset)
        for name, (before, after) in steps.items():
            start, end = str(printed.counterpart(before)), str(printed.counterpart(after))
            gains = {
                metric: round(
                    number(printed.cell(end, column, metric)) - number(printed.cell(start, column, metric)), 2
                )
                for metric in printed.metrics
            }
            path = f"{item}/{dataset}/{name}" if len(datasets) > 1 else f"{item}/{name}"
            variants = printed.variants[start], printed.variants[end]
            yield Claim(path, printed.title.partition(":")[0], column, before, after, variants, gains)


def _peaks(item: str, peaks: dict[str, dict]) -> Iterator[Claim]:
    method, figure = item.split("/fig")
    for setting, peak in peaks.items():
        for rival in peak["rivals"]:
            labels = setting_label(setting, rival), setting_label(setting, peak["chosen"])
            variants = Variant(method, {setting: rival}), Variant(method)
            column = Column([], "sysu", "all-single")
            yield Claim(f"{item}/{setting}-{rival}", f"LPGAT, Figure {figure}", column, *labels, variants, {})
