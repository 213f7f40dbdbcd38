"""A run's life: its key, plan, training, checkpoints, folder and scores. docs/runs.md is the manual."""

from reidkit.runs.folder import RunFolder
from reidkit.runs.run import Run
from reidkit.runs.store import finished_runs, open_run, runs_folder

__all__ = ["Run", "RunFolder", "finished_runs", "open_run", "runs_folder"]
