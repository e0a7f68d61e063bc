"Each formula of our own method against a computation that shares no code with it."

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from acat_ascm.core.training import seeded
from acat_ascm.fewshot import adaptation
from acat_ascm.fewshot.adaptation import Guide, adapt
from acat_ascm.fewshot.clustering import cluster, gaussians
from acat_ascm.fewshot.efforts import FAST
from acat_ascm.fewshot.evidence import Evidence
from acat_ascm.fewshot.fusion import fuse
from acat_ascm.fewshot.label_scores import deal, label_scores
from acat_ascm.fewshot.mask_source import MaskSource
from acat_ascm.fewshot.priors import PRIORS
from acat_ascm.fewshot.regression import regress
from acat_ascm.fewshot.shares import class_offsets, expected_shares, pool_shares
from acat_ascm.fewshot.source import Block, Source
from acat_ascm.fewshot.validation import fused_logits, held_out_logits
from acat_ascm.fewshot.weighing import opinion_weights


@pytest.mark.parametrize("n", [9, 60])  # fewer rows than features, and more
def test_the_regression_and_its_held_out_scores_equal_refitting(n):
    rng, labels = np.random.default_rng(0), np.arange(n) % 3
    features, scores = rng.normal(size=(n, 20)) / 4, np.eye(3)[labels] + rng.normal(size=(n, 3))
    fit = regress(features, scores, labels)
    residuals, ridge = np.eye(3)[labels] - 1 / 3 - fit.trust * scores, Ridge(fit.ridge, fit_intercept=False)
    np.testing.assert_allclose(fit.weights, ridge.fit(features, residuals).coef_.T, atol=1e-9)
    for row in range(n):
        others = ridge.fit(np.delete(features, row, 0), np.delete(residuals, row, 0))
        np.testing.assert_allclose(fit.held_out[row], others.predict(features[[row]])[0] + fit.trust * scores[row])


def test_the_gaussians_give_the_posterior_of_scipy():
    labels = np.arange(90) % 3
    points = np.random.default_rng(0).normal(size=(90, 4)) + np.eye(4)[labels]
    means = np.stack([points[labels == label].mean(0) for label in range(3)])
    covariance = np.cov((points - means[labels]).T, bias=True)
    expected = softmax(np.stack([multivariate_normal(mean, covariance).logpdf(points) for mean in means], 1), 1)
    weights, offsets = gaussians(points, np.eye(3)[labels])
    np.testing.assert_allclose(softmax(points @ weights + offsets, 1), expected, atol=2e-3)


def made_up_evidence(backbone, shares):
    "For a mask source with a random head, which reads ready features."
    with seeded(0):
        source = MaskSource(backbone, "{mask} {text}", 3, 0, 32, summary_weight=0.33)
        for weight in source.parameters():
            torch.nn.init.normal_(weight)
    source.read, rng = torch.from_numpy, np.random.default_rng(0)
    truth = np.r_[np.arange(15) % 3, rng.choice(3, 600, p=shares)]
    states = 5 + 0.4 * rng.normal(size=(3, 64))[truth] + rng.normal(size=(615, 64))
    return Evidence(source, states[:15], truth[:15], states[15:], {}, np.ones(3, bool)), truth[15:]


def test_adaptation_folds_into_the_source_exactly(backbone, monkeypatch):
    monkeypatch.setattr(adaptation, "confidence_factors", lambda *_: (0.25, 0.5))
    evidence, _ = made_up_evidence(backbone, [1 / 3] * 3)
    guide = Guide(evidence, evidence.seen.mean(0), FAST.fusion)
    weights, offsets = cluster(guide.features, guide.logits, FAST.fusion.components)
    expected = (guide.logits / 4 + (guide.features @ weights + offsets) / 2)[15:]
    evidence.source.adopt(adapt(evidence, FAST.fusion).readout)
    assert guide.regression.trust > 0
    np.testing.assert_allclose(evidence.source(evidence.pool).detach(), expected, atol=1e-3)


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.7, 0.2, 0.1], [0.9, 0.05, 0.05]])
def test_a_pool_helps_however_skewed(backbone, shares):
    (evidence, truth), accuracies = made_up_evidence(backbone, shares), []
    for pool in (evidence.pool[:0], evidence.pool):
        readout = adapt(replace(evidence, pool=pool), FAST.fusion).readout
        accuracies.append((readout(evidence.source, evidence.pool).argmax(1) == truth).mean())
    assert accuracies[1] > accuracies[0]


