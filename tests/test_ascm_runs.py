"One run of the ASCM paper: its rows, its variants, and what it may know of the test set."

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gensim import downloader
from gensim.models import KeyedVectors
from scipy.special import softmax
from torch import nn

from acat_ascm import ASCMClassifier
from acat_ascm.ascm import method as ascm_method
from acat_ascm.ascm.model import ASCM
from acat_ascm.core.messages import InputError
from acat_ascm.experiments.papers import ascm, variants
from acat_ascm.experiments.papers.ascm import ascm_data, run_ascm
from acat_ascm.experiments.papers.protocol import EvalSet, Request, model_and_data, protocol_rows, synonym_source
from acat_ascm.lessons.course import toy_texts

SHORT = {"steps": 12, "stair_steps": 6, "distil_steps": 4, "rounds": 1, "mlm_weight": 0, "synonym_epochs": 10}
SHORT |= {"rate": 2e-3, "head_rate": 2e-3, "synonym_rate": 1e-3}
REQUEST = Request("ag_news", "ascm+sl", 16, 0, None, n_patterns=3, n_pool=60, changes=SHORT)


def results(folder, **changes):
    return run_ascm(replace(REQUEST, **changes), None, folder)["results"]


def test_the_pool_is_balanced_and_apart_from_the_labelled_and_development_rows(monkeypatch):
    from acat_ascm.experiments.papers import protocol

    table = protocol._table("ag_news", "train", model_and_data(None, None)[1])
    monkeypatch.setattr(protocol, "_table", lambda *_: table.assign(a=table.index))
    examples, eval_set = protocol_rows(replace(REQUEST, scored="development"), None)
    labelled, pool, scored = (
        [r["a"] for r in rows] for rows in (examples.rows, examples.pool, eval_set.sets["accuracy"][0])
    )
    assert len({*labelled, *pool, *scored}) == 16 + 60 + 500
    assert np.bincount(np.mod(pool, 4)).tolist() == [15] * 4 and examples.labels == np.mod(labelled, 4).tolist()


@pytest.mark.parametrize(("method", "blind"), [("ascm+sl", True), ("ascm+ipet", True), ("oracle", False)])
def test_only_the_oracle_is_changed_by_the_test_labels(method, blind, tmp_path, monkeypatch):
    taught, teach = [], variants.final_classifier
    monkeypatch.setattr(variants, "final_classifier", lambda *given: (taught.append(given[2]), teach(*given))[1])
    results(tmp_path / "honest", method=method)
    accuracy = EvalSet.accuracy
    monkeypatch.setattr(EvalSet, "accuracy", lambda *given: 1 - accuracy(*given))
    results(tmp_path / "misled", method=method)
    assert np.array_equal(*taught) == blind


def test_the_oracle_starts_with_the_best_on_the_test_set_teaching_the_worst(tmp_path):
    found = results(tmp_path, method="oracle", changes=SHORT | {"rate": 1e-4, "head_rate": 1e-4})
    scores, (teacher, student) = found["rounds"][0], map(int, found["teachers"][0].split(" > "))
    assert min(scores) == scores[student] < scores[teacher] == max(scores)


def test_compared_variants_start_from_the_same_models(tmp_path):
    first, *others = (results(tmp_path, method=method) for method in ("ascm", "ascm+pet", "ascm+ipet", "ascm+sl"))
    assert [other["rounds"][0] for other in others] == first["rounds"] * 3
    assert [len(other["teachers"]) for other in others] == [0, 3, 3]


@pytest.mark.parametrize("method", ["ascm", "baseline", "no-scm"])
def test_a_variant_learns(method, tmp_path):
    untrained, trained = (
        results(tmp_path, method=method, n_patterns=1, changes=SHORT | {"steps": steps})["metrics"]["patterns"]
        for steps in (0, 80)
    )
    assert untrained < 0.6 and trained > 0.85


def test_each_ablation_lacks_its_part(tmp_path, monkeypatch):
    made, make = {}, variants.pattern_models
    monkeypatch.setattr(variants, "pattern_models", lambda name, *rest: made.setdefault(name, make(name, *rest)))
    for method in ("ascm", "no-scm", "baseline"):
        results(tmp_path, method=method, n_patterns=1)
    monkeypatch.setattr(variants, "initial_learners", None)
    monkeypatch.setattr(ascm, "synonym_source", None)
    results(tmp_path, method="no-si", n_patterns=1)
    assert [len(made[name][0].head.scm) for name in ("ascm", "no-scm", "no-si")] == [3, 0, 3]
    assert made["baseline"][0].arguments["words"] == ["World", "Sports", "Business", "Tech"]


