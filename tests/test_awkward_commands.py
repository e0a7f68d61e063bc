"The commands on awkward files, flags and folders."

import codecs
import csv
import io
import json
import shutil
import sys
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.folder import unfinished
from acat_ascm.cli import main
from acat_ascm.data import readers
from acat_ascm.lessons.course import toy_texts

TEXTS, KINDS = toy_texts(30)
ODD = {"food": "+", "sport": "\x1b[31mé", "weather": "weather"}
TICKETS = pd.DataFrame({"id": range(30), "message": TEXTS, "reason": [ODD[kind] for kind in KINDS]})


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    "A folder with tickets.csv, and a model whose labels came from its column `reason`."
    folder = tmp_path_factory.mktemp("trained")
    TICKETS.to_csv(folder / "tickets.csv", index=False)
    flags = f"--label-column reason --out {folder / 'model'} --model {tiny} --quiet"
    assert main(["train", str(folder / "tickets.csv"), *flags.split()]) == 0
    return folder


@pytest.fixture
def run(run, trained, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return run


def test_the_columns_are_remembered(run):
    assert load("model").report_["columns"] == {"text": {"message": "message"}, "label": "reason"}
    TICKETS.assign(category="mail").to_csv("more.csv", index=False)
    assert json.loads(run("evaluate model more.csv --json").out)["accuracy"] > 0.9
    assert "label it" not in run("suggest model more.csv").out
    TICKETS.set_axis(["id", "text", "label"], axis=1).to_csv("plain.csv", index=False)
    assert json.loads(run("evaluate model plain.csv --json").out)["rows"] == 30


def test_a_column_that_fills_a_patterns_field_is_remembered(run, tiny):
    TICKETS.assign(text="n/a").to_csv("both.csv", index=False)
    flags = f"--text-column message --label-column reason --model {tiny}"
    run(f"train both.csv --out other {flags}", "--pattern", "{mask} : {text}")
    assert json.loads(run("evaluate other both.csv --json").out)["accuracy"] > 0.9


def test_a_class_label_from_datasets(run, asked, tiny):
    feature = datasets.ClassLabel(names=["food", "sport", "weather"])
    numbers = [feature.str2int(kind) for kind in KINDS[:9]] + [-1] * 21
    datasets.Dataset.from_dict({"text": TEXTS, "label": numbers}).cast_column("label", feature).to_parquet("a.parquet")
    assert "9 labels and a pool of 21" in run(f"train a.parquet --out other --model {tiny} --class 2=rain").err
    assert load("other").report_["query_words"] == [["food"], ["sport"], ["rain"]]
    assert asked("a.parquet --method acat")[0].verbalizer == {"0": "food", "1": "sport", "2": "weather"}
    run("predict other a.parquet --out a.parquet --overwrite")
    assert pd.read_parquet("a.parquet")["label"].tolist() == numbers
    assert json.loads(run("evaluate other a.parquet --json").out)["rows"] == 9
    assert datasets.Features.from_arrow_schema(readers.parquet.read_schema("a.parquet"))["label"] == feature


@pytest.mark.parametrize("blank", [{0, 1, 3}, {2, 3}, {4}, {0, 1, 2, 3, 4}])
def test_a_blank_row_keeps_its_place_and_gets_no_prediction(blank, run, monkeypatch):
    monkeypatch.setattr(readers, "CHUNK", 2)
    blanks = [{}, {"message": None}, {"message": " "}, {"message": ""}, {}]
    rows = [{"id": n} | (blanks[n] if n in blank else {"message": TEXTS[n]}) for n in range(5)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert f"left empty: {len(blank)}." in run("predict model a.jsonl --out a.parquet").err
    found = pd.read_parquet("a.parquet")
    assert found["id"].tolist() == [0, 1, 2, 3, 4] and set(found.index[found["confidence"].isna()]) == blank
    assert found["prediction"].dropna().to_dict() == TICKETS["reason"][:5].drop(blank).to_dict()


def test_blank_rows_are_neither_scored_nor_suggested(run):
    TICKETS.assign(message=[" ", "", *TEXTS[2:]], reason=[*TICKETS["reason"][:29], ""]).to_csv("a.csv", index=False)
    scored, suggested = run("evaluate model a.csv --json"), run("suggest model a.csv")
    assert json.loads(scored.out)["rows"] == 27 and "no text are left out: 2" in scored.err
    found = pd.read_csv(io.StringIO(suggested.out))
    assert found["message"].tolist() == [TEXTS[row - 1] for row in found["row"]] and found["row"].max() == 30
    assert found["row"].min() > 2 and "left out: 2" in suggested.err


@pytest.mark.parametrize(
    ("start", "encoding", "flag", "separator", "newline"),
    [
        ("\ufeff", "utf-8", "", ";", "\n"),
        ("sep=|\r\n", "cp1252", "--encoding cp1252", "|", "\r\n"),
        ("\ufeff", "utf-16-be", "--encoding utf-16", "\t", "\r"),
    ],
)
def test_a_file_that_is_written_over_keeps_its_style(start, encoding, flag, separator, newline, run):
    lines = [["message", "reason"], [TEXTS[0], ODD[KINDS[0]]], [f'"{TEXTS[1]}\r"', ODD[KINDS[1]]]]
    Path("a.csv").write_bytes((start + "".join(separator.join(line) + newline for line in lines)).encode(encoding))
    run(f"predict model a.csv --out a.csv --overwrite {flag}")
    text = Path("a.csv").read_bytes().decode(encoding)
    assert text.startswith(start + separator.join([*lines[0], "prediction", "confidence"]) + newline + TEXTS[0])
    assert f'{newline}"{TEXTS[1]}\r"{separator}{ODD[KINDS[1]]}{separator}' in text and f"{separator}'+" in text
    for column in ("reason", "prediction"):
        assert json.loads(run(f"evaluate model a.csv --json --label-column {column} {flag}").out)["accuracy"] == 1


def test_json_lines_that_are_written_over_keep_their_style(run):
    Path("a.jsonl").write_bytes(codecs.BOM_UTF8 + b'{"message": "soup"}\r\n')
    run("predict model a.jsonl --out a.jsonl --overwrite")
    content = Path("a.jsonl").read_bytes()
    assert content.startswith(codecs.BOM_UTF8) and content.endswith(b"}\r\n") and b"prediction" in content


def test_a_terminal_gets_no_escape_codes_and_a_pipe_gets_the_table_as_it_is(run, monkeypatch):
    assert "\x1b[31mé" in run("predict model tickets.csv").out
    TICKETS.assign(reason="").to_csv("pool.csv", index=False)
    monkeypatch.setattr(sys, "stdout", screen := io.TextIOWrapper(io.BytesIO(), "ascii"))
    screen.isatty = lambda: True
    for command in ("predict model pool.csv", "suggest model pool.csv", "evaluate model tickets.csv"):
        screen.seek(0), screen.truncate()
        run(command)
        assert rb"\x1b[31m\xe9" in screen.buffer.getvalue() and b"\x1b" not in screen.buffer.getvalue()
    assert r"\x1b[2J.csv" in run("inspect \x1b[2J.csv", status=2).err


@pytest.mark.parametrize(("name", "encoding"), [("sheet.xlsx", "utf-8"), ("sheet.csv", "utf-8"), ("s.csv", "cp1252")])
def test_a_sheet_goes_from_suggest_back_to_train(name, encoding, run, asked):
    new = ["@chef soup é\r\nbread", "007", "rain and wind"]
    first = pd.DataFrame({"id": range(33), "message": TEXTS + new, "reason": [*TICKETS["reason"], "", "", ""]})
    first.loc[0, "reason"] = "weather"
    first.to_csv("first.csv", index=False, encoding=encoding)
    flags = f"--label-column reason --encoding {encoding}"
    assert run(f"suggest model first.csv --out {name} {flags}").out == ""
    assert asked(f"first.csv {name} {flags}")[1:] == asked(f"first.csv {flags}")[1:]

    answers = {1: "+", 31: "WEATHER", 32: "+"}
    if name.endswith(".xlsx"):
        header, *rows = (book := openpyxl.load_workbook(name)).active.rows
        for row in rows:
            row[[cell.value for cell in header].index("label")].value = answers.get(row[0].value)
        book.save(name)
    else:
        sheet = pd.read_csv(name, dtype=str, encoding=encoding)
        sheet.assign(label=sheet["row"].astype(int).map(answers)).to_csv(name, index=False, encoding=encoding)
    _, rows, labels, _ = asked(f"first.csv {name} {flags}")
    given = {row["message"]: label for row, label in zip(rows, labels)}
    assert len(rows) == 33 and [given[text] for text in (TEXTS[0], *new)] == ["+", "weather", "+", None]
    assert "already exists" in run(f"suggest model first.csv --out {name} {flags}", status=2).err


def test_a_second_round_offers_no_text_that_the_first_sheet_labelled(run):
    pd.DataFrame({"note": toy_texts(6, 5)[0]}).to_csv("pool.csv", index=False)
    run("suggest model pool.csv --text-column note --count 4 --out first.xlsx")
    first = pd.read_excel("first.xlsx")
    first.assign(label=[*first["prediction"][:3], None]).to_excel("first.xlsx", index=False)
    Path("more.txt").write_text("soup and bread\n")
    found = pd.read_csv(io.StringIO(run("suggest model pool.csv first.xlsx more.txt --text-column note").out))
    assert set(found["reason"]) == {"label it"}
    assert set(found["row"]) == {1, 2, 3, 4, 5, 6, 6 + 4 + 1} - set(first["row"][:3])
    assert "can't replace it" in run("suggest model more.txt first.xlsx --out first.xlsx --overwrite", status=2).err


def test_a_sheet_with_nothing_to_suggest_is_taken_back(run, asked):
    TICKETS[:1].to_csv("one.csv", index=False)
    assert "Wrote 0 rows" in run("suggest model one.csv --out sheet.xlsx").err
    assert "label it" not in run("suggest model one.csv sheet.xlsx").out
    assert len(asked("tickets.csv sheet.xlsx --label-column reason")[1]) == 30


def test_a_sheets_empty_rows_join_no_pool_and_stdout_keeps_its_columns(run, asked):
    Path("pool.txt").write_text("soup and bread\nrain\n")
    header = next(csv.reader(io.StringIO(run("suggest model pool.txt").out)))
    assert header == ["row", "reason", "label", "prediction", "confidence", "message"]
    run("suggest model pool.txt --out sheet.csv")
    assert Path("sheet.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert len(asked("tickets.csv sheet.csv --label-column reason")[1]) == 30
    assert "text     'message'\nlabel    'label'" in run("inspect sheet.csv").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict model tickets.csv --overwrite", "there is no --out"),
        ("suggest model tickets.csv --overwrite", "there is no --out"),
        ("evaluate model tickets.csv --overwrite", "there is no --report"),
        ("inspect tickets.csv --sheet new", "--sheet is for Excel files"),
        ("predict model a.xlsx --encoding cp1252", "--encoding is for text files"),
        ("reproduce claims --scale smoke --data-dir . --dry-run", "reads no --data-dir"),
        ("train --class food --class sport --out other --label-column kind", "--label-column chooses"),
        ("train --class food --class sport --out other --text-column body", "--text-column chooses"),
    ],
)
def test_a_flag_with_nothing_to_do_is_refused(command, cause, run, no_model):
    pd.DataFrame({"message": ["soup"]}).to_excel("a.xlsx", index=False)
    assert cause in run(command, status=2).err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect a.xlsx --sheet new", "no sheet 'new'"),
        ("train a.csv --label-column reason --out other --method acat --class rain --quiet", "'rain' has none"),
        ("suggest model tickets.csv --count 0", "from 1 up"),
        ("suggest model tickets.csv --out sheet.parquet", "must end in"),
        ("suggest model tickets.csv --out tickets.csv --overwrite", "can't replace it"),
        ("predict model a.json --out a.json --overwrite", "would lose what it holds"),
        ("predict model a.csv --out a.csv --overwrite --encoding ascii", "can't hold the label"),
        ("evaluate model a.csv", "--multilabel"),
    ],
)
def test_a_flag_or_file_that_cannot_be_honoured_is_refused(command, cause, run, no_model):
    pd.DataFrame({"message": ["soup"]}).to_excel("a.xlsx", index=False)
    Path("a.json").write_text('{"version": 2, "rows": [{"message": "soup"}]}')
    Path("a.csv").write_text("message,reason\nsoup,weather;+\n")
    refused = run(command, status=2)
    assert refused.out == "" and refused.err.count("\n") == 1 and cause in refused.err
    assert not Path("other").exists()


