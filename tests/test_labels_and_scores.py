"A label keeps its identity, a fit depends on what the rows say, and no figure reassures without cause."

import json
import runpy
import tracemalloc
import warnings
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import cross_val_predict

from acat_ascm import ACatClassifier, ASCMClassifier, load
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.api.estimate import review_curve, review_threshold
from acat_ascm.core.messages import InputError
from acat_ascm.fewshot.config import FusionSettings
from acat_ascm.fewshot.fusion import SourceFeatures, fuse
from acat_ascm.lessons.course import TOPICS, toy_texts
from acat_ascm.sources import Block, Branch
from acat_ascm.sources.languages import find_language
from acat_ascm.sources.task import split_exclusions

TEXTS, LABELS = toy_texts(30)
POOL, NEW = toy_texts(60, 1)[0], toy_texts(40, 2)[0]


@pytest.fixture
def fit(tiny):
    return lambda *data, **arguments: ASCMClassifier(tiny, verbose=False, **arguments).fit(*data)


def plan(texts, labels, **arguments):
    return resolve_arguments(ASCMClassifier(**arguments), texts, labels, None, seed=0)


def numbered(names):
    rows = [{"text": text, "label": names.index(label)} for text, label in zip(TEXTS, LABELS) if label in names]
    return datasets.Dataset.from_list(rows).cast_column("label", datasets.ClassLabel(names=names))


def test_a_renumbered_class_is_known_by_its_name(run, tiny, fit):
    first, second = numbered(["food", "sport", "weather"]), numbered(["weather", "sport"])
    first.to_parquet("a.parquet"), second.to_parquet("b.parquet")
    run(f"train a.parquet --out model --model {tiny}")
    assert json.loads(run("evaluate model b.parquet --json").out)["accuracy"] == 1
    assert "check its label" not in run("suggest model b.parquet").out
    other = fit(second["text"], second["label"])
    for classifier in (load("model"), fit(first["text"], first["label"]), fit(TEXTS, LABELS), other):
        assert classifier.score(second["text"], second["label"]) == 1
        assert classifier.evaluate(second["text"], second["label"], against=other)["against"]["changed"] == []
    assert load("model").score(TEXTS, LABELS) == 1 and other.score(first["text"], first["label"]) == pytest.approx(
        2 / 3
    )


@pytest.mark.parametrize(
    ("written", "given"),
    [(["True", "False"], [True, False]), (["007", "1"], [7, 1.0]), (["Food", "rest"], ["food ", "REST"])],
)
def test_a_label_of_another_type_is_the_same_label(written, given, run, tiny):
    pd.DataFrame({"text": TEXTS, "label": [written[label != "food"] for label in LABELS]}).to_csv("a.csv")
    run(f"train a.csv --out model --model {tiny}")
    classifier, labels = load("model"), [given[label != "food"] for label in LABELS]
    accuracy = json.loads(run("evaluate model a.csv --json").out)["accuracy"]
    assert classifier.score(TEXTS, labels) == classifier.evaluate(TEXTS, labels)["accuracy"] == accuracy > 0.9
    doubted = classifier.suggest(TEXTS, [written[label != "food"] for label in LABELS])["row"].tolist()
    assert classifier.suggest(TEXTS, labels)["row"].tolist() == doubted and len(doubted) < 10


@pytest.mark.parametrize("multilabel", [False, True])
def test_score_leaves_out_a_row_with_no_label(multilabel, fit):
    classifier = fit(TEXTS, LABELS, multilabel=multilabel)
    assert classifier.score(TEXTS, [None] * 10 + LABELS[10:]) == classifier.score(TEXTS[10:], LABELS[10:]) > 0.9
    assert classifier.score(TEXTS[:3], [None, LABELS[1], "unheard of"], sample_weight=[9, 3, 1]) == 0.75


@pytest.mark.filterwarnings("ignore:The labels 0, 1")
@pytest.mark.parametrize("classes", [["weather", "food", "sport"], {"food": "soup", "sport": "goal", "weather": None}])
def test_classes_serve_labels_that_scikit_learn_has_numbered(classes, tiny):
    estimator, split = ASCMClassifier(tiny, classes=classes, verbose=False), np.split(np.arange(30), 2)
    direct = estimator.fit(TEXTS[:15], LABELS[:15]).predict_proba(TEXTS[15:])
    wrapped = cross_val_predict(estimator, TEXTS, LABELS, cv=[split, split[::-1]], method="predict_proba")
    voting = VotingClassifier([("ours", estimator)], voting="soft").fit(TEXTS[:15], LABELS[:15])
    assert np.allclose(wrapped[15:], direct) and np.allclose(voting.predict_proba(TEXTS[15:]), direct)


