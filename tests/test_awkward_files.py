"Files that were once misread, or written so that they could not be read back. No model loads here."

import gc
import io
import json
import tracemalloc
from datetime import datetime

import datasets
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl.styles import PatternFill
from openpyxl.utils.escape import unescape

from acat_ascm.cli import main
from acat_ascm.cli.train import read_training_set
from acat_ascm.core.messages import InputError, verbosity
from acat_ascm.data import readers
from acat_ascm.data.labels import file_label_lists
from acat_ascm.data.readers import InputFile, read_table
from acat_ascm.data.writers import scan_file, write_chunks


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def put(tmp_path):
    "Writes text, or a list of objects as JSON Lines, and returns the file."

    def put(name, content):
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_bytes(text.encode())
        return InputFile(tmp_path / name)

    return put


def learnt(*sources, texts=(), label=None, classes=()):
    found = read_training_set(sources, None, [], texts, [label] if label else [], classes)
    return [(*row.values(), given) for row, given in zip(found.rows, found.labels)]


TWO = [("The soup is cold", "food"), ("What a goal", "sport")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,date,message,intent\n1,2024-03-01,The soup is cold,food\n2,2024-03-02,What a goal,sport\n"),
        ("a.csv", ",ref,note,label\n0,T-17,The soup is cold,food\n1,T-18,What a goal,sport\n"),
        ("a.csv", "from,Body,channel,class\nan@b.org,The soup is cold,chat,food\nc@d.org,What a goal,mail,sport\n"),
        ("a.csv", "opened,said,label\n1/Mar/25 9:00 AM,The soup is cold,food\n2/Mar/25 9:10 PM,What a goal,sport\n"),
        ("a.csv", "said,label,prediction,confidence\nThe soup is cold,food,sport,0.5\nWhat a goal,sport,food,0.7\n"),
        ("a.csv", "sep=|\r\ntext|label\r\nThe soup is cold|food\r\nWhat a goal|sport\r\n"),
        ("a.csv", '\ufeff"sep=;"\ntext;label\nThe soup is cold;food\nWhat a goal;sport\n'),
        ("a.csv", "text,Watcher,Watcher,label\nThe soup is cold,a,b,food\nWhat a goal,,,sport\n"),
        ("a.csv", 'text,label\nThe soup is cold,[\'food\']\nWhat a goal,"[""sport""]"\n'),
        ("a.jsonl", [{"id": 1, "text": text, "cats": [label], "entities": []} for text, label in TWO]),
        ("a.jsonl", [{"id": 1, "data": text, "label": [label], "Comments": []} for text, label in TWO]),
        ("a.jsonl", [{"text": text, "accept": [label], "answer": "accept"} for text, label in TWO]),
        ("a.jsonl", [{"text": text, "label": label, "answer": "Sorry about that"} for text, label in TWO]),
        ("a.txt", "__label__food The soup is cold\n__label__sport\tWhat a goal\n"),
        ("a.txt", "The soup is cold __label__food\nWhat a goal\t__label__sport\n"),
    ],
)
def test_the_text_and_the_label_are_found(name, content, put):
    assert learnt(put(name, content)) == TWO


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,label\n0,food\n1,sport\n", "'id' would teach only ids"),
        ("a.csv", "ticketId,label\nab,food\ncd,sport\n", "would teach only ids"),
        ("a.csv", "ref,label\n9f1c-77ab,food\n03be-41d0,sport\n", "would teach only ids"),
        ("a.csv", "link,label\nhttps://a.example/x,food\nhttps://a.example/y,sport\n", "would teach only ids"),
        ("a.jsonl", [{"score": 0.5, "label": "food"}], "would teach only ids"),
        ("a.csv", "id,message,details,label\n1,Soup,It came cold and late,food\n", "any of 'message', 'details'"),
        ("a.csv", "text,Labels,Labels\nSoup,food,hot\n", "more than one column named 'Labels'"),
        ("a.tsv", 'text\tlabel\nSoup\tfood\n"so cold\tfood\nGoal\tsport\na 9" pie\tfood\n', "starts on line 3"),
        ("a.tsv", 'text\tlabel\nSoup\tfood\n"so cold\tfood\nGoal\tsport\npie of 9"\tfood\n', "on line 3 .* up to 5"),
        ("a.csv", 'label\ttext\r\nfood\t"so cold\r\n\r\nfood\tpie of 9"\r\n', "on line 2 .* up to 4"),
        ("a.tsv", 'text\n"so cold\npie of 9"\n', "on line 2"),
        ("a.csv", "sep=;\ntext;label\nSoup;food;hot\n", "Line 3"),
        ("a.csv", "text,label\nSoup,food\nPie and a goal,sport; Food\n", "--multilabel"),
        ("a.csv", "text,label\na,food\nb,sport\nc,food|sport\n", "--multilabel"),
        ("a.csv", 'text,label\na,food\nb,sport\nc,"food, sport"\n', "--multilabel"),
        ("a.csv", "text,label\na,['food' 'sport']\n", "--multilabel"),
        ("a.jsonl", [{"text": "a", "label": ["food", "sport"]}], "--multilabel"),
        ("a.txt", "__label__food __label__sport Pie and a goal\n", "--multilabel"),
        ("a.jsonl", [{"text": "Soup", "label": [[0, 4, "DISH"]]}], "parts of a text"),
        ("a.jsonl", [{"text": "Soup", "cats": {"food": 1.0, "sport": 0.0}}], "spaCy"),
        ("a.json", json.dumps([{"id": 1, "data": {"text": "Soup"}, "annotations": []}]), "Label Studio"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(name, content, cause, put):
    with pytest.raises(InputError, match=cause):
        learnt(put(name, content))


def test_a_first_text_or_a_title_is_no_columns_name(put):
    assert learnt(put("a.csv", "Feedback,\ntext,id\nSoup is cold,1\n"), classes=["food"]) == [("Soup is cold", None)]
    with pytest.raises(InputError, match="first row must name the columns"):
        learnt(put("a.csv", "I have a question\nSoup is cold\n"), classes=["food"])


def test_a_sheet_is_known_after_its_header_is_retyped(put):
    content = "Row, Reason, Note, Label, Prediction\n1, label it,Soup, food, sport\n2, label it,Goal,, food\n"
    assert learnt(put("a.csv", content)) == [("Soup", "food")]


def test_a_plain_column_called_accept_is_not_prodigys(put):
    assert learnt(put("a.csv", "text,accept\nSoup,yes\n"), classes=["food"]) == [("Soup", None)]


def test_the_user_may_insist(put):
    assert learnt(put("a.csv", "id,label\n0,food\n"), texts=["id"]) == [("0", "food")]
    assert learnt(put("a.csv", "topic,class\nSoup,food\n"), texts=["topic"]) == [("Soup", "food")]
    assert learnt(put("a.csv", "text,label\na,x\nb,x; y\n"), classes=["x; y"]) == [("a", "x"), ("b", "x; y")]


def test_a_tsv_may_still_quote_a_line_break(put):
    assert learnt(put("a.tsv", 'text\tlabel\n"Hello,\n\nit is cold"\tfood\n')) == [("Hello,\n\nit is cold", "food")]


def test_prodigys_rejected_labels_are_not_learnt(put):
    rows = [{"text": answer, "label": "FOOD", "answer": answer} for answer in ("accept", "reject", "ignore")]
    assert learnt(source := put("a.jsonl", rows)) == [("accept", "FOOD"), ("reject", None), ("ignore", None)]
    assert learnt(source, label="answer")[1] == ("reject", "reject")


def class_labels(name, numbers, names=("food", "sport")):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=list(names)))
    rows = {"text": [f"{name} {place}" for place in range(len(numbers))], "label": numbers}
    datasets.Dataset.from_dict(rows, features).to_parquet(str(name))
    return InputFile(name)


