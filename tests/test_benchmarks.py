"The benchmarks' splits, runs and records, on made-up rows."

from dataclasses import replace

import pandas as pd
import pytest

from acat_ascm.core.patterns import parse_pattern
from acat_ascm.fewshot import fusion
from acat_ascm.fewshot.config import PRIORS
from acat_ascm.lessons.course import toy_texts
from acat_ascm.sources import languages
from benchmarks import methods, runner
from benchmarks.answers import answers
from benchmarks.runner import best_settings, find, provenance, score_table
from benchmarks.tasks import Run, split_of
from benchmarks.timing import linear_operations, speedup

RUN = Run("emotion", "fast", 8, seeds=(1,), precision="fp32")


def write(folder, flipped=False):
    (folder / "suite/emotion").mkdir(parents=True)
    for seed, (split, n) in enumerate((("train", 390), ("test", 60))):
        texts, labels = toy_texts(n, seed)
        labels = labels[1:] + labels[:1] if flipped and split == "test" else labels
        pd.DataFrame({"text": texts, "label": labels}).to_csv(folder / f"suite/emotion/{split}.csv", index=False)
    return folder


def measure(run, data, out):
    return runner.measure(run, data, out, None, "a test")


@pytest.fixture(autouse=True)
def tiny_models(tiny, monkeypatch):
    monkeypatch.setitem(languages.LANGUAGES, "en", languages.Language(model=tiny, embedders=(tiny, tiny)))
    monkeypatch.setattr(methods, "encoder_name", lambda _: tiny)


def test_the_splits_share_a_pool_that_holds_none_of_their_labelled_rows(tmp_path):
    few, many = (split_of(replace(RUN, labels=n), seed, write(tmp_path / str(n))) for n, seed in ((8, 1), (64, 2)))
    assert few.pool.equals(many.pool) and set(few.labelled.index) < set(many.labelled.index)
    assert sorted([*many.labelled.index, *many.pool.index]) == list(range(390))


def test_a_skewed_pool_and_random_labels(tmp_path):
    skewed = split_of(replace(RUN, skew=0.9), 1, write(tmp_path))
    assert skewed.pool["label"].value_counts(normalize=True)["sport"] == pytest.approx(0.9, abs=0.01)
    drawn = split_of(replace(RUN, labels=50, protocol="random", sizes={"pool": 100}), 1, tmp_path)
    assert len(drawn.labelled) == 50 and drawn.labelled.index.min() >= len(drawn.pool) == 100


def test_we_and_a_peer_learn_and_a_changed_method_cannot_pass_off_old_records(tmp_path, monkeypatch):
    data, runs = write(tmp_path), [RUN, replace(RUN, method="MiniLM")]
    first, _ = (measure(run, data, tmp_path) for run in runs)
    table = best_settings(score_table(runs, tmp_path))
    assert table["method"].tolist() == ["fast", "MiniLM"] and table["accuracy"].min() > 70
    assert measure(RUN, data, tmp_path) == first and find(replace(RUN, settings={"folds": 0}), tmp_path) is None
    with monkeypatch.context() as patch:
        patch.setitem(vars(PRIORS), "cut_spread", 5.0)
        assert set(score_table(runs, tmp_path)["method"]) == {"MiniLM"}
    # A change to the code alone, which no setting shows.
    monkeypatch.setattr(fusion, "class_offsets", lambda shares, _: 0 * shares.priors)
    changed = answers.__wrapped__("fast")
    monkeypatch.setattr(runner, "answers", lambda *_: changed)
    assert set(score_table(runs, tmp_path)["method"]) == {"MiniLM"}
    assert provenance([find(RUN, tmp_path, earlier=True)])["method"][0].startswith("as it was at")
    assert measure(RUN, data, tmp_path) != first and len(list(tmp_path.glob("emotion-fast*"))) == 1


def test_the_test_labels_change_nothing_but_their_own_score(tmp_path):
    honest, misled = (
        measure(RUN, write(tmp_path / str(flipped), flipped), tmp_path)["results"]["splits"][0]["defaults"]
        for flipped in (False, True)
    )
    assert honest.pop("test")["accuracy"] > misled.pop("test")["accuracy"] + 0.5 and honest == misled


def test_the_variant_with_everything_is_the_fit_itself(tmp_path):
    data = write(tmp_path)
    [parts], [whole] = (
        measure(run, data, tmp_path)["results"]["splits"] for run in (replace(RUN, method="parts"), RUN)
    )
    assert parts["everything"] == whole["defaults"]["pool"]["accuracy"] and len(set(parts.values())) > 1


def test_a_peers_setting_is_chosen_on_the_pool():
    lines = [("a peer", "C=1", 60, 99), ("a peer", "C=10", 70, 50), ("tuned", "defaults", float("nan"), 80)]
    table = pd.DataFrame(lines, columns=["method", "setting", "on the pool", "accuracy"])
    assert best_settings(table)["accuracy"].tolist() == [50, 80]


def test_speed_is_counted_by_the_layers_weights_and_the_median_ratio(backbone):
    [prompt] = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain and wind"}])
    keys_and_values, rest = 2 * 32 * 32, 2 * 32 * 32 + 2 * 32 * 64
    assert linear_operations(backbone, [prompt]) == 2 * (6 * 2 * keys_and_values + (6 + 1) * rest)
    assert speedup({"hare": [1, 2, 9], "tortoise": [3, 6, 9]}, "hare", over="tortoise") == 3


@pytest.mark.slow
def test_setfit_learns(tmp_path, monkeypatch):
    pytest.importorskip("setfit")
    monkeypatch.setattr(methods, "SETFIT", replace(methods.SETFIT, model="sentence-transformers/all-MiniLM-L6-v2"))
    [split] = measure(replace(RUN, method="SetFit", labels=3), write(tmp_path), tmp_path)["results"]["splits"]
    assert split["defaults"]["test"]["accuracy"] > 0.9
