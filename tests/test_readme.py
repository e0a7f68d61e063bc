"The README's figures are those of the committed records, and its examples run."

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from acat_ascm.cli import main
from acat_ascm.lessons.course import toy_texts
from benchmarks.grid import FEW, SETFIT
from benchmarks.jobs_table import OURS, PIPELINE, job_scores
from benchmarks.runner import best_settings, score_table

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def named_after(opening):
    return set(re.findall("`(.*?)`", re.search(rf"{opening} (.*?)\.\s", README)[1]))


def test_the_headline_and_the_losses():
    table = job_scores()
    assert table.notna().all(axis=None), "The method's answers have changed: run `python -m benchmarks jobs` again."
    ours, peers = (means := table.groupby("labels").mean())[OURS], means.drop(columns=OURS).max(axis=1)
    assert f"**{ours[0]:.1f} with no labels, against {peers[0]:.1f}**" in README and peers[0] == means[PIPELINE][0]
    assert f"**{ours[30]:.1f} with 30 labels**" in README
    assert all(f"**{ours[count]:.1f}, against {peers[count]:.1f}**" in README for count in (100, 300))
    behind = table.drop(columns=OURS).max(axis=1) - table[OURS]
    assert named_after("more than three points ahead of us on") == {task for task, _ in behind[behind > 3].index}


def test_the_figures_for_names_alone():
    table = best_settings(score_table(FEW)).pivot_table("accuracy", "task", "method").dropna()
    assert len(table) == 16, "The method's answers have changed: run `python -m benchmarks few` again."
    table = table.drop("yahoo_answers")  # whose texts the sentence encoders were trained on
    ours, peers = table["fast"], table.drop(columns="fast")
    assert f"is **{ours.mean():.1f}%, against {peers.mean().max():.1f}%**" in README
    assert named_after("Such a peer is ahead of us on") == set(table.index[peers.max(axis=1) > ours])
    first = score_table(SETFIT + FEW).query("seed == 1").pivot_table("accuracy", "task", "method").dropna()
    assert "four tasks, is ahead on one" in README and (len(first), sum(first["SetFit"] > first["fast"])) == (4, 1)


def test_every_link_leads_to_a_file():
    links = re.findall(r"\]\(([^)#]+)\)", README) + re.findall(r'src="(.+?)"', README)
    assert links and [link for link in links if not (ROOT / link).is_file()] == []


def test_the_commands_run(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(dict(zip(("text", "label"), toy_texts(30))))
    for name, columns in (("labelled", table), ("test", table), ("pool", table[["text"]])):
        columns.to_csv(f"{name}.csv", index=False)
    pd.DataFrame({"label": table["label"][:3], "description": table["text"][:3]}).to_csv("classes.csv", index=False)
    for command in re.findall(r"^acat-ascm (?!demo)(.*)", README, re.MULTILINE):
        assert main([*shlex.split(command, comments=True), *["--model", tiny] * command.startswith("train")]) == 0
    assert len(pd.read_csv("predicted.csv")) == 30


@pytest.mark.slow
def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("['delivery']")
