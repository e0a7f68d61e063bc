"Each formula of ASCM against a computation that shares no code with it."

import math

import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax
from scipy.stats import entropy
from transformers import AutoModelForMaskedLM

from acat_ascm.ascm.distillation import distillation_loss
from acat_ascm.ascm.head import Head
from acat_ascm.ascm.model import ASCM, ascm_loss, corrupt
from acat_ascm.ascm.stair import agreement, draw, round_sizes, stair_learning
from acat_ascm.core.training import seeded
from acat_ascm.lessons.course import toy_texts


def random_head(width, n_classes):
    with seeded(0):
        head = Head(width, n_classes)
        for weight in head.parameters():
            torch.nn.init.normal_(weight)
    return head


def head_by_hand(head, states):
    project, gain, classify = (weight.detach().numpy().astype(float) for weight in head.parameters())
    z = states @ project.T
    z = (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True)
    return np.tanh(z * gain) @ classify.T


def test_the_head():
    head, states = random_head(6, 3), np.random.default_rng(0).normal(size=(5, 6))
    assert [tuple(weight.shape) for weight in head.parameters()] == [(6, 6), (6,), (3, 6)]
    np.testing.assert_allclose(head(torch.tensor(states).float()).detach(), head_by_hand(head, states), atol=1e-4)


def test_the_loss_is_cross_entropy_plus_the_mlm_loss_of_transformers(tiny, backbone):
    model = ASCM(backbone, "{mask} : {text}", 3, layers=None, max_length=32).eval()
    model.head = random_head(backbone.width, 3)
    prompts, labels = model.prompts([{"text": text} for text in toy_texts(12)[0]]), [0, 1, 2, 0]
    reference, rng = AutoModelForMaskedLM.from_pretrained(tiny), np.random.default_rng(3)

    hidden = [reference.bert(torch.tensor([prompt.ids]))[0][0, prompt.masks[0]] for prompt in prompts[:4]]
    logits = head_by_hand(model.head, reference.cls.predictions.transform(torch.stack(hidden)).detach().numpy())
    cross_entropy = np.mean(logsumexp(logits, 1) - logits[range(4), labels])

    ids, targets = torch.ones(8, 16, dtype=int), torch.full((8, 16), -100)
    for row, prompt in enumerate(prompts[4:]):
        corrupted, _ = corrupt(prompt, backbone, rng)
        ids[row, : len(prompt.ids)] = torch.tensor(corrupted.ids)
        targets[row, corrupted.masks] = torch.tensor(prompt.ids)[list(corrupted.masks)]
    real = torch.arange(16) < torch.tensor([len(prompt.ids) for prompt in prompts[4:]])[:, None]
    mlm = reference(ids, attention_mask=real, labels=targets).loss.item()

    loss = ascm_loss(model, prompts[:4], labels, prompts[4:], 0.7, np.random.default_rng(3))
    assert loss.item() == pytest.approx(cross_entropy + 0.7 * mlm, abs=1e-4)


def test_corruption_has_berts_proportions_and_spares_special_tokens(backbone):
    [prompt] = ASCM(backbone, "{mask} {text}", 2, 0, 128).prompts([{"text": "soup " * 100}])
    rng, tokens = np.random.default_rng(0), []
    for _ in range(300):
        corrupted, targets = corrupt(prompt, backbone, rng)
        assert set(targets) == {prompt.ids[2]}
        tokens += [corrupted.ids[place] for place in corrupted.masks]
    assert len(tokens) / 30000 == pytest.approx(0.15, abs=0.01)
    assert tokens.count(backbone.tokenizer.mask_token_id) / len(tokens) == pytest.approx(0.8, abs=0.02)
    assert tokens.count(prompt.ids[2]) / len(tokens) == pytest.approx(0.1, abs=0.02)


def test_distillation_softens_the_teacher_only():
    student, teacher = np.random.default_rng(0).normal(size=(2, 7, 4)) * 3
    expected = entropy(softmax(teacher / 2, 1), softmax(student, 1), axis=1).mean()
    assert distillation_loss(torch.tensor(student), torch.tensor(teacher), 2).item() == pytest.approx(expected)


@pytest.mark.parametrize("n", [1, 7, 10, 50, 100, 199, 201, 999, 1000, 5000])
def test_round_sizes(n):
    rounds = max(0, math.ceil(math.log(1000 / n, 5)))
    assert round_sizes(n) == [n * 5**j for j in range(1, rounds + 1)]


def test_round_sizes_of_the_paper_and_on_request():
    assert [len(round_sizes(n)) for n in (10, 50, 100, 1000)] == [3, 2, 2, 0]
    assert round_sizes(0) == [50, 250, 1250]
    assert round_sizes(1000, growth=2, rounds=2) == [2000, 4000]


class Scripted:
    "A learner whose successive versions have the given scores, and label the pool with their own number."

    def __init__(self, number, scores):
        self.number, self.scores, self.taught = number, list(scores), []

    def learn(self, picked, labels):
        self.scores.pop(0)
        self.taught += set(labels)

    def pool_logits(self):
        return np.tile(np.eye(3)[self.number] * self.scores[0], (20, 1))


def test_the_stair_follows_a_case_worked_by_hand():
    # Round 1, from worst to best: 1 learns from 0, and passes it. 2 learns from the new 1, and so does 0.
    # Round 2 starts at 0: 60, 1: 90, 2: 70. 0 and 2 learn from 1, which is still best and learns from the new 0.
    learners = [Scripted(0, [80, 60, 85]), Scripted(1, [50, 90, 10]), Scripted(2, [65, 70, 75])]
    _, lessons = stair_learning(learners, [6, 12], np.random.default_rng(0), rank=lambda logits, _: logits.max())
    expected = [(1, 1, 0), (1, 2, 1), (1, 0, 1), (2, 0, 1), (2, 2, 1), (2, 1, 0)]
    assert [(lesson.round, lesson.student, lesson.teacher) for lesson in lessons] == expected
    assert [learner.taught for learner in learners] == [[1, 1], [0, 0], [1, 1]]
    assert [lesson.size for lesson in lessons] == [2, 2, 2, 4, 4, 4]


def test_agreement_by_hand_and_as_a_guide_to_accuracy():
    assert agreement(np.array([[1, 0], [0, 1]]), np.log([[0.9, 0.1], [0.6, 0.4]])) == pytest.approx(0.65)
    rng = np.random.default_rng(0)
    models = [np.eye(4)[np.arange(2000) % 4] * skill + rng.normal(size=(2000, 4)) for skill in (2, 0.5, 3, 1)]
    assert np.argsort([agreement(logits, np.mean(models, 0)) for logits in models]).tolist() == [1, 3, 0, 2]


def test_draws_follow_confidence():
    logits, rng = np.log([[0.9, 0.1], [0.6, 0.4]]), np.random.default_rng(0)
    assert np.mean([draw(logits, 2, rng)[0] == [0] for _ in range(3000)]) == pytest.approx(0.6, abs=0.025)


def test_unbalanced_draws_keep_the_predicted_shares():
    _, labels = draw(np.eye(2)[[0] * 90 + [1] * 10], 20, np.random.default_rng(0), balanced=False)
    assert np.bincount(labels).tolist() == [18, 2]
