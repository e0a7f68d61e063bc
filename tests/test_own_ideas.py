"A researcher's own task, patterns, ranker, head and corrector, from a run to its line in a table."

import json
import shlex
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import papermill
import pytest
import yaml

from acat_ascm.core.messages import InputError
from acat_ascm.experiments.papers import superglue, variants
from acat_ascm.experiments.papers.ascm import run_ascm
from acat_ascm.experiments.papers.claims import compare_records
from acat_ascm.experiments.papers.protocol import Request
from acat_ascm.experiments.papers.results import Results
from acat_ascm.experiments.papers.scales import SCALES
from acat_ascm.experiments.papers.superglue import run_superglue
from acat_ascm.experiments.runner.ideas import describe_ideas, describe_model, load_idea, read_task_file
from acat_ascm.experiments.runner.records import read_records, stored_predictions
from acat_ascm.lessons.course import TOPICS, toy_texts

NOTEBOOKS = Path(__file__).parent.parent / "nbs"
IDEAS = """
import torch
from pathlib import Path

def first_is_best(logits, ensemble):
    with Path("ranked").open("a") as file:
        file.write("x")
    return -len(Path("ranked").read_text())

class Always(torch.nn.Linear):
    def forward(self, states):
        return 0 * super().forward(states) + torch.arange(self.out_features)

class KeepOdd(torch.nn.Linear):
    def forward(self, states):
        return 0 * self.weight.sum() + (torch.arange(self.in_features) % 2 - 0.5).expand(len(states), -1)
"""
TASK = {"train": "train.csv", "test": "test.csv", "classes": {name: [name, *words] for name, words in TOPICS.items()}}
TASK["patterns"] = ["{text} it is {mask} .", "{mask} : {text}", "{text} about {mask}"]
QUICK = {"steps": 30, "few_steps": 30, "synonym_epochs": 2, "rate": 2e-3, "head_rate": 2e-3, "mlm_weight": 0}
LONGER = QUICK | {"steps": 200, "rate": 3e-3, "head_rate": 1e-2}
STAIR = QUICK | {"stair_steps": 4, "distil_steps": 2, "rounds": 1}


@pytest.fixture
def ask(tiny, tmp_path, monkeypatch):
    "Runs ASCM on a task file in the current folder."
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train", "test")):
        pd.DataFrame(zip(*toy_texts(90, seed)), columns=["text", "label"]).to_csv(f"{name}.csv")
    Path("topics.yaml").write_text(yaml.safe_dump(TASK))
    Path("ideas.py").write_text(IDEAS)
    usual = Request("topics.yaml", "ascm", 30, 0, tiny, ["manual"], n_patterns=1, changes=QUICK)
    return lambda **given: run_ascm(replace(usual, **given), None, "records", work="work")


def test_a_task_file_is_learnt_and_new_rows_make_a_new_run(ask):
    first = ask(changes=LONGER, n_labelled=60)
    assert first["results"]["metrics"]["patterns"] > 0.8 and ask(changes=LONGER, n_labelled=60) == first
    pd.read_csv("test.csv")[:30].to_csv("test.csv")
    assert ask(changes=LONGER, n_labelled=60)["results"]["rows"]["scored"] == 30


def test_patterns_replace_the_tasks(ask):
    usual, same, other = ask(), ask(patterns=TASK["patterns"][:1]), ask(patterns=["{mask} it was {text}"])
    assert same["results"]["losses"] == usual["results"]["losses"] != other["results"]["losses"]
    with pytest.raises(InputError, match="field 'body'"):
        ask(patterns=["{body} {mask}"])


def test_a_head_is_used_and_an_edit_makes_a_new_run(ask):
    record = ask(head="ideas:Always")
    assert record["results"]["metrics"]["patterns"] == pytest.approx(1 / 3) and record["run"]["head"] == "ideas:Always"
    Path("ideas.py").write_text(IDEAS.replace("0 * super()", "super()"))
    assert ask(head="ideas:Always")["results"]["metrics"]["patterns"] > 0.5
    assert len(compare_records(read_records("records"))) == 2


def test_a_ranker_chooses_the_teachers(ask):
    found = ask(method="teachers", ranker="ideas:first_is_best", n_patterns=3, changes=STAIR)["results"]
    assert found["student"] == 2 and found["teachers"]["ranked"] == 0
    Path("ranked").unlink()
    found = ask(method="ascm+sl", ranker="ideas:first_is_best", n_patterns=3, changes=STAIR)["results"]
    assert found["teachers"][0] == "0 > 2"


