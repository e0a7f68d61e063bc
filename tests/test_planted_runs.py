"The planted-word benchmark, with a tiny model and made-up reviews."

from dataclasses import replace

import pandas as pd
import pytest

from acat_ascm.acat.settings import LAPTOP, REPAIRS
from acat_ascm.experiments.papers import planted
from acat_ascm.experiments.papers.planted import METHODS, Reviews, labelled_rows, run_planted, short_reviews
from acat_ascm.experiments.runner.records import read_records
from acat_ascm.lessons.course import make_tiny_model, toy_texts

NAMES = {"food": "very negative", "sport": "positive", "weather": "neutral"}


def write_reviews(folder, test_names=NAMES):
    (folder / "suite/sst5").mkdir(parents=True)
    for split, count, names in (("train", 90, NAMES), ("test", 30, test_names)):
        texts, topics = toy_texts(count, seed=count)
        table = pd.DataFrame({"text": [" ".join(text.split()[:8]) for text in texts], "label": map(names.get, topics)})
        table.loc[count] = ["soup " * 13, "negative"]
        table.to_csv(folder / f"suite/sst5/{split}.csv", index=False)
    return folder


def test_neutral_and_long_reviews_are_left_out(tmp_path):
    assert sorted(short_reviews("test", write_reviews(tmp_path)).labels) == [0] * 10 + [1] * 10


def test_no_seed_trains_on_a_development_row():
    train = Reviews([{"text": str(n)} for n in range(400)], [0] * 400)
    drawn = [frozenset(int(row["text"]) for row in labelled_rows(train, seed).rows) for seed in range(10)]
    assert len(set(drawn)) == 10 and all(len(lengths) == 128 and min(lengths) >= 200 for lengths in drawn)


def test_the_repaired_method_has_the_estimators_repairs():
    assert METHODS["head-start"] == replace(METHODS["baseline"], **REPAIRS) and replace(LAPTOP, **REPAIRS) == LAPTOP


def test_a_benchmark_resumes_by_seed_and_never_learns_from_test_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(planted, "DEVELOPMENT", 20)
    model, data = make_tiny_model(words=["It", "was", "not", "terrible", "great"]), write_reviews(tmp_path / "data")
    run_planted(model, [0], data, tmp_path / "records")
    first = read_records(tmp_path / "records")
    run_planted(model, [0, 1], data, tmp_path / "records")
    both = read_records(tmp_path / "records")
    assert (len(first), len(both)) == (10, 18) and all(record in both for record in first)

    flipped = write_reviews(tmp_path / "flipped", NAMES | {"food": "positive", "sport": "negative"})
    run_planted(model, [0], flipped, tmp_path / "other")
    for ours, theirs in zip(first, read_records(tmp_path / "other"), strict=True):
        if "method" in ours["run"]:
            assert ours["results"]["development"] == theirs["results"]["development"]
            assert ours["results"]["test"]["accuracy"] == pytest.approx(1 - theirs["results"]["test"]["accuracy"])
