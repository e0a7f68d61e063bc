"Each formula of aCat against a computation that shares no code with it."

from itertools import pairwise, product

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM

from acat_ascm.acat import stages
from acat_ascm.acat.corrector import policy_loss, slot_states
from acat_ascm.acat.model import ChoiceACat, SpanACat, VerbalizedACat
from acat_ascm.acat.settings import Settings
from acat_ascm.acat.stages import StageTwo, episodes, fit_acat, stage_rows
from acat_ascm.core.training import seeded
from acat_ascm.lessons.course import TOPICS, toy_texts

ROWS = [{"text": text} for text in toy_texts(120)[0]]


@pytest.fixture(scope="module")
def reference(tiny):
    return AutoModelForMaskedLM.from_pretrained(tiny).requires_grad_(False)


def build(backbone, **options):
    with seeded(0):
        return VerbalizedACat(backbone, "it {text} is {mask} .", ["food", "sport team", "weather"], **options).eval()


@pytest.mark.parametrize("agents", ["single", "multi"])
def test_the_policy_gradient_is_the_exact_one_over_all_actions(agents, backbone):
    model = build(backbone, agents=agents, agent_width=4)
    with seeded(1):
        for weight in model.corrector.parameters():
            torch.nn.init.normal_(weight, std=0.2)
    prompts, actions = model.prompts(ROWS[:1]), torch.tensor(list(product([False, True], repeat=3)))
    rewards = -model.losses(prompts * 8, [0] * 8, actions).detach()
    logits = model.corrector(slot_states(backbone, prompts, "mask+anchor"))

    def gradient(value):
        parts = torch.autograd.grad(value, list(model.corrector.parameters()), retain_graph=True)
        return torch.cat([part.flatten() for part in parts])

    chances = torch.where(actions, logits.sigmoid(), 1 - logits.sigmoid()).prod(1)
    exact = gradient((chances * rewards).sum())

    for baseline in (0, rewards[3]):  # the estimator's expectation, by summing over its eight outcomes
        each = [-gradient(policy_loss(logits, actions[[i]], rewards[[i]] - baseline)) for i in range(8)]
        torch.testing.assert_close(chances.detach() @ torch.stack(each), exact, atol=1e-6, rtol=1e-3)

    with seeded(0):  # and the mean of real episodes, with the model's own rewards
        stage, many = StageTwo(model, prompts, [0], Settings()), logits.expand(200_000, 3)
        table = torch.cat([stage.rewards(action[None]) for action in actions])
        keep, advantages = episodes(
            many.detach(), lambda keep: table[keep.long() @ torch.tensor([4, 2, 1])], "baseline"
        )
    assert (-gradient(policy_loss(many, keep, advantages)) - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("state", ["mask+anchor", "anchor", "cls+anchor"])
def test_the_states(state, backbone, reference):
    prompts = build(backbone).template(ROWS[:2], [1, 3])
    for prompt, states in zip(prompts, slot_states(backbone, prompts, state)):
        hidden = reference.bert(torch.tensor([prompt.ids]))[0][0]
        context = {"mask+anchor": hidden[list(prompt.masks)].mean(0), "anchor": hidden[0, :0], "cls+anchor": hidden[0]}
        expected = [torch.cat([context[state], hidden[place]]) for place in (1, -4 - len(prompt.masks) + 1, -2)]
        torch.testing.assert_close(states, torch.stack(expected))


def test_the_centred_state(backbone):
    prompts = build(backbone).template(ROWS[:2], [1, 3])
    masks, anchors = slot_states(backbone, prompts, "mask+anchor").chunk(2, -1)
    left = anchors - (anchors[:, :1] + anchors[:, 1:2] + anchors[:, 2:]) / 3
    scaled = (left - left.mean(2, keepdim=True)) / left.std(2, correction=0, keepdim=True)
    expected = torch.cat([masks, scaled], 2)
    torch.testing.assert_close(slot_states(backbone, prompts, "mask+centred"), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["lstm", "mlp"])
@pytest.mark.parametrize("layers", [0, 1, None])
def test_each_example_reads_its_own_words_and_pseudo_tokens(kind, layers, backbone, reference):
    model, keep = build(backbone, prompt_encoder=kind, layers=layers), torch.tensor([[0, 1, 1], [1, 0, 0]]).bool()
    prompts, pseudo, ids = model.prompts(ROWS[:2]), model.prompt_encoder(), backbone.tokenizer.convert_tokens_to_ids
    for prompt, dropped, logits in zip(prompts, [[0], [1, 2]], model(prompts, keep)):
        embeddings = reference.get_input_embeddings()(torch.tensor(prompt.ids))
        embeddings[[prompt.words[slot] for slot in dropped]] = pseudo[dropped]
        gap = reference(inputs_embeds=embeddings[None]).logits[0, prompt.masks[0]]
        expected = [gap[ids("food")], (gap[ids("sport")] + gap[ids("team")]) / 2, gap[ids("weather")]]
        torch.testing.assert_close(logits, torch.stack(expected))
    model.losses(prompts, [0, 1], keep).sum().backward()
    assert model.prompt_encoder.vectors.grad.abs().sum() > 0


def gap_scores(reference, tokenizer, text):
    ids = torch.tensor(tokenizer(text)["input_ids"])
    return reference(ids[None]).logits[0, ids == tokenizer.mask_token_id].log_softmax(1)


def test_copas_loss_and_scores(backbone, reference):
    model = ChoiceACat(backbone, "{choice1} or {choice2} {premise} {link} {mask} .").eval()
    prompts = model.prompts([{"premise": "storm", "choice1": "rain", "choice2": "a goal", "link": "because"}])
    rain, a, goal = backbone.tokenizer.convert_tokens_to_ids(["rain", "a", "goal"])

    def scores(gap):
        return gap_scores(reference, backbone.tokenizer, f"rain or a goal storm because {gap} .")

    both = scores("[MASK] [MASK]")
    margin = -both[0, rain] + (both[0, a] + both[1, goal]) / 2
    torch.testing.assert_close(model.losses(prompts * 2, [0, 1]), torch.stack([1 + margin, 1 - margin]).relu())

    a_first, goal_first = both[0, a] + scores("a [MASK]")[0, goal], both[1, goal] + scores("[MASK] goal")[0, a]
    expected = [scores("[MASK]")[0, rain], a_first if both[0, a] > both[1, goal] else goal_first]
    torch.testing.assert_close(model.logits(prompts)[0], torch.stack(expected))


def test_wscs_loss_asks_for_padding_in_spare_gaps(backbone, reference):
    model = SpanACat(backbone, "{text} is {mask} .").eval()
    scores = gap_scores(reference, backbone.tokenizer, "it is [MASK] [MASK] [MASK] [MASK] .")
    expected = -scores[range(4), backbone.tokenizer.convert_tokens_to_ids(["the", "team", "[PAD]", "[PAD]"])].mean()
    prompts = model.prompts([{"text": "it", "candidate": "the team"}], spare=[2])
    torch.testing.assert_close(model.losses(prompts, [1])[0], expected)


def test_the_stages_alternate_on_separate_rows_and_separate_weights(backbone, monkeypatch):
    model = VerbalizedACat(backbone, "{text} is {mask} .", list(TOPICS))
    rows, calls, losses = [{"text": f"{row['text']} {n}"} for n, row in enumerate(ROWS)], [], model.losses

    def fingerprints():
        inside = sum(weight.sum().item() for weight in model.corrector.parameters())
        return inside, sum(w.sum().item() for name, w in model.named_parameters() if "corrector" not in name)

    def spy(prompts, labels, keep=None):
        calls.append(("1" if keep is None else "2", model.training, set(prompts), fingerprints()))
        return losses(prompts, labels, keep)

    monkeypatch.setattr(model, "losses", spy)
    updates = []
    monkeypatch.setattr(stages, "policy_loss", lambda *a: updates.append(len(a[0])) or policy_loss(*a))
    settings = Settings(period=3, agent_batches=2, repeats=4, batch_size=8, max_steps=7, rate=1e-3)
    with seeded(0) as rng:
        fit_acat(model, rows, (np.arange(120) % 3).tolist(), settings, rng)

    order = "".join(stage for stage, *_ in calls)
    assert [len(run) for run in order.split("2") if run] == [3, 3, 1] and updates == [16] * 8
    seen = {stage: set().union(*(call[2] for call in calls if call[0] == stage)) for stage in "12"}
    assert len(seen["2"]) == 16 and not seen["1"] & seen["2"]
    assert all(training == (stage == "1") for stage, training, *_ in calls)
    for (stage, *_, before), (*_, after) in pairwise(calls):
        untouched = 0 if stage == "1" else 1
        assert before[untouched] == after[untouched]


def test_a_head_start_is_reinforce_on_the_untrained_model_before_stage_1(backbone, monkeypatch):
    labels, settings = (np.arange(120) % 3).tolist(), Settings(head_start=5, agent_batches=1, batch_size=4)
    model, twin = (build(backbone, agents="multi", agent_width=32) for _ in range(2))
    monkeypatch.setattr(stages, "supervise", lambda *_, **__: [])  # all that is left happens before stage 1
    with seeded(1) as rng:
        fit_acat(model, ROWS, labels, settings, rng)

    with seeded(1) as rng:
        _, second = stage_rows(twin, labels, settings, rng)
        prompts, answers = twin.prompts([ROWS[row] for row in second]), [labels[row] for row in second]
        optimiser = torch.optim.Adam(twin.corrector.parameters(), settings.agent_rate)
        for _ in range(5):
            logits = twin.corrector(slot_states(backbone, prompts, "mask+anchor"))
            keep = torch.rand(4, 3) < logits.sigmoid()
            with torch.no_grad():
                gain = twin.losses(prompts, answers, logits >= 0) - twin.losses(prompts, answers, keep)
            optimiser.zero_grad()
            logits.backward(-gain[:, None] * (keep.float() - logits.sigmoid().detach()) / 4)  # the slope of log pi
            optimiser.step()
    assert all(agent[2].weight.abs().max() > 3e-4 for agent in twin.corrector.agents)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=2e-5, rtol=0)


def test_set_aside_gives_a_model_with_no_corrector_the_same_rows(backbone, monkeypatch):
    monkeypatch.setattr(stages, "supervise", lambda model, prompts, *_, **__: prompts)

    def trained_on(anchors, **changes):
        with seeded(0) as rng:
            settings = Settings(batch_size=8, **changes)
            return fit_acat(build(backbone, anchors=anchors), ROWS, (np.arange(120) % 3).tolist(), settings, rng)

    assert trained_on("none", set_aside=16) == trained_on("learnt") and len(trained_on("learnt")) == 104
    assert len(trained_on("none")) == 120 and len(trained_on("learnt", set_aside=5)) == 115
