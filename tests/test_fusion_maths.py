"Each formula of our own method against a computation that shares no code with it."

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import chisquare, multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from acat_ascm.core.training import seeded
from acat_ascm.data.rows import stratified_folds
from acat_ascm.fewshot.config import FAST, PRIORS
from acat_ascm.fewshot.fusion import FOLDS, SourceFeatures, cross_validate, fuse, label_scores, stacking_weights
from acat_ascm.fewshot.pool import Shares, class_offsets, confidence_factors, estimate_shares, gaussians, made_up_counts
from acat_ascm.sources import Block, Branch
from acat_ascm.sources.mask import MaskBranch, ridge_loo_score


@pytest.mark.parametrize("n", [9, 60])  # fewer rows than features, and more
def test_a_patterns_separation_equals_refitting(n):
    labels = np.arange(n) % 3
    states, targets = np.random.default_rng(0).normal(size=(n, 20)) + np.eye(20)[labels], np.eye(3)[labels] - 1 / 3
    scaled = (states - states.mean(0)) / np.sqrt(states.var(0).sum())
    held_out = cross_val_predict(Ridge(1.5, fit_intercept=False), scaled, targets, cv=n)
    assert ridge_loo_score(states, labels, 3) == pytest.approx(-np.mean((held_out - targets) ** 2), rel=1e-4)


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
        source = MaskBranch(backbone, "{mask} {text}", 3, 0, 32, summary_weight=0.33)
        for weight in source.parameters():
            torch.nn.init.normal_(weight)
    source.read, rng = torch.from_numpy, np.random.default_rng(0)
    truth = np.r_[np.arange(15) % 3, rng.choice(3, 600, p=shares)]
    states = 5 + 0.4 * rng.normal(size=(3, 64))[truth] + rng.normal(size=(615, 64))
    return SourceFeatures(source, states[:15], truth[:15], states[15:], {}, np.ones(3, bool)), truth[15:]


def test_a_fusion_folds_into_a_copy_of_the_branch_exactly(backbone):
    source, _ = made_up_evidence(backbone, [1 / 3] * 3)
    before, fusion = source.branch(source.pool).detach(), fuse([source], FAST.fusion)
    assert fusion.readouts[0].factors.all()
    fitted = source.branch.with_readout(fusion.readouts[0])
    np.testing.assert_allclose(fitted(source.pool).detach(), fusion.logits([source], [source.pool]), atol=1e-3)
    assert source.branch(source.pool).equal(before)


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.7, 0.2, 0.1], [0.9, 0.05, 0.05]])
def test_a_pool_helps_however_skewed(backbone, shares):
    source, truth = made_up_evidence(backbone, shares)
    assert accuracy([source], truth) > accuracy([source], truth, pooled=False)


@pytest.mark.parametrize("n", [14, 90])  # fewer rows than features, and more
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_label_scores_minimise_the_balanced_loss(n, n_classes):
    rng, labels = np.random.default_rng(0), np.minimum(np.arange(n) % 4, n_classes - 1)
    features = (np.eye(8)[labels] + rng.normal(size=(n, 8))) / 5 + 3

    def expected(rows):
        groups = [features[rows & (labels == label)] for label in range(n_classes)]
        centre = np.mean([group.mean(0) for group in groups], 0)

        def loss(flat):
            chances = [softmax((group - centre) @ flat.reshape(8, -1), 1)[:, c] for c, group in enumerate(groups)]
            return -rows.sum() * np.mean([np.log(p).mean() for p in chances]) + flat @ flat / 2 / PRIORS.label_variance

        return softmax((features - centre) @ minimize(loss, np.zeros(8 * n_classes)).x.reshape(8, -1), 1)

    found = label_scores(features, labels, n_classes)
    np.testing.assert_allclose(softmax(features @ found.weights + found.offset, 1), expected(labels >= 0), atol=2e-3)
    for held in stratified_folds(labels, FOLDS):
        np.testing.assert_allclose(softmax(found.held_out[held], 1), expected(~held)[held], atol=2e-3)


def test_the_weights_are_the_most_probable_ones():
    rng, labels, expected = np.random.default_rng(0), np.arange(30) % 3, np.array([0.4, 1.3])
    opinions = rng.normal(size=(2, 30, 3)) + np.array([2, 0.3])[:, None, None] * np.eye(3)[labels]

    def surprise(logs):
        chances = softmax(sum(w * opinion for w, opinion in zip(expected * np.exp(logs[0] + logs[1:]), opinions)), 1)
        prior = multivariate_normal(cov=np.diag([PRIORS.temperature_spread, *[PRIORS.weight_spread] * 2]) ** 2)
        return log_loss(labels, chances, normalize=False) - prior.logpdf(logs)

    best = minimize(surprise, np.zeros(3), method="Nelder-Mead").x
    np.testing.assert_allclose(
        stacking_weights(opinions, labels, expected), expected * np.exp(best[0] + best[1:]), 1e-2
    )


