"""Immutable descriptions of what to train."""

from reidkit.experiment.experiment import Experiment, Search
from reidkit.experiment.part import NETWORK, Insertion, Part, Term
from reidkit.experiment.recipe import Recipe, Testing
from reidkit.experiment.rows import Rows, repeat
