from importlib.resources import files

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from acat_ascm import ASCMClassifier
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.classifier import PlainClassifier
from acat_ascm.lessons.course import TOPICS, toy_texts

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TEXTS, LABELS = toy_texts(30)
POOL, TEST = toy_texts(300, seed=1)[0], toy_texts(150, seed=2)
# A tiny random model needs a higher rate than a pretrained one, and can do with fewer steps.
QUICK = {"rate": 3e-3, "head_rate": 1e-2, "steps": 200, "stair_steps": 20, "synonym_epochs": 2, "n_patterns": 2}
GENTLE = {"rate": 1e-3, "head_rate": 3e-3, "stair_steps": 100}  # at QUICK's rates a lesson can lose a whole class
UNTRAINED = {"adapt": False, "steps": 0, "rounds": 0, "distil_steps": 0, "student": "pattern"}


@pytest.fixture
def make(tiny):
    return lambda **arguments: ASCMClassifier(**{"model": tiny, "verbose": False, "precision": "fp32", **arguments})


@pytest.mark.parametrize(
    ("effort", "settings"),
    [
        ("fast", {}),
        ("fast", {"rounds": 2, "stair_steps": 20, "joined": False}),
        ("tuned", {**QUICK, "layers": 1, "rate": 1e-3, "head_rate": 1e-3, "steps": 60, "regress": True}),
        ("tuned", {**QUICK, **GENTLE, "layers": 1, "adapt": False, "joined": False, "rounds": 3}),
        ("paper", {**QUICK, "distil_epochs": 6}),
    ],
)
def test_each_effort_learns_what_an_untrained_model_fails(make, effort, settings):
    untrained = make(effort=effort, settings=settings | UNTRAINED).fit(TEXTS, LABELS, POOL)
    trained = make(effort=effort, settings=settings).fit(TEXTS, LABELS, POOL)
    assert untrained.score(*TEST) < 0.55
    assert trained.score(*TEST) > 0.85
    assert len(trained.report_["lessons"]) == 2 * settings.get("rounds", 3 if effort == "paper" else 0)
    assert isinstance(trained._network, PlainClassifier) == (effort == "paper")


def test_tuned_leaves_the_labels_to_fine_tuning(make):
    def learnt(steps):
        settings = {**QUICK, "layers": 1, "rate": 1e-3, "head_rate": 1e-3, "steps": steps, "epochs": 0, "n_patterns": 1}
        return make(effort="tuned", settings=settings).fit(TEXTS, LABELS, POOL).score(TEXTS, LABELS)

    assert learnt(0) < 0.6 and learnt(400) > 0.9  # to a random model the names mean nothing, so it starts wrong


def test_a_pool_too_small_for_a_fresh_classifier_keeps_the_trained_model(make):
    classifier = make(effort="paper", settings={**QUICK, "n_patterns": 1, "stair_steps": 2})
    assert classifier.fit([*TEXTS, "soup"], [*LABELS, None]).score(*TEST) > 0.85


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("effort", ["fast", "tuned", "paper"])
def test_each_effort_learns_on_cuda(make, effort, precision):
    # A random model's class names are noise, so `tuned` needs the regression, as it does on a CPU.
    settings = {} if effort == "fast" else {**QUICK, "distil_epochs": 6, "regress": True}
    classifier = make(effort=effort, settings=settings, device="cuda", precision=precision)
    assert classifier.fit(TEXTS, LABELS, POOL).score(*TEST) > 0.85


@pytest.fixture(scope="module")
def tickets():
    return pd.read_csv(files("acat_ascm") / "data/tickets.csv")