def test_minus_one_is_no_label_in_a_class_label(tmp_path):
    found = read_training_set([class_labels(tmp_path / "a.parquet", [1, -1, 0])], None, [], [], [], [])
    assert (found.labels, found.names) == (["1", None, "0"], {"0": "food", "1": "sport"})


def test_files_must_agree_on_a_numbered_class(put, tmp_path):
    first = class_labels(tmp_path / "a.parquet", [0, 1])
    with pytest.raises(InputError, match="'Sport' is 1"):
        learnt(first, put("b.csv", "text,label\nGoal,Sport\n"))
    with pytest.raises(InputError, match="different names"):
        learnt(first, class_labels(tmp_path / "b.parquet", [0], ("sport", "food")))


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("food;sport", ["food", "sport"]),
        (" Food ; sport; food;", ["food", "sport"]),
        (["SPORT", "food"], ["sport", "food"]),
        ("['food', \"chef's; own\"]", ["food", "chef's; own"]),
        ("['food'\n 'sport']", ["food", "sport"]),
        ("('food',)", ["food"]),
        (json.dumps(["🍲", "a/b"]).replace("/", r"\/"), ["🍲", "a/b"]),
        ('{"choices": ["food", "sport"]}', ["food", "sport"]),
        ("[1, 2.0]", ["1", "2"]),
        (3.0, ["3"]),
        ("[urgent]", ["[urgent]"]),
        ("arts; culture", ["Arts; Culture"]),
        ([], []),
        ("[]", []),
        *[(empty, None) for empty in (None, float("nan"), "", " ", "#N/A")],
    ],
)
def test_the_labels_in_a_cell(cell, labels):
    assert file_label_lists([cell], known=["food", "sport", "Arts; Culture"]) == [labels]


