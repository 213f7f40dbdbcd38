"""Models in and out: the authors' checkpoints, and exported files with their model cards."""
