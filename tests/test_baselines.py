"The comparisons' maths and rules, against independent computations. Their notebooks show that they learn."

import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax
from transformers import AutoModelForMaskedLM

from acat_ascm.ascm.stair import Teacher, random_teacher
from acat_ascm.baselines import consistency, pet
from acat_ascm.baselines.consistency import Mixer, annealed_loss, paraphrases
from acat_ascm.baselines.pet import (
    Pet,
    Verbalized,
    Vote,
    choose_teachers,
    draw_examples,
    ensemble,
    generations,
    softened_loss,
    vote,
)
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import InputError
from acat_ascm.core.training import seeded, train
from acat_ascm.data.rows import Examples
from acat_ascm.lessons.course import TOPICS, toy_texts

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 5, 3)) * 3
ROWS = [{"text": text} for text in toy_texts(60)[0]]
EXAMPLES = Examples(list(TOPICS), ROWS[:12], [0, 1, 2] * 4, ROWS[12:])
PAIR = ("{mask} : {text}", list(TOPICS))


def test_pets_distillation_softens_both_sides_and_scales_by_the_square():
    expected = 4 * rel_entr(softmax(SECOND / 2, 1), softmax(FIRST / 2, 1)).sum(1).mean()
    assert softened_loss(torch.tensor(FIRST), torch.tensor(SECOND), 2).item() == pytest.approx(expected)


def test_udas_consistency_moves_only_the_paraphrase():
    original, paraphrase = (torch.tensor(logits, requires_grad=True) for logits in (FIRST, SECOND))
    (loss := consistency.consistency(original, paraphrase)).backward()
    assert loss.item() == pytest.approx(rel_entr(softmax(FIRST, 1), softmax(SECOND, 1)).sum(1).mean())
    assert original.grad is None
    np.testing.assert_allclose(paraphrase.grad, (softmax(SECOND, 1) - softmax(FIRST, 1)) / 5)


def test_a_votes_weight_is_its_accuracy_before_training(backbone):
    untrained = Verbalized(backbone, *PAIR, 0, 32)
    before = np.mean(untrained.logits(untrained.prompts(EXAMPLES.rows)).argmax(1).numpy() == EXAMPLES.labels)
    with seeded(0) as rng:
        trained = vote(backbone, PAIR, EXAMPLES, Pet(steps=40, rate=3e-3, mlm_weight=0), rng)
    assert trained.weight == before < 0.6 < np.mean(trained.logits.argmax(1) == np.arange(48) % 3)


def test_votes_without_weight_count_equally():
    np.testing.assert_allclose(ensemble([Vote(0, FIRST), Vote(0, SECOND)]), (FIRST + SECOND) / 2)


def test_a_verbalizer_of_several_tokens_is_refused(backbone):
    with pytest.raises(InputError, match="'lunch' are not"):
        Verbalized(backbone, PAIR[0], ["sport", "lunch"], 0, 32)


@pytest.mark.parametrize(("models", "teachers"), [(2, 1), (3, 1), (12, 3), (18, 4)])
def test_ipets_teachers_are_a_quarter_of_the_others(models, teachers):
    votes, rng = [Vote(index, FIRST) for index in range(models)], np.random.default_rng(0)
    draws = [[vote.weight for vote in choose_teachers(1, votes, 0.25, rng)] for _ in range(60)]
    assert {len(set(draw)) for draw in draws} == {teachers} and set(np.ravel(draws)) == set(range(models)) - {1}


def test_ipet_fills_the_quota_of_a_class_that_is_rare_or_never_predicted():
    logits = np.c_[np.full(300, 5.0), np.r_[9, np.zeros(299)], np.linspace(-1, 1, 300)]
    picked, labels = draw_examples(logits, np.array([4, 4, 4]), np.random.default_rng(0))
    assert labels == [0] * 4 + [1] * 4 + [2] * 4
    assert len(set(picked[:4]) - {0}) == 4 and picked[4:8] == [0] * 4 and min(picked[8:]) >= 200


