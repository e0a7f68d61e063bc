"The entailment source against `transformers` itself, and all that bounds its cost."

import importlib.util
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.metrics import f1_score
from transformers import pipeline

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import InputError
from acat_ascm.fewshot.triage import GLANCE, TOLERANCE, Stage, fit_stage, margins, safe_margin
from acat_ascm.lessons.course import make_tiny_entailer, make_tiny_model, toy_texts
from acat_ascm.sources import Block, Branch, Embedder, Entailment, Mask, NGrams
from acat_ascm.sources.entailment import UNLISTED_LOG_ODDS, Entailer, EntailmentBranch, for_length

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TEXTS, LABELS = toy_texts(180)
CLASSES = {"food": "It is about bread and soup.", "sport": "The team was about a goal.", "weather": "It is rain today."}
FOUR = CLASSES | {"drink": "It is about the soup."}  # enough for a glance
DEBERTA = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"], "type_vocab_size": 0}


@pytest.fixture(scope="module")
def entailer(tmp_path_factory):
    return make_tiny_entailer(tmp_path_factory.mktemp("entailer"), "deberta-v2", pooler_hidden_size=32, **DEBERTA)


def fitted(sources, labels=30, pool=TEXTS[30:], **arguments):
    classifier = ASCMClassifier(sources=sources, **{"classes": CLASSES, "verbose": False} | arguments)
    return classifier.fit(TEXTS[:labels], LABELS[:labels], pool)


@pytest.fixture
def pairs_read(monkeypatch):
    counts, run = [], Entailer.run
    monkeypatch.setattr(Entailer, "run", lambda *given: counts.append(len(given[1].prompts)) or run(*given))
    return counts


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2"])
def test_the_scores_and_states_are_those_of_the_library(family, entailer, tmp_path):
    name = entailer if family == "deberta-v2" else make_tiny_entailer(tmp_path, family, initializer_range=0.5)
    branch = EntailmentBranch(Entailer(name, choose_compute("cpu", "fp32")), ["text"], list(CLASSES.values()), 3)
    features, library = (
        branch.states(branch.prompts([{"text": text} for text in TEXTS[:4]])),
        pipeline("text-classification", name),
    )
    for text, found in zip(TEXTS, features):
        inputs = [
            library.tokenizer(text, words, return_tensors="pt", return_token_type_ids=True)
            for words in CLASSES.values()
        ]
        outputs = [library.model(**pair, output_hidden_states=True) for pair in inputs]
        entailed = np.array([softmax(output.logits[0].tolist())[2] for output in outputs])
        np.testing.assert_allclose(found[:3], np.log(entailed / (1 - entailed)), atol=1e-3)
        np.testing.assert_allclose(
            found[3:], np.mean([o.hidden_states[2][0].mean(0).tolist() for o in outputs], 0), atol=1e-3
        )


def test_a_description_stays_text(entailer):
    odd = CLASSES | {"food": "It is {bread} || [SEP] soup."}
    [branch] = fitted([Entailment(entailer)], classes=odd)._network.branches
    assert branch.backbone.tokenizer.sep_token_id not in branch.hypotheses[0]


def test_only_the_shortlist_is_asked_about(entailer, tiny, pairs_read):
    [branch] = fitted([Entailment(entailer, shortlist=2, scout=tiny)])._network.branches
    pairs_read.clear()
    rows = [{"text": text} for text in TEXTS[:10]]
    features, nearness = branch.states(branch.prompts(rows)), branch.scout.states(branch.scout.prompts(rows))
    assert sum(pairs_read) == 20
    assert (features[:, :3] == UNLISTED_LOG_ODDS).argmax(1).tolist() == branch.scout.centred_scores(nearness).argmin(
        1
    ).tolist()


