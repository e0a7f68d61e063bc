"A new source needs no change to any file of ours, and no private name."

import json
import pickle
import string
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from acat_ascm import ASCMClassifier, load
from acat_ascm.lessons.course import toy_texts
from acat_ascm.sources import Embedder, Mask, Source


class Digits(Source):
    "Counts each digit. The tiny model can't read as far as these stand, so only this source sees them."

    kind = "digits"

    def __init__(self, digits=string.digits):
        self.digits = digits

    def encode(self, texts):
        return [[text.count(digit) for digit in self.digits] for text in texts]


def coded(n, seed):
    labels = [f"code {number // 3 % 2}" for number in range(n)]
    return [f"{text} {'the ' * 9}{label[-1]}" for text, label in zip(toy_texts(n, seed)[0], labels)], labels


TRAIN, NEW = coded(36, 0), coded(90, 1)
SHORT = {
    "patterns": ["{mask} {text}"],
    "settings": {"max_length": 12, "truncation": "longest", "windows": 1},
    "verbose": False,
}


@pytest.mark.parametrize("masked", [True, False])
def test_a_model_with_it_fits_saves_loads_and_explains(tiny, masked, tmp_path):
    sources = [*[Mask(tiny)] * masked, Digits("0123")]
    classifier = ASCMClassifier(sources=sources, **SHORT).fit(*TRAIN)
    assert classifier.score(*NEW) > 0.95 and vars(sources[-1]) == {"digits": "0123"}
    classifier.save(tmp_path / "model")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        assert (again.predict_proba(NEW[0]) == classifier.predict_proba(NEW[0])).all()
        explanation = again.explain("rain and wind 1")
        assert explanation.prediction == "code 1" and max(explanation.parts, key=lambda part: part.weight).text == " 1"
        assert repr(again.sources) == repr(sources) and clone(again).fit(*TRAIN).score(*NEW) > 0.95
    assert classifier.suggest(TRAIN[0], ["code 1", *TRAIN[1][1:]])["row"][0] == 0
    with pytest.raises(ValueError, match="'digits' is not on our own pass"):
        classifier.export(tmp_path / "out", "onnx")


def test_the_mask_alone_is_blind_to_those_digits(tiny):
    assert ASCMClassifier(tiny, **SHORT).fit(*TRAIN).score(*NEW) < 0.7


def test_it_classifies_from_descriptions_alone_and_with_several_labels():
    described = ASCMClassifier(sources=[Digits()], classes={"code 0": "zero, 0", "code 1": "one, 1"}, verbose=False)
    assert described.fit(unlabeled=TRAIN[0]).score(*NEW) > 0.95
    several = ASCMClassifier(sources=[Digits()], multilabel=True, verbose=False).fit(TRAIN[0], [[y] for y in TRAIN[1]])
    assert several.predict(["a 0", "a 1"]).tolist() == [[1, 0], [0, 1]]


def test_it_reads_columns_in_one_order_whatever_the_table_has():
    class First(Source):
        def encode(self, texts):
            return [[text.startswith("rain"), text.startswith("soup")] for text in texts]

    table = pd.DataFrame(
        {"title": ["rain", "soup"] * 10, "body": [f"{('soup', 'rain')[n % 2]} and {'a ' * n}" for n in range(20)]}
    )
    classifier = ASCMClassifier(sources=[First()], verbose=False).fit(table, ["wet", "food"] * 10)
    assert classifier.predict(table[["body", "title"]]).tolist() == ["wet", "food"] * 10


def test_a_model_whose_source_is_not_defined_says_so_and_imports_nothing(tmp_path, monkeypatch):
    ASCMClassifier(sources=[Digits()], verbose=False).fit(*TRAIN).save(tmp_path)
    monkeypatch.delitem(Source.kinds, "digits")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "digits.py").write_text("raise SystemExit('this ran')")
    with pytest.raises(ValueError, match="'digits' needs a newer acat-ascm, or the code that defines it"):
        load(tmp_path)


@pytest.mark.parametrize("version", [None, "1"])
def test_features_are_cached_only_under_a_version(version, tmp_path, monkeypatch):
    seen, encode = [], Digits.encode
    monkeypatch.setattr(Digits, "version", version)
    monkeypatch.setattr(Digits, "encode", lambda self, texts: seen.extend(texts) or encode(self, texts))
    for _ in range(2):
        classifier = ASCMClassifier(sources=[Digits()], cache=tmp_path / "cache", verbose=False).fit(*TRAIN, NEW[0])
    assert seen.count(TRAIN[0][0]) == seen.count(NEW[0][0]) == (1 if version else 2)
    classifier.save(tmp_path / "model")
    monkeypatch.setattr(Digits, "version", "2")
    if version:
        with pytest.raises(ValueError, match="version '1' of digits, not '2'"):
            load(tmp_path / "model")