def test_numbers_with_no_names_get_a_warning_and_doubtful_ones_a_question(fit, tiny):
    with pytest.warns(UserWarning, match="numbers with no names"):
        fit(TEXTS, np.arange(30) % 3)
    assert plan(TEXTS, np.arange(30) % 2, classes={1: "bad", 5: "good"}).task.queries == [["bad"], ["good"]]
    words = {"food": "soup", "sport": "goal", "weather": "rain"}
    acat = ACatClassifier(tiny, verbalizer=words, settings={"epochs": 0}, verbose=False).fit(TEXTS, np.arange(30) % 3)
    assert acat.report_["verbalizer"] == ["soup", "goal", "rain"]
    with pytest.raises(InputError, match="say which is which"):
        plan(TEXTS, [0, 1, 2] * 10, classes=["weather", "food", "sport"])


@pytest.mark.parametrize(("common", "rare"), [(20, 0), (300, 1)])
def test_labels_that_are_all_but_one_class_give_no_estimate_and_no_promise(common, rare, fit):
    texts = [f"{text} {number}" for number, text in enumerate(toy_texts(common + rare)[0])]
    report = fit(texts, ["food"] * common + ["sport"] * rare, POOL, classes=["food", "sport"]).report_
    assert report["estimate"] is None and report["review"] is None


def test_the_baseline_and_each_recall_stand_beside_the_estimate(tiny, capsys):
    labels = ["rare" if number < 5 else "usual" for number in range(30)]
    found = ASCMClassifier(tiny).fit(TEXTS, labels).report_["estimate"]
    assert found["baseline"] == 25 / 30 and np.dot(found["recall"], [5, 25]) == pytest.approx(30 * found["accuracy"])
    assert f"scores 83%. Recall: rare {round(5 * found['recall'][0])} of 5" in capsys.readouterr().err


@pytest.mark.parametrize(("labels", "least_made"), [(60, 0), (400, 0.8)])
def test_a_promise_is_seldom_broken(labels, least_made):
    "The model is right 92 times in 100, and too sure of itself."
    rng, broken, made = np.random.default_rng(0), 0, 0
    pool = rng.normal(3.1, 1.3, 2000)
    for _ in range(100):
        labelled = rng.normal(3.1, 1.3, labels)
        curve = review_curve(expit(2 * labelled), rng.random(labels) < expit(labelled), *[expit(2 * pool)] * 2)
        threshold = getattr(promised := review_threshold(curve, 0.95), "confidence", promised)
        if (passes := expit(2 * pool) >= threshold).any():
            made, broken = made + 1, broken + (expit(pool[passes]).mean() < 0.95)
    assert broken <= 10 and made >= 100 * least_made * 0.5


def test_a_blank_text_gets_none_of_these_everywhere(fit, run):
    (classifier := fit(TEXTS, LABELS, other="none")).save("model")
    blanks = ["", " \u200b", None]
    assert classifier.predict(blanks).tolist() == ["none"] * 3 and classifier.explain("").prediction == "none"
    Path("a.csv").write_text("id,text\n1,\n2,soup\n")
    assert run("predict model a.csv").out.splitlines()[1] == "1,,none,1.0"
    classifier.export("shipped", "onnx")
    assert runpy.run_path("shipped/classifier.py")["Classifier"]("shipped").predict(blanks) == ["none"] * 3


@pytest.mark.parametrize("arguments", [{}, {"other": "none"}, {"multilabel": True}])
def test_neither_copies_nor_the_order_of_rows_change_a_fit(arguments, fit, tiny):
    order = np.random.default_rng(0).permutation(30)
    once = fit(TEXTS, LABELS, POOL, embedder=tiny, **arguments)
    texts, labels = ([given[row] for row in (*order, 3, 3)] for given in (TEXTS, LABELS))
    again = fit(texts, labels, POOL[::-1] + [POOL[0].upper()] * 100, embedder=tiny, **arguments)
    assert (once.predict_proba(NEW) == again.predict_proba(NEW)).all()


def test_nor_do_they_change_acat(tiny):
    fits = [
        ACatClassifier(tiny, settings={"epochs": 1}, verbose=False).fit(texts, labels).predict_proba(NEW)
        for texts, labels in ((TEXTS, LABELS), (TEXTS[::-1] + TEXTS[:9], LABELS[::-1] + LABELS[:9]))
    ]
    assert (fits[0] == fits[1]).all()


def test_a_text_under_every_label_is_named_and_teaches_nothing(fit):
    with warnings.catch_warnings(record=True, action="always") as caught:
        classifier = fit(["soup and rain"] * 3, list(TOPICS))
    assert any("'soup and rain'" in str(warning.message) for warning in caught)
    assert classifier.report_["estimate"] is None and np.median(classifier.predict_proba(NEW).max(1)) < 0.99


