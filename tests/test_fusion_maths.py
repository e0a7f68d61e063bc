"Each formula of our own method against a computation that shares no code with it."

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge

from acat_ascm.core.training import seeded
from acat_ascm.fewshot import adaptation
from acat_ascm.fewshot.adaptation import Guide, adapt
from acat_ascm.fewshot.clustering import cluster, gaussians
from acat_ascm.fewshot.efforts import FAST
from acat_ascm.fewshot.evidence import Evidence
from acat_ascm.fewshot.mask_source import MaskSource
from acat_ascm.fewshot.regression import regress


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
