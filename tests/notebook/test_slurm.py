import os
import shutil
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest

import reidkit as rk
from reidkit.workbench.jobs import slurm
from reidkit.workbench.jobs.matching import jobs_of

PARTITION = "reidkit-test"
RUNS = """
import time

def slow(features):
    time.sleep(0.1)
    return features.embedding.mean()

rows = {"mine": rk.presets.cminfonet(nb.load("sysu"), scale).with_loss("slow", slow).vary(epochs=40)}
"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@pytest.mark.slow
def test_a_table_is_made_through_slurm_with_one_job_requeued(write_notebook, reidkit, outputs):
    if not shutil.which("sinfo") or PARTITION not in output_of("sinfo", "--format=%R"):
        pytest.skip(f"there is no Slurm with a partition {PARTITION}; .ci/with-slurm starts one")
    write_notebook("table", "nb.save_table(rk.compare(nb.evaluate(rk.train(rows), 'all-single')))", runs=RUNS)
    Path("reidkit.toml").write_text(
        f"[slurm]\npartition = '{PARTITION}'\ngpus = 0\ncpus = 1\nmemory_gb = 2\npoll_seconds = 1"
    )
    for _ in range(2):
        status, printed = reidkit("reproduce", "mine", "--slurm", "--no-wait")
        assert status == 0 and "No table is made yet" in printed
    numbers = slurm.queued()
    assert len(output_of("squeue", "--noheader", "--states=all").splitlines()) == 2  # the search and the run, once each

    deadline = time.monotonic() + 300
    while not (checkpoints := list(outputs.glob("runs/*/resume.pt"))):
        assert time.monotonic() < deadline and slurm.queued(), [
            log.read_text() for log in outputs.glob("slurm/*/*.err")
        ]
        time.sleep(0.1)
    key = checkpoints[0].parent.name
    number = next(number for name, number in numbers.items() if key in name)
    subprocess.run(["scancel", "--signal=USR2", number], check=True)  # the signal that announces pre-emption
    while "Restarts=1" not in (job := output_of("scontrol", "show", "job", number)) or "PENDING" not in job:
        assert time.monotonic() < deadline and number in slurm.queued().values(), job
        time.sleep(0.2)

    status, printed = reidkit("reproduce", "mine", "--slurm")
    assert status == 0, printed
    assert len(output_of("squeue", "--noheader", "--states=all").splitlines()) == 2
    assert len(rk.open_run(key).record["resumed_at"]) == 1
    assert key in pd.read_csv(outputs / "tables/smoke/generated-sysu/mine/table.csv").to_string()


def test_without_slurm_nothing_runs(lpgat, outputs, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(rk.ReidkitError, match="no `sbatch`"):
        rk.train(lpgat, slurm=True)
    assert rk.list_runs().empty


def test_the_time_limit_comes_from_the_plan(lpgat, outputs):
    long = lpgat.vary(epochs=100_000)
    job, minutes = jobs_of(long)["lpgat"][0], rk.plan(long).minutes[0]
    assert slurm.time_limit(job, slurm.Cluster(max_minutes=10**7)) == pytest.approx(15 + 2 * minutes, abs=1.1)
    assert slurm.time_limit(job, slurm.Cluster(max_minutes=20)) == 20


def test_a_mistyped_cluster_setting_is_refused(write_notebook, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    Path("reidkit.toml").write_text("[slurm]\npartiton = 'gpu'")
    with pytest.raises(rk.ReidkitError, match="Did you mean 'partition'"):
        slurm.configured_cluster()


def test_a_job_gets_other_options_and_none_of_an_enclosing_jobs_variables(
    agw, tmp_path, without_estimates, monkeypatch
):
    pytest.importorskip("submitit")
    sbatch = f'env > {tmp_path}/variables; cp "$1" {tmp_path}/script; echo "Submitted batch job 7"'
    for name, body in {"sbatch": sbatch, "squeue": "", "srun": "", "sacct": ""}.items():  # these run no job
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    config = tmp_path / "reidkit.toml"
    config.write_text("[slurm.options]\nmail-type = 'END'\nexclusive = true\ngres = 'gpu:a100:1'")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("REIDKIT_CONFIG", str(config))
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(tmp_path / "outputs"))
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "4096")
    monkeypatch.setenv("SLURM_CONF", "the cluster's")
    with pytest.raises(rk.ReidkitError, match="Its job ended early"):
        rk.train(agw, slurm=True)
    variables = (tmp_path / "variables").read_text()
    assert "SLURM_CONF=" in variables and "SLURM_MEM_PER_CPU" not in variables and "SLURM_MEM_PER_CPU" in os.environ
    lines = (tmp_path / "script").read_text().splitlines()
    assert {"#SBATCH --mail-type=END", "#SBATCH --exclusive", "#SBATCH --gres=gpu:a100:1"} <= set(lines)
    config.write_text("[slurm.options]\njob-name = 'mine'")
    with pytest.raises(rk.ReidkitError, match="cannot set 'job-name'"):
        rk.train(agw, slurm=True)