def test_the_lessons_differ_only_in_their_teacher(ask, monkeypatch):
    lessons, draw, learn = [], variants.draw, variants.PatternLearner.learn

    def noting(self, picked, labels, *rest):
        learn(self, picked, labels, *rest)
        lessons.append(self.losses)

    monkeypatch.setattr(variants.PatternLearner, "learn", noting)
    ask(method="teachers", n_patterns=3, changes=STAIR)
    assert lessons[-1] != lessons[-2]
    monkeypatch.setattr(variants, "draw", lambda logits, *rest: draw(np.eye(3)[np.arange(len(logits)) % 3], *rest))
    ask(method="teachers", n_patterns=3, changes=STAIR, seed=1)
    assert lessons[-1] == lessons[-2]


def test_a_run_ends_once_every_model_answers_one_class(ask):
    found = ask(method="ascm+sl", head="ideas:Always", n_patterns=2, changes=STAIR | {"rounds": 3})["results"]
    assert found["collapsed"] and len(found["rounds"]) == 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"head": "Always"}, "as module:name"),
        ({"head": "nowhere:Always"}, "no module 'nowhere'"),
        ({"head": "ideas:Never"}, "no function or class called 'Never'"),
        ({"ranker": "ideas:first_is_best"}, "has no ranker to replace"),
        ({"method": "supervised", "patterns": ["{text} {mask}"]}, "has no patterns to replace"),
        ({"patterns": TASK["patterns"]}, "would leave some out"),
        ({"task": "absent.yaml"}, "can't be read"),
    ],
)
def test_what_would_be_ignored_is_refused(given, cause, ask):
    with pytest.raises(InputError, match=cause):
        ask(**given)


@pytest.mark.parametrize("change", [{"patterns": None}, {"clases": {}}, {"classes": ["food", "sport"]}])
def test_a_faulty_task_file_names_its_fault(change, tmp_path):
    (tmp_path / "task.yaml").write_text(yaml.safe_dump({k: v for k, v in (TASK | change).items() if v is not None}))
    with pytest.raises(InputError, match=f"'{next(iter(change))}' is missing or wrong"):
        read_task_file(tmp_path / "task.yaml")


def test_acat_takes_a_task_a_pattern_and_a_corrector(ask, tiny):
    changes = {"epochs": 12, "rate": 3e-3}
    found = run_superglue(
        "topics.yaml", "acat", "{text} it is about {mask}", 0, tiny, None, "records", changes, corrector="ideas:KeepOdd"
    )["results"]
    assert found["keep_rates"]["keep_rate"] == [0, 1, 0] and found["metrics"]["accuracy"] > 0.6


@pytest.mark.parametrize("oracle", [False, True])
def test_only_the_oracle_chooses_on_the_validation_set(oracle, tmp_path, monkeypatch):
    judged, fit = [], superglue.fit_acat

    def noting(model, rows, *rest):
        judged.extend([len(rows), scores := fit(model, rows, *rest)])
        return scores

    monkeypatch.setattr(superglue, "fit_acat", noting)
    record = run_superglue("RTE", "p-tuning", 1, 0, None, None, tmp_path, {"epochs": 4, "rate": 3e-3}, oracle=oracle)
    assert judged[0] == (60 if oracle else 54) and record["run"].get("oracle", False) == oracle
    assert not oracle or record["results"]["metrics"]["accuracy"] == max(judged[1])


def test_a_records_command_has_its_idea_and_a_misspelt_parameter_is_an_error(ask):
    given = yaml.safe_load(shlex.split(ask(head="./ideas.py:Always")["command"])[4])
    assert given["head"] == "./ideas.py:Always" and given["task"] == "topics.yaml"
    with pytest.raises(papermill.PapermillExecutionError, match="no parameter 'paterns'"):
        papermill.execute_notebook(NOTEBOOKS / "experiments/run_ascm.ipynb", None, given | {"paterns": []})


def made_up(seed, right, **run):
    labels, predicted = [0] * 100, [[0] * right + [1] * (100 - right)]
    results = {"metrics": {"accuracy": right / 100}, "predictions": {"accuracy": stored_predictions(labels, predicted)}}
    run = {"task": "a", "method": "ascm", "seed": seed, "changes": {}, "settings": {"steps": 1}} | run
    return {"run": run, "results": results, "hardware": {"precision": "fp32"}}