def test_a_sure_text_is_not_asked_about_and_gets_the_same_answer(entailer, tiny, pairs_read):
    sources, new = [Embedder(tiny), Entailment(entailer)], toy_texts(60, seed=1)[0]
    always, triaged = (fitted(sources, settings={"triage": on, "least_weight": 0}) for on in (False, True))
    pairs_read.clear()
    expected = always.predict(new)
    asked_always, _ = sum(pairs_read), pairs_read.clear()
    assert np.mean(triaged.predict(new) == expected) > 0.96 and sum(pairs_read) < asked_always / 2
    network = triaged._network
    prompts = network.prompts([{"text": text} for text in new])
    torch.testing.assert_close(network.logits_and_states(prompts)[0], network.logits(prompts))


@pytest.mark.parametrize("other", [None, "none"])
def test_the_lightest_source_reads_every_text_and_the_others_only_the_doubtful(other, tiny, tmp_path, monkeypatch):
    wide = make_tiny_model(tmp_path, hidden_size=64)
    sources, new = [Mask(tiny), Embedder(tiny), Embedder(wide)], toy_texts(60, seed=1)[0]
    classifier, read = fitted(sources, other=other, settings={"least_weight": 0}), [[], [], []]
    network = classifier._network
    prompts = network.prompts([{"text": text} for text in new])
    [stage] = network.stages
    stage.threshold.fill_(float(margins(network.without_triage().logits(prompts), False).median()) / 2)
    with_every_source = network.logits_and_states(prompts)[0]
    for branch, seen in zip(network.branches, read):
        monkeypatch.setattr(branch, "read", lambda part, real=branch.read, seen=seen: seen.extend(part) or real(part))
    torch.testing.assert_close(network.logits(prompts), with_every_source, atol=1e-4, rtol=1e-4)
    mask, light, heavy = map(len, read)
    assert 0 < mask < 30 and light == 60 and heavy == (60 if other else mask)  # the gate reads the last encoder
    assert classifier.report_["likeness"]["source"] == 1


def test_a_text_gets_no_question_or_a_glance_or_them_all(entailer, tiny, pairs_read):
    network = fitted([Embedder(tiny), Entailment(entailer)], classes=FOUR, settings={"least_weight": 0})._network
    assert sum(pairs_read) <= len(FOUR) * len(TEXTS)  # the fit has read the glance already
    prompts = network.prompts([{"text": text} for text in toy_texts(20, seed=1)[0]])
    assert [stage.cheap for stage in network.stages] == [[0], [0, GLANCE]]
    for thresholds, pairs in (((-1, -1), 0), ((np.inf, -1), 1), ((np.inf, np.inf), 1 + len(FOUR))):
        for stage, threshold in zip(network.stages, thresholds):
            stage.threshold.fill_(threshold)
        with_everything, _ = network.logits_and_states(prompts)[0], pairs_read.clear()
        torch.testing.assert_close(network.logits(prompts), with_everything, atol=1e-4, rtol=1e-4)
        assert sum(pairs_read) == pairs * len({tuple(prompt.each[1].ids) for prompt in prompts})
    torch.testing.assert_close(with_everything, network.without_triage().logits(prompts), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("cautious", [False, True])
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("sureness", [1, 4])  # at 1, a rare class wins with well under half of the probability
def test_the_threshold_costs_about_the_tolerance(sureness, multilabel, cautious):
    rng = np.random.default_rng(0)
    guessed = sureness * (0.7 * rng.normal(size=(20_000, 4)) + [1, 1, -1, -1])
    exact = guessed + sureness * 0.7 * rng.normal(size=guessed.shape)
    chances = expit(exact) if multilabel else softmax(exact, 1)

    def answers(logits):
        return logits > 0 if multilabel else np.eye(4)[logits.argmax(1)]

    def expected_f1(logits):  # each text counts as a yes and as a no, by its chances
        truth = answers(exact).astype(float) if cautious else chances
        cases = zip(answers(logits).T, np.r_[truth, 1 - truth].T)
        return np.mean([f1_score(np.repeat([1, 0], len(truth)), np.r_[a, a], sample_weight=w) for a, w in cases])

    threshold = safe_margin(torch.tensor(guessed), torch.tensor(exact), multilabel, cautious, TOLERANCE)
    sure = (margins(torch.tensor(guessed), multilabel) > threshold).numpy()
    loss = expected_f1(exact) - expected_f1(np.where(sure[:, None], guessed, exact))
    assert loss == pytest.approx(TOLERANCE, rel=0.15)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"position_buckets": -1},
        {"max_relative_positions": 32},
        {"share_att_key": True, "norm_rel_ebd": "layer_norm"},
    ],
)
def test_a_short_table_of_distances_changes_no_output(config, tmp_path):
    options = DEBERTA | {"position_buckets": 32, "initializer_range": 0.5, "pooler_hidden_size": 32} | config
    model = Entailer(make_tiny_entailer(tmp_path, "deberta-v2", **options), choose_compute("cpu", "fp32")).model
    rows = model.deberta.encoder.rel_embeddings.num_embeddings
    for length in (2, 7, 16, 20, 31):  # beyond 16, distances share their rows
        ids, short = torch.arange(5, 5 + length)[None], for_length(model, length)
        assert length > 16 or short.deberta.encoder.rel_embeddings.num_embeddings == 2 * length < rows
        torch.testing.assert_close(short(ids).logits, model(ids).logits, atol=1e-4, rtol=1e-4)
    assert model.deberta.encoder.rel_embeddings.num_embeddings == rows


