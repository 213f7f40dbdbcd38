"""Stored runs: their folders, their networks and their scores. docs/runs.md is the manual."""

from reidkit.workbench.runs.folder import RunFolder
from reidkit.workbench.runs.rebuilding import load_network
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import open_run, runs_folder, stored_rows, stored_runs

__all__ = ["Run", "RunFolder", "load_network", "open_run", "runs_folder", "stored_rows", "stored_runs"]
