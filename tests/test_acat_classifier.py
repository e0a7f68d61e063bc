import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from acat_ascm import ACatClassifier, load
from acat_ascm.lessons.course import toy_texts

TEXTS, LABELS = toy_texts(120)
TEST = toy_texts(90, seed=2)


@pytest.fixture
def make(tiny):
    def make(settings=None, **arguments):
        arguments = {"precision": "fp32", "verbose": False, **arguments}
        return ACatClassifier(tiny, settings={"rate": 5e-3, **(settings or {})}, **arguments)

    return make


@pytest.mark.parametrize(
    "settings",
    [
        {"layers": None},
        {"layers": 1, "agents": "multi", "state": "anchor", "epochs": 20},
        {"layers": None, "prompt_encoder": "mlp", "state": "cls+anchor", "rule": "literal"},
    ],
)
def test_it_learns_what_an_untrained_model_fails(make, settings):
    assert make(settings | {"epochs": 0}).fit(TEXTS, LABELS).score(*TEST) < 0.55
    assert make(settings).fit(TEXTS, LABELS).score(*TEST) > 0.85


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_it_learns_on_cuda(make, precision):
    assert make({"layers": None}, device="cuda", precision=precision).fit(TEXTS, LABELS).score(*TEST) > 0.85


def test_pairs_get_their_own_pattern_and_verbalizer(make, tmp_path):
    names = {"food": "entailment", "sport": "contradiction", "weather": "neutral"}
    table = pd.DataFrame({"hypothesis": "it is food", "premise": TEXTS})
    classifier = make({"epochs": 2, "period": 1}).fit(table, [names[label] for label in LABELS])
    assert classifier.report_["pattern"] == "{premise} Question: {hypothesis} ? Answer: {mask} ."
    assert classifier.report_["verbalizer"] == ["No", "Yes", "Maybe"]
    classifier.save(tmp_path)
    assert load(tmp_path).keep_rates(table).equals(classifier.keep_rates())
    assert load(tmp_path).pattern_for(table.iloc[0]) == classifier.pattern_for(table.iloc[0])


def test_labels_that_mean_nothing_get_words_from_their_rows(make):
    labels = np.arange(120) % 3 * 2 + 1
    classifier = make({"layers": None}).fit(TEXTS, labels)
    assert len(set(classifier.report_["verbalizer"])) == 3 and classifier.score(TEXTS, labels) > 0.85


@pytest.mark.parametrize("n", [3, 4, 9])
def test_tiny_data_trains(make, n):
    assert make({"layers": None, "epochs": 40}).fit(TEXTS[:n], LABELS[:n]).score(TEXTS[:n], LABELS[:n]) > 0.6


def test_a_seed_decides_the_result_and_a_batch_does_not(make):
    a, b, c = (make({"epochs": 2, "period": 1}, seed=seed).fit(TEXTS, LABELS) for seed in (0, 0, 1))
    together = a.predict_proba(TEXTS[:9])
    assert (together == b.predict_proba(TEXTS[:9])).all() and (together != c.predict_proba(TEXTS[:9])).any()
    np.testing.assert_allclose(np.concatenate([a.predict_proba([text]) for text in TEXTS[:9]]), together, atol=1e-4)


def test_it_is_a_scikit_learn_estimator(make):
    assert cross_val_score(make({"layers": None, "epochs": 20}), TEXTS, LABELS, cv=2).min() > 0.7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "{text} {mask}"}, "no words of its own"),
        ({"pattern": "{text} is"}, "has 0 {mask}"),
        ({"verbalizer": {"fod": "soup"}}, "verbalizer has 'fod'"),
        ({"verbalizer": {"food": "sport"}}, "same word"),
        ({"verbalizer": ["soup", "goal", "rain"]}, "must be a dict"),
        ({"settings": {"agents": "many"}}, "one of 'single', 'multi'"),
        ({"settings": {"held_out": 1}}, "'held_out' must be"),
    ],
)
def test_a_mistake_is_named_before_a_model_loads(make, no_model, arguments, cause):
    with pytest.raises(ValueError) as error:
        make(**arguments).fit(TEXTS, LABELS)
    assert cause in str(error.value)
