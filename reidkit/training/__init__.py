"""The training loop, and what turns one job into a finished run."""
