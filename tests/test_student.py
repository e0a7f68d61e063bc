import shutil

import numpy as np
import pandas as pd
import pytest
from transformers import AutoModel

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.storage import ModelLoader, build_network, describe_network, network_weights
from acat_ascm.cli import main
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.messages import InputError
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.core.training import seeded
from acat_ascm.data.rows import Examples
from acat_ascm.fewshot.config import Config, StudentSettings
from acat_ascm.fewshot.student import distil_student, measure_agreement, spare_texts
from acat_ascm.lessons.course import make_tiny_model, toy_texts

TEXTS, LABELS = toy_texts(30)
POOL, TEST = toy_texts(300, seed=1)[0], toy_texts(150, seed=2)


@pytest.fixture
def encoder(tmp_path):
    "A smaller model with no language-model head, as a sentence encoder is."
    folder = make_tiny_model(tmp_path / "encoder", seed=3, hidden_size=16, num_hidden_layers=1)
    AutoModel.from_pretrained(folder).save_pretrained(folder)
    return folder


def test_a_student_learns_from_its_teacher_and_is_saved_without_it(encoder, tmp_path):
    teacher = make_tiny_model(tmp_path / "teacher", words=["so", "because", "or"])
    options = {"student": encoder, "settings": {"student_rate": 3e-3, "student_epochs": 4}, "verbose": False}
    classifier = ASCMClassifier(teacher, **options).fit(TEXTS, LABELS, POOL)
    assert classifier.score(*TEST) > 0.85 and classifier.report_["student_agreement"] > 0.7
    low, high = classifier.report_["student_agreement_interval"]
    assert 0.4 < low < classifier.report_["student_agreement"] <= high <= 1
    classifier.save(tmp_path / "model")
    shutil.rmtree(teacher)
    shutil.move(encoder, tmp_path / "moved")
    loaded = load(tmp_path / "model", model=tmp_path / "moved")
    assert (loaded.predict_proba(TEXTS) == classifier.predict_proba(TEXTS)).all()
    assert (loaded.model, loaded.student) == (teacher, tmp_path / "moved")


def test_a_student_learns_several_labels_a_row_and_is_stored_so(tiny):
    words = ["soup", "goal", "rain"]
    has = np.random.default_rng(0).integers(0, 2, (330, 3))
    rows = [
        {"text": " ".join([f"{word} {word}" for word, yes in zip(words, present) if yes] + [text])}
        for present, text in zip(has, map(str, range(330)))
    ]
    examples, effort = Examples(words, rows[:30], [], rows[30:]), Config(small_student=StudentSettings(3, 3e-3, 0))
    with seeded(0) as rng:
        small = Backbone(tiny, headless=True)
        student, agreement = distil_student(
            small, parse_pattern("{mask} {text}"), examples, 8 * has[30:] - 4, effort, rng, has[:30]
        )
    again = build_network(describe_network(student), network_weights(student), ModelLoader(small.compute))
    found = again.probabilities(again.logits(again.prompts(rows))).numpy()
    assert agreement.share > 0.8 and np.mean((found > 0.5) == has) > 0.95


def test_agreement_is_on_the_whole_set_of_labels_and_copies_count_once():
    student, teacher = np.array([[2, 1], [2, -1]]), np.array([[2, -1], [1, -2]])
    assert [measure_agreement(student, teacher, multilabel).share for multilabel in (False, True)] == [1, 0.5]
    taught, held = spare_texts([{"text": text} for text in "abcd" * 10], 0.5, np.random.default_rng(0))
    assert len(held) == 2 and len(taught) == 20 and {row % 4 for row in taught + held} == {0, 1, 2, 3}


def test_a_pool_of_one_text_spares_none(tiny, encoder):
    classifier = ASCMClassifier(tiny, student=encoder, verbose=False)
    with pytest.warns(UserWarning, match="No text in the pool"):
        assert classifier.fit(TEXTS, LABELS, ["soup"]).report_["student_agreement"] is None


def test_a_missing_student_is_named_before_the_teacher_reads(tiny, monkeypatch, tmp_path):
    monkeypatch.setattr("acat_ascm.core.backbone.Backbone.caching", lambda *_: pytest.fail("the teacher began"))
    with pytest.raises(InputError, match="no folder"):
        ASCMClassifier(tiny, student=tmp_path / "absent").fit(TEXTS, LABELS, POOL)


def test_the_flag(tiny, encoder, tmp_path, capsys):
    pd.DataFrame({"text": TEXTS + POOL[:60], "label": LABELS + [""] * 60}).to_csv(tmp_path / "rows.csv", index=False)
    train = ["train", str(tmp_path / "rows.csv"), "--model", tiny, "--student", encoder, "--out"]
    assert main([*train, str(tmp_path / "model")]) == 0
    assert "agrees with its teacher" in capsys.readouterr().err
    assert main(["evaluate", str(tmp_path / "model"), str(tmp_path / "rows.csv")]) == 0
    assert main([*train, str(tmp_path / "other"), "--method", "acat"]) == 2
    assert "--student is for --method ascm only" in capsys.readouterr().err