def test_lists_survive_pandas_trips_through_parquet_and_csv(tmp_path):
    lists = [["food", "sport"], [], None, ["Food"], ["food"]]
    pd.DataFrame({"text": "a", "label": lists}).to_parquet("a.parquet")
    pd.DataFrame({"text": "a", "label": lists}).to_csv("a.csv")
    pd.read_parquet("a.parquet").to_csv("b.csv")
    for name in ("a.parquet", "a.csv", "b.csv"):
        cells = read_table(InputFile(tmp_path / name))["label"]
        assert file_label_lists(cells) == [["food", "sport"], [], None, ["food"], ["food"]]


def test_a_later_file_wins_and_a_labelled_text_leaves_the_pool(put):
    first = put("a.csv", 'id,body,kind\n1,"two\nlines",food\n2,pie,\n3,goal,sport\n4,rain,\n5,goal,sport\n')
    second = put("b.csv", 'text,label\n"two\r\nlines",Sport\npie,food\ngoal,\nrain,\nwind,\n')
    pool = put("pool.txt", "pie\ngoal \nsnow\n")
    found = read_training_set([first, second], pool, [], ["body"], ["kind"], [])
    assert [(row["body"], label) for row, label in zip(found.rows, found.labels)] == [
        ("two\nlines", "sport"),
        *[("goal", "sport"), ("rain", None), ("goal", "sport"), ("pie", "food"), ("wind", None)],
    ]
    assert found.pool == [{"body": "snow"}]
    with pytest.raises(InputError, match=r"c\.csv: There is no column 'kind'"):
        learnt(first, put("c.csv", "body,category\npie,mail\n"), texts=["body"], label="kind")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text\nsoup\n   \ngoal\n"),
        ("a.txt", "soup\n \t \ngoal\n"),
        ("a.json", '["soup", null, "goal"]'),
        ("a.jsonl", [{"text": "soup"}, {}, {"text": "goal"}]),
    ],
)
def test_a_blank_text_keeps_its_row(name, content, put):
    assert learnt(put(name, content), classes=["food"]) == [("soup", None), ("", None), ("goal", None)]


