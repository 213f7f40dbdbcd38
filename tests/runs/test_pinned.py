"""Neither a preset's key nor its results can move unnoticed. After a change that is meant, run `make pin`."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reidkit as rk
from reidkit.workbench.fingerprint import libraries
from reidkit.workbench.fingerprint.values import Walk

TOOL = Path(__file__).with_name("pin.py")
pin = runpy.run_path(str(TOOL))
PINNED = json.loads(pin["PINNED"].read_text())
STAGES = {name: PINNED.pop(name) for name in ("features", "scores", "fine-tuning")}


@pytest.fixture(scope="module")
def experiments():
    return pin["experiments"]()


@pytest.mark.parametrize("name", sorted({*PINNED, *rk.presets.__all__}))
def test_keys_and_results_are_the_pinned_ones(name, experiments):
    assert pin["agree"](pin["results_of"](experiments[name]), PINNED[name]["results"]), "the numbers have changed"
    assert pin["key_of"](experiments[name]) == PINNED[name]["key"], "the code has changed: run `make pin`"
    assert pin["differences"](PINNED[name]["witness"], pin["witness_of"](experiments[name])) == [], (
        "runs would go stale"
    )


def test_features_scores_and_fine_tuning_are_the_pinned_ones(experiments):
    for name, results in pin["stage_results"](experiments).items():
        assert pin["agree"](results, STAGES[name]["results"]), f"the numbers of {name} have changed"
        digest = pin["revisions"].counts_as(pin["digests"](experiments)[name]())
        assert digest.startswith(STAGES[name]["key"]), "the code has changed: run `make pin`"


def test_no_key_of_a_preset_follows_the_version_of_a_library(experiments, monkeypatch, request):
    monkeypatch.setattr(libraries, "version", lambda _: "99")
    libraries.with_version.cache_clear()
    request.addfinalizer(libraries.with_version.cache_clear)
    assert {name: pin["key_of"](experiments[name]) for name in PINNED} == {n: p["key"] for n, p in PINNED.items()}


def test_no_path_of_this_machine_is_in_the_code_of_keys_and_scores(experiments, monkeypatch):
    reached, describe = [], Walk.describe
    monkeypatch.setattr(Walk, "describe", lambda *arguments: reached.append(arguments[1]) or describe(*arguments))
    assert all(digest() for digest in pin["digests"](experiments).values()) and len(reached) > 1000
    places = (sys.prefix, sys.base_prefix, str(Path.home()), str(TOOL.parents[2]))
    assert not [v for v in reached if isinstance(v, str | Path) and str(v).startswith(places)]


def test_no_object_of_the_standard_library_is_in_the_code_of_keys_and_scores(experiments, monkeypatch):
    """Its private attributes, such as a TypeVar's, differ between versions of Python, and so would the keys."""
    reached, instance = set(), Walk.instance
    monkeypatch.setattr(Walk, "instance", lambda *given: reached.add(type(given[1])) or instance(*given))
    assert all(digest() for name, digest in pin["digests"](experiments).items() if name != "Experiment") and reached
    standard = {kind.__name__ for kind in reached if kind.__module__.partition(".")[0] in sys.stdlib_module_names}
    assert standard <= {"itemgetter", "lock"}  # these were compared on Python 3.11 to 3.14


def test_the_pinned_results_would_show_a_small_change(experiments):
    for change in ({"rate": 0.011}, {"tau": 0.22}, {"padding": 2}):
        assert not pin["agree"](pin["results_of"](experiments["lpgat"].vary(**change)), PINNED["lpgat"]["results"])


def test_the_table_of_revisions_names_todays_code(experiments):
    table = json.loads(pin["revisions"].TABLE.read_text())
    with pin["fixed_versions"]():
        counted = {name: digest() for name, digest in pin["digests"](experiments).items()}
    assert counted == {name: entry["now"] for name, entry in table.items()}, "run `make pin`"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "stays"),
    [
        (
            {
                "experiment/recipe.py": ("    clip_norm:", "    unused: float = 0.5\n    clip_norm:"),
                "features.py": ("    slots:", "    unused: float = 0.5\n    slots:"),
            },
            True,
        ),
        ({"training/loop.py": ("in self.batches(epoch)", "in self.batches(0)")}, False),
    ],
)
def test_an_unused_field_moves_no_key_and_an_edit_to_the_epoch_loop_does(edits, stays, tmp_path):
    package = shutil.copytree(Path(rk.__file__).parent, tmp_path / "reidkit")
    for name, (old, new) in edits.items():
        text = (package / name).read_text(encoding="utf-8")
        assert old in text
        (package / name).write_text(text.replace(old, new), encoding="utf-8")
    code = f"import runpy; pin = runpy.run_path({str(TOOL)!r}); print(pin['key_of'](pin['experiments']()['cminfonet']))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    key = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).strip()
    assert len(key) == 16 and (key == PINNED["cminfonet"]["key"]) == stays