@pytest.mark.slow
def test_a_real_model_learns_from_names_then_labels(tickets, tmp_path):
    test, rest = tickets[:100], tickets[100:]
    few, names = rest.groupby("label").head(4), sorted(set(tickets["label"]))
    classifier = ASCMClassifier("distilbert/distilroberta-base", classes=names, cache=tmp_path, verbose=False)
    unlabelled = classifier.fit(unlabeled=rest["text"]).score(test["text"], test["label"])
    labelled = classifier.fit(few["text"], few["label"], rest["text"]).score(test["text"], test["label"])
    assert 0.5 < unlabelled < labelled and labelled > 0.8

    alone = np.concatenate([classifier.predict_proba([text]) for text in test["text"][:20]])
    np.testing.assert_allclose(alone, classifier.predict_proba(test["text"])[:20], atol=0.05)


def test_names_that_mean_nothing_get_words_from_the_labelled_rows(tickets, capsys):
    rows = tickets.assign(label=tickets["label"].map({"billing": "LABEL_0", "delivery": "LABEL_1"})).dropna()
    few, patterns = rows.groupby("label").head(12), ["[ Category: {mask} ] {text}"]
    classifier = ASCMClassifier("distilbert/distilroberta-base", patterns=patterns)
    classifier.fit(few["text"], few["label"])
    billing, delivery = classifier.report_["query_words"]
    assert "Payments" in billing and {"Travel", "Shipping"} <= set(delivery)
    rest = rows.drop(few.index)
    assert classifier.score(rest["text"], rest["label"]) > 0.9
    assert "Words for LABEL_1: " in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "texts"),
    [
        (["Sport", "Essen"], ["Der Stürmer schoss zwei Tore im Finale.", "Die Suppe mit Knoblauch schmeckt gut."]),
        (["体育", "美食"], ["前锋在足球决赛中进了两个球。", "这家餐厅的饺子和面条很好吃。"]),
    ],
)
def test_other_languages(classes, texts):
    classifier = ASCMClassifier("FacebookAI/xlm-roberta-base", classes=classes, verbose=False).fit()
    assert classifier.predict(texts).tolist() == classes


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Categorical,
        lambda labels: np.array([{"food": 5, "sport": 1, "weather": 3}[label] for label in labels]),
        lambda labels: [label == "food" for label in labels],
        lambda labels: [{"food": "None", "sport": "unknown", "weather": "0"}[label] for label in labels],
    ],
)
def test_predictions_have_the_type_of_the_labels(make, convert):
    labels = convert(LABELS)
    classifier = make().fit(TEXTS, labels)
    predicted, given = classifier.predict(TEXTS).tolist(), np.asarray(labels).tolist()
    assert {type(label) for label in predicted} == {type(given[0])}
    assert np.mean([a == b for a, b in zip(predicted, given)]) > 0.9
    assert classifier.classes_[classifier.predict_proba(TEXTS).argmax(1)].tolist() == predicted


def test_every_kind_of_table_gives_the_same_model(make):
    rows = [{"title": text[:9], "body": text[9:], "label": label} for text, label in zip(TEXTS, LABELS)]
    tables = (rows, pd.DataFrame(rows, index=range(99, 69, -1)), datasets.Dataset.from_list(rows))
    fits = [make().fit(table, LABELS) for table in tables]
    assert "{title} {body}" in fits[0].report_["patterns"][0] and "label" not in fits[0].report_["patterns"][0]
    assert all((fit.predict_proba(table) == fits[0].predict_proba(rows)).all() for fit, table in zip(fits, tables))


@pytest.mark.parametrize("labels", [LABELS, np.arange(30) % 3, LABELS[:3] + [None] * 27])
def test_a_column_of_labels_is_never_read_as_text(make, labels):
    table = pd.DataFrame({"text": TEXTS, "kind": LABELS})
    assert "kind" not in "".join(make().fit(table, labels).report_["patterns"])


def test_auto_tunes_for_pairs_only(make):
    def report(*names):
        return make(settings={"steps": 1}).fit([dict.fromkeys(names, text) for text in TEXTS], LABELS).report_

    assert report("title", "body")["effort"] == "fast"
    pair = report("hypothesis", "premise")
    assert pair["effort"] == "tuned" and pair["patterns"][0].index("premise") < pair["patterns"][0].index("hypothesis")


