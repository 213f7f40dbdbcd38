"""Planning rows, and training their missing runs: here, on many GPUs or through Slurm."""

from reidkit.running.dispatch import train
from reidkit.running.planning import plan

__all__ = ["plan", "train"]
