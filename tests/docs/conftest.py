from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def tool(monkeypatch):
    """Imports a script from the repository's `tools` folder."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: import_module(f"tools.{name}")
