"A new source needs no change to any file of ours."

import pickle
import string

import pytest
import torch

from acat_ascm import ASCMClassifier, load
from acat_ascm.core.messages import InputError
from acat_ascm.core.tiny import toy_texts
from acat_ascm.fewshot.source import Block, Source


class Digits(Source):
    "Counts each digit. The tiny model can't read as far as these stand, so only this source sees them."

    kind = "digits"

    def __init__(self, n_classes):
        super().__init__([Block("digits", 10)], n_classes)

    def read(self, rows):
        return torch.tensor([[" ".join(row.values()).count(d) for d in string.digits] for row in rows]).float()


class WithDigits(ASCMClassifier):
    def _extra_sources(self, problem, compute):
        source = Digits(problem.n_classes)
        source.class_vectors.data = source.read([{"name": str(name)} for name in problem.examples.classes])
        return [source]


def coded(n, seed):
    labels = [f"code {number // 3 % 2}" for number in range(n)]
    return [f"{text} {'the ' * 9}{label[-1]}" for text, label in zip(toy_texts(n, seed)[0], labels)], labels


def test_a_model_with_it_fits_saves_loads_and_explains(tiny, tmp_path):
    (texts, labels), new = coded(36, 0), coded(90, 1)
    options = {"model": tiny, "patterns": ["{mask} {text}"], "settings": {"max_length": 12, "truncation": "longest"}}
    classifier = WithDigits(**options).fit(texts, labels)
    assert ASCMClassifier(**options).fit(texts, labels).score(*new) < 0.7 and classifier.score(*new) > 0.95
    classifier.save(tmp_path / "model")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        assert (again.predict_proba(new[0]) == classifier.predict_proba(new[0])).all()
        explanation = again.explain("rain and wind 1")
        assert explanation.prediction == "code 1" and max(explanation.parts, key=lambda own: own.weight).text == " 1"
    with pytest.raises(InputError, match="'digits' has no encoder"):
        classifier.export(tmp_path / "out", "onnx")


def test_a_model_whose_source_is_not_defined_says_so(tiny, tmp_path, monkeypatch):
    WithDigits(tiny, verbose=False).fit(*coded(12, 0)).save(tmp_path)
    monkeypatch.delitem(Source.kinds, "digits")
    with pytest.raises(InputError, match="'digits' needs a newer acat-ascm, or the code that defines it"):
        load(tmp_path)