def test_the_shares_approach_the_truth_when_the_logits_are_calibrated():
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    points = 1.5 * np.eye(3)[rng.choice(3, 20_000, p=shares)] + rng.normal(size=(20_000, 3))
    found = estimate_shares(1.5 * points, np.zeros(0, int), np.full(3, 0.01))
    np.testing.assert_allclose(found.priors, shares, atol=0.015)


@pytest.mark.parametrize("counts", [(0, 0, 0), (4, 4, 4), (5, 4, 3), (11, 1, 0)])
def test_the_shares_minimise_their_three_terms(counts):
    rng, labels, made_up = np.random.default_rng(0), np.repeat(range(3), counts), np.array([2, 1, 0.5])
    n, logits = len(labels), 2 * rng.normal(size=(60, 3)) + [1, 0, -1]
    unevenness = chisquare(counts).statistic / 2 if n else 0
    sample = unevenness / (unevenness + 2)

    def shares(offsets):
        chances = softmax(logits + offsets, 1)
        return normalize([sample * chances[:n].sum(0) + chances[n:].sum(0) + 3 * softmax(offsets)], "l1")[0]

    def surprise(offsets):
        chances = softmax(logits[:n] + offsets, 1) * ((np.array(counts) + 0.5) / shares(offsets)) ** (1 - sample)
        of_labels = -sum(np.log(row[label] / row.sum()) for row, label in zip(chances, labels))
        of_borders = 3 * np.var(offsets - np.log(shares(offsets))) / (2 * PRIORS.border_spread**2)
        return of_labels - made_up @ np.log(shares(offsets)) + of_borders

    best = minimize(lambda two: surprise(np.r_[0, two]), np.zeros(2), method="Nelder-Mead").x
    found = estimate_shares(logits, labels, made_up)
    np.testing.assert_allclose(found.offsets[1:] - found.offsets[0], best, atol=2e-3)
    np.testing.assert_allclose(found.priors, shares(np.r_[0, best]), atol=1e-3)


def test_unlucky_labels_leave_a_sharp_classifier_as_it_was():
    rng, labels = np.random.default_rng(0), np.repeat(range(6), [12, 8, 6, 3, 1, 0])
    truth = np.r_[labels, np.arange(600) % 6]
    found = estimate_shares(4 * (4 * np.eye(6)[truth] + rng.normal(size=(630, 6))), labels, np.ones(6))
    assert np.ptp(found.priors) < 0.03 and np.ptp(class_offsets(found)) < 0.4


def test_a_background_class_is_expected_to_be_common_and_no_class_is_favoured_without_limit():
    background, rest = made_up_counts(np.array([True, False]))
    assert background / rest == pytest.approx(PRIORS.background_odds)
    priors = np.array([0.999, 0.001])
    assert np.ptp(class_offsets(Shares(priors, np.log(priors)))) == pytest.approx(PRIORS.share_pull)


def views(signals, shares=(1 / 3,) * 3, n_labelled=24, names=(0, 0), seed=1):
    "Two sources' evidence, with so much `signal` in their features, and their names so right. Then the pool's labels."
    rng, evidence = np.random.default_rng(seed), []
    truth = np.r_[np.arange(n_labelled) % 3, rng.choice(3, 900, p=shares)]
    for signal, rightness in zip(signals, names):
        means, source = rng.normal(size=(3, 40)), Branch([Block("made up", 40)], 3)
        source.class_vectors.data = torch.tensor(rightness * means + (1 - rightness) * rng.normal(size=(3, 40))).float()
        states = 3 + signal * means[truth] + rng.normal(size=(len(truth), 40))
        evidence.append(
            SourceFeatures(source, states[:n_labelled], truth[:n_labelled], states[n_labelled:], {}, np.ones(3, bool))
        )
    return evidence, truth[n_labelled:]


def accuracy(evidence, truth, pooled=True):
    given = evidence if pooled else [replace(source, pool=source.pool[:0]) for source in evidence]
    return (fuse(given, FAST.fusion).logits(evidence, [source.pool for source in evidence]).argmax(1) == truth).mean()


