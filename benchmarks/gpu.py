"""`python -m benchmarks.gpu` makes every GPU measurement within half an hour, and writes outputs/gpu-report.txt."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from reidkit.errors import ReidkitError
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.files import write_text
from reidkit.workbench.hardware.cards import require_gpu

STAGES = {  # Python's arguments, and the seconds allowed. A stage also gets what the earlier ones left over.
    "-m pytest -q tests/gpu/test_cuda.py::test_on_a_real_gpu[training]": 420,
    "-m benchmarks --parts training --methods agw lpgat cminfonet agw+item --steps 10": 600,
    "-m benchmarks.learning": 480,
    "-m reidkit doctor": 250,
}


def run_stage(arguments: list[str], seconds: float, environment: dict[str, str]) -> tuple[str, str]:
    """How it ended, and what it printed until then."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as printed:
        stage = psutil.Popen([sys.executable, *arguments], stdout=printed, stderr=subprocess.STDOUT, env=environment)
        try:
            ending = "failed" if stage.wait(max(seconds, 0)) else "passed"
        except psutil.TimeoutExpired:
            ending = "ran out of time"
            for process in (*stage.children(recursive=True), stage):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        printed.seek(0)
        return ending, printed.read()


def run_stages(stages: dict[str, float]) -> bool:
    report, deadline, sections, endings = outputs_folder() / "gpu-report.txt", time.monotonic(), [], set()
    with tempfile.TemporaryDirectory() as outputs:  # so that no stored run stands in for a measurement
        environment = os.environ | {"REIDKIT_OUTPUTS": outputs, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
        for command, seconds in stages.items():
            started, deadline = time.monotonic(), deadline + seconds
            ending, printed = run_stage(command.split(), deadline - started, environment)
            sections.append(f"== python {command}: {ending}, in {time.monotonic() - started:.0f} s\n{printed}")
            endings.add(ending)
            print(sections[-1], flush=True)
            write_text(report, "\n".join(sections))
    print(f"Report: {report}")
    return endings == {"passed"}


if __name__ == "__main__":
    try:
        require_gpu()
    except ReidkitError as error:
        sys.exit(str(error))
    sys.exit(not run_stages(STAGES))