def test_a_blank_cell_in_a_sheet_of_one_column_and_a_last_chunk_without_keys(put, tmp_path, monkeypatch):
    pd.DataFrame({"text": ["soup", None, "  ", "goal"]}).to_excel("a.xlsx", index=False)
    assert len(read_table(InputFile(tmp_path / "a.xlsx"))) == 4
    monkeypatch.setattr(readers, "CHUNK", 1)
    assert len(read_table(put("a.jsonl", [{"text": "soup"}, {}]))) == 2


@pytest.mark.parametrize(("place", "value"), [("XFD1", None), ("XFD200", None), ("XFD7", "stray")])
def test_a_far_cell_costs_no_more_than_a_near_one(place, value, tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [("text", "label"), *TWO * 150]:
        sheet.append(row)
    sheet[place].fill, sheet[place].value = PatternFill("solid", "FFFF00"), value
    book.save("a.xlsx")
    tracemalloc.start()
    table = read_table(InputFile(tmp_path / "a.xlsx"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.shape == (300, 2 + bool(value)) and peak < 10e6


def written(values, path):
    with path.open("wb") as file:
        fields = [pyarrow.field(name, pyarrow.string()) for name in ("+text", "n")]
        write_chunks(file, path.suffix, fields, [pd.DataFrame({"+text": values, "n": "1"}, dtype=object)])
    return InputFile(path)


PIECES = st.sampled_from([*"'=+-@\r\n\x0b\uffff\ufffe\"5 é", "_x000D", "_x005F", "_", "_x1080_"])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@given(texts=st.lists(st.lists(PIECES, min_size=1).map("".join).filter(str.strip), min_size=1, max_size=9))
@example(texts=["+", "'+", "@shop hello", "_x000D_", "_x000D\r", "a\r\nb\uffff"])
def test_we_read_back_what_we_write(suffix, texts, tmp_path_factory):
    assert read_table(written(texts, tmp_path_factory.getbasetemp() / f"back{suffix}"))["+text"].tolist() == texts


def test_a_workbook_opens_whatever_its_cells_held(tmp_path, capsys):
    with verbosity(True):
        written(
            ["a\uffffb", "_x000D_", "half \ud83c", float("inf"), datetime(1850, 1, 2), "plain"], tmp_path / "a.xlsx"
        )
    cells = [unescape(cell.value) for cell in openpyxl.load_workbook("a.xlsx").active["A"][1:]]
    assert cells == ["a\uffffb", "_x000D_", r"half \ud83c", "inf", "1850-01-02 00:00:00", "plain"]
    assert "_x000D_: 3." in capsys.readouterr().err


def test_a_workbook_on_a_full_disk_fails_with_one_error(monkeypatch):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("sys.unraisablehook", (ignored := []).append)
    with pytest.raises(OSError, match="No space"), Full() as file:
        write_chunks(file, ".xlsx", [pyarrow.field("text", pyarrow.string())], [pd.DataFrame({"text": ["soup"]})])
    gc.collect()
    assert ignored == []


def test_a_text_that_outgrows_its_cell_when_escaped_is_refused(put):
    with pytest.raises(InputError, match="past Excel's limits"):
        scan_file(put("a.jsonl", [{"text": "a\r" * 5000}]), ".xlsx")


def test_two_columns_of_one_name_are_both_written(put):
    source = put("a.csv", "text,Comment,Comment\nsoup,a,b\n")
    write_chunks(file := io.BytesIO(), ".jsonl", scan_file(source, ".jsonl").fields, [read_table(source)])
    assert json.loads(file.getvalue()) == {"text": "soup", "Comment": "a", "Comment_2": "b"}


def test_labels_are_shown_as_text_on_any_terminal(put, monkeypatch):
    put("a.csv", "text,label\na,\x1b[2J食物\nb,\x9b1m\u202ex\n")
    monkeypatch.setattr("sys.stdout", screen := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["inspect", "a.csv"]) == 0
    assert rb"\x1b[2J\u98df\u7269" in screen.buffer.getvalue() and rb"\x9b1m\u202ex" in screen.buffer.getvalue()