def test_a_blank_text_is_not_explained(run, no_model):
    assert "nothing to explain" in run("explain model", " ", status=2).err


@pytest.mark.parametrize(("flag", "status"), [("", 2), ("--overwrite", 0)])
def test_a_second_train_leaves_the_firsts_cache_alone(flag, status, run, tiny, monkeypatch):
    command, fit = f"train tickets.csv --label-column reason --model {tiny} --out other {flag}", ASCMClassifier.fit

    def overtaken(self, *data, **pool):
        fit(self, *data, **pool)
        monkeypatch.setattr(ASCMClassifier, "fit", fit)
        second = run(f"{command} --seed 1", status=status)
        assert ("Another run is training" in second.err) == bool(status)
        assert any(unfinished(Path("other")).iterdir())
        return self

    monkeypatch.setattr(ASCMClassifier, "fit", overtaken)
    run(command)
    assert load("other").seed == 0 and not list(Path("other").glob(".unfinished*"))


def test_a_damaged_cache_is_named_and_does_not_stop_the_next_run(run, tiny):
    unfinished(Path("other")).mkdir()
    (unfinished(Path("other")) / "states.sqlite").write_text("half of something else " * 100)
    command = f"train tickets.csv --label-column reason --model {tiny} --out other --quiet"
    assert "is damaged" in run(command, status=2).err
    run(command)


def test_the_cache_makes_room_for_the_model_and_a_full_disk_leaves_nothing(run, tiny, monkeypatch):
    def save(*_):
        assert not unfinished(Path("other")).exists()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(ASCMClassifier, "save", save)
    failed = run(f"train tickets.csv --label-column reason --model {tiny} --out other --quiet", status=2)
    assert "No space left" in failed.err and not Path("other").exists()
