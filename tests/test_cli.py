import csv
import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from acat_ascm import load
from acat_ascm.api.folder import unfinished
from acat_ascm.cli import main
from acat_ascm.core.backbone import Backbone
from acat_ascm.data import readers, writers
from acat_ascm.lessons.course import toy_texts


@pytest.fixture
def run(run):
    "Its folder has train.csv, pool.jsonl and test.csv."
    for name, n, seed in (("train", 30, 0), ("test", 60, 2)):
        pd.DataFrame(dict(zip(("text", "label"), toy_texts(n, seed)))).to_csv(f"{name}.csv", index=False)
    pd.DataFrame({"text": toy_texts(200, 1)[0]}).to_json("pool.jsonl", orient="records", lines=True)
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
    assert f"accuracy  {scores['accuracy']:.4f}  (95% interval 0." in run("evaluate model test.csv").out
    predicted.query("label != 'food'")[["text", "label"]].to_csv("no_food.csv", index=False)
    assert ["food", "-", "-", "-", "0"] in map(str.split, run("evaluate model no_food.csv").out.splitlines())


def test_train_needs_no_out_and_keeps_the_model_that_is_there(run, tiny, capsys):
    run(command := f"train train.csv --model {tiny}")
    assert load("model").classes_.tolist() == ["food", "sport", "weather"]
    assert main(command.split()) == 2 and "already holds a model" in capsys.readouterr().err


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
    assert "never saw count as mistakes: 'food'" in run("evaluate model test.csv").err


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
        ("export model --format onnx", "--out"),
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
        ("predict nowhere test.csv --out out.txt", "one of the suffixes"),
        ("inspect train.csv --encoding klingon", "no text encoding"),
        ("predict nowhere a.xlsx --out a.xlsx --overwrite", "would lose its other sheets"),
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


def test_a_command_limits_the_caches_of_compiled_code_unless_the_user_has(run, monkeypatch):
    monkeypatch.delenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", raising=False)
    monkeypatch.setenv("LRU_CACHE_CAPACITY", "500")
    assert main(["inspect", "train.csv"]) == 0
    assert (os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"], os.environ["LRU_CACHE_CAPACITY"]) == ("64", "500")


def test_a_pool_with_another_header_is_named(run, no_model):
    pd.DataFrame({"message": ["rain"]}).to_csv("other.csv", index=False)
    assert "other.csv must name the column 'text'" in run("train train.csv --unlabeled other.csv --out m", status=2).err


def test_the_demo_learns_the_tickets(run):
    lines = run("demo --model distilbert/distilroberta-base").out.splitlines()
    assert "model-written" in lines[0] and int(lines[1].split()[2].rstrip("%")) >= 80 and len(lines) == 11


@pytest.fixture
def long_file(run, tiny, monkeypatch, tmp_path):
    "A model, and a file of 25 rows that is read ten at a time. Its last row has a column of its own."
    run(f"train train.csv --out model --model {tiny} --set max_length=24")
    monkeypatch.setattr(readers, "CHUNK", 10)
    rows = [
        {"id": number, "text": text * 5 * (number % 12 == 0) + text} for number, text in enumerate(toy_texts(25)[0])
    ]
    (tmp_path / "long.jsonl").write_text(
        "".join(json.dumps(row | {"late": 1} if row["id"] == 24 else row) + "\n" for row in rows)
    )
    return rows


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".json", ".parquet"])
def test_predict_goes_through_a_file_in_chunks(run, long_file, suffix):
    assert run(f"predict model long.jsonl --out out{suffix}").err.count("Texts cut") == 1
    table = {".csv": pd.read_csv, ".xlsx": pd.read_excel, ".json": pd.read_json, ".parquet": pd.read_parquet}[suffix](
        f"out{suffix}"
    )
    assert list(table) == ["id", "text", "late", "prediction", "confidence"] and table["late"].count() == 1
    assert table[["id", "text"]].to_dict("records") == long_file
    assert table["confidence"].tolist() == pytest.approx(load("model").predict_proba(table).max(1), abs=0.05)
    assert table["prediction"].tolist() == load("model").predict(table).tolist()


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
def test_a_prediction_that_is_cut_short_leaves_the_old_file(run, long_file, tmp_path, monkeypatch, failure, status):
    (tmp_path / "out.csv").write_text("old")
    escape_formula, before = writers.escape_formula, set(tmp_path.iterdir())

    def failing(cell):
        if cell == "15":
            raise failure
        return escape_formula(cell)

    monkeypatch.setattr(writers, "escape_formula", failing)
    run("predict model long.jsonl --out out.csv --overwrite", status=status)
    assert (tmp_path / "out.csv").read_text() == "old" and set(tmp_path.iterdir()) == before


def test_a_broken_last_line_is_found_before_anything_is_written(run, long_file, tmp_path):
    with (tmp_path / "long.jsonl").open("a") as file:
        file.write("{")
    refused = run("predict model long.jsonl", status=2)
    assert refused.out == "" and "Line 26" in refused.err


def test_a_workbook_with_some_labels_is_the_training_set_and_the_pool(run, tiny):
    table = pd.read_csv("test.csv")
    with pd.ExcelWriter("mine.xlsx") as book:
        table[:3].to_excel(book, sheet_name="old", index=False)
        table.assign(label=table["label"][:20]).to_excel(book, sheet_name="new", index=False)
    assert "read as  the sheet 'new'" in run("inspect mine.xlsx --sheet new").out
    assert "20 labels and a pool of 40" in run(f"train mine.xlsx --sheet new --out model --model {tiny}").err


def test_past_the_limits(run, no_model, tmp_path):
    pd.DataFrame({"text": [f"text {n}" for n in range(1001)], "label": range(1001)}).to_csv("ids.csv", index=False)
    assert "limit is 1,000" in run("train ids.csv --out model", status=2).err
    (tmp_path / "book.csv").write_text("text,label\n" + "a" * 10_000_001 + ",x\nb,y\n")
    assert "limit is 10,000,000" in run("train book.csv --out model", status=2).err


def test_an_interrupted_fit_reads_no_text_twice(run, tiny, tmp_path, monkeypatch):
    read, compute, command = [], Backbone._run, f"train train.csv --unlabeled pool.jsonl --model {tiny} --out"

    def counted(self, batch, *rest):
        if stop and read:
            raise KeyboardInterrupt
        read.append(len(batch.prompts))
        return compute(self, batch, *rest)

    monkeypatch.setattr(Backbone, "_run", counted)
    totals = []
    for stop, out in ((False, "whole"), (True, "model"), (False, "model")):
        read.clear()
        run(f"{command} {out}", status=130 if stop else 0)
        totals.append(sum(read))
        assert unfinished(tmp_path / out).exists() == stop
    assert totals[0] == totals[1] + totals[2] and totals[1] > 0
    assert (tmp_path / "model/model.json").read_text() == (tmp_path / "whole/model.json").read_text()