@pytest.mark.parametrize("good", [0, 1])
def test_the_fusion_finds_the_source_that_sees_the_classes_and_drops_the_other(good):
    (evidence, truth), strict = views(np.eye(2)[good] * 0.5, n_labelled=90), replace(FAST.fusion, least_weight=0.2)
    assert fuse(evidence, FAST.fusion).source_weights[good] > 0.8 and accuracy(evidence, truth) > 0.9
    assert list(fuse(evidence, strict).source_weights) == [good]
    assert 1 - good in fuse(evidence, strict, needed=1 - good).source_weights


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.7, 0.2, 0.1], [0.9, 0.05, 0.05]])
def test_a_pool_helps_a_fusion_however_skewed(shares):
    draws = [views([0.25, 0.25], shares, seed=seed) for seed in range(6)]
    gains = [accuracy(*draw) - accuracy(*draw, pooled=False) for draw in draws]
    assert np.mean(gains) > 0.04 and min(gains) > 0


def test_good_names_survive_a_few_labels_and_labels_overrule_bad_names():
    alone, few = (accuracy(*views([0.2, 0.2], n_labelled=n, names=(1, 1))) for n in (0, 6))
    assert alone > 0.75 and few > alone - 0.05
    assert accuracy(*views([0.3, 0.3], n_labelled=0)) < 0.7 and accuracy(*views([0.3, 0.3], n_labelled=45)) > 0.85


def test_a_fusions_estimate_is_not_fooled_by_noise():
    evidence, _ = views([0, 0], n_labelled=150)
    labels = evidence[0].labels
    assert 0.22 < np.mean(cross_validate(evidence, FAST.fusion, None)[: len(labels)].argmax(1) == labels) < 0.45


def test_two_more_labels_move_the_expected_shares_only_a_little():
    made_up, drawn = made_up_counts(np.array([True, False])), [np.repeat([0, 1], [8, n]) for n in range(8, 48, 2)]
    shares = [estimate_shares(np.zeros((len(labels), 2)), labels, made_up).priors[0] for labels in drawn]
    assert np.abs(np.diff(shares)).max() < 0.16 and shares[-1] < 0.25


def test_no_answer_jumps_where_a_source_is_dropped():
    evidence, _ = views([0.3, 0.1], n_labelled=60)
    share = fuse(evidence, replace(FAST.fusion, least_weight=0)).source_weights[1]
    kept, dropped = (fuse(evidence, replace(FAST.fusion, least_weight=share * factor)) for factor in (0.9999, 1.0001))
    assert (len(kept.readouts), len(dropped.readouts)) == (2, 1)
    before, after = (
        softmax(fusion.logits(evidence, [source.pool for source in evidence]), 1) for fusion in (kept, dropped)
    )
    assert np.mean(before.argmax(1) != after.argmax(1)) < 0.005


def test_log_odds_keep_a_skewed_pool_skewed_with_no_label():
    rng, branch = np.random.default_rng(0), Branch([Block("log-odds", 3)], 3)
    truth, branch.class_vectors.data = rng.choice(3, 600, p=[0.8, 0.1, 0.1]), torch.eye(3)
    states = 4 * np.eye(3)[truth] + 1.5 * rng.normal(size=(600, 3))
    source = SourceFeatures(branch, states[:0], truth[:0], states, {}, np.ones(3, bool))
    as_cosines, branch.log_odds = accuracy([source], truth), 1
    assert accuracy([source], truth) > max(0.9, as_cosines + 0.05)


def test_descriptions_that_are_true_of_no_text_dont_skew_the_shares():
    "The classes are even. Both descriptions are refused, and the first more firmly, whatever the text."
    rng, branch = np.random.default_rng(0), Branch([Block("log-odds", 2)], 2)
    truth, branch.class_vectors.data, branch.log_odds = np.arange(600) % 2, torch.eye(2), 1
    states = [-8, -5] + 2 * np.eye(2)[truth] + rng.normal(size=(600, 2))
    assert np.mean(states.argmax(1) == truth) < 0.65
    assert accuracy([SourceFeatures(branch, states[:0], truth[:0], states, {}, np.ones(2, bool))], truth) > 0.88


def test_calibration_does_not_take_a_common_class_for_confidence():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 6000, p=[0.8, 0.1, 0.1])
    logits = np.eye(3)[labels] + rng.normal(size=(6000, 3))  # which are their own log likelihoods, but for a constant
    assert confidence_factors(2 * logits, 0 * logits, labels, expected=1)[0] == pytest.approx(0.5, rel=0.07)
