"The Slurm recipe, against stand-ins for `sbatch` and `scancel` that run each job on this machine."

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import pytest
from distributed import Client, Security

from acat_ascm.core.messages import InputError
from acat_ascm.experiments.runner.slurm import slurm_workers

# It keeps the script, and kills the job at the script's own time limit, as Slurm does. A job's id is its process group.
SBATCH = """#!/bin/bash
seconds=$(sed -n 's/^#SBATCH -t //p' "$1" | awk -F: '{print 3600 * $1 + 60 * $2 + $3}')
script=$(mktemp "$(dirname "$0")/job-XXXXXX") && cp "$1" "$script"
timeout --signal KILL "$seconds" bash "$script" > /dev/null 2>&1 &
echo $! >> "$(dirname "$0")/ids"
echo "Submitted batch job $!"
"""
SCANCEL = '#!/bin/bash\nkill -KILL -- "-$1"\n'
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    if not (shutil.which("timeout") and shutil.which("bash") and os.name == "posix"):
        pytest.skip("the stand-in needs bash and timeout")
    for name, script in (("sbatch", SBATCH), ("scancel", SCANCEL)):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    quick = {"distributed.deploy.lost-worker-timeout": "100ms", "distributed.adaptive.interval": "200ms"}
    with dask.config.set(quick):
        yield tmp_path


@pytest.mark.parametrize("ending", ["its time limit", "a sudden kill"])
def test_a_job_that_ends_mid_run_is_replaced_and_the_run_is_finished(ending, slurm):
    def run(folder):  # it outlasts the first job, and ends at once in the next
        first = not list(Path(folder).glob("attempt-*"))
        (Path(folder) / f"attempt-{os.getpgrp()}").touch()
        time.sleep(120 * first)
        return "finished"

    options = {"scheduler_options": LOCAL, "worker_extra_args": ["--host", "127.0.0.1", "--no-dashboard"]}
    if ending == "its time limit":  # the last value counts, and its clock starts with the worker, however busy we are
        options["worker_extra_args"] += ["--lifetime", "2s", "--lifetime-stagger", "0s"]
    with slurm_workers(1, 100 / 3600, queue="gpu", **options) as address, Client(address) as client:
        future, deadline = client.submit(run, str(slurm)), time.monotonic() + 60
        while ending == "a sudden kill" and not list(slurm.glob("attempt-*")) and time.monotonic() < deadline:
            time.sleep(0.1)
        if ending == "a sudden kill":
            os.killpg(int((slurm / "ids").read_text()), signal.SIGKILL)
        assert future.result(timeout=60) == "finished"
    jobs = (slurm / "ids").read_text().split()
    attempts = {path.name.removeprefix("attempt-") for path in slurm.glob("attempt-*")}
    assert len(attempts) >= 2 and attempts <= set(jobs)
    script = next(slurm.glob("job-*")).read_text()
    assert all(part in script for part in ("--gres=gpu:1", "-p gpu", "--nthreads 1", "-t 0:01:40", "--lifetime 94.0s"))


def test_the_scheduler_admits_only_those_with_its_key(slurm):
    connect = "import sys, distributed; distributed.Client(sys.argv[1], timeout=20).close()"
    with slurm_workers(1, 1, scheduler_options=LOCAL) as address:
        [folder] = slurm.glob(".dask-key-*")
        assert address.startswith("tls://127.0.0.1:") and folder.stat().st_mode & 0o077 == 0
        subprocess.run([sys.executable, "-c", connect, address], check=True)
        with pytest.raises((OSError, RuntimeError)):
            Client(address, security=Security.temporary(), timeout=1)
    assert not folder.exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(InputError, match=r"\.\[slurm\]"), slurm_workers(1, 1):
        pytest.fail("a cluster was started")
