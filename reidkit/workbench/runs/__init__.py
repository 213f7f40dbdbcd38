"""Stored runs: their folders, their networks and their scores. docs/runs.md is the manual."""

from .folder import RunFolder
from .rebuilding import load_network
from .run import Run
from .store import open_run, runs_folder, stored_rows, stored_runs

__all__ = ["Run", "RunFolder", "load_network", "open_run", "runs_folder", "stored_rows", "stored_runs"]
