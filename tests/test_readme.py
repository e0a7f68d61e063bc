"The README's figures are those of the committed records, and its examples run."

import re
import shlex
from pathlib import Path
from statistics import mean

import pandas as pd
import pytest

from acat_ascm.cli import main
from acat_ascm.core.tiny import toy_texts
from acat_ascm.experiments.benchmarks.timing import speedup
from acat_ascm.experiments.benchmarks.trial_rows import Trial
from acat_ascm.experiments.benchmarks.trial_runs import trial_table
from acat_ascm.experiments.papers.layouts import REPORTS
from acat_ascm.experiments.papers.results import Results
from acat_ascm.experiments.runner.records import read_records

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def figure(records):
    scores = [100 * record["results"]["metrics"]["accuracy"] for record in records]
    return f"{mean(scores):.1f}% | {min(scores):.1f} to {max(scores):.1f} | {len(scores)} |"


def row(start):
    [line] = [line for line in README.splitlines() if line.startswith(f"| [{start}]")]
    return line


@pytest.mark.parametrize(
    ("name", "method", "n_pool"),
    [
        ("with a pool of unlabelled texts", "fast", 2000),
        ("with none", "fast", 0),
        ("SetFit", "SetFit", 0),
        ("logistic regression", "sentence encoder", 0),
    ],
)
def test_the_ten_label_figures(name, method, n_pool):
    folder, n_scored = ROOT / "nbs/results" / ("accuracy" if n_pool else "peers"), 2000 if n_pool else 500
    tasks = ("ag_news", "yahoo_answers", "yelp_review_full")
    table = trial_table([Trial(task, method, 10, n_pool, n_scored=n_scored) for task in tasks], folder)
    assert " | ".join([name, *(f"{score:.1f}" for score in table.sort_values("task")["first_500"])]) in README


def test_the_cost_and_speed_figures():
    [cost] = [own for own in read_records(ROOT / "nbs/results/cost") if own["run"]["case"] == "AG's News"]
    assert "{seconds:.0f} seconds and {gb:.1f} GB".format(**cost["results"]["large"]["train"]) in README
    assert cost["run"]["commands"][0] in README
    speeds = [own for own in read_records(ROOT / "nbs/results/speed") if own["run"]["part"] == "prediction"]
    [seconds] = [own["results"]["seconds"] for own in speeds if own["hardware"]["precision"] == "bf16"]
    assert f"[{speedup(seconds, 'ours', over='pipeline'):.1f} times as fast]" in README
    assert f"{speedup(seconds, 'student', over='ours'):.1f} times as fast again" in README


@pytest.mark.parametrize("task", ["CB", "COPA"])
def test_the_superglue_figures(task):
    cell, _ = REPORTS["acat_table_1"]["", "aCat, single agent", task]
    assert row(task).endswith(figure(Results("cpu", ROOT / "nbs/results/cpu/records").records(cell)))


def test_every_link_leads_to_a_file():
    links = re.findall(r"\]\(([^)]+)\)", README)
    assert links and [link for link in links if not (ROOT / link).is_file()] == []


def test_the_commands_run(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(dict(zip(("text", "label"), toy_texts(30))))
    for name, columns in (("labelled", table), ("test", table), ("pool", table[["text"]])):
        columns.to_csv(f"{name}.csv", index=False)
    for command in re.findall(r"^acat-ascm (.*)", README, re.MULTILINE):
        assert main([*shlex.split(command, comments=True), *["--model", tiny] * command.startswith("train")]) == 0
    assert len(pd.read_csv("predicted.csv")) == 30


@pytest.mark.slow
def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("['delivery']")
