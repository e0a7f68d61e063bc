"The README's figures are those of the committed records, and its examples run."

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from acat_ascm.cli import main
from acat_ascm.lessons.tiny import toy_texts
from benchmarks.grid import FEW
from benchmarks.runner import best_settings, score_table

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_headline_and_the_losses():
    table = best_settings(score_table(FEW))
    table = table.pivot_table("accuracy", "task", "method").dropna()
    ours, peers = table["fast"], table.drop(columns="fast")
    assert len(table) == 16, "The method's answers have changed: run `python -m benchmarks few` again."
    assert f"on {len(table)} public tasks is **{ours.mean():.1f}%, against {peers.mean().max():.1f}%**" in README
    losses = re.search(r"A peer is ahead of us on (.*?)\. ", README)[1]
    assert set(re.findall("`(.*?)`", losses)) == set(table.index[peers.max(axis=1) > ours])


def test_every_link_leads_to_a_file():
    links = re.findall(r"\]\(([^)#]+)\)", README)
    assert links and [link for link in links if not (ROOT / link).is_file()] == []


def test_the_commands_run(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(dict(zip(("text", "label"), toy_texts(30))))
    for name, columns in (("labelled", table), ("test", table), ("pool", table[["text"]])):
        columns.to_csv(f"{name}.csv", index=False)
    for command in re.findall(r"^acat-ascm (?!demo)(.*)", README, re.MULTILINE):
        assert main([*shlex.split(command, comments=True), *["--model", tiny] * command.startswith("train")]) == 0
    assert len(pd.read_csv("predicted.csv")) == 30


@pytest.mark.slow
def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("['delivery']")
