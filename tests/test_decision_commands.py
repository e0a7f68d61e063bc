"The commands for real traffic: none of these, several labels, review, the next best classes, and two models compared."

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from acat_ascm import load
from acat_ascm.cli import main
from acat_ascm.lessons.course import FILLERS, TOPICS, toy_texts

FOOD, SPORT, WEATHER = TOPICS


def write(name, texts, labels):
    pd.DataFrame({"text": texts, "label": labels}).to_csv(name, index=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tiny):
    monkeypatch.chdir(tmp_path)
    write("test.csv", *toy_texts(300, 2))

    def run(command, status=0):
        command += f" --model {tiny} --set synonym_epochs=1" * command.startswith("train")
        returned, captured = main(command.split()), capsys.readouterr()
        assert returned == status, captured.err
        return captured

    return run


def table(captured):
    return pd.read_csv(io.StringIO(captured.out), keep_default_na=False)


def test_review_leaves_rows_that_are_as_right_as_promised(run):
    rng = np.random.default_rng(0)
    for name, (texts, labels) in (("train", toy_texts(240)), ("test", toy_texts(600, 2))):
        vague = [" ".join(rng.choice(FILLERS, 6)) if row % 2 else text for row, text in enumerate(texts)]
        write(f"{name}.csv", vague, labels)  # half of them can only be guessed
    run("train train.csv --unlabeled test.csv --out model")
    marked = table(said := run("predict model test.csv --review 85% --top 3"))
    right, passed = marked["label"] == marked["prediction"], marked["review"] == "no"
    assert right.mean() < 0.8 < right[passed].mean() < 0.92 and passed.mean() > 0.2
    assert f"Rows to review: {(~passed).sum()} of 600" in said.err
    assert "too few" in (bold := run("predict model test.csv --review 0.99").err) or "can't promise" in bold

    names, chances = marked[["prediction", "choice_2", "choice_3"]], marked.filter(regex="confidence|probability")
    expected = pd.DataFrame(load("model").predict_proba(marked["text"]), columns=list(TOPICS))
    np.testing.assert_allclose(chances, [expected.loc[row, name] for row, name in enumerate(names.values)], atol=1e-4)
    assert (np.diff(chances) <= 0).all()


def test_without_labels_nothing_is_promised(run):
    run("train --class food --class sport --out model")
    said = run("predict model test.csv --review 0.9")
    assert set(table(said)["review"]) == {"yes"} and "can't promise 90%" in said.err
    assert "between 0 and 1" in run("predict model test.csv --review 95", status=2).err


def test_a_better_model_is_told_from_a_worse_one(run):
    texts, labels = toy_texts(60)
    write("good.csv", texts, labels)
    write("bad.csv", texts, np.random.default_rng(0).permutation(labels))
    for name in ("good", "bad"):
        run(f"train {name}.csv --out {name}")
    found = json.loads(run("evaluate good test.csv --against bad --json").out)
    new, old = (table(run(f"predict {name} test.csv"))["prediction"] for name in ("good", "bad"))
    assert [change["row"] for change in found["against"]["changed"]] == np.flatnonzero(new != old).tolist()
    assert found["against"]["difference"] == pytest.approx(found["accuracy"] - found["against"]["accuracy"])
    assert found == load("good").evaluate(*toy_texts(300, 2), against=load("bad"))
    assert "This model is better" in run("evaluate good test.csv --against bad").out
    assert "This model is worse" in run("evaluate bad test.csv --against good").out
    assert "Neither" in run("evaluate good test.csv --against good").out


def test_labels_that_the_model_never_saw_are_reported(run):
    write("train.csv", *zip(*(pair for pair in zip(*toy_texts(60)) if pair[1] != WEATHER)))
    run("train train.csv --out plain")
    run("train train.csv --out gated --other none")
    plain, gated = (json.loads(run(f"evaluate {name} test.csv --json").out) for name in ("plain", "gated"))
    assert plain["accuracy"] <= 2 / 3 and sum(plain["unknown_labels"][WEATHER].values()) == 100
    assert gated["other"]["caught"] == gated["unknown_labels"][WEATHER]["none"] / 100
    assert "never saw the label 'weather'" in run("evaluate gated test.csv --report page.html").out
    assert run("explain gated soup").out.startswith("Prediction")


@pytest.mark.parametrize("spell", [";".join, "; ".join, json.dumps, str])
def test_several_labels_from_a_file_to_a_sheet_and_back(spell, run):
    (first, a), (second, b) = toy_texts(60), toy_texts(61, 1)
    texts = [x if row % 2 else f"{x} {y}" for row, (x, y) in enumerate(zip(first, second[1:]))]
    labels = [[p] if row % 2 else sorted([p, q]) for row, (p, q) in enumerate(zip(a, b[1:]))]
    write("train.csv", texts, [spell(row_labels) for row_labels in labels])
    run("train train.csv --multilabel --out model")
    predicted = table(run("predict model train.csv --top 2"))
    assert np.mean(predicted["prediction"] == [";".join(row_labels) for row_labels in labels]) > 0.7
    assert json.loads(run("evaluate model train.csv --json --report page.html").out)["micro_f1"] > 0.85
    assert load("model").classes_.tolist() == list(TOPICS) and "choice_1" in predicted

    Path("pool.txt").write_text("\n".join(toy_texts(30, 4)[0]))
    run("suggest model pool.txt --count 4 --out sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    sheet.assign(label=[f"{FOOD};{SPORT}", FOOD, "[]", None]).to_csv("sheet.csv", index=False)
    assert "63 labels" in run("train train.csv sheet.csv --multilabel --out model --overwrite").err
