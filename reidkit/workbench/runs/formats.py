"""The record in `run.json`: what every one holds, and how those of earlier formats are brought up to date."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from reidkit import losses, models, presets
from reidkit.experiment import Experiment
from reidkit.experiment.part import Part, Role
from reidkit.experiment.variant import GENERAL, Description, Owner, changes_from, setting_names
from reidkit.workbench.data import outline
from reidkit.workbench.files import digest_of

FORMAT = 2
KEY_LENGTH = 16
Record = dict[str, Any]  # the contents of a JSON file


def values_of(description: Description) -> dict[str, Any]:
    """Returns each setting's value by the name that `vary` takes. The recipe's are always under their own names too."""
    options = {owner: owned["options"] for owner, owned in description.items()}
    named = {name: options[owner][option] for name, (owner, option) in setting_names(options).items()}
    return options[GENERAL] | named


def family_of(settings: Record, code: Mapping[str, str]) -> str:
    """Names the runs whose settings and code differ only in seed, training images and precision, their parents' too."""

    def shared(settings: Record) -> Record:
        """Blanks what may differ within a family."""
        recipe = {name: value for name, value in settings["recipe"].items() if name not in ("seed", "precision")}
        blanked = settings | {"recipe": recipe, "images": None}
        if "parent" in settings:
            blanked["parent"] = settings["parent"] | {"key": None, "checksum": None}
        if settings["search"]:
            blanked["search"] = shared(settings["search"])
        return blanked

    return digest_of([shared(settings), code])[:KEY_LENGTH]


def repeats_of(family: str, generation: int, search_generation: int) -> str:
    """Names the runs of a family that also behaved alike. Only their scores are pooled."""
    return digest_of([family, generation, search_generation])[:KEY_LENGTH]


@cache
def preset(method: str, scale: str) -> Experiment:
    """Builds a preset without its data."""
    return getattr(presets, method)(outline("sysu"), scale)


def from_format_1(record: Record, sources: Mapping[str, str]) -> Record:
    """Updates a record of format 1, which had no behaviour checks or checksums, and gave changes only in words."""
    settings = record["settings"]
    usual = preset(record["method"], record["scale"]).description

    def owner(name: str, stored: Record, package: Any) -> Owner:
        """Describes the network or a loss. It is the user's own if `sources` has it outside the package."""
        own = any(not s.startswith("reidkit.") and stored["name"] in s.split(".")[1:] for s in sources)
        packaged = stored["name"] in package.__all__ and not own
        maker = Part(getattr(package, stored["name"]), Role()).public_name if packaged else stored["name"]
        defaults = usual[name]["defaults"] if name in usual and usual[name]["maker"] == maker else {}
        return Owner(maker=maker, options=defaults | stored["options"], defaults=defaults)

    general = {n: v for n, v in usual[GENERAL]["options"].items() if not n.endswith("_weight")} | settings["recipe"]
    general |= {f"{name}_weight": loss["weight"] for name, loss in settings["losses"].items()}
    if "weights=" not in record["switches"]:  # the settings hold the file's digest
        general["weights"] = usual[GENERAL]["options"]["weights"]
    search = settings["search"]
    if search:
        general |= {"search_epochs": search["recipe"]["epochs"], "gate_rate": search["gate_rate"]}
    description = {
        GENERAL: Owner(maker=None, options=general, defaults={}),
        "network": owner("network", settings["network"], models),
        **{name: owner(name, loss, losses) for name, loss in settings["losses"].items()},
    }
    family = family_of(settings, record["code"])
    return record | {
        "family": family,
        "generation": 0,
        "experiment": repeats_of(family, 0, 0),
        "values": values_of(description),
        "changes": changes_from(usual, description) if record["kind"] == "run" else {},
        "testing": {},
        "held": {},
        "witness": None,
        "embedding_witness": None,
        "checksums": {},
        "ancestors": [],
        "imported": False,
    }