@pytest.mark.parametrize(("labelled", "sizes"), [(12, [12, 60, 300]), (0, [0, 9, 48])])
def test_every_generation_starts_from_the_pretrained_weights(backbone, monkeypatch, labelled, sizes):
    starts, seen, train, real_vote = [], [], pet.train, pet.vote

    def spy_on_training(model, *arguments):
        starts.append(next(model.encoder.top.parameters()).clone())
        train(model, *arguments)

    def spy_on_votes(backbone, pair, examples, settings, rng, picked=(), guesses=(), pools=None):
        seen.append(len(examples.rows) + len(picked))
        return real_vote(backbone, pair, examples, settings, rng, picked, guesses, pools)

    monkeypatch.setattr(pet, "train", spy_on_training)
    monkeypatch.setattr(pet, "vote", spy_on_votes)
    examples = Examples(EXAMPLES.classes, ROWS[:labelled], EXAMPLES.labels[:labelled], EXAMPLES.pool)
    generations(backbone, [PAIR], examples, Pet(steps=2, rate=1e-2, repeats=2, rounds=2), np.random.default_rng(0))
    assert seen == np.repeat(sizes, 2).tolist()
    assert len(starts) == 2 * np.count_nonzero(sizes) and all(start.equal(starts[0]) for start in starts)


def test_a_random_teacher_is_another_pattern_as_it_began_the_round():
    teachers = [Teacher(pattern, score, FIRST) for pattern, score in ((0, 0.1), (1, 0.2), (2, 0.3), (1, 0.9))]
    choose = random_teacher(np.random.default_rng(0))
    assert {choose(0, teachers).score for _ in range(30)} == {0.2, 0.3}


@pytest.mark.parametrize("layers", [1, None])
def test_mixtexts_blend_is_that_of_the_librarys_layers(backbone, tiny, layers):
    model = Mixer(backbone, "{text}", 3, layers, 32).eval()
    prompts = model.prompts([{"text": "rain and wind"}, {"text": "the soup today"}])
    library = AutoModelForMaskedLM.from_pretrained(tiny).bert
    library.encoder.layer[0].register_forward_hook(lambda _, __, states: 0.7 * states + 0.3 * states.flip(0))
    expected = model.head(library(torch.tensor([prompt.ids for prompt in prompts])).last_hidden_state.mean(1))
    torch.testing.assert_close(model.mixed(prompts, [1, 0], 0.7, depth=1), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.slow
def test_t5_translates_there_and_back():
    rows = [{"text": "The weather is good today. My brother has a red car."}] * 6
    with seeded(0) as rng:
        texts = [row["text"].lower() for row in paraphrases(rows, "t5", "de", choose_compute(), rng)]
    assert len(set(texts)) > 1 and sum("weather" in text and "car" in text for text in texts) >= 2


def test_udas_step_is_the_same_in_pieces(backbone, monkeypatch):
    "Annealing keeps some rows and not others, so a mean within each piece would weigh them wrongly."
    first_losses, kept = [], []

    def without_dropout(model, *given, **more):
        monkeypatch.setattr(model.eval(), "train", lambda mode=True: model)
        first_losses.append(train(model, *given, **more)[0])

    def counted(losses, progress, n_classes):
        kept.append(int(((-losses).exp() <= 1 / n_classes).sum()))
        return annealed_loss(losses, progress, n_classes)

    monkeypatch.setattr(consistency, "train", without_dropout)
    monkeypatch.setattr(consistency, "annealed_loss", counted)
    examples = Examples(list(TOPICS), ROWS[:12], [0, 1, 2] * 4, ROWS[12:13])
    for micro_batch in (None, 1, 5):
        with seeded(0) as rng:
            consistency.fit_uda(
                backbone, examples, consistency.Uda(steps=1, micro_batch=micro_batch, translator="shuffle"), rng
            )
    assert 0 < kept[0] < 12
    assert first_losses[1:] == pytest.approx([first_losses[0]] * 2, rel=1e-3)
