from dataclasses import replace

import numpy as np
import pytest
import torch

from acat_ascm import ASCMClassifier
from acat_ascm.core.tiny import toy_texts
from acat_ascm.fewshot.efforts import FAST
from acat_ascm.fewshot.evidence import Evidence
from acat_ascm.fewshot.fusion import fuse
from acat_ascm.fewshot.names import query_words, rating_ranks
from acat_ascm.fewshot.ratings import RatingScale, fit_scale
from acat_ascm.fewshot.source import Block, Source


@pytest.mark.parametrize(
    ("classes", "words", "expected"),
    [
        (["negative", "neutral", "positive", "very negative", "very positive"], None, [1, 2, 3, 0, 4]),
        ([1, 2, 3, 4, 5], ["terrible", "", "", "", "great"], [0, 1, 2, 3, 4]),
        (["1", "10", "5"], ["great", "awful", ""], [0, 2, 1]),
        (["negative", "positive"], None, None),
        (["negative", "positive", "spam"], None, None),
        ([0, 1, 2, 3], ["terrible", "great", "awful", "amazing"], None),
        ([0, 1, 2], ["good", "sport", "great"], None),
        ([1, 2, 3], None, None),
    ],
)
def test_which_classes_are_ratings(classes, words, expected):
    assert rating_ranks(classes, query_words(classes, words or [None] * len(classes), pair=False)) == expected


def test_with_no_labels_the_cuts_are_the_pools_quantiles():
    ranks, logits = np.array([2, 0, 3, 1]), np.random.default_rng(0).normal(size=(400, 4))
    fit_scale(scale := RatingScale(ranks.tolist()), logits[:0], ranks[:0], logits, share=1)
    places = torch.tensor(logits).softmax(1).numpy() @ ranks
    assert (ranks[scale(torch.tensor(logits).float()).argmax(1)] == places.argsort().argsort() // 100).all()


def test_labels_move_the_cuts():
    places = np.linspace(0, 1, 900)
    logits = np.log(np.c_[1 - places, 0 * places, places] + 1e-9)
    labels = np.searchsorted([0.2, 0.5], places)
    fit_scale(scale := RatingScale([0, 1, 2]), logits, labels, logits, share=1)
    assert (scale(torch.tensor(logits).float()).argmax(1).numpy() == labels).mean() > 0.95


@pytest.mark.parametrize(("shares", "share"), [([1 / 3] * 3, 1), ([0.8, 0.1, 0.1], 0)])
def test_only_an_even_pool_is_read_off_the_scale(shares, share):
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(30) % 3, rng.choice(3, 600, p=shares)]
    states = truth[:, None] * rng.normal(size=32) + rng.normal(size=(630, 32))
    evidence = Evidence(Source([Block("made up", 32)], 3), states[:30], truth[:30], states[30:], {}, np.zeros(3, bool))
    fuse([evidence], replace(FAST.fusion, components=4), scale := RatingScale([0, 1, 2]))
    assert scale.share == share


@pytest.mark.parametrize("ratings", [True, False])
def test_the_fit_says_when_it_reads_ratings(tiny, ratings, capsys):
    texts, topics = toy_texts(30)
    labels = [{"food": "negative", "sport": "neutral", "weather": "positive"}[topic] for topic in topics]
    classifier = ASCMClassifier(tiny, settings={"ratings": ratings}).fit(texts, labels, toy_texts(90, seed=1)[0])
    assert ("in the order 'negative', 'neutral', 'positive'" in capsys.readouterr().err) == ratings
    assert classifier.score(texts, labels) > 0.8
