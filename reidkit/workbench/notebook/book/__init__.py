"""`outputs/index.html` and the executed notebooks as pages. They need no network and no script."""
