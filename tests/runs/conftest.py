import linecache
import os
import subprocess
import sys
import textwrap
import time

import pytest

from reidkit.workbench.notebook.executing import run_cell


@pytest.fixture
def cell():
    """Runs text as a notebook's cell, in a fresh namespace unless one is given, and returns the namespace."""

    def run(source, namespace=None):
        namespace = {"__name__": "__main__"} if namespace is None else namespace
        run_cell("import torch\nimport reidkit as rk\n" + textwrap.dedent(source), namespace)
        return namespace

    yield run
    for name in [name for name in linecache.cache if name.startswith("<cell")]:
        del linecache.cache[name]


@pytest.fixture
def unscored(monkeypatch):
    """Runs are not scored after training, which saves a third of the time of a test that reads no scores."""
    monkeypatch.setattr("reidkit.workbench.jobs.dispatch.score_when_trained", lambda job: None)


@pytest.fixture
def start_script(tmp_path, outputs):
    """Starts Python on a script, with `lpgat` and `cminfonet` defined at smoke scale."""
    processes = []

    def start(source, **environment):
        script = tmp_path / f"script{len(processes)}.py"
        script.write_text(
            "import os, signal, time, torch\nimport reidkit as rk\ndata = rk.load_data('sysu', scale='smoke')\n"
            "lpgat, cminfonet = rk.presets.lpgat(data, 'smoke'), rk.presets.cminfonet(data, 'smoke')\n"
            + textwrap.dedent(source)
        )
        command = [sys.executable, script]
        processes.append(subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def wait_until():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "the awaited condition never came"
            time.sleep(0.05)
        return result

    return wait