def test_a_mask_that_trains_gets_no_triage(entailer, tiny):
    settings = {"least_weight": 0, "steps": 2, "few_steps": 2, "layers": 1}
    classifier = fitted([Mask(tiny), Entailment(entailer)], settings=settings)
    assert not classifier._network.triage and classifier.report_["asked_share"] is None


@pytest.mark.parametrize("rarity", [0, 1.8])  # even classes, and one in twenty
def test_a_triage_costs_under_two_points_of_agreement_on_new_texts(rarity):
    agreements = []
    for rng in map(np.random.default_rng, range(30)):
        features, stage = rng.normal(size=(2400, 5)), Stage([Branch([Block("made up", 5)], 2)] * 2, [1], [0])
        logits = (features[:, :1] + 0.5 * rng.normal(size=(2400, 1)) + rarity) * [1, -1]
        fit_stage(stage, features[:400], np.ones(5), logits[:400], torch.from_numpy, False, np.ones(400, bool))
        guessed, exact = stage([torch.tensor(features[400:]).float()]), logits[400:].argmax(1)
        said = np.where(margins(guessed, False) > stage.threshold, guessed.argmax(1), exact)
        agreements.append(f1_score(exact, said, average="macro"))
    assert 0.98 < np.mean(agreements) < 0.999


def test_the_pool_is_sampled_to_the_tokens_and_a_refit_reads_nothing_again(entailer, pairs_read, tmp_path, capsys):
    given = {"settings": {"entailment_tokens": 5000}, "cache": tmp_path, "verbose": True}
    fitted([Entailment(entailer)], **given)
    assert 3 * 130 <= sum(pairs_read) < 3 * 160 and "(the setting entailment_tokens)" in capsys.readouterr().err
    pairs_read.clear()
    fitted([Entailment(entailer)], seed=1, **given)
    assert not pairs_read


