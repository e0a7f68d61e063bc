import pickle
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import torch

from acat_ascm import ASCMClassifier
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.classifier import Encoder
from acat_ascm.core.device import Int8Linear, choose_compute
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.lessons.course import toy_texts

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 CPU")


def test_the_largest_products_are_exact():
    "With eight-bit weights, these sums would overflow on a CPU without VNNI."
    linear = torch.nn.Linear(256, 8).requires_grad_(False)
    linear.weight.copy_(torch.tensor([1.0, -1.0] * 4)[:, None])
    whole, levels = Int8Linear(linear, torch.zeros(2, 256)), torch.full((3, 256), 255, dtype=torch.uint8)
    torch.testing.assert_close(whole.multiply(levels), levels.float() @ linear.weight.T)


def test_a_gradient_passes_through_the_original():
    linear, rows = torch.nn.Linear(8, 4).requires_grad_(False), torch.randn(5, 8, requires_grad=True)
    Int8Linear(linear, rows.detach())(rows).sum().backward()
    torch.testing.assert_close(rows.grad, linear.weight.sum(0).expand(5, 8))


def test_a_classifier_learns_ignores_its_batch_and_pickles(tiny):
    texts, labels = toy_texts(30)
    classifier = ASCMClassifier(tiny, precision="int8", verbose=False).fit(texts, labels, toy_texts(200, seed=1)[0])
    assert classifier.score(*toy_texts(150, seed=2)) > 0.85
    together = classifier.predict_proba(texts)
    np.testing.assert_allclose(np.concatenate([classifier.predict_proba([t]) for t in texts]), together, atol=0.01)
    assert (pickle.loads(pickle.dumps(classifier)).predict_proba(texts) == together).all()


def test_a_real_model_finds_words_for_numbered_classes_and_answers_as_in_fp32():
    tickets = pd.read_csv(files("acat_ascm") / "data/tickets.csv")
    rows = tickets.assign(label=tickets["label"].map({"billing": 0, "delivery": 1})).dropna()
    few, patterns, answers = rows.groupby("label").head(12), ["[ Category: {mask} ] {text}"], []
    for precision in ("int8", "fp32"):
        classifier = ASCMClassifier("distilbert/distilroberta-base", patterns=patterns, precision=precision)
        billing, delivery = classifier.fit(few["text"], few["label"]).report_["query_words"]
        assert "Payments" in billing and "Travel" in delivery
        answers.append(classifier.predict(rows["text"]))
    assert np.mean(answers[0] == rows["label"]) > 0.9 and np.mean(answers[0] == answers[1]) > 0.95


def test_a_later_fit_reads_nothing_but_the_calibration_sample(tiny, tmp_path, monkeypatch):
    classifier, run, read = ASCMClassifier(tiny, precision="int8", cache=tmp_path, verbose=False), Backbone._run, []
    classifier.fit(*toy_texts(30))
    monkeypatch.setattr(Backbone, "_run", lambda self, *given: read.append(len(given[0].prompts)) or run(self, *given))
    classifier.fit(*toy_texts(30))
    assert read == [1]


def test_rewritten_words_get_the_gradient_of_fp32(tiny):
    gradients = []
    for precision in ("fp32", "int8"):
        backbone, shift = Backbone(tiny, choose_compute("cpu", precision)), torch.zeros(32, requires_grad=True)
        prompts = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain and wind"}])
        Encoder(backbone, 0).mask_states(prompts, rewrite=lambda words, _, shift=shift: words + shift)[0, 0].backward()
        gradients.append(shift.grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "google-bert/bert-base-cased",
        "distilbert/distilbert-base-uncased",
        "answerdotai/ModernBERT-base",
    ],
)
def test_pretrained_states_move_far_less_than_texts_differ(name):
    texts = ["My parcel is a week late.", "The striker scored twice.", "Shares fell 3% on Monday.", "Lovely soup!"]
    states = []
    for precision in ("fp32", "int8"):
        backbone = Backbone(name, choose_compute("cpu", precision))
        template = backbone.template(parse_pattern("[ Category: {mask} ] {text}"), 64)
        states.append(Encoder(backbone, 0).mask_states(template([{"text": text} for text in texts])))
    assert 0 < (states[1] - states[0]).norm() / (states[0] - states[0].mean(0)).norm() < 0.25


def test_a_trained_sentence_encoder_reads_in_int8_with_its_latest_weights(tiny):
    backbone = Backbone(tiny, choose_compute("cpu", "int8"), headless=True)
    prompts = backbone.template(parse_pattern("{text}", 0), 32)([{"text": text} for text in toy_texts(6)[0]])
    encoder = Encoder(backbone, None)
    optimiser, before = torch.optim.AdamW(encoder.parameters(), lr=0.02, fused=True), None
    for _ in range(2):
        exact = encoder.mean_states(prompts)
        with torch.no_grad():
            rounded = encoder.mean_states(prompts)
        error = (rounded - exact).norm()
        assert 0 < error < 0.05 * exact.norm() and (before is None or error < 0.2 * (exact - before).norm())
        before = rounded
        exact[:, 0].sum().backward()
        optimiser.step()
    assert not any("rounded" in name for name in encoder.state_dict())
