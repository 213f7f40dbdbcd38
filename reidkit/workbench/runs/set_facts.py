"""What kind of data a label stands for. Stored runs and scores name their data sets by label."""

from functools import cache
from typing import NamedTuple

from reidkit.workbench.data.facts import SETS

_GENERATED = {f"generated-{name}": name for name in SETS}


class SetFacts(NamedTuple):
    """The facts about a data set that decide what a score on it is worth."""

    name: str  # the benchmark that it is or substitutes for, or the label of an own set
    generated: bool  # a program drew its people
    held_out: bool  # its test identities were taken from the training set
    simulated_infrared: bool  # its infrared images were made from colour photographs


@cache
def set_facts(label: str) -> SetFacts:
    """Return the facts of the data set with this label, such as "generated-sysu-held-out".

    Nothing else in the package reads a label. An own set is never generated, whatever its file is called.
    """
    whole = label.removesuffix("-held-out")
    return SetFacts(_GENERATED.get(whole, whole), whole in _GENERATED, whole != label, whole == "ward-ir")
