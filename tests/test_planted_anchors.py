"A language model for which one word of the pattern helps and another hurts. Does the corrector find out?"

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from acat_ascm import ACatClassifier
from acat_ascm.acat import stages
from acat_ascm.core.training import seeded
from acat_ascm.lessons.course import TOPICS, make_tiny_model, toy_texts

PATTERN = "topic random {mask} {text}"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Pre-trained by plain transformers code to name a text's topic in the gap.

    It is right 95% of the time after the word `topic`, and 30 points less often without it. The word `random` costs
    another 30 points. An absent word is replaced by noise, as an untrained pseudo token is.
    """
    folder = make_tiny_model(tmp_path_factory.mktemp("planted"), words=["topic", "random"], hidden_dropout_prob=0.0)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForMaskedLM.from_pretrained(folder)
    texts = [PATTERN.format(mask="[MASK]", text=text) for text in toy_texts(3000, seed=9)[0]]
    inputs, answers = tokenizer(texts, padding=True, return_tensors="pt"), tokenizer.convert_tokens_to_ids(list(TOPICS))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    with seeded(0):
        for _ in range(500):
            rows, present = torch.randint(3000, (64,)), torch.rand(64, 2) < 0.5
            embeddings = model.get_input_embeddings()(inputs["input_ids"][rows])
            embeddings[:, 1:3] = torch.where(present[..., None], embeddings[:, 1:3], 0.2 * torch.randn(64, 2, 32))
            right = (0.65 + 0.3 * present[:, 0] - 0.3 * present[:, 1])[:, None]
            targets = torch.where(torch.eye(3)[rows % 3].bool(), right, (1 - right) / 2)
            logits = model(inputs_embeds=embeddings, attention_mask=inputs["attention_mask"][rows]).logits[
                :, 3, answers
            ]
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, targets).backward()
            optimiser.step()
    model.save_pretrained(folder)
    return folder


def successes(planted, agents, seeds, **changes):
    "In how many seeds the helpful word is kept, and the harmful one dropped, for nine in ten new texts."
    settings = {"layers": 0, "agents": agents, "period": 1, "epochs": 4, "held_out": 0, "repeats": 4, **changes}
    count = 0
    for seed in seeds:
        classifier = ACatClassifier(
            planted, pattern=PATTERN, settings=settings, precision="fp32", seed=seed, verbose=False
        )
        helpful, harmful = classifier.fit(*toy_texts(150, seed)).keep_rates(toy_texts(60, 99)[0])["keep_rate"]
        count += helpful > 0.9 and harmful < 0.1
    return count


@pytest.mark.parametrize("agents", ["single", "multi"])
def test_the_corrector_keeps_the_helpful_word_and_drops_the_harmful_one(planted, agents):
    assert successes(planted, agents, range(10)) >= 9


@pytest.mark.parametrize("agents", ["single", "multi"])
def test_that_fails_when_the_reward_is_flipped(planted, agents, monkeypatch):
    reward = stages.reward
    monkeypatch.setattr(stages, "reward", lambda *arguments: -reward(*arguments))
    assert successes(planted, agents, range(3)) == 0


def test_the_literal_rule_leaves_the_policy_undecided(planted):
    def chances(rule):
        settings = {"layers": 0, "period": 1, "epochs": 4, "held_out": 0, "repeats": 4, "rule": rule}
        model = ACatClassifier(planted, pattern=PATTERN, settings=settings, verbose=False).fit(*toy_texts(150))._network
        states = stages.slot_states(model.backbone, model.prompts([{"text": "soup and rice"}]), model.state)
        return model.corrector(states).sigmoid().detach().cpu().numpy()

    assert np.abs(chances("literal") - 0.5).max() < 0.1 < 0.3 < np.abs(chances("baseline") - 0.5).min()


def test_the_pattern_of_one_example_shows_the_choice(planted):
    settings = {"layers": 0, "period": 1, "epochs": 4, "held_out": 0, "repeats": 4}
    classifier = ACatClassifier(planted, pattern=PATTERN, settings=settings, verbose=False).fit(*toy_texts(150))
    assert classifier.pattern_for("soup and rice") == "topic [P2] {mask} {text}"
    assert [bar.get_height() for bar in classifier.plot_keep_rates().patches] == classifier.keep_rates()[
        "keep_rate"
    ].tolist()
