"""Running many notebooks: choosing them, planning and training their runs, executing them and indexing the results."""
