"""Everything that runs, stores and reports experiments. The core, outside this folder, never imports it."""