@pytest.mark.parametrize(
    ("columns", "labels", "pattern", "pair"),
    [
        ("Q1 Q2", "billing delivery", None, False),
        ("text_en text_es", "billing delivery", None, False),
        ("question1 question2", "billing delivery", None, False),
        ("premise hypothesis", "billing delivery", "{premise} {hypothesis} Topic: {mask}", False),
        ("question1 question2", "0 1", None, True),
        ("text_a text_b", "agree disagree", None, True),
        ("Q1 Q2", "duplicate not_duplicate", None, True),
        ("first then", "agree disagree", "{first}? {mask}, {then}", True),
        ("title body", "billing delivery", "{title} [ Topic: {mask} ] {body}", False),
    ],
)
def test_what_is_a_pair(columns, labels, pattern, pair):
    found = plan(pd.DataFrame(dict(zip(columns.split(), (TEXTS, POOL[:30])))), labels.split() * 15, patterns=pattern)
    assert (found.task.pair, found.effort) == (pair, "tuned" if pair else "fast")


@pytest.mark.parametrize(
    "text",
    [
        "The goods came but not as ordered.",
        "The goods came. Not as ordered.",
        "Delivered, but not to my address",
        "It arrived, but not all items",
        "Fits (not well)",
        "Charged for something other than what I bought.",
        "Works, except that it overheats",
    ],
)
def test_a_not_that_is_the_point_stays_in_a_description(text):
    assert split_exclusions(text) == (text, [])


GERMAN = [
    f"{start} {end}"
    for start in ("Die Suppe war leider kalt,", "Mein Fahrrad ist kaputt,", "Der Zug kam zu spät,", "Es regnet wieder,")
    for end in ("was soll ich tun?", "bitte helfen Sie mir.", "das ärgert mich sehr.", "wer ist zuständig?", "danke.")
]
ENGLISH = [f"{start} and I would like to know what you will do about {end}" for start, end in zip(TEXTS, POOL)]
BANNER = "CAUTION this message was sent from outside of the company so do not open any link unless you know the sender "


@pytest.mark.parametrize(
    ("texts", "code"),
    [
        ([f"{GERMAN[0]} HTTPS://WWW.EXAMPLE.COM/TRACKING/YOUR-ORDER-STATUS", *GERMAN[1:3]], "de"),
        ([2 * BANNER + text for text in GERMAN], "de"),
        ([f"{text}\n{BANNER}" for text in GERMAN], "de"),
        ([text.upper() for text in GERMAN], "de"),
        (
            [
                f"Diese Nachricht kommt von außerhalb, öffnen Sie keine Anhänge und keine Links. {text}"
                for text in ENGLISH
            ],
            "en",
        ),
    ],
)
def test_the_language_is_that_of_what_people_wrote(texts, code):
    assert find_language(texts) == code


@pytest.mark.filterwarnings("error")
def test_the_varieties_of_chinese_are_no_mixture():
    assert (
        find_language(["佢哋今日唔得閒去睇戲", "我哋喺邊度食飯呀", "我们的包裹还没有送到", "这个月的账单有问题"])
        == "zh"
    )


@pytest.mark.parametrize(("texts", "code"), [(ENGLISH[:15] + GERMAN, "de"), (ENGLISH + GERMAN[:9], "en")])
def test_mixed_languages_are_named(texts, code):
    with pytest.warns(UserWarning, match="mix languages"):
        assert find_language(texts) == code


def test_the_weights_of_several_labels_are_measured_or_absent(fit, tiny):
    def weights(*data):
        return [
            s["weight"] for s in fit(*data, classes=list(TOPICS), multilabel=True, embedder=tiny).report_["sources"]
        ]

    assert weights() == [None, None] and sum(found := weights(TEXTS, LABELS)) == pytest.approx(1) and found[0] != 0.5


@pytest.mark.slow
def test_several_labels_from_names_alone_give_most_texts_a_label():
    tickets = pd.read_csv(Path(__file__).parent.parent / "acat_ascm/data/tickets.csv")[:40]
    classifier = ASCMClassifier(classes=sorted(set(tickets["label"])), multilabel=True, verbose=False).fit()
    counts = classifier.predict(tickets["text"]).sum(1)
    assert np.mean(counts > 0) > 0.8 and counts.mean() < 2


@pytest.mark.xfail(strict=True, reason="The fusion holds a score for every labelled row and class, several times over")
def test_the_fusions_memory_grows_with_the_classes_and_no_faster():
    def peak(n_classes):
        rng, labels, source = (
            np.random.default_rng(0),
            np.arange(2 * n_classes) // 2,
            Branch([Block("a", 16)], n_classes),
        )
        states = rng.normal(size=(len(labels), 16))
        tracemalloc.start()
        fuse([SourceFeatures(source, states, labels, states[:0], {}, np.ones(n_classes, bool))] * 2, FusionSettings())
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    assert peak(250) < 3 * peak(100)


def test_renumbered_classes_are_scored_in_either_numbering(fit):
    numbers = np.unique(LABELS, return_inverse=True)[1]
    classifier = fit(TEXTS, numbers, classes={1: "food", 2: "sport", 3: "weather"})
    assert classifier.score(TEXTS, numbers + 1) == classifier.score(TEXTS, numbers) > 0.9


def test_the_one_thing_that_fails_is_no_exclusion():
    assert split_exclusions("Everything works except login.")[1] == []
