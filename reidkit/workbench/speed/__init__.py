"""Ways to take the same training step in less time."""