def test_rows_without_a_label_join_the_pool(make):
    apart = make().fit(TEXTS, LABELS, POOL[:60])
    together = make().fit(TEXTS + POOL[:60], LABELS + [None, np.nan, ""] * 20)
    assert (apart.predict_proba(TEXTS) == together.predict_proba(TEXTS)).all()


@pytest.mark.parametrize("effort", ["fast", "tuned", "paper"])
@pytest.mark.parametrize(
    ("chosen", "pool"),
    [
        (range(9), []),
        (range(3), POOL[:3]),
        ([0] * 40 + [1] * 3 + [2], POOL[:30]),
        (range(3), ["soup"] * 50),
        ([], POOL[:1]),
        ([], []),
    ],
)
def test_tiny_and_lopsided_data_trains(make, effort, chosen, pool):
    steps = {"steps": 2, "few_steps": 2, "stair_steps": 2, "synonym_epochs": 1, "n_patterns": 2}
    classifier = make(effort=effort, classes=list(TOPICS), settings=steps)
    probabilities = classifier.fit([TEXTS[i] for i in chosen], [LABELS[i] for i in chosen], pool).predict_proba(TEXTS)
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_a_class_that_is_never_predicted_gives_a_warning(make):
    with pytest.warns(UserWarning, match="No text in the pool was predicted to be 'sport', 'weather'"):
        make(settings={"rounds": 1, "stair_steps": 2}).fit(TEXTS, LABELS, [TEXTS[0]] * 20)


def test_a_seed_decides_the_result(make):
    settings = {"layers": 1, "steps": 5, "rounds": 1, "stair_steps": 5, "mlm_weight": 1}
    a, b, c = (make(seed=s, settings=settings).fit(TEXTS, LABELS, POOL[:40]).predict_proba(TEXTS) for s in (0, 0, 1))
    assert (a == b).all() and (a != c).any()


