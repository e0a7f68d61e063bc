"Weak labels and weights, and what changes a month later."

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.api.estimate import review_threshold
from acat_ascm.core.messages import InputError
from acat_ascm.export.runtime import Classifier
from acat_ascm.fewshot.config import FAST, PRIORS
from acat_ascm.fewshot.fusion import SourceFeatures, fuse, label_scores
from acat_ascm.lessons.course import toy_texts
from acat_ascm.sources import Block, Branch, Embedder, Mask

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TEXTS, LABELS = toy_texts(150)


@pytest.fixture
def new(tiny):
    return lambda **more: ASCMClassifier(sources=[Embedder(tiny)], **{"effort": "fast", "verbose": False} | more)


def with_weak(corrupt, seed):
    rng, branch = np.random.default_rng(seed), Branch([Block("made up", 60)], 3)
    truth = np.arange(1320) % 3
    states = 0.22 * rng.normal(size=(3, 60))[truth] + rng.normal(size=(1320, 60))
    weak = corrupt and corrupt(truth[21:321], rng)
    source = SourceFeatures(branch, states[:21], truth[:21], states[21:321], {}, np.zeros(3, bool), weak=weak)
    return source, np.mean(fuse([source], FAST.fusion).logits([source], [states[321:]]).argmax(1) == truth[321:])


def test_weak_labels_help_as_far_as_they_are_right():
    kinds = [None, lambda y, rng: np.where(rng.random(300) < 0.2, (y + 1) % 3, y)]
    kinds += [lambda y, rng: rng.permutation(y), lambda y, _: (y + 1) % 3]
    without, mostly, useless, wrong = (np.mean([with_weak(kind, seed)[1] for seed in range(5)]) for kind in kinds)
    assert mostly > without + 0.04 and min(useless, wrong) > without - 0.02


@pytest.mark.parametrize("trusted", [0, 3])
def test_good_weak_labels_overrule_descriptions_that_mislead(trusted, new):
    classes = {"food": "goal team match", "sport": "rain wind snow", "weather": "bread cheese soup"}
    assert (
        new(classes=classes).fit(TEXTS[:trusted], LABELS[:trusted], TEXTS[3:], weak=LABELS[3:]).score(TEXTS, LABELS)
        > 0.9
    )


def test_the_estimate_judges_the_trusted_labels_alone(new):
    assert new().fit(TEXTS[:15], LABELS[:15], TEXTS[15:], weak=LABELS[15:]).report_["estimate"]["rows"] == 15


def test_weights_are_those_of_scikit_learn():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    features, worth = rng.normal(size=(60, 5)) + np.eye(5)[labels], rng.random(60)
    worth = worth / np.bincount(labels, worth)[labels] * 20
    centred = features - np.average(features, 0, worth)
    expected = LogisticRegression(C=PRIORS.label_variance, fit_intercept=False, tol=1e-6).fit(centred, labels, worth)
    found = label_scores(features, labels, 3, worth=worth)
    np.testing.assert_allclose(
        softmax(features @ found.weights + found.offset, 1), expected.predict_proba(centred), atol=1e-3
    )


def test_a_weight_of_zero_leaves_a_row_out_and_a_heavy_class_gains(new):
    plain, wrong = new().fit(TEXTS[:30], LABELS[:30]).predict_proba(TEXTS), LABELS[:30] + LABELS[31:61]
    for weights in ([1] * 30 + [0] * 30, [7] * 30 + [0] * 30):
        np.testing.assert_allclose(
            new().fit(TEXTS[:60], wrong, sample_weight=weights).predict_proba(TEXTS), plain, atol=1e-4
        )
    copies = new().fit(TEXTS[:30] + TEXTS[:1] * 2, LABELS[:30] + ["sport"] * 2, sample_weight=[1] * 30 + [0, 0])
    np.testing.assert_allclose(copies.predict_proba(TEXTS), plain, atol=1e-4)
    heavy = new().fit(TEXTS[:30], LABELS[:30], sample_weight=[10, 1, 1] * 10).predict_proba(TEXTS)
    assert (heavy[:, 0] > plain[:, 0]).all()


@pytest.mark.parametrize("other", [None, "none"])
def test_labels_with_weights_are_read_once(other, new, no_model):
    texts, labels = [*TEXTS[:30], TEXTS[0], *TEXTS[30:32]], [*LABELS[:30], "sport", "NA", "Food"]
    with pytest.warns(UserWarning) as caught:
        resolve_arguments(new(other=other), texts, labels, None, 0, sample_weight=[1, 2, 3] * 11)
    causes = ("read as no label", "are two classes", "copies have different labels")
    assert [sum(cause in str(warning.message) for warning in caught) for cause in causes] == [1, 1, 1]


