import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
def test_a_mode_that_is_unavailable_leaves_the_other_rows():
    done = python(
        "-m",
        *["benchmarks", "--parts", "training", "--methods", "agw", "--scale", "smoke", "--accelerate", "graph", "none"],
    )
    rows = {line.split()[1]: line for line in done.stdout.splitlines() if line.split()[:1] == ["agw"]}
    assert done.returncode == 0 and list(rows) == ["baseline", "graph", "none"], done.stderr
    assert "no CUDA device" in rows["graph"] and [rows[side].count(" to ") for side in rows] == [1, 0, 2]
    assert "operations" in done.stdout


@pytest.mark.slow
def test_the_gpu_report_goes_on_past_a_stage_that_fails_or_overruns(outputs):
    stages = {"-c __import__('time').sleep(600)": 0, "-c 1/0": 60, "-c print('measured')": 60}
    done = python("-c", f"from benchmarks import gpu; print(gpu.run_stages({stages}), sum(gpu.STAGES.values()) < 1800)")
    report = Path(os.environ["REIDKIT_OUTPUTS"], "gpu-report.txt").read_text()
    assert [line.split(": ")[1].split(",")[0] for line in report.splitlines() if line.startswith("==")] == [
        "ran out of time",
        "failed",
        "passed",
    ]
    assert report.endswith("measured\n") and done.stdout.endswith("False True\n")
