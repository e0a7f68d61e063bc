"A sentence encoder beside the mask, from the fit to the exports."

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from transformers import AutoModel, pipeline

from acat_ascm import ASCMClassifier, load
from acat_ascm.cli import main
from acat_ascm.core import backbone as backbones
from acat_ascm.core.messages import InputError
from acat_ascm.export.runtime import Classifier
from acat_ascm.lessons.course import FILLERS, TOPICS, make_tiny_model, toy_texts
from acat_ascm.sources import Embedder, languages

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TEXTS, LABELS = toy_texts(30)
POOL, TEST = toy_texts(200, seed=1)[0], toy_texts(150, seed=2)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    "An MPNet with no language-model head, and a vocabulary of its own."
    folder = make_tiny_model(tmp_path_factory.mktemp("encoder"), "mpnet", ["x", "y"], seed=3, hidden_size=48)
    AutoModel.from_pretrained(folder).save_pretrained(folder)
    return folder


@pytest.fixture
def automatic(tiny, encoder, monkeypatch):
    "Makes the tiny models the ones that English gets."
    monkeypatch.setitem(languages.LANGUAGES, "en", languages.Language(model=tiny, embedders=(encoder,)))


@pytest.fixture(scope="module")
def fused(tiny, encoder):
    classifier = ASCMClassifier(tiny, embedder=encoder, verbose=False).fit(TEXTS, LABELS, POOL)
    assert len(classifier._network.sources) == 2
    return classifier


def test_it_learns_explains_suggests_and_estimates(fused, tiny, encoder):
    assert fused.score(*TEST) > 0.95 and fused.report_["estimate"]["high"] > 0.95
    sources = fused.report_["sources"]
    assert [(source["kind"], source["model"]) for source in sources] == [("mask", tiny), ("sentence", encoder)]
    assert sum(source["weight"] for source in sources) == pytest.approx(1)
    explanation = fused.explain("today it was rain and snow")
    assert explanation.prediction == "weather" and explanation.fillers
    assert max(explanation.parts, key=lambda part: part.weight).text in (" rain", " snow")
    doubted = fused.suggest(TEXTS, ["sport", *LABELS[1:]])["row"].tolist()
    assert doubted[0] == 0 and len(doubted) <= 2


def test_it_is_stored_and_its_encoder_may_move(tiny, encoder, tmp_path):
    here = shutil.copytree(encoder, tmp_path / "here")
    saved = ASCMClassifier(tiny, embedder=here, verbose=False).fit(TEXTS, LABELS, POOL)
    saved.save(tmp_path / "model")
    again = pickle.loads(pickle.dumps(saved))
    there = here.rename(tmp_path / "there")
    with pytest.raises(InputError, match="no folder"):
        load(tmp_path / "model")
    for twin in (again, load(tmp_path / "model", embedder=there)):
        assert (twin.predict_proba(TEXTS) == saved.predict_proba(TEXTS)).all() and twin.report_ == saved.report_


def test_both_exports(fused, tmp_path):
    fused.export(tmp_path / "onnx", "onnx")
    texts = [*TEXTS, "", "rain " * 300, "x y [MASK]"]
    np.testing.assert_allclose(
        Classifier(tmp_path / "onnx").predict_proba(texts), fused.predict_proba(texts), atol=1e-3
    )
    about = fused.export(
        tmp_path / "stock", "transformers", unlabeled=POOL, settings={"rate": 3e-3, "micro_batch": None}
    )
    answers = [answer["label"] for answer in pipeline("text-classification", str(tmp_path / "stock"))(TEST[0])]
    assert about["agreement"] > 0.8 and np.mean(answers == fused.predict(TEST[0])) > 0.8


def test_a_student_learns_from_the_fusion(tiny, encoder):
    settings = {"student_rate": 3e-3, "student_epochs": 4}
    classifier = ASCMClassifier(tiny, embedder=encoder, student=encoder, settings=settings, verbose=False)
    assert classifier.fit(TEXTS, LABELS, POOL).score(*TEST) > 0.85