def test_arguments_that_json_would_change_are_refused_before_anything_is_written(tmp_path):
    classifier = ASCMClassifier(sources=[Digits({"0", "1"})], verbose=False).fit(*TRAIN)
    with pytest.raises(ValueError, match="argument digits of digits can't be saved"):
        classifier.save(tmp_path / "model")
    assert not (tmp_path / "model").exists() and pickle.loads(pickle.dumps(classifier)).score(*NEW) > 0.95


@pytest.mark.parametrize(
    ("encode", "message"),
    [
        (lambda texts: [len(text) for text in texts], "must give a matrix"),
        (lambda texts: np.full((len(texts), 2), np.nan), "not a finite number"),
        (lambda texts: np.ones((len(texts), len(texts))), "as many features"),
    ],
)
def test_bad_features_are_refused(encode, message, monkeypatch):
    monkeypatch.setattr(Digits, "encode", staticmethod(encode))
    with pytest.raises(ValueError, match=message):
        ASCMClassifier(sources=[Digits()], verbose=False).fit(*TRAIN)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": []}, "must be 'auto' or a list"),
        ({"sources": [Digits]}, "must be 'auto' or a list"),
        ({"sources": ["mask"]}, "must be 'auto' or a list"),
        ({"sources": [Embedder(None)]}, "a model's name or folder"),
        ({"sources": [Mask(), Mask()]}, "only one Mask"),
        ({"sources": [Embedder()], "model": "mine"}, "one or the other"),
        ({"sources": [Embedder()], "synonyms": "cbow"}, "no Mask"),
        ({"sources": [Digits()], "effort": "paper"}, "only in a fusion"),
        ({"sources": [Digits()], "effort": "tuned"}, "have neither"),
        ({"sources": [Digits()], "other": "none"}, "needs an Embedder or a Mask"),
    ],
)
def test_mistakes_are_named_before_any_model_loads(arguments, message, no_model):
    with pytest.raises(ValueError, match=message):
        ASCMClassifier(**arguments, verbose=False).fit(*TRAIN)


def test_what_a_source_learnt_outside_its_arguments_is_pickled_and_never_saved_without(tmp_path):
    source = Digits("23")
    source.encode = Digits("01").encode
    classifier = ASCMClassifier(sources=[source], verbose=False).fit(*TRAIN)
    assert pickle.loads(pickle.dumps(classifier)).score(*NEW) > 0.95
    with pytest.raises(ValueError, match="arguments alone don't give its features again"):
        classifier.save(tmp_path)


def test_a_source_whose_code_has_changed_is_refused(tmp_path, monkeypatch):
    ASCMClassifier(sources=[Digits()], verbose=False).fit(*TRAIN).save(tmp_path)
    monkeypatch.setattr(Digits, "encode", lambda self, texts: np.ones((len(texts), 10)))
    with pytest.raises(ValueError, match="gives other features than it did"):
        load(tmp_path)


def test_a_small_feature_counts_beside_a_large_one_and_no_path_is_saved_whole(tmp_path):
    class Style(Source):
        def __init__(self, file):
            self.file = file

        def encode(self, texts):
            return [[text.count(Path(self.file).read_text()), 100 * len(text)] for text in texts]

    (file := tmp_path / "signs.txt").write_text("1")
    ASCMClassifier(sources=[Style(str(file))], verbose=False).fit(*TRAIN).save(tmp_path / "model")
    assert (
        load(tmp_path / "model").score(*NEW) > 0.95 and str(tmp_path) not in (tmp_path / "model/model.json").read_text()
    )


def test_a_mask_that_the_gate_reads_is_kept(tiny, tmp_path):
    settings = SHORT | {"settings": SHORT["settings"] | {"least_weight": 0.49}}
    classifier = ASCMClassifier(sources=[Mask(tiny), Digits()], other="none", **settings).fit(*TRAIN)
    classifier.save(tmp_path)
    assert (load(tmp_path).predict_proba(NEW[0]) == classifier.predict_proba(NEW[0])).all()


def test_a_model_that_an_earlier_release_stored_with_such_a_source_opens(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "stored")
    expected = json.loads(Path("expected.json").read_text())["own source"]
    found = load("own-source", model="backbone", precision="fp32").predict_proba(NEW[0][:6])
    np.testing.assert_allclose(found, expected, atol=1e-4)
