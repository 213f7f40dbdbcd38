"""Searching a folder of your own crops with a trained run. docs/search.md is the manual."""
