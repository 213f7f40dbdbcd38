"""Immutable descriptions of what to train."""

from reidkit.experiment.experiment import Experiment, Search, Term
from reidkit.experiment.part import Part
from reidkit.experiment.recipe import Recipe
from reidkit.experiment.rows import Rows, expand, repeat

__all__ = ["Experiment", "Part", "Recipe", "Rows", "Search", "Term", "expand", "repeat"]