def test_a_text_gets_the_same_answer_alone_and_empty_texts_keep_their_rows(make):
    classifier, texts = make().fit(TEXTS, LABELS, POOL), ["", *TEXTS[:5], None, "rain " * 500]
    alone = np.concatenate([classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(alone, classifier.predict_proba(texts), atol=1e-4)
    assert classifier.predict([]).shape == (0,)


def test_cut_texts_are_reported_once(make, capsys):
    make(verbose=True, settings={"max_length": 32, "windows": 1}).fit(
        [*TEXTS, "soup " * 2000], [*LABELS, "food"], ["rain " * 99]
    )
    assert [line for line in capsys.readouterr().err.splitlines() if "cut" in line] == [
        "Texts cut to fit 32 tokens (the setting max_length): 2."
    ]


def test_more_classes_cost_no_more_encoder_passes(make, monkeypatch):
    run, passes = Backbone._run, []
    monkeypatch.setattr(
        Backbone, "_run", lambda self, batch, *rest: passes.append(len(batch.prompts)) or run(self, batch, *rest)
    )
    texts, totals = [f"{text} {number}" for number, text in enumerate(POOL)], []
    for n_classes in (4, 100):
        make(patterns=["{mask} : {text}"], settings={"synonym_epochs": 1}).fit(
            texts[:200], np.arange(200) % n_classes, texts[200:]
        )
        totals.append(sum(passes))
        passes.clear()
    assert totals == [300, 300]


def test_it_is_a_scikit_learn_estimator(make):
    with pytest.raises(NotFittedError):
        make().predict(TEXTS)
    search = GridSearchCV(clone(make()), {"settings": [{"adapt": False}, None]}, cv=2).fit(*toy_texts(60))
    assert search.best_params_ == {"settings": None}


@pytest.mark.parametrize(
    ("arguments", "data", "cause"),
    [
        ({}, (TEXTS, ["food"] * 30), "two classes or more"),
        ({}, (TEXTS, LABELS[:5]), "30 texts and 5 labels"),
        ({}, (["a", "b"], [["a", "b"], ["a"]]), "one label"),
        ({}, (["a", "b"], ["a", 1]), "mix strings and numbers"),
        ({}, (["a", "b"], [0.3, 0.7]), "measurements"),
        ({}, (["", " "], ["a", "b"]), "Every text is empty"),
        ({}, ("one text", ["a"]), "must be a list"),
        ({}, (None, None, POOL), "two classes or more"),
        ({"classes": [0, 1]}, (None, None, POOL), "give them query words"),
        ({"classes": {0: "", 1: "good"}}, (), "must be words"),
        ({"classes": "food,sport"}, (), "must be a list"),
        ({"patterns": ["{text}"]}, (TEXTS, LABELS), "has 0 {mask}"),
        ({"patterns": ["{mask} {text} {mask}"]}, (TEXTS, LABELS), "has 2 {mask}"),
        ({"student": "small"}, (TEXTS, LABELS), "A student learns from a pool"),
        ({"patterns": ["{body} {mask}"]}, ([{"text": "a"}], ["a"]), "no column 'body'"),
        ({"patterns": ["{a} {b} {mask}"]}, (TEXTS, LABELS), "must be a table"),
        ({"patterns": np.array(["{text} {mask}", "{text}"])}, (TEXTS, LABELS), "has 0 {mask}"),
        ({"classes": ["Food"]}, (TEXTS, LABELS), "'Food' is spelt 'food'"),
        ({"classes": ["tier1", "tier2"]}, (), "give them query words"),
        ({}, ([("a", "b"), ("c", "d")], [0, 1]), "give pairs as a DataFrame"),
        ({"effort": "quick"}, (TEXTS, LABELS), "not one of"),
        ({"settings": {"layer": 2}}, (TEXTS, LABELS), "try 'layers'"),
        ({"settings": {"batch_size": 0}}, (TEXTS, LABELS), "'batch_size' must be"),
        ({"settings": {"summary_weight": 2}}, (TEXTS, LABELS), "'summary_weight' must be"),
        ({"synonyms": "missing.bin"}, (TEXTS, LABELS), "not a file of word vectors"),
        ({"synonyms": {"fod": ["soup"]}}, (TEXTS, LABELS), "synonyms for 'fod'"),
        ({"device": "abacus"}, (TEXTS, LABELS), "no device"),
        ({"seed": -1}, (TEXTS, LABELS), "seed"),
    ],
)
def test_a_mistake_is_named_before_a_model_loads(make, no_model, arguments, data, cause):
    with pytest.raises(ValueError) as error:
        make(**arguments).fit(*data)
    assert cause in str(error.value)


@pytest.mark.parametrize(("joined", "passes"), [(True, 1), (False, 2)])
def test_joined_patterns_read_the_pool_once_and_the_report_repeats_the_fit(make, monkeypatch, joined, passes):
    run, read, pool = Backbone._run, [], [f"{text} {number}" for number, text in enumerate(POOL)]
    monkeypatch.setattr(
        Backbone, "_run", lambda self, batch, *rest: read.append(len(batch.prompts)) or run(self, batch, *rest)
    )
    first = make(settings={"joined": joined}).fit(TEXTS, LABELS, pool)
    read.clear()
    again = make(settings={"joined": joined}, patterns=first.report_["patterns"]).fit(TEXTS, LABELS, pool)
    assert sum(read) == passes * 330 and len(first.report_["patterns"]) == 2
    assert again._network.arguments == first._network.arguments
    np.testing.assert_allclose(again.predict_proba(POOL), first.predict_proba(POOL), atol=1e-3)


def test_a_pair_gives_the_same_model_however_its_edges_are_punctuated(make):
    def fit(ending, case):
        rows = [{"premise": text + ending, "hypothesis": case("it is food")} for text in TEXTS]
        classifier = make(effort="fast").fit(rows, ["entailment", "neutral", "contradiction"] * 10)
        assert classifier.report_["synonyms"][0][:2] == ["No", "However"]
        return classifier.predict_proba(rows)

    assert (fit("", str) == fit(". ", str.capitalize)).all()