def test_a_source_that_earns_no_weight_is_never_loaded_again(encoder, tmp_path, monkeypatch):
    blind = make_tiny_model(tmp_path / "blind", max_position_embeddings=10)  # it has room for one token of the text
    texts, labels = toy_texts(150)
    padded = [f"the {text} the" for text in texts]
    classifier = ASCMClassifier(
        blind,
        embedder=encoder,
        patterns=["{mask} a a a a a a {text}"],
        effort="fast",
        settings={"windows": 1},
        verbose=False,
    )
    classifier.fit(padded, labels).save(tmp_path / "model")
    assert [source["weight"] for source in classifier.report_["sources"]] == [0, 1]
    shutil.rmtree(blind)
    loaded = load(tmp_path / "model")
    assert loaded.score(padded, labels) > 0.9 and loaded.explain("rain").fillers == []


def coded(n, seed):
    "The class is whether two topics go together, which no sum of words shows."
    rng = np.random.default_rng(seed)
    pairs = rng.integers(2, size=(n, 2))
    texts = [f"{('soup', 'rice')[a]} {rng.choice(['the', 'a', 'it'])} {('rain', 'goal')[b]}" for a, b in pairs]
    return texts, ["same" if a == b else "mixed" for a, b in pairs]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tuned_trains_the_encoder_and_the_sources_teach_each_other(tiny, encoder, tmp_path, device):
    (texts, labels), new = coded(64, 0), coded(200, 1)
    options = {"embedder": encoder, "patterns": ["{mask} {text}"], "device": device, "verbose": False}
    frozen, tuned = (
        ASCMClassifier(tiny, effort="tuned", settings={"embedder_rate": rate, "embedder_steps": 120}, **options)
        for rate in (0, 2e-3)
    )
    for classifier in (frozen, tuned):
        classifier.fit(texts, labels, new[0])

    def alone(classifier):
        source = classifier._network.sources[-1]
        return np.mean(
            classifier.classes_[source(source.prompts([{"text": t} for t in new[0]])).argmax(1).cpu()] == new[1]
        )

    assert alone(frozen) < 0.8 and alone(tuned) > 0.95 and tuned.score(*new) > 0.95
    assert sorted((lesson["student"], lesson["teacher"]) for lesson in tuned.report_["lessons"]) == [(0, 1), (1, 0)]
    assert tuned.report_["estimate"]["of"] == "the model before fine-tuning"
    tuned.save(tmp_path)
    assert (load(tmp_path, device=device).predict_proba(texts) == tuned.predict_proba(texts)).all()


