"A record is found by all that decides its result, and by nothing else."

import json
import shutil
import subprocess
from dataclasses import asdict, replace
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from acat_ascm.core.messages import override
from acat_ascm.data.tasks import SUPERGLUE, TASKS
from acat_ascm.experiments.papers import ascm
from acat_ascm.experiments.papers.protocol import Request
from acat_ascm.experiments.papers.results import Results, differences
from acat_ascm.experiments.papers.scales import SCALES, Cell, record_key
from acat_ascm.experiments.papers.superglue import describe_superglue
from acat_ascm.experiments.runner.records import read_record, read_records, recorded, run_key

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored/records"
REQUEST = Request("ag_news", "ascm+sl", 10, 0, "any")


def filled():
    "How many of the stored records fill a cell of the cpu scale."
    return len(Results("cpu", STORED).used("claims"))


def test_records_of_format_1_fill_their_cells_until_a_preset_or_a_pattern_changes(monkeypatch):
    assert filled() == 3
    [trial] = read_records(STORED / "trials")
    assert trial["run"]["method"] == "fast" and trial["results"]["metrics"]["accuracy"] > 0.5
    monkeypatch.setitem(ascm.PRESETS, "ascm+sl", override(ascm.PRESETS["ascm+sl"], {"growth": 4}))
    assert filled() == 2
    monkeypatch.setitem(TASKS, "ag_news", replace(TASKS["ag_news"], patterns=TASKS["ag_news"].patterns[::-1]))
    assert filled() == 1
    monkeypatch.setitem(SUPERGLUE, "CB", replace(SUPERGLUE["CB"], verbalizer=("True", "False", "Neither")))
    assert filled() == 0


def test_a_stair_ranked_by_agreement_fills_its_cell_and_the_note_says_so():
    results, cell = Results("cpu", STORED), Cell("ascm+sl", task="ag_news", labels=10)
    assert results.scores(cell, "accuracy").tolist() == [86]
    assert "by agreement, not information: 1" in differences(results, "ascm_table_6")
    assert record_key(results.records(cell)[0]) != SCALES["cpu"].runs(cell)[0].key()  # so it is still to do


def test_a_run_with_a_record_of_format_1_is_not_repeated(tmp_path, monkeypatch):
    monkeypatch.delitem(ascm.REVISIONS, "ascm+sl")  # as if its ranker had not changed
    path = Path(shutil.copy(next(STORED.glob("ag_news-ascm*")), tmp_path))
    run = (old := read_record(path))["run"]
    today = ascm.describe_ascm(Request(**{name: run[name] for name in asdict(REQUEST) if name in run})) | {
        "data": run["data"]
    }
    assert recorded(tmp_path, "ag_news-ascm+sl-10-seed0", today, "a test", lambda: 1 / 0) == old
    assert json.loads(path.read_bytes())["format"] == 1


@pytest.mark.parametrize(
    ("changes", "same"), [({"micro_batch": 2}, True), ({"steps": 300, "mlm_weight": 1}, True), ({"steps": 9}, False)]
)
def test_the_key_follows_the_result(changes, same):
    usual, changed = (run_key(ascm.describe_ascm(replace(REQUEST, changes=given))) for given in ({}, changes))
    assert (usual == changed) == same


def test_follow_changes_the_key_only_of_the_methods_that_it_changes():
    for method, same in (("ascm+sl", False), ("synonyms", False), ("pet", True)):
        keys = {
            run_key(ascm.describe_ascm(replace(REQUEST, method=method, follow=reading)))
            for reading in ("release", "paper")
        }
        assert (len(keys) == 1) == same
    cells = [Cell("ascm+sl", task="ag_news", labels=10), Cell("uda", task="ag_news", labels=10)]
    assert [len(Results("cpu", STORED, "paper").records(cell)) for cell in cells] == [0, 1]


def test_an_mnli_record_without_the_separator_keeps_only_what_came_before_distillation(tmp_path):
    cell, results = Cell("ascm+pet", task="mnli", labels=10), Results("cpu", STORED / "no-separator")
    assert [len(results.scores(cell, metric)) for metric in ("patterns", "words", "accuracy", "mismatched")] == [
        1,
        1,
        0,
        0,
    ]
    assert results.used("ascm_table_9") and not results.used("ascm_table_1")
    run = read_record(Path(shutil.copy(next(STORED.glob("no-separator/*")), tmp_path)))["run"]
    again = recorded(tmp_path, "mnli-ascm+pet-10-seed0", run, "a test", lambda: {"metrics": {"accuracy": 0.5}})
    assert "partial" not in again and Results("cpu", tmp_path).scores(cell, "accuracy").tolist() == [50]


def test_acats_key_ignores_the_micro_batch_too():
    keys = [
        run_key(describe_superglue("CB", "acat", 1, 0, None, given))
        for given in ({}, {"micro_batch": 2}, {"epochs": 1})
    ]
    assert keys[0] == keys[1] != keys[2]


def test_a_record_of_format_2_opens():
    record = read_record(STORED / "suite/format-2.json")
    assert len(record["commit"]) == 40 and record["results"]["splits"][0]["NAME"]["test"]["accuracy"] > 0.4


def test_a_record_names_its_commit(tmp_path):
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout.strip()
    record = recorded(tmp_path, "sum", {"n": 3}, "a test", lambda: {})
    assert record["format"] == 2 and (record["commit"] or "").removesuffix("+changes") == head


def test_a_record_from_a_pip_install_names_the_commit_that_pip_took(tmp_path, monkeypatch):
    (tmp_path / "direct_url.json").write_text('{"url": "file:///a", "vcs_info": {"vcs": "git", "commit_id": "abc"}}')
    monkeypatch.setattr("acat_ascm.experiments.runner.records.files", lambda _: tmp_path / "acat_ascm")
    monkeypatch.setattr("acat_ascm.experiments.runner.records.distribution", lambda _: PathDistribution(tmp_path))
    assert recorded(tmp_path / "records", "a", {}, "a test", dict)["commit"] == "abc"
