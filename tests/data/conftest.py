import shutil

import pytest

from reidkit.workbench.data import digest
from reidkit.workbench.scoring import trials_of
from reidkit.workbench.synthetic import generated_root


@pytest.fixture
def tree(tmp_path):
    """Makes a private copy of a small generated set, to damage or rearrange."""
    return lambda name, where="copy": shutil.copytree(generated_root(name, "smoke"), tmp_path / where)


@pytest.fixture
def essence():
    """Everything about a set that could change a score, gallery draws included."""

    def describe(data):
        splits = map(data.with_split, data.splits)
        trials = [trials_of(data, name) for name in data.protocols]
        return (
            [(digest(s.train), digest(s.test), s.test.camera.tolist()) for s in splits],
            [(t.queries.tolist(), [gallery.tolist() for gallery in t.galleries]) for t in trials],
        )

    return describe


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes the test's reidkit.toml."""
    monkeypatch.setenv("REIDKIT_CONFIG", str(tmp_path / "reidkit.toml"))
    return lambda text: (tmp_path / "reidkit.toml").write_text(text, encoding="utf-8")
