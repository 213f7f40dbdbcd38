"""Run folders: writing, opening, listing, comparing and removing them. docs/runs.md gives the format."""

from reidkit.store.catalogue import diff_runs, finished_runs, list_runs, open_run, remove_run, runs_folder
from reidkit.store.folder import RunFolder
from reidkit.store.run import Run

__all__ = ["Run", "RunFolder", "diff_runs", "finished_runs", "list_runs", "open_run", "remove_run", "runs_folder"]
