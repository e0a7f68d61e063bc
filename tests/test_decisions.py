"None of these, and several labels a row, through the estimator."

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import accuracy_score, f1_score, multilabel_confusion_matrix
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

from acat_ascm import ASCMClassifier, load
from acat_ascm.core.messages import InputError
from acat_ascm.export.runtime import Classifier
from acat_ascm.lessons.course import TOPICS, toy_texts

FIRST, SECOND, THIRD = TOPICS
QUICK = {"synonym_epochs": 1}


def plain_texts(n, seed):
    "A random encoder tells topics apart by distance only if texts are long and have no filler."
    rng, labels = np.random.default_rng(seed), toy_texts(n, seed)[1]
    return [" ".join(rng.choice(TOPICS[label], 16)) for label in labels], labels


def known_and_stray(n, seed):
    "Texts of two topics with their labels, and texts of the third."
    pairs = list(zip(*plain_texts(n, seed)))
    known = [pair for pair in pairs if pair[1] != THIRD]
    return [text for text, _ in known], [label for _, label in known], [t for t, label in pairs if label == THIRD]


def fit(tiny, X, y, pool=None, **arguments):
    arguments = {"embedder": tiny, "settings": QUICK, "verbose": False} | arguments
    return ASCMClassifier(tiny, **arguments).fit(X, y, pool)


@pytest.fixture(scope="module")
def gated(tiny):
    (texts, labels, _), pool = known_and_stray(180, 0), plain_texts(90, 1)[0]
    return fit(tiny, texts, labels, pool, other="none")


def test_texts_of_an_unseen_topic_are_turned_away_and_few_others_are(gated):
    texts, labels, strays = known_and_stray(300, 2)
    found = gated.evaluate(texts + strays, labels + [THIRD] * len(strays))
    assert found["other"]["caught"] == np.mean(gated.predict(strays) == "none") > 0.8
    assert found["other"]["lost"] == np.mean(gated.predict(texts) == "none") < 0.15
    assert sum(found["unknown_labels"][THIRD].values()) == len(strays)
    assert gated.classes_.tolist() == sorted([FIRST, SECOND, "none"])
    assert gated.report_["synonyms"][gated.classes_.tolist().index("none")] == []


def test_examples_of_stray_texts_catch_those_that_lie_near_a_class(tiny):
    (texts, labels), strays = toy_texts(90), toy_texts(300, 2)[0][list(TOPICS).index(THIRD) :: 3]
    taught = fit(tiny, texts, ["none" if label == THIRD else label for label in labels], other="none")
    untaught = fit(tiny, *zip(*(pair for pair in zip(texts, labels) if pair[1] != THIRD)), other="none")
    assert np.mean(taught.predict(strays) == "none") > np.mean(untaught.predict(strays) == "none") + 0.2
    assert taught.report_["estimate"]["rows"] == 90


@pytest.mark.parametrize(("other", "arguments"), [(-1, {"embedder": None}), (1, {"effort": "tuned"}), (7, {})])
def test_the_answer_takes_its_sorted_place_whichever_source_the_gate_reads(tiny, other, arguments):
    texts, labels, _ = known_and_stray(60, 0)
    numbers, new = [0 if label == FIRST else 2 for label in labels], plain_texts(60, 3)[0]
    classifier = fit(tiny, texts, numbers, other=other, **arguments)
    assert classifier.classes_.tolist() == sorted([0, 2, other])
    assert classifier.score(texts, numbers) > 0.8 and other in classifier.predict(new)


def label_sets(n, seed):
    "Rows of one topic, and rows that join two."
    (first, a), (second, b) = toy_texts(n, seed), toy_texts(n + 1, seed + 100)
    rows = [
        (x, [p]) if i % 2 else (f"{x} {y}", [p, q]) for i, (x, p, y, q) in enumerate(zip(first, a, second[1:], b[1:]))
    ]
    return [text for text, _ in rows], [labels for _, labels in rows]


@pytest.fixture(scope="module")
def several(tiny):
    return fit(tiny, *label_sets(120, 0), label_sets(60, 1)[0], multilabel=True)


