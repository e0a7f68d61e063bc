from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve

from acat_ascm.core.backbone import Backbone
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.core.tiny import toy_texts
from acat_ascm.experiments.benchmarks import trial_runs
from acat_ascm.experiments.benchmarks.timing import linear_operations
from acat_ascm.experiments.benchmarks.trial_rows import Trial, calibration_error, trial_rows, trial_scores
from acat_ascm.experiments.benchmarks.trial_runs import run_trial, trial_table

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TRIAL = Trial("ag_news", n_labelled=12, n_pool=200, n_scored=120)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    "Made-up rows in the layout of AG's News. The fourth class has only fillers."
    (folder := tmp_path_factory.mktemp("data") / "ag_news").mkdir()
    for seed, split in enumerate(("train", "test")):
        texts = toy_texts(900, seed)[0] + ["the very today"] * 300
        table = pd.DataFrame({"label": [1, 2, 3] * 300 + [4] * 300, "title": texts, "body": split[1]})
        table.to_csv(folder / f"{split}.csv", header=False, index=False)
    return folder.parent


def test_no_scored_row_is_learnt_from_and_the_pool_has_no_labels(data):
    rows = trial_rows(replace(TRIAL, scored="development", n_pool=2000, n_scored=2000), data)
    assert sorted([*rows.labelled.index, *rows.pool.index, *rows.scored.index]) == list(range(1200))
    assert list(rows.pool) == ["text"] and len(rows.scored) == 500
    short, long = (trial_rows(replace(TRIAL, n_scored=n, seed=n), data).scored for n in (50, 500))
    assert short.equals(long[:50]) and short["text"].str.endswith(" e").all()


@pytest.mark.parametrize("skew", [0.7, 0.9])
def test_a_skewed_trial_has_the_same_skew_in_its_pool_and_its_scores(data, skew):
    rows = trial_rows(replace(TRIAL, skew=skew, seed=3, n_pool=150), data)
    assert np.mean(rows.pool.index >= 900) == pytest.approx(skew, abs=0.01)
    always_common = np.tile([0.0, 1.0], (120, 1))
    assert trial_scores(always_common, ["World", "Sci/Tech"], rows)["accuracy"] == pytest.approx(skew)


def test_unnamed_classes_keep_their_rows(data):
    named, unnamed = (trial_rows(replace(TRIAL, named=named), data) for named in (True, False))
    pairs = {
        pair for part in ("labelled", "scored") for pair in zip(*(getattr(r, part)["label"] for r in (named, unnamed)))
    }
    assert len(pairs) == 4 and unnamed.classes == dict.fromkeys("0123")


def test_the_calibration_error_is_that_of_scikit_learns_curve():
    rng = np.random.default_rng(0)
    confidence = rng.random(500)
    right = rng.random(500) < confidence**2
    observed, stated = calibration_curve(right, confidence, n_bins=10)
    expected = np.histogram(confidence, 10, (0, 1))[0] / 500 @ np.abs(observed - stated)
    assert calibration_error(confidence, right, np.ones(500)) == pytest.approx(expected)


def test_a_trial_runs_once_and_a_table_shows_only_todays_settings(data, tiny, tmp_path, monkeypatch):
    trial = replace(TRIAL, n_labelled=200, changes={"synonym_epochs": 1})
    metrics = run_trial(trial, data, tmp_path, "a test", model=tiny)["results"]["metrics"]
    assert min(metrics["accuracy"], metrics["regression_accuracy"]) > 0.85
    monkeypatch.setattr(trial_runs, "ASCMClassifier", None)
    run_trial(trial, data, tmp_path, "a test", model=tiny)
    assert trial_table([trial], tmp_path)["accuracy"].tolist() == [100 * metrics["accuracy"]]
    assert trial_table([TRIAL], tmp_path).empty
    monkeypatch.setattr(trial_runs, "VERSION", -1)
    assert trial_table([trial], tmp_path).empty


def test_the_operations_are_those_of_the_layers_weights(backbone: Backbone):
    [prompt] = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain and wind"}])
    keys_and_values, rest = 2 * 32 * 32, 2 * 32 * 32 + 2 * 32 * 64
    assert linear_operations(backbone, [prompt]) == 2 * (6 * 2 * keys_and_values + (6 + 1) * rest)


@pytest.mark.slow
def test_setfit_learns(data, tmp_path):
    pytest.importorskip("setfit")
    changes = {"model": "sentence-transformers/all-MiniLM-L6-v2", "epochs": 1}
    record = run_trial(replace(TRIAL, method="SetFit", n_labelled=10, changes=changes), data, tmp_path, "a test")
    assert record["results"]["metrics"]["accuracy"] > 0.9