def test_records_are_tabulated_by_what_differs_and_paired_by_seed():
    records = [made_up(seed, 40 + 10 * seed) for seed in range(4)]
    records += [made_up(seed, 50 + 10 * seed, head="my:Head") for seed in range(3)]
    records += [made_up(seed, 40 + 10 * seed, changes={"steps": 2}, settings={"steps": 2}) for seed in range(2)]
    table = compare_records([*records, made_up(0, 90, task="b")])
    assert list(table)[:3] == ["task", "head", "steps"]
    assert table["verdict"].tolist() == ["the baseline", "not tested", "better", "the baseline"]
    assert table["mean gain"].tolist() == ["", "", "+10.0", ""] and table["seeds"].tolist() == [4, 2, 3, 1]
    assert compare_records(records, baseline={"head": "my:Head"})["verdict"].tolist()[1] == "worse"
    with pytest.raises(InputError, match="No record is like"):
        compare_records(records, baseline={"head": "your:Head"})


def test_each_run_is_scored_by_its_last_model_whatever_stands_beside_it():
    records = [made_up(seed, 70, synonyms=["cbow"], version=1 + bool(seed), method="ascm+sl") for seed in range(3)]
    for record in (stopped := [made_up(seed, 50, synonyms=["cbow"], version=1 + bool(seed)) for seed in range(3)]):
        record["results"] = {part: {"patterns": found["accuracy"]} for part, found in record["results"].items()}
    for record in records:
        record["results"]["metrics"]["patterns"] = 0.5
    table = compare_records(records + stopped)
    assert table["metric"].tolist() == ["patterns", "accuracy"] and table["mean gain"].tolist() == ["", "+20.0"]


def test_an_edit_anywhere_in_a_package_or_a_backbone_is_seen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_package").mkdir()
    Path("my_package/__init__.py").write_text("from .inner import rank")
    seen = []
    for score in (1, 2):
        Path("my_package/inner.py").write_text(f"def rank(): return {score}")
        seen.append({**describe_ideas({"ranker": "my_package:rank"}), **describe_model("my_package")})
    assert [key for key in seen[0] if seen[0][key] != seen[1][key]] == ["ranker_source", "model_source"]
    assert load_idea("my_package:rank")() == 2


def test_a_papers_report_refuses_a_missing_folder_and_names_what_matches_no_cell(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        Results("smoke", tmp_path / "absent")
    run = SCALES["smoke"].parameters("no-si", "ag_news", 10, 0)
    run_ascm(Request(**run), None, tmp_path)
    assert Results("smoke", tmp_path).unmatched() == ""
    run_ascm(Request(**run | {"n_pool": 50}), None, tmp_path)
    assert Results("smoke", tmp_path).unmatched() == (
        "Records that match no cell: 1. "
        "The nearest differs from ag_news-no-si-10-seed0 in n_pool, which is 50 and not 60."
    )


@pytest.mark.slow
def test_the_notebook_for_a_free_gpu_ends_with_its_records(tmp_path):
    given = {"scale": "smoke", "out": str(tmp_path)}
    done = papermill.execute_notebook(NOTEBOOKS / "experiments/free_gpu.ipynb", None, given)
    printed = [output["text"] for cell in done.cells for output in cell.get("outputs", ()) if "text" in output]
    with ZipFile(tmp_path / "records.zip") as archive:
        [record] = [json.loads(archive.read(name)) for name in archive.namelist()]
    assert "hours on a T4" in "".join(printed) and record["run"]["method"] == "ascm+sl"
    assert "Round 1" in next(tmp_path.glob("smoke/cache/logs/*seed0.log")).read_text()


@pytest.mark.slow
def test_the_gpu_check_times_a_step_of_each_method(tmp_path):
    given = {"out": str(tmp_path), "size": {"num_hidden_layers": 12}, "vocabulary": 1000, "repeats": 1}
    papermill.execute_notebook(NOTEBOOKS / "benchmarks/gpu.ipynb", None, given)
    [record] = read_records(tmp_path)
    assert len(record["results"]) == 9 and all(found["seconds a step"] > 0 for found in record["results"].values())
