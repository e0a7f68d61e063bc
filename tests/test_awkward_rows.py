"Rows and labels as Python programs really pass them."

import datasets
import numpy as np
import pandas as pd
import pytest

from acat_ascm import ASCMClassifier
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.core.messages import verbosity
from acat_ascm.lessons.course import TOPICS, toy_texts

TEXTS, LABELS = toy_texts(30)


def planned(X, y, pool=None, **arguments):
    with verbosity(True):
        return resolve_arguments(ASCMClassifier(**arguments), X, y, pool, seed=0)


def test_copies_teach_and_judge_as_one_row(tiny):
    noise = np.random.default_rng(0).permutation(LABELS).tolist()  # so that only a copy could predict a label
    copies = [form(text) for form in (str, str.upper, " {} ".format) * 3 for text in TEXTS]
    once, often = (
        ASCMClassifier(tiny, embedder=tiny, verbose=False).fit(*data) for data in ((TEXTS, noise), (copies, noise * 9))
    )
    assert often.report_["estimate"] == once.report_["estimate"]
    assert often.report_["estimate"]["rows"] == 30 and often.report_["estimate"]["accuracy"] < 0.6


def test_copies_do_not_pass_for_enough_labels_to_tune():
    assert planned(TEXTS * 10, LABELS * 10).effort == "fast"


def test_a_class_label_column_gives_its_names_and_its_unlabelled_rows():
    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=list(TOPICS))})
    table = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1] + [-1] * 28}, features)
    problem = planned(table["text"], table["label"]).task
    assert problem.examples.classes == [0, 1, 2] and len(problem.examples.pool) == 28
    assert problem.queries == [[name] for name in TOPICS] and [
        description.name for description in problem.descriptions
    ] == list(TOPICS)


def test_blank_texts_keep_their_place_and_get_even_probabilities(tiny, capsys):
    classifier = ASCMClassifier(tiny).fit(TEXTS, LABELS)
    found = classifier.predict_proba([None, TEXTS[0], "  ", float("nan")])
    assert np.array_equal(found[[0, 2, 3]], np.full((3, 3), 1 / 3)) and found[1].max() > 0.4
    assert "even probabilities: 3" in capsys.readouterr().err
    assert np.array_equal(classifier.predict_proba([""]), found[:1])


@pytest.mark.parametrize("name", ["text", "message"])
def test_a_text_column_with_one_text_a_class_is_kept(name):
    table = pd.DataFrame({"channel": ["web", "app"] * 6, name: TEXTS[:3] * 4, "kind": LABELS[:3] * 4})
    assert planned(table, [0, 1, 2] * 4).task.fields == ["channel", name]


@pytest.mark.parametrize("ids", [range(30), [f"T-{number}" for number in range(30)], pd.date_range("2020", periods=30)])
def test_ids_are_left_out_with_a_notice_unless_a_pattern_names_them(ids, capsys):
    table = pd.DataFrame({"ticket": ids, "body": TEXTS, "stars": [1, 5] * 15})
    assert planned(table, LABELS).task.fields == planned(None, None, table, classes=list(TOPICS)).task.fields
    assert planned(table, LABELS).task.fields == ["body", "stars"] and "'ticket'" in capsys.readouterr().err
    assert planned(table, LABELS, patterns=["{mask} {ticket} {body}"]).task.fields == ["ticket", "body"]
    assert planned(table[["ticket"]], LABELS).task.fields == ["ticket"] and "like ids" in capsys.readouterr().err
