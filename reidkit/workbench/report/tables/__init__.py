"""From scores to tables: pooling repeats, laying them out, and writing them in each format."""
