import csv
import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from acat_ascm import load
from acat_ascm.cli import main
from acat_ascm.core.tiny import toy_texts


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    "Runs a command in a folder that has train.csv, pool.jsonl and test.csv."
    monkeypatch.chdir(tmp_path)
    for name, n, seed in (("train", 30, 0), ("test", 60, 2)):
        pd.DataFrame(dict(zip(("text", "label"), toy_texts(n, seed)))).to_csv(f"{name}.csv", index=False)
    pd.DataFrame({"text": toy_texts(200, 1)[0]}).to_json("pool.jsonl", orient="records", lines=True)

    def run(command, *more, status=0):
        returned, captured = main([*command.split(), *more]), capsys.readouterr()
        assert returned == status, captured.err
        return captured

    return run


def test_train_evaluate_predict(run, tiny):
    trained = run(f"train train.csv --unlabeled pool.jsonl --out model --model {tiny}")
    assert trained.out == "" and "Pattern: " in trained.err
    scores = json.loads(run("evaluate model test.csv --json").out)
    predicted = pd.read_csv(io.StringIO(run("predict model test.csv").out))
    assert predicted.columns.tolist() == ["text", "label", "prediction", "confidence"]
    assert predicted[["text", "label"]].equals(pd.read_csv("test.csv"))
    assert scores["accuracy"] == (predicted["label"] == predicted["prediction"]).mean() > 0.8
    assert scores["confusion"] == pd.crosstab(predicted["label"], predicted["prediction"]).to_numpy().tolist()
    assert f"accuracy  {scores['accuracy']:.4f}" in run("evaluate model test.csv").out


def test_acat(run, tiny):
    options = "--set layers=none --set rate=.003 --set epochs=30 --class food=soup"
    trained = run(f"train test.csv --method acat --out model --model {tiny} {options}", "--pattern", "{text} is {mask}")
    assert "food = soup" in trained.err and "Words kept: is" in trained.err
    assert json.loads(run("evaluate model train.csv --json").out)["accuracy"] > 0.8


@pytest.mark.filterwarnings("ignore:No text in the pool")
def test_no_labels_at_all(run, tiny):
    assert (
        run(f"train --unlabeled pool.jsonl --class food --class 2=sport --out model --model {tiny} --quiet").out == ""
    )
    assert load("model").report_["query_words"] == [["sport"], ["food"]]


def test_named_columns_and_spellings(run, tiny):
    table = pd.read_csv("train.csv")
    kinds = table["label"].where(table.index > 2, table["label"].str.upper() + " ").where(table.index < 27)
    pd.DataFrame({"id": 1, "Title": "a", "Body": table["text"], "kind": kinds}).to_csv("mine.csv", index=False)
    columns = "--text-column title --text-column body --label-column kind"
    trained = run(f"train mine.csv --out model --model {tiny} {columns}")
    assert "'FOOD ' is read as 'food'" in trained.err and "27 labels and a pool of 3" in trained.err
    assert json.loads(run("evaluate model mine.csv --label-column kind --json").out)["rows"] == 27
    assert "no column 'Title'" in run("predict model test.csv", status=2).err
    assert "3  (no label)" in run(f"inspect mine.csv {columns}").out


def test_a_model_with_numbers_for_labels_is_evaluated_on_a_file(run, tiny):
    from acat_ascm import ASCMClassifier

    table = pd.read_csv("train.csv").assign(label=[1, 3, 5] * 10)
    ASCMClassifier(tiny, verbose=False).fit(table["text"], table["label"]).save("model")
    table.to_csv("numbers.csv", index=False)
    assert json.loads(run("evaluate model numbers.csv --json").out)["accuracy"] > 0.9
    assert "model's classes are '1', '3', '5'" in run("evaluate model test.csv", status=2).err


def test_predict_keeps_every_cell_and_replaces_no_file_unasked(run, tiny, tmp_path):
    run(f"train train.csv --out model --model {tiny}")
    (tmp_path / "new.csv").write_text("id,text,prediction\n007,,x\n-5,=1+1,y\n")
    written = run("predict model new.csv")
    rows = [row[:3] for row in csv.reader(io.StringIO(written.out))]
    assert rows == [["id", "text", "prediction"], ["007", "", "x"], ["-5", "'=1+1", "y"]] and "formulas" in written.err
    run("predict model new.csv --out out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[1])["text"] == "=1+1"
    assert "already exists" in run("predict model new.csv --out out.jsonl", status=2).err
    run("predict model test.csv --out out.jsonl --overwrite")
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 60


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train missing.csv --out model", "No such file"),
        ("train --out model", "nothing to learn from"),
        ("train train.csv", "--out"),
        ("train pool.jsonl --out model", "no column 'label'"),
        ("train train.csv --out test.csv", "is a file"),
        ("train train.csv --out model --text-column body", "no column 'body'"),
        ("train train.csv --out model --pattern {text}", "has 0 {mask}"),
        ("train train.csv --out model --pattern {body}{mask}", "no column 'body'"),
        ("train train.csv --out model --effort quick", "invalid choice"),
        ("train train.csv --out model --set layers=many", "'layers' must be"),
        ("train train.csv --out model --method acat --unlabeled pool.jsonl", "ascm only"),
        ("train train.csv --out model --method acat --pattern {text}{mask}", "no words of its own"),
        ("train train.csv --out model --method acat --class fod=soup", "verbalizer has 'fod'"),
        ("predict nowhere test.csv", "not a saved model"),
        ("predict nowhere test.csv --out out.xlsx", "CSV or JSON Lines"),
    ],
)
def test_a_mistake_is_one_line_before_any_model_loads(command, cause, run, no_model, tmp_path):
    captured = run(command, status=2)
    assert captured.out == "" and captured.err.count("\n") == 1 and cause in captured.err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "train.csv"]])
def test_help_and_inspect_do_not_import_torch(run, arguments):
    program = "import sys; sys.modules['torch'] = None; from acat_ascm.cli import main; sys.exit(main())"
    assert "label" in subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)


def test_a_pool_with_another_header_is_named(run, no_model):
    pd.DataFrame({"message": ["rain"]}).to_csv("other.csv", index=False)
    assert "other.csv must name the column 'text'" in run("train train.csv --unlabeled other.csv --out m", status=2).err


def test_the_demo_learns_the_tickets(run):
    lines = run("demo --model distilbert/distilroberta-base").out.splitlines()
    assert "model-written" in lines[0] and int(lines[1].split()[2].rstrip("%")) >= 80 and len(lines) == 11
