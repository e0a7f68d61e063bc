import shlex
from pathlib import Path

import papermill
import pytest
import yaml

from acat_ascm.core.classifier import Classifier
from acat_ascm.core.messages import override
from acat_ascm.data.tasks import SUPERGLUE
from acat_ascm.experiments.papers import superglue
from acat_ascm.experiments.papers.protocol import make_smoke_data
from acat_ascm.experiments.papers.reproduce import grid
from acat_ascm.experiments.papers.superglue import METHODS, PROMPTED, run_superglue
from acat_ascm.experiments.runner.records import read_records, row_scores

SHORT = {"max_steps": 2, "period": 1, "repeats": 2, "rate": 1e-2, "weight_decay": 0}
CELLS = [
    (task, method, pattern)
    for task in SUPERGLUE
    for method in METHODS
    for pattern in (1, 2)[: 1 + (method in PROMPTED)]
]


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    return {"model": make_smoke_data(folder), "data_dir": folder}


@pytest.mark.parametrize(("task", "method", "pattern"), CELLS)
def test_every_task_pattern_and_method_trains_and_evaluates(task, method, pattern, smoke, tmp_path, monkeypatch):
    built, build = [], superglue.build

    def spy(*arguments):
        model = build(*arguments)
        built.append((model, {name: weight.clone() for name, weight in model.named_parameters()}))
        return model

    monkeypatch.setattr(superglue, "build", spy)
    results = run_superglue(task, method, pattern, 0, out=tmp_path, changes=SHORT, max_rows=30, **smoke)["results"]
    [(model, before)] = built
    moved = {name.split(".")[0] for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert moved & {"encoder", "table", "scorer"} and ("corrector" in moved) == (method == "acat")
    assert set(results["metrics"]) == {"CB": {"accuracy", "f1"}, "MultiRC": {"em", "f1a"}}.get(task, {"accuracy"})
    [(metric, stored)] = results["predictions"].items()
    assert row_scores(stored).mean() == pytest.approx(results["metrics"][metric])
    if method in ("p-tuning", "no-anchors"):
        words, rates = results["keep_rates"].values()
        assert rates == [float(method == "p-tuning" and word != "the") for word in words]
        assert ("prompt_encoder" in moved) == (0 in rates)


@pytest.mark.parametrize(
    ("task", "method"), [("CB", "acat"), ("COPA", "acat"), ("CB", "fine-tuning"), ("COPA", "fine-tuning")]
)
def test_runs_learn(task, method, smoke, tmp_path):
    changes = {"rate": 3e-3, "epochs": 40, "repeats": 1, "period": 10, "held_out": 0}
    assert (
        run_superglue(task, method, 1, 0, out=tmp_path, changes=changes, **smoke)["results"]["metrics"]["accuracy"]
        > 0.85
    )


def test_wsc_learns_to_write_the_candidate_from_true_rows_only(tmp_path):
    # Only half the rows train. With the usual 60, the model learns them by heart, and its score is the seed's luck.
    smoke = {"model": make_smoke_data(tmp_path, 180), "data_dir": tmp_path}
    changes = {"rate": 3e-3, "epochs": 30, "repeats": 1, "period": 20, "held_out": 0}
    record = run_superglue("WSC", "acat", 2, 0, out=tmp_path / "records", changes=changes, **smoke)
    # The false rows name the next topic, so a model that also trained on them could not tell which to write.
    assert record["results"]["metrics"]["accuracy"] > 0.85


def test_validation_labels_change_no_choice(smoke, tmp_path, monkeypatch):
    load, changes = superglue.load_superglue, {"epochs": 4, "rate": 3e-3}

    def flipped(task, split, folder):
        rows, labels = load(task, split, folder)
        return rows, [1 - label for label in labels] if split == "val" else labels

    honest = run_superglue("BoolQ", "acat", 1, 0, out=tmp_path, changes=changes, **smoke)["results"]
    monkeypatch.setattr(superglue, "load_superglue", flipped)
    other = run_superglue("BoolQ", "acat", 1, 0, out=tmp_path, changes=changes, **smoke)["results"]
    assert other["held_out"] == honest["held_out"]
    assert other["metrics"]["accuracy"] == pytest.approx(1 - honest["metrics"]["accuracy"])


@pytest.mark.slow
def test_a_records_command_makes_the_same_record_under_papermill(smoke, tmp_path):
    record = run_superglue("RTE", "acat", 2, 1, out=tmp_path / "first", changes=SHORT, **smoke)
    _, notebook, _, _, parameters = shlex.split(record["command"])
    parameters = yaml.safe_load(parameters) | {"data_dir": str(smoke["data_dir"]), "out": str(tmp_path / "second")}
    papermill.execute_notebook(Path(__file__).parent.parent / notebook, None, parameters, progress_bar=False)
    [again] = read_records(tmp_path / "second")
    assert (again["run"], again["results"]) == (record["run"], record["results"])


@pytest.mark.parametrize("scale", ["cpu", "paper"])
def test_the_grid_trains_every_method_on_the_same_rows_of_cb(scale, backbone, monkeypatch):
    train = [{"premise": f"soup {n}", "hypothesis": "rice"} for n in range(250)], [n % 3 for n in range(250)]
    seen, training_set = {}, Classifier.training_set

    def spy(model, rows, labels, rng):
        seen[str(run)] = tuple(row["premise"] for row in rows)  # stage 1's rows are the last to be asked for
        return training_set(model, rows, labels, rng)

    monkeypatch.setattr(Classifier, "training_set", spy)
    for run in grid(["acat_table_1", "acat_table_2"], scale):
        given = run.parameters
        if (given["task"], given["seed"], given["pattern"]) == ("CB", 0, 1):
            settings = override(superglue.paper_settings("CB", given["method"]), given["changes"] | {"epochs": 0})
            model = superglue.build(backbone, "CB", given["method"], 1, settings)
            superglue.train_and_score(model, "CB", train, (train[0][:3], train[1][:3]), settings, 0)
    [rows] = set(seen.values())
    assert len(seen) == 8 and len(rows) == 193
