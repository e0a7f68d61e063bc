import json

import datasets
import pytest

from acat_ascm import ASCMClassifier
from acat_ascm.data.rows import few_shot_split
from acat_ascm.data.tasks import MNLI_SYNONYMS, TASKS, load_superglue, load_task, superglue_metrics
from acat_ascm.experiments.papers.protocol import make_smoke_data

PAIR = {"premise": "It rains", "hypothesis": "It is wet.", "label": "entailment"}
OFFICIAL = [{"sentence1": "It rains.", "sentence2": "It is wet.", "gold_label": label} for label in ("-", "entailment")]


@pytest.mark.parametrize(
    ("task", "file", "content", "expected"),
    [
        ("ag_news", "train.csv", '"4","NA","a\\new ""chip"""\n', {"a": "NA", "b": 'a new "chip"', "label": "Sci/Tech"}),
        (
            "yahoo_answers",
            "train.csv",
            '"3","Why?","","one\\ntwo"\n',
            {"a": "Why? ", "b": "one two", "label": "Health"},
        ),
        ("yelp_review_full", "train.csv", '"5","fine\\nfood"\n', {"text": "fine food", "label": "5"}),
        ("mnli", "multinli_1.0_train.jsonl", "\n".join(map(json.dumps, OFFICIAL)), PAIR),
        ("mnli", "train.jsonl", json.dumps(PAIR), PAIR),
    ],
)
@pytest.mark.filterwarnings("ignore:No text in the pool")
def test_each_task_loads_and_its_patterns_train(task, file, content, expected, tiny, tmp_path):
    (tmp_path / task).mkdir()
    (tmp_path / task / file).write_text(content)
    rows = load_task(task, "train", tmp_path)
    assert rows.to_list() == [expected]
    options = {"classes": TASKS[task].classes, "patterns": TASKS[task].patterns, "settings": {"synonym_epochs": 1}}
    classifier = ASCMClassifier(
        tiny, effort="fast", synonyms=MNLI_SYNONYMS if task == "mnli" else "vocabulary", **options
    )
    assert classifier.fit(rows, rows["label"], rows).report_["patterns"] == list(TASKS[task].patterns)


def test_development_rows_are_fixed_and_the_pool_keeps_the_files_skew():
    labels = [0] * 3600 + [1] * 400
    first, second = (few_shot_split(labels, 10, 1000, seed) for seed in (1, 2))
    assert first.development == second.development and first.labelled != second.labelled
    assert sum(labels[row] for row in first.pool) / 1000 == pytest.approx(0.1, abs=0.03)


def test_cb_metrics_by_hand():
    # F1: 2/3 for entailment (2 of 3 each way), 4/5 for contradiction (2 of 3 guesses, 2 of 2 rows), 0 for neutral.
    metrics = superglue_metrics("CB", [], [0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 1, 0])
    assert metrics == pytest.approx({"accuracy": 4 / 6, "f1": (2 / 3 + 4 / 5 + 0) / 3})


def test_multirc_metrics_by_hand():
    # Only question a is wholly right. Of the true answers 2 are found and 2 missed, with 1 false alarm.
    rows = [{"group": group} for group in "aabbbcc"]
    metrics = superglue_metrics("MultiRC", rows, [1, 0, 1, 1, 0, 1, 0], [1, 0, 1, 0, 0, 0, 1])
    assert metrics == pytest.approx({"em": 1 / 3, "f1a": 4 / 7})


def test_other_tasks_report_accuracy():
    assert superglue_metrics("WiC", [], [1, 0, 1, 1], [1, 1, 1, 1]) == {"accuracy": 0.75}


@pytest.mark.parametrize(
    ("task", "record"),
    [
        ("CB", {"premise": "{}", "hypothesis": "it is food.", "idx": 0, "label": 0}),
        ("BoolQ", {"passage": "{}", "question": "is it food", "idx": 0, "label": 1}),
        (
            "MultiRC",
            {"paragraph": "{}", "question": "about", "answer": "food", "label": 1}
            | {"idx": {"paragraph": 0, "question": 0, "answer": 0}},
        ),
    ],
)
def test_the_hubs_layout_gives_the_rows_of_the_official_files(task, record, tmp_path, monkeypatch):
    make_smoke_data(tmp_path, n=1)
    rows, labels = load_superglue(task, "val", tmp_path)
    on_hub = {name: rows[0][name] if value == "{}" else value for name, value in record.items()}
    hub = {("aps/super_glue", task.lower(), "validation"): datasets.Dataset.from_list([on_hub])}
    monkeypatch.setattr(datasets, "load_dataset", lambda path, name, split, revision: hub[path, name, split])
    assert load_superglue(task, "val") == (rows[:1], labels[:1])


QUESTION = {"id": 0, "question_title": "Why?", "question_content": "", "best_answer": "one\\ntwo"}


@pytest.mark.parametrize(
    ("task", "split", "source", "records", "expected"),
    [
        (
            "ag_news",
            "test",
            ("sh0416/ag_news", "test"),
            [{"label": 4, "title": "Chips", "description": "a\\new one"}],
            {"a": "Chips", "b": "a new one", "label": "Sci/Tech"},
        ),
        (
            "yahoo_answers",
            "train",
            ("community-datasets/yahoo_answers_topics", "train"),
            [QUESTION | {"topic": 2}],
            {"a": "Why? ", "b": "one two", "label": "Health"},
        ),
        (
            "yelp_review_full",
            "train",
            ("Yelp/yelp_review_full", "train"),
            [{"label": 4, "text": "fine"}],
            {"text": "fine", "label": "5"},
        ),
        (
            "mnli",
            "dev_mismatched",
            ("nyu-mll/multi_nli", "validation_mismatched"),
            [PAIR | {"label": label, "genre": "made up"} for label in (-1, 0)],
            PAIR,
        ),
    ],
)
def test_the_hubs_tables_give_the_publishers_classes(task, split, source, records, expected, monkeypatch):
    table = datasets.Dataset.from_list(records)
    if task != "ag_news":  # whose labels are plain numbers from 1
        table = table.cast_column("topic" if "topic" in records[0] else "label", datasets.ClassLabel(num_classes=10))
    monkeypatch.setattr(datasets, "load_dataset", lambda path, split, revision: {source: table}[path, split])
    assert load_task(task, split).to_list() == [expected]
