"""Immutable descriptions of what to train."""

from reidkit.experiment.experiment import Experiment, Insertion, Search, Term
from reidkit.experiment.part import NETWORK, Part
from reidkit.experiment.recipe import Recipe, Testing
from reidkit.experiment.rows import Rows, expand, repeat

__all__ = [
    "NETWORK",
    "Experiment",
    "Insertion",
    "Part",
    "Recipe",
    "Rows",
    "Search",
    "Term",
    "Testing",
    "expand",
    "repeat",
]