def test_weak_labels_that_give_the_classes_warn_once(new, no_model):
    with pytest.warns(UserWarning, match="read as no label") as caught:
        resolve_arguments(new(), None, None, TEXTS[:10], 0, weak=[*LABELS[:9], "NA"])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("arguments", "given", "cause"),
    [
        ({}, {"sample_weight": [1, 2]}, "for each of the 30 rows"),
        ({}, {"sample_weight": [-1] * 30}, "not negative"),
        ({}, {"weak": ["food"]}, "each of the 9 rows"),
        ({}, {"weak": ["a"] * 9}, "None of the weak labels"),
        ({"effort": "tuned"}, {"weak": ["food"] * 9}, "serve only a fusion"),
    ],
)
def test_mistakes_are_named(arguments, given, cause, new, no_model):
    with pytest.raises(InputError, match=cause):
        new(**arguments).fit(TEXTS[:30], LABELS[:30], TEXTS[30:39], **given)


def test_a_weak_column_teaches_a_class_that_has_no_label_or_meaning(run, tiny):
    codes = [{"food": "qq", "sport": "xx", "weather": "zz"}[label] for label in LABELS]
    table = pd.DataFrame({"text": TEXTS, "label": codes[:3] + [None] * 147, "category": codes[:140] + ["unsure"] * 10})
    table.to_csv("rows.csv", index=False)
    said = run(f"train rows.csv --weak-column category --source embedder:{tiny} --out model").err
    assert "left out: 'unsure'" in said and load("model").report_["weak_accuracy"] > 0.7
    assert load("model").score(TEXTS, codes) > 0.9 and "repeat another" not in said
    table.drop(columns="label").to_csv("weak.csv", index=False)
    assert "are the model's guesses" in run("count model weak.csv").err
    assert (
        "No file has the column" in run("train rows.csv --weak-column llm --label-column label --out new", status=2).err
    )


def test_classes_are_merged_and_an_older_model_is_compared_under_the_new_names(run, tiny):
    pd.DataFrame({"text": TEXTS[:60], "label": LABELS[:60]}).to_csv("rows.csv", index=False)
    merge = "--rename sport=outdoors --rename weather=outdoors"
    run(f"train rows.csv --source embedder:{tiny} --out old")
    run(f"train rows.csv --source embedder:{tiny} --out new {merge}")
    found = json.loads(run(f"evaluate new rows.csv --against old --json {merge}").out)
    assert found["classes"] == ["food", "outdoors"] and min(found["accuracy"], found["against"]["accuracy"]) > 0.9
    assert "outdoors" in run("count new rows.csv").out
    assert "no label 'sprot' to rename" in run("evaluate new rows.csv --rename sprot=food", status=2).err
    run(f"train rows.csv --source embedder:{tiny} --out odd --other weather --rename Weather=none")
    assert load("odd").classes_.tolist() == ["food", "none", "sport"] and load("odd").report_["other"] == "none"
    assert "--rename names 'sprot'" in run("train rows.csv --rename sprot=a --out other", status=2).err


def test_a_batch_that_is_unlike_the_pool_is_noticed_and_an_export_reviews_alike(new, capsys, tmp_path):
    classifier = new(verbose=True).fit(TEXTS[:60], LABELS[:60], TEXTS[60:])
    for texts, noticed in ((toy_texts(40, seed=1)[0], False), ([f"Order {n} of 2019" for n in range(40)], True)):
        classifier.predict(texts)
        assert ("unlike the pool" in capsys.readouterr().err) == noticed
    classifier.report_["review"]["confidence"] = [0.8] * 50  # as if the toy texts were harder
    classifier.export(tmp_path / "out", "onnx")
    mixed, exported = [f"{a} {b}" for a, b in zip(TEXTS[:59], TEXTS[61:])], Classifier(tmp_path / "out")
    expected = classifier.predict_proba(mixed).max(1) < review_threshold(classifier.report_["review"], 0.9)
    assert (exported.needs_review(mixed, 0.9) == expected).all() and 0 < expected.sum() < 59
    assert exported.needs_review(mixed, 0.999).all()


def test_the_card_keeps_text_as_text(new):
    labels = [label.replace("food", "<img src=x> food") for label in LABELS[:30]]
    card = new().fit(TEXTS[:30], labels)._repr_mimebundle_()["text/html"]
    assert "&lt;img src=x&gt; food" in card and "<img" not in card and "on 30 held-out labels" in card


def test_a_fit_that_trains_its_mask_still_reports_weak_labels_and_drift(tiny, capsys):
    classifier = ASCMClassifier(
        sources=[Mask(tiny), Embedder(tiny)], effort="fast", settings={"steps": 2, "few_steps": 2}
    )
    classifier.fit(TEXTS[:60], LABELS[:60], TEXTS[60:], weak=LABELS[60:])
    classifier.predict([f"Order {n} of 2019" for n in range(40)])
    assert classifier.report_["weak_accuracy"] > 0.7 and "unlike the pool" in capsys.readouterr().err