@pytest.mark.parametrize("n", [14, 90])  # fewer rows than features, and more
def test_the_label_scores_are_those_of_scikit_learns_balanced_regression(n):
    rng, labels = np.random.default_rng(0), np.minimum(np.arange(n) % 4, 2)
    features = (np.eye(20)[labels] + rng.normal(size=(n, 20))) / 5 + 3

    def expected(rows):
        centre = np.mean([features[rows & (labels == label)].mean(0) for label in range(3)], 0)
        reference = LogisticRegression(C=PRIORS.label_variance, fit_intercept=False, class_weight="balanced", tol=1e-9)
        return reference.fit(features[rows] - centre, labels[rows]).predict_proba(features - centre)

    found = label_scores(features, labels, 3)
    np.testing.assert_allclose(softmax(features @ found.weights + found.offset, 1), expected(labels >= 0), atol=5e-3)
    for held in deal(labels, PRIORS.label_folds):
        np.testing.assert_allclose(softmax(found.held_out[held], 1), expected(~held)[held], atol=5e-3)


def test_the_weights_are_the_most_probable_ones():
    rng, labels, expected = np.random.default_rng(0), np.arange(30) % 3, np.array([0.4, 1.3])
    opinions = rng.normal(size=(2, 30, 3)) + np.array([2, 0.3])[:, None, None] * np.eye(3)[labels]

    def surprise(logs):
        chances = softmax(sum(w * own for w, own in zip(expected * np.exp(logs[0] + logs[1:]), opinions)), 1)
        prior = multivariate_normal(cov=np.diag([PRIORS.temperature_spread, *[PRIORS.weight_spread] * 2]) ** 2)
        return log_loss(labels, chances, normalize=False) - prior.logpdf(logs)

    best = minimize(surprise, np.zeros(3), method="Nelder-Mead").x
    np.testing.assert_allclose(opinion_weights(opinions, labels, expected), expected * np.exp(best[0] + best[1:]), 1e-2)


def test_the_shares_approach_the_truth_when_the_logits_are_calibrated(monkeypatch):
    monkeypatch.setitem(vars(PRIORS), "share_steps", 200)
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    points = 1.5 * np.eye(3)[rng.choice(3, 20_000, p=shares)] + rng.normal(size=(20_000, 3))
    found = pool_shares(1.5 * points / PRIORS.share_sharpness, np.full(3, 1 / 3), n_labelled=3000, noise=0.3)
    np.testing.assert_allclose(found, shares, atol=0.015)


def test_a_background_class_is_expected_to_be_common_and_no_class_is_favoured_without_limit():
    assert expected_shares(np.array([0, 1]), np.array([True, False])) == pytest.approx([2.5 / 3.5, 1 / 3.5])
    assert np.ptp(class_offsets(np.zeros((0, 2)), np.array([0.999, 0.001]))) == PRIORS.share_pull


def views(signals, shares=(1 / 3,) * 3, n_labelled=24, names=(0, 0)):
    "Two sources' evidence, with so much `signal` in their features, and their names so right. Then the pool's labels."
    rng, evidence = np.random.default_rng(1), []
    truth = np.r_[np.arange(n_labelled) % 3, rng.choice(3, 900, p=shares)]
    for signal, rightness in zip(signals, names):
        means, source = rng.normal(size=(3, 40)), Source([Block("made up", 40)], 3)
        source.class_vectors.data = torch.tensor(rightness * means + (1 - rightness) * rng.normal(size=(3, 40))).float()
        states = 3 + signal * means[truth] + rng.normal(size=(len(truth), 40))
        evidence.append(
            Evidence(source, states[:n_labelled], truth[:n_labelled], states[n_labelled:], {}, np.ones(3, bool))
        )
    return evidence, truth[n_labelled:]


def accuracy(evidence, truth, pooled=True):
    given = evidence if pooled else [replace(own, pool=own.pool[:0]) for own in evidence]
    return (fused_logits(given, FAST.fusion, None, [own.pool for own in evidence]).argmax(1) == truth).mean()


@pytest.mark.parametrize("good", [0, 1])
def test_the_fusion_finds_the_source_that_sees_the_classes_and_drops_the_other(good):
    evidence, truth = views(np.eye(2)[good] * 0.5, n_labelled=90)
    assert list(fuse(evidence, FAST.fusion).says) == [good] and accuracy(evidence, truth) > 0.9
    assert 1 - good in fuse(evidence, FAST.fusion, needed=[1 - good]).says


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.7, 0.2, 0.1], [0.9, 0.05, 0.05]])
def test_a_pool_helps_a_fusion_however_skewed(shares):
    evidence, truth = views([0.25, 0.25], shares)
    assert accuracy(evidence, truth) > accuracy(evidence, truth, pooled=False) + 0.02


def test_good_names_survive_a_few_labels_and_labels_overrule_bad_names():
    alone, few = (accuracy(*views([0.2, 0.2], n_labelled=n, names=(1, 1))) for n in (0, 6))
    assert alone > 0.75 and few > alone - 0.05
    assert accuracy(*views([0.3, 0.3], n_labelled=0)) < 0.7 and accuracy(*views([0.3, 0.3], n_labelled=45)) > 0.85


def test_a_fusions_estimate_is_not_fooled_by_noise():
    evidence, _ = views([0, 0], n_labelled=150)
    labels = evidence[0].labels
    assert 0.22 < np.mean(held_out_logits(evidence, FAST.fusion, None)[: len(labels)].argmax(1) == labels) < 0.45