def test_several_labels_are_learnt_and_scored_as_scikit_learn_scores_them(several):
    texts, labels = label_sets(200, 2)
    truth, predicted = MultiLabelBinarizer().fit_transform(labels), several.predict(texts)
    assert np.array_equal(predicted, several.predict_proba(texts) > 0.5) and set(predicted.sum(1)) >= {1, 2}
    found = several.evaluate(texts, labels)
    assert found["micro_f1"] == pytest.approx(f1_score(truth, predicted, average="micro"))
    assert found["micro_f1"] > 0.8  # saying yes to everything scores 0.67
    assert found["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert found["accuracy"] == accuracy_score(truth, predicted) == several.score(texts, labels)
    assert found["confusion"] == multilabel_confusion_matrix(truth, predicted).tolist()
    assert found == several.evaluate(texts, truth)
    assert abs(several.report_["estimate"]["micro_f1"] - found["micro_f1"]) < 0.08


def test_a_matrix_keeps_the_order_of_its_columns(tiny):
    texts, labels = label_sets(60, 0)
    table = pd.DataFrame(
        {name: [int(name in row_labels) for row_labels in labels] for name in sorted(TOPICS, reverse=True)}
    )
    classifier = fit(tiny, texts, table, multilabel=True)
    assert classifier.classes_.tolist() == list(table) and np.mean(classifier.predict(texts) == table) > 0.85
    assert cross_val_score(clone(classifier), texts, table.to_numpy(), cv=2, scoring="f1_micro").mean() > 0.7


def test_an_empty_list_is_a_label_and_none_is_not(tiny):
    texts, labels = label_sets(30, 0)
    classifier = fit(tiny, texts, labels[:20] + [[]] * 4 + [None] * 6, multilabel=True)
    assert classifier.report_["estimate"]["rows"] == 24 and classifier.report_["pool_shares"] is not None


def test_names_alone_give_several_labels(tiny):
    classifier = fit(tiny, None, None, pool := toy_texts(40)[0], multilabel=True, classes=list(TOPICS))
    assert classifier.predict(pool).sum() == pytest.approx(len(pool), abs=1)


def test_several_labels_are_explained_and_checked(several):
    texts, labels = label_sets(40, 2)
    assert several.explain(texts[0]).prediction == several.classes_[several.predict(texts[:1])[0] == 1].tolist()
    wrong = sorted(set(TOPICS) - set(labels[1]))
    found = several.suggest(texts, [labels[0], wrong] + [None] * 38, n=3)
    assert found.set_index("row").loc[1, ["reason", "label"]].tolist() == ["check its label", wrong]
    assert (found["reason"] == "label it").sum() == 3


@pytest.mark.parametrize("name", ["gated", "several"])
def test_a_decision_survives_saving_and_pickling(name, request, tmp_path):
    classifier, texts = request.getfixturevalue(name), [*toy_texts(30, 5)[0], ""]
    classifier.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        assert np.array_equal(twin.predict_proba(texts), classifier.predict_proba(texts))
        assert twin.report_ == classifier.report_


@pytest.mark.parametrize("name", ["gated", pytest.param("several", marks=pytest.mark.slow)])
def test_a_decision_survives_onnx(name, request, tmp_path):
    classifier, texts = request.getfixturevalue(name), [*toy_texts(30, 5)[0], ""]
    classifier.export(tmp_path / "onnx", "onnx")
    shipped = Classifier(tmp_path / "onnx")
    np.testing.assert_allclose(shipped.predict_proba(texts), classifier.predict_proba(texts), atol=2e-3)
    assert np.array_equal(shipped.predict(texts), classifier.predict(texts))


@pytest.mark.parametrize("decision", ["other", "multilabel"])
def test_a_student_copies_the_decision(tiny, decision):
    arguments = {"student": tiny, "settings": QUICK | {"student_epochs": 1}}
    if decision == "other":
        texts, labels, _ = known_and_stray(90, 0)
        student = fit(tiny, texts, labels, plain_texts(300, 1)[0], other="none", **arguments)
        assert np.mean(student.predict(known_and_stray(90, 2)[2]) == "none") > 0.3
    else:
        student = fit(tiny, *label_sets(90, 0), label_sets(300, 1)[0], multilabel=True, **arguments)
        assert student.evaluate(*label_sets(90, 2))["micro_f1"] > 0.75
    low, high = student.report_["student_agreement_interval"]
    assert low <= student.report_["student_agreement"] <= high


@pytest.mark.parametrize(
    ("arguments", "labels", "message"),
    [
        ({}, [["a", "b"], ["a"]], "multilabel=True"),
        ({"multilabel": True, "other": "none"}, [["a"], ["b"]], "other is not needed"),
        ({"multilabel": True, "effort": "tuned"}, [["a"], ["b"]], "'fast'"),
        ({"multilabel": True}, [[1, None], [0, 1]], "partly filled"),
        ({"multilabel": True, "classes": ["a", "b", "c"]}, [[1, 0], [0, 1]], "2 columns"),
        ({"multilabel": "no"}, ["a", "b"], "True or False"),
        ({"other": "none", "effort": "paper"}, ["a", "b"], "fused model"),
        ({"other": "none"}, [0, 1], "mix strings and numbers"),
        ({"other": "none", "classes": ["rain", "sun"]}, None, "labelled rows or a pool"),
    ],
)
def test_a_decision_that_cannot_be_made_is_refused_before_a_model_loads(no_model, arguments, labels, message):
    with pytest.raises(InputError, match=message):
        ASCMClassifier(**arguments).fit(labels and ["one text", "another"], labels)


def test_a_gate_with_only_the_pools_groups_doubts_no_label_of_none(tiny):
    texts, labels, strays = known_and_stray(240, seed=0)
    classifier = fit(tiny, texts[:40], labels[:40], texts[40:] + strays, other="none")
    assert classifier._network.gate.arguments["n_outliers"] and classifier.predict(texts[50:51])[0] == labels[50]
    sheet = classifier.suggest([texts[50], texts[51]], ["none", None])
    assert "check its label" not in set(sheet["reason"])
    taught = fit(tiny, texts[:40] + strays[:6], labels[:40] + ["none"] * 6, texts[40:], other="none")
    assert "check its label" in set(taught.suggest([texts[50], texts[51]], ["none", None])["reason"])
