"""Runs on_cuda.py in a process of its own: on a GPU, and on a pretend one, which changes its process for good."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
UNFIT = 77
# Exits with UNFIT unless CUDA's branches can run, and only then starts the tests.
START = f"""
import os, sys, torch, pytest
try:
    if pretend := os.environ["REIDKIT_TEST_CUDA"]:
        sys.path.append(os.path.dirname(pretend))
        import pretend_cuda
        with pretend_cuda.pretend_cuda():
            torch.nn.Linear(2, 2).cuda()(torch.ones(2, 2, device="cuda")).sum().backward()
    elif not torch.cuda.is_available():
        raise RuntimeError("there is no CUDA GPU")
except Exception as error:
    print(repr(error), flush=True)
    os._exit({UNFIT})
print("It fits.", flush=True)
status = pytest.main(sys.argv[1:])
sys.stdout.flush()
os._exit(status)  # the pretend GPU does not survive Python's own exit
"""


def run_on(pretend, selection, **environment):
    tests = [Path(__file__).with_name("on_cuda.py"), "-q", "--tb=short", "-p", "no:cacheprovider", "-k", selection]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-c", START, *tests],
        env=inherited | environment | {"REIDKIT_TEST_CUDA": pretend},
        capture_output=True,
        text=True,
    )
    if "It fits." not in done.stdout and (done.returncode == UNFIT or (pretend and done.returncode < 0)):
        pytest.skip(f"the pretend GPU does not fit this torch: {done.stdout}" if pretend else done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("selection", ["not lesson", "lesson"])
def test_on_a_pretend_gpu(selection):
    if not Path(pretend := os.environ.get("REIDKIT_PRETEND_CUDA", "")).is_file():
        pytest.skip("REIDKIT_PRETEND_CUDA does not name pretend_cuda.py")
    run_on(pretend, selection)


@pytest.mark.parametrize("selection", ["not lesson", "lesson"], ids=["training", "lessons"])
def test_on_a_real_gpu(selection):
    run_on("", selection, CUDA_VISIBLE_DEVICES=os.environ["REIDKIT_TEST_VISIBLE_DEVICES"])