def test_tuned_reads_ratings_off_a_scale(tiny, encoder, tmp_path):
    def rated(n, seed):
        rng, ranks = np.random.default_rng(seed), np.arange(n) % 4
        bags = [["soup"] * rank + ["rain"] * (3 - rank) + [*rng.choice(FILLERS, 3)] for rank in ranks]
        return [" ".join(rng.permutation(bag)) for bag in bags], np.array(["terrible", "bad", "good", "great"])[ranks]

    (texts, labels), new = rated(48, 0), rated(200, 1)
    settings = {"embedder_rate": 1e-3, "embedder_steps": 60}
    tuned = ASCMClassifier(tiny, embedder=encoder, effort="tuned", settings=settings, verbose=False)
    tuned.fit(texts, labels, new[0]).save(tmp_path)
    assert tuned._network.scale.share > 0 and not tuned.report_["lessons"]
    assert tuned.score(*new) > 0.75
    assert (load(tmp_path).predict_proba(texts) == tuned.predict_proba(texts)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_fusion_learns_and_exports_on_cuda(tiny, encoder, precision, tmp_path):
    classifier = ASCMClassifier(tiny, embedder=encoder, device="cuda", precision=precision, verbose=False)
    assert (
        classifier.fit(TEXTS, LABELS, POOL).score(*TEST) > 0.95 and classifier.explain("rain").prediction == "weather"
    )
    classifier.export(tmp_path, "onnx")
    assert np.mean(Classifier(tmp_path).predict(TEST[0]) == classifier.predict(TEST[0])) > 0.98


@pytest.mark.parametrize("effort", ["fast", "tuned"])
@pytest.mark.parametrize(
    ("chosen", "pool"),
    [
        (range(3), []),
        ([0], []),
        ([0, 3], POOL[:30]),
        ([0] * 40 + [1] * 3 + [2], POOL[:30]),
        (range(3), ["soup"] * 50),
        ([], POOL[:1]),
        ([], POOL[:60]),
        ([], []),
    ],
)
def test_tiny_and_lopsided_data_trains(tiny, encoder, effort, chosen, pool):
    settings = {"synonym_epochs": 1, "embedder_steps": 2}
    classifier = ASCMClassifier(
        tiny, embedder=encoder, effort=effort, classes=list(TOPICS), settings=settings, verbose=False
    )
    probabilities = classifier.fit([TEXTS[i] for i in chosen], [LABELS[i] for i in chosen], pool).predict_proba(TEXTS)
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_two_labels_are_enough_to_learn_from(tiny, encoder):
    classifier = ASCMClassifier(tiny, embedder=encoder, verbose=False).fit(TEXTS[:2], [0, 1])
    assert classifier.predict_proba(TEXTS[:2]).diagonal().min() > 0.7


@pytest.mark.parametrize(("n_rare", "effort"), [(40, "tuned"), (10, "fast")])
def test_auto_tunes_where_enough_labels_lie_in_words_that_the_encoder_misses(n_rare, effort, tiny, capsys):
    "The encoder reads four words, and the class is in the last of more."
    labels = ["first"] * 60 + ["second"] * n_rare
    texts = [f"{text} {'zebra' if label == 'first' else 'yak'}" for text, label in zip(toy_texts(100)[0], labels)]
    settings = {"max_length": 6, "windows": 1, "truncation": "longest", "embedder_steps": 1, "embedder_epochs": 1}
    classifier = ASCMClassifier(sources=[Embedder(tiny)], settings=settings).fit(texts, labels)
    assert classifier.report_["effort"] == effort
    assert ("takes at most as long as" in capsys.readouterr().err) == (effort == "tuned")


def test_who_gets_an_embedder(automatic, tiny, monkeypatch):
    loaded, start = [], backbones.load_pretrained
    monkeypatch.setattr(backbones, "load_pretrained", lambda name, *rest: loaded.append(name) or start(name, *rest))

    def count(rows=TEXTS, labels=LABELS, **arguments):
        loaded.clear()
        quick = {"steps": 1, "few_steps": 1, "epochs": 0, "synonym_epochs": 1}
        return ASCMClassifier(settings=quick, verbose=False, **arguments).fit(rows, labels).report_["effort"], len(
            loaded
        )

    assert count() == count(*toy_texts(96)) == ("fast", 2)  # the frozen encoders make no mistake that tuning could mend
    assert count(model=tiny) == count(embedder=None) == count(*toy_texts(96), embedder=None) == ("fast", 1)
    assert count(effort="tuned") == ("tuned", 1)  # since these settings are for the masked language model
    assert count(effort="paper") == ("paper", 1)
    assert count([{"premise": text, "hypothesis": "soup"} for text in TEXTS]) == ("tuned", 1)


def test_an_embedder_that_cant_be_had_is_an_error(tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(languages.LANGUAGES, "en", languages.Language(model=tiny, embedders=(str(tmp_path / "no"),)))
    for arguments in ({}, {"effort": "tuned"}, {"embedder": tmp_path / "no"}):
        with pytest.raises(InputError, match="no folder"):
            ASCMClassifier(**arguments).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"embedder": 3}, "must be 'auto', None"),
        ({"embedder": "any", "effort": "paper"}, "only in a fusion"),
        ({"language": "klingon"}, "a code such as"),
    ],
)
def test_a_mistake_is_named_before_a_model_loads(arguments, cause, no_model):
    with pytest.raises(InputError, match=cause):
        ASCMClassifier(**arguments).fit(TEXTS, LABELS)


def test_a_model_from_before_there_were_embedders_has_none():
    stored = Path(__file__).parent / "stored"
    assert load(stored / "fast", model=stored / "backbone").get_params()["embedder"] is None


def test_the_flags(automatic, encoder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("rows.csv", index=False)
    for flags, count, language in (
        ("", 2, "en"),
        ("--embedder none", 1, "en"),
        (f"--embedder {encoder} --language EN", 2, "en"),
    ):
        assert main(f"train rows.csv --out model --overwrite {flags}".split()) == 0
        report = json.loads(Path("model/model.json").read_text())["report"]
        assert (len(report["sources"]), report["language"]) == (count, language)
        assert "Language en, with the models" in capsys.readouterr().err
    assert main(["evaluate", "model", "rows.csv", "--report", "page.html", "--embedder", encoder]) == 0