@pytest.mark.parametrize("decision", [{}, {"other": "none"}, {"multilabel": True}])
@pytest.mark.parametrize("shortlist", [2, None])  # with a scout, and with a glance
def test_it_is_saved_pickled_and_moved(decision, shortlist, entailer, tiny, tmp_path):
    sources = [Embedder(tiny), Entailment(shutil.copytree(entailer, tmp_path / "here"), shortlist, tiny), NGrams(64)]
    labels = [[label] for label in LABELS[:30]] if "multilabel" in decision else LABELS[:30]
    saved = ASCMClassifier(sources=sources, classes=FOUR, settings={"least_weight": 0}, verbose=False, **decision)
    saved.fit(TEXTS[:30], labels, TEXTS[30:]).save(tmp_path / "model")
    assert saved._network.triage and str(tmp_path) not in (tmp_path / "model/model.json").read_text()
    twins = [load(tmp_path / "model"), pickle.loads(pickle.dumps(saved))]
    twins.append(load(tmp_path / "model", embedder=(tmp_path / "here").rename(tmp_path / "there")))
    for twin in twins:
        assert (twin.predict_proba(TEXTS[:20]) == saved.predict_proba(TEXTS[:20])).all()


@pytest.mark.parametrize(
    ("precision", "error", "shortlist"),
    [("fp32", 1e-3, 2), ("fp32", 1e-3, None), pytest.param("int8", 0.1, 2, marks=pytest.mark.slow)],
)
def test_an_export_gives_the_same_answers(precision, error, shortlist, entailer, tiny, tmp_path):
    sources, settings = [Entailment(entailer, shortlist, tiny), Embedder(tiny)], {"least_weight": 0, "max_length": 16}
    classifier = fitted(sources, classes=FOUR, settings=settings)
    spread = np.median(np.ptp(np.log(classifier.predict_proba(TEXTS)), axis=1))
    for stage, part in zip(classifier._network.stages, (0.8,) if shortlist else (0.8, 0.5), strict=True):
        stage.threshold.fill_(part * spread)
    classifier.export(tmp_path / "out", "onnx", precision=precision)
    spec = importlib.util.spec_from_file_location("exported", tmp_path / "out/classifier.py")
    sys.modules["exported"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    texts, exported = [*TEXTS[:9], " ".join(TEXTS[:30]), " ".join(TEXTS), "rain"], module.Classifier(tmp_path / "out")
    np.testing.assert_allclose(exported.predict_proba(texts), classifier.predict_proba(texts), atol=error)
    np.testing.assert_allclose(exported.predict_proba(["rain"]), classifier.predict_proba(["rain"]), atol=error)


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        ({"classes": CLASSES}, "embedder entailment"),
        ({"classes": CLASSES | {"food": None}}, "embedder entailment"),
        ({"classes": CLASSES, "patterns": ["{text} is {mask}"]}, "mask embedder entailment"),
        ({"classes": {"food": "bread, soup", "sport": "goals", "weather": "It is rain today."}}, "mask embedder"),
        ({"classes": CLASSES, "model": "mine"}, "mask"),
        ({"classes": CLASSES, "embedder": None}, "mask"),
        ({"classes": CLASSES, "effort": "paper"}, "mask"),
        ({}, "mask embedder"),
    ],
)
def test_auto_asks_about_classes_that_are_described_in_sentences(arguments, kinds):
    plan = resolve_arguments(ASCMClassifier(language="en", **arguments), TEXTS[:30], LABELS[:30], None, 0)
    assert " ".join(dict.fromkeys(source.kind for source in plan.sources)) == kinds


def test_mistakes_are_named(entailer, tiny):
    with pytest.raises(InputError, match="is no entailment model"):
        fitted([Entailment(tiny)])
    with pytest.raises(InputError, match="shortlist must be"):
        fitted([Entailment(entailer, shortlist=0)])
    with pytest.raises(InputError, match="no name says what one is"):
        ASCMClassifier(sources=[Entailment(entailer)], verbose=False).fit(TEXTS[:6], [1, 2] * 3)


def test_the_commands_take_the_new_sources(run, entailer, tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(map("{},{}\n".format, TEXTS[:60], LABELS)))
    run(f"train rows.csv --source entailment:{entailer} --source ngrams --out model")
    assert load("model").score(TEXTS[60:], LABELS[60:]) > 0.9
    assert "is not ngrams" in run("train rows.csv --source ngrams:big --out other", status=2).err