@pytest.mark.filterwarnings("ignore:No text in the pool")
def test_the_tables_and_the_paper_effort_call_one_function(tiny, tmp_path, monkeypatch):
    stairs, climb = [], ascm_method.stair_learning
    monkeypatch.setattr(ascm_method, "stair_learning", lambda *given: stairs.append(given[3:]) or climb(*given))
    results(tmp_path)
    texts, labels = toy_texts(30)
    classifier = ASCMClassifier(tiny, effort="paper", settings=SHORT | {"n_patterns": 2}, verbose=False)
    assert isinstance(classifier.fit(texts, labels, texts)._network, ASCM)
    assert len(stairs) == 2 and stairs[0] == stairs[1]


@pytest.mark.parametrize(("task", "pattern"), [("mnli", "{premise} || {hypothesis}"), ("ag_news", "{a} {b}")])
def test_the_final_classifier_keeps_a_pairs_texts_apart(task, pattern, tmp_path, monkeypatch):
    students = []
    monkeypatch.setattr(ascm_method, "FRESH_STEPS", 1)
    monkeypatch.setattr(ascm_method, "distil", lambda student, pool, *_: students.append((student, pool[0])))
    results(tmp_path, task=task, method="ascm+pet", n_patterns=1, changes=SHORT | {"steps": 1})
    [(student, prompt)] = students
    assert student.kind == "plain" and student.arguments["pattern"] == pattern
    assert prompt.ids.count(student.backbone.tokenizer.sep_token_id) == 1 + (task == "mnli")


@pytest.mark.parametrize("method", ["ascm+pet", "no-si"])
def test_following_the_paper_changes_all_six_things(method, tmp_path, monkeypatch):
    request = replace(REQUEST, method=method, follow="paper", changes={})
    release, paper = (
        ascm.describe_ascm(replace(request, follow=reading))["settings"] for reading in ("release", "paper")
    )
    changed = {name: value for name, value in paper.items() if value != release[name]}
    assert changed == {"min_similarity": 0.6, "synonym_batch_size": 16, "few_steps": 300, "distil_epochs": 5000}

    seen, fit = [], variants.fit_ascm
    monkeypatch.setattr(variants, "fit_ascm", lambda *given: seen.append(fit(*given)) or seen[0])
    monkeypatch.setattr(ascm_method, "distil", lambda student, pool, ensemble, *_: seen_by_student.append(ensemble))
    seen_by_student = []
    found = results(tmp_path, method=method, follow="paper", n_patterns=2, changes=SHORT | {"micro_batch": 2})
    assert all(isinstance(learner.model.head.scm[1], nn.BatchNorm1d) for learner in seen[0].learners)
    assert found["micro_batch"] == 16 and len(seen_by_student) == (method == "ascm+pet")
    for ensemble in seen_by_student:
        chances = [softmax(learner.latest, 1) for learner in seen[0].learners]
        assert np.exp(ensemble) == pytest.approx(np.mean(chances, 0), abs=1e-6)


def test_the_data_fingerprint_follows_the_files_that_a_run_reads(tmp_path):
    request, prints = replace(REQUEST, model="any"), []
    for index, changed in enumerate((None, "vectors/glove.txt", "vectors/word2vec.txt", "ag_news/test.csv")):
        folder = Path(shutil.copytree(model_and_data(None, None)[1], tmp_path / str(index)))
        if changed:
            (folder / changed).write_text((folder / changed).read_text().replace("sports", "sport"))
        prints.append(ascm_data(request, folder))
    assert prints[0] == prints[1] and len(set(prints)) == 3


def test_vectors_without_a_file_come_from_gensim(tmp_path, monkeypatch):
    (vectors := KeyedVectors(2)).add_vectors(["a", "b"], [[3, 4], [0, 2]])
    monkeypatch.setattr(downloader, "load", {"word2vec-google-news-300": vectors}.get)
    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path / "gensim"))
    assert synonym_source("word2vec", replace(REQUEST, model="any"), tmp_path) is vectors
    assert vectors.norms.tolist() == [5, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "news"}, "is not one of 'ag_news'"),
        ({"method": "uda", "n_labelled": 0}, "can't run with 0 labels"),
        ({"changes": {"step": 1}}, "no setting 'step'"),
        ({"follow": "code"}, "follows one of"),
    ],
)
def test_a_wrong_request_is_refused_before_a_model_loads(changes, message, tmp_path, no_model):
    with pytest.raises(InputError, match=message):
        results(tmp_path, **changes)
