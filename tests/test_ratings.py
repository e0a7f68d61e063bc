from dataclasses import replace

import numpy as np
import pytest
import torch

from acat_ascm import ASCMClassifier
from acat_ascm.fewshot.config import FAST
from acat_ascm.fewshot.fusion import SourceFeatures, fuse
from acat_ascm.fewshot.model import fit_scale
from acat_ascm.lessons.course import FILLERS
from acat_ascm.sources import Block, Branch
from acat_ascm.sources.task import query_words, rating_ranks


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
    scale = fit_scale(ranks.tolist(), logits[:0], ranks[:0], logits, np.full(4, 1 / 4))
    places = torch.tensor(logits).softmax(1).numpy() @ ranks
    assert (ranks[scale(torch.tensor(logits).float()).argmax(1)] == places.argsort().argsort() // 100).all()


def test_labels_move_the_cuts():
    places = np.linspace(0, 1, 900)
    logits = np.log(np.c_[1 - places, 0 * places, places] + 1e-9)
    labels = np.searchsorted([0.2, 0.5], places)
    scale = fit_scale([0, 1, 2], logits, labels, logits, np.full(3, 1 / 3))
    assert (scale(torch.tensor(logits).float()).argmax(1).numpy() == labels).mean() > 0.95


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.7, 0.2, 0.1]])
def test_a_scale_helps_an_even_pool_and_a_skewed_one(shares):
    def accuracies(rng):
        truth, branch = rng.choice(3, 630, p=shares), Branch([Block("made up", 32)], 3)
        states = 0.5 * truth[:, None] * rng.normal(size=32) + rng.normal(size=(630, 32))
        source = SourceFeatures(branch, states[:30], truth[:30], states[30:], {2: states[30:]}, np.zeros(3, bool))
        fusion = fuse([source], replace(FAST.fusion, components=4), ranks=[0, 1, 2])
        both = (read([source], [source.pool]) for read in (fusion.logits, fusion.summed))
        return [np.mean(logits.argmax(1) == truth[30:]) for logits in both]

    scaled, unscaled = np.mean([accuracies(np.random.default_rng(seed)) for seed in range(8)], 0)
    assert scaled > max(0.8, unscaled + 0.01)


@pytest.mark.parametrize("ratings", [True, False])
def test_the_fit_says_when_it_reads_ratings(tiny, ratings, capsys):
    ranks = np.arange(120) % 4
    texts = [
        " ".join(["soup"] * rank + ["rain"] * (3 - rank) + [FILLERS[n // 4 % 10], FILLERS[n // 40]])
        for n, rank in enumerate(ranks)
    ]
    labels = np.array(["terrible", "bad", "good", "great"])[ranks]
    classifier = ASCMClassifier(tiny, settings={"ratings": ratings}).fit(texts[:40], labels[:40], texts[40:])
    assert ("in the order 'terrible', 'bad', 'good', 'great'" in capsys.readouterr().err) == ratings
    assert classifier.score(texts, labels) > (0.8 if ratings else 0.5)
