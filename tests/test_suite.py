"The suite's splits and runs, on made-up rows."

from dataclasses import replace

import pandas as pd
import pytest

from acat_ascm.core.tiny import toy_texts
from acat_ascm.experiments.benchmarks import suite_runs
from acat_ascm.experiments.benchmarks.suite_parts import VARIANTS, run_parts
from acat_ascm.experiments.benchmarks.suite_rows import suite_rows
from acat_ascm.experiments.benchmarks.suite_runs import SuiteRun, best_settings, run_suite, suite_results
from acat_ascm.fewshot import languages
from acat_ascm.fewshot.priors import PRIORS

RUN = SuiteRun("emotion", "fast", 8, seeds=(1,), precision="fp32")


def write(folder, flipped=False):
    (folder / "suite/emotion").mkdir(parents=True)
    for seed, (split, n) in enumerate((("train", 390), ("test", 60))):
        texts, labels = toy_texts(n, seed)
        labels = labels[1:] + labels[:1] if flipped and split == "test" else labels
        pd.DataFrame({"text": texts, "label": labels}).to_csv(folder / f"suite/emotion/{split}.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def tiny_models(tiny, monkeypatch):
    monkeypatch.setitem(languages.LANGUAGES, "en", languages.Language(model=tiny, embedders=(tiny, tiny)))
    monkeypatch.setattr(suite_runs, "encoder_name", lambda _: tiny)


def test_the_splits_share_a_pool_that_holds_none_of_their_labelled_rows(tmp_path):
    few, many = (suite_rows("emotion", n, seed, write(tmp_path / str(n))) for n, seed in ((8, 1), (64, 2)))
    assert few.pool.equals(many.pool) and set(few.labelled.index) < set(many.labelled.index)
    assert sorted([*many.labelled.index, *many.pool.index]) == list(range(390))


def test_we_and_a_peer_learn_and_only_todays_records_are_shown(tmp_path, monkeypatch):
    data, runs = write(tmp_path), [RUN, replace(RUN, method="MiniLM")]
    for run in runs:
        run_suite(run, data, tmp_path, "a test", None)
    table = best_settings(suite_results(runs, tmp_path))
    assert table["method"].tolist() == ["fast", "MiniLM"] and table["accuracy"].min() > 70
    monkeypatch.setitem(vars(PRIORS), "names_weight", 0.5)
    assert set(suite_results(runs, tmp_path)["method"]) == {"MiniLM"}


def test_the_test_labels_change_nothing_but_their_own_score(tmp_path):
    honest, misled = (
        run_suite(RUN, write(tmp_path / str(flipped), flipped), tmp_path, "a test", None)["results"]["splits"][0][
            "defaults"
        ]
        for flipped in (False, True)
    )
    assert honest.pop("test")["accuracy"] > 0.8 > misled.pop("test")["accuracy"] and honest == misled


def test_the_variant_with_everything_is_the_fit_itself(tmp_path):
    data = write(tmp_path)
    [parts] = run_parts(RUN, data, tmp_path, "a test", None)["results"]["splits"]
    [whole] = run_suite(RUN, data, tmp_path, "a test", None)["results"]["splits"]
    assert list(parts) == list(VARIANTS) and parts["everything"] == whole["defaults"]["pool"]["accuracy"]
    assert len(set(parts.values())) > 1
