"The runner, with real Dask workers and real kernels."

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from distributed import LocalCluster

from acat_ascm.cli import main
from acat_ascm.experiments.papers import reproduce
from acat_ascm.experiments.papers.reproduce import run_grid
from acat_ascm.experiments.papers.scales import REPORTS
from acat_ascm.experiments.runner.workers import cluster, execute

# A run that starts in a moment. It notes its worker, and the first attempt at number 0 waits to be killed.
RUN = """
import json, os, pathlib, time
attempts = list(pathlib.Path(notes).glob(f"{number}-*"))
(pathlib.Path(notes) / f"{number}-{len(attempts)}-{os.getppid()}").touch()
time.sleep(120 if number == 0 and not attempts else 0)
pathlib.Path(out).mkdir()
(pathlib.Path(out) / f"{number}.json").write_text(json.dumps(number**2))
"""


def as_notebook(code):
    cells = [nbformat.v4.new_code_cell("", metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(code)]
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})).encode()


def test_a_worker_killed_mid_run_leaves_every_record_once(tmp_path):
    for folder in (notes := tmp_path / "notes", records := tmp_path / "records"):
        folder.mkdir()
    jobs = {str(number): (as_notebook(RUN), {"number": number, "notes": str(notes)}) for number in range(4)}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as local, cluster(local.scheduler_address, 0) as client, ThreadPoolExecutor() as side:
        workers, running = client.run(os.getpid).values(), side.submit(run_grid, client, jobs, records)
        deadline = time.monotonic() + 100
        while not (started := list(notes.glob("0-*"))) and time.monotonic() < deadline:
            time.sleep(0.1)
        victim = int(started[0].name.split("-")[2])
        assert victim in workers and len(workers) == 2
        os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))  # on Windows that one kills
        assert running.result(timeout=100) == 0
    assert len(list(notes.glob("0-*"))) == 2
    assert sorted(file.name for file in records.iterdir()) == [
        f"{n}.{kind}" for n in range(4) for kind in ("ipynb", "json")
    ]
    assert [json.loads((records / f"{number}.json").read_text()) for number in range(4)] == [0, 1, 4, 9]


def test_a_kernel_that_dies_is_a_failure_and_no_more():
    assert "died" in execute(as_notebook("import os; os._exit(1)"), {}).error.lower()


@pytest.mark.slow
def test_a_failed_run_is_reported_and_the_same_command_then_does_only_that(tmp_path, capsys, monkeypatch):
    command, job = ["reproduce", "ascm-table-4", "--scale", "smoke", "--out", str(tmp_path)], reproduce._job
    records, table = tmp_path / "smoke/records", tmp_path / "smoke/reports/ascm_table_4.md"

    def broken(run, *rest):
        return (as_notebook("1 / 0"), {}) if run.parameters["method"] == "synonyms" else job(run, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(reproduce, "_job", broken)
        assert main(command) == 1
    [failed], [first] = records.glob("*-failed.ipynb"), records.glob("*.json")
    assert f"ZeroDivisionError: division by zero (see {failed})" in capsys.readouterr().err
    assert table.read_text(encoding="utf-8").count("not run") == 4 and first.with_suffix(".ipynb").is_file()

    assert main([*command, "--dry-run"]) == 0
    assert capsys.readouterr().out == "to do  ag_news-synonyms-0-seed0\ndone   ag_news-ascm+pet-10-seed0\n"
    written = first.stat().st_mtime_ns
    assert main(command) == 0
    assert first.stat().st_mtime_ns == written and len(list(records.glob("*.json"))) == 2 and not failed.exists()
    assert "not run" not in table.read_text(encoding="utf-8") and str(table) in capsys.readouterr().out


def test_a_local_worker_may_use_every_core(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with cluster(None, 0) as client:
        assert list(client.run(os.getenv, "OMP_NUM_THREADS").values()) == [None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table-1"], "no report 'table-1'"),
        (["--data-dir", "nowhere"], "no folder nowhere"),
        (["ascm-table-9", "--tasks", "CB"], "has the task 'CB': they have 'mnli'"),
        (["--seeds", "3"], "has the seed 3"),
        (["--dry-run", "--preflight"], "choose one"),
        (["--scheduler", "nonsense://"], "No Dask scheduler"),
    ],
)
def test_a_mistake_is_one_sentence(arguments, message, tmp_path, capsys):
    assert main(["reproduce", "--scale", "smoke", "--out", str(tmp_path), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr("acat_ascm.cli.find_spec", lambda name: name != "distributed")
    assert main(["reproduce", "--scale", "smoke"]) == 2 and '".[experiments]"' in capsys.readouterr().err


@pytest.mark.slow
def test_the_whole_smoke_scale(tmp_path):
    assert main(["reproduce", "--scale", "smoke", "--out", str(tmp_path)]) == 0
    assert {file.stem for file in (tmp_path / "smoke/reports").iterdir()} == set(REPORTS)
