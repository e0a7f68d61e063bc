import csv
import io
import json
import re
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from acat_ascm.core.messages import InputError
from acat_ascm.data.columns import label_column, text_columns
from acat_ascm.data.labels import file_labels
from acat_ascm.data.readers import CHUNK, InputFile, read_chunks, read_table
from acat_ascm.data.writers import SUFFIXES, scan_file, write_chunks

CLEAN = [("late, again", "delivery"), ("two\nlines", "None"), ("NA", "delivery"), ("007", None)]


def read(tmp_path, content, name="file.csv", **how):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(InputFile(tmp_path / name, **how))
    label = label_column(table)
    [text] = text_columns(table, label=label)
    return list(zip(table[text], file_labels(table[label]))) if label else table[text].tolist()


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"late, again",delivery\n"two\nlines",None\nNA,delivery\n007,\n',
        '\ufefftext,label\r\n"late, again",delivery\r\n"two\nlines",None\r\nNA,delivery\r\n007,',
        'Text ; Label\nlate, again;delivery\n"two\nlines";None\nNA;delivery\n007\n',
        'body\tCategory\nlate, again\tdelivery\n"two\nlines"\tNone\nNA\t Delivery \n007\t \n',
        '\n,,\ntext,label,\n\n"late, again",delivery,\n,,\n"two\nlines",None,\n  \nNA,delivery,\n007,,\n\n',
        'text;label\rlate, again;delivery\r"two\nlines";None\rNA;delivery\r007;\r',
    ],
)
def test_a_csv_as_people_save_it(content, tmp_path):
    assert read(tmp_path, content) == CLEAN


def test_json_lines(tmp_path):
    content = '{"text": "a\u2028b", "label": 1}\r\n\n{"text": "null", "label": 1.0}\r{"text": "c"}'
    assert read(tmp_path, content, "file.jsonl") == [("a\u2028b", "1"), ("null", "1"), ("c", None)]


def test_one_column(tmp_path):
    assert read(tmp_path, 'text\nfirst; really\n""\n"a, b"\n') == ["first; really", "", "a, b"]
    assert read(tmp_path, "text\nrain, then wind\n", "file.tsv") == ["rain, then wind"]


def test_spellings_of_a_label():
    assert file_labels(["café", "café", "cafe\u0301", "Café.", "ｃａｆé", "*."]) == ["café"] * 5 + ["*."]


def test_a_quotation_that_ends_within_a_cell_is_refused(tmp_path):
    with pytest.raises(InputError, match="quotation mark by line 2"):
        read(tmp_path, 'text\tlabel\n"Fine" they said\ta\n', "file.tsv")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "Tickets\nsaid,team\nlate,delivery\n", "no title above it"),
        ("a.csv", "Tickets,\nsaid,team\nlate,delivery\n", "no title above it"),
        ("a.csv", "late,delivery\nlost,delivery\n", "first row must name the columns"),
        ("a.csv", "late\nlost\n", "first row must name the columns"),
        ("a.csv", "text,label\nlate, again,delivery\n", "Line 2"),
        ("a.csv", 'text,label\n"late,delivery\nlost,delivery\n', "unclosed quotation mark"),
        ("a.csv", "text,text\na,b\n", "more than one column"),
        ("a.csv", "title,body,label\na,b,c\n", "--text-column"),
        ("a.csv", "text,class,topic\na,b,c\n", "--label-column"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\ncafé,a\n".encode("cp1252"), "not UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "Line 2"),
        ("a.jsonl", '["a"]\n', "one object"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}\n', "one label"),
        ("a.json", '{"text": "a"}\n{"text": "b"}', "name it .jsonl"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}, {}]}', "one list of rows"),
        ("a.json", "[]", "no rows"),
        ("a.xlsx", "text,label\n", "not really a .xlsx"),
        ("a.parquet", "text,label\n", "not really a .parquet"),
        ("a.xls", "", "one of the suffixes"),
        pytest.param("a.csv", "a," * 20_000 + "\n1\n", "limit is 16,384", id="too many columns"),
    ],
)
def test_a_doubtful_file_gets_its_cause(name, content, cause, tmp_path):
    with pytest.raises(InputError) as error:
        read(tmp_path, content, name)
    assert cause in str(error.value)


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=5))
def test_csv_output_keeps_every_text_and_starts_no_formula(texts):
    fields, file = [pyarrow.field(name, pyarrow.string()) for name in ("text", "n")], io.BytesIO()
    write_chunks(file, ".csv", fields, [pd.DataFrame({"text": texts, "n": "-5"}, dtype=object)])
    written = file.getvalue().decode()
    for text, (cell, number) in zip(texts, list(csv.reader(io.StringIO(written, newline="")))[1:], strict=True):
        assert cell in (text, f"'{text}") and not cell.startswith(("=", "@")) and number == "-5"


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


TABLE = pd.DataFrame(CLEAN, columns=["text", "label"])
ROWS = [["text", "label"], *map(list, CLEAN)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xlsx", workbook(tickets=ROWS)),
        (
            "a.XLSX",
            workbook(tickets=[[], *([None, *row] for row in ROWS[:3]), [], *([None, *r, "x"] for r in ROWS[3:])]),
        ),
        ("a.parquet", TABLE.to_parquet()),
        ("a.parquet", TABLE.astype({"label": "category"}).to_parquet()),
        ("a.json", TABLE.to_json(orient="records", indent=1)),
        ("a.json", TABLE.to_json()),
        ("a.json", json.dumps(dict(zip(TABLE, zip(*CLEAN))))),
        ("a.json", '\ufeff{"version": 1, "data": ' + TABLE.to_json(orient="records") + "}"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_every_format_gives_the_same_rows(name, content, tmp_path):
    assert read(tmp_path, content, name) == CLEAN


def test_texts_alone(tmp_path):
    texts = ["text", "late, again", "a\u2028b\tc"]
    assert (
        read(tmp_path, "\ufeff" + "\r\n\r\n".join(texts), "a.txt")
        == read(tmp_path, json.dumps(texts), "a.json")
        == texts
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8"])
def test_a_named_encoding(encoding, tmp_path):
    content = "text;label\ncafé €;a\n".encode(encoding.replace("UTF8", "utf-8-sig"))
    assert read(tmp_path, content, encoding=encoding) == [("café €", "a")]


def test_several_sheets_need_a_choice(tmp_path):
    content = workbook(notes=[["Read me"]], tickets=ROWS)
    with pytest.raises(InputError, match="'notes', 'tickets': choose one with --sheet"):
        read(tmp_path, content, "a.xlsx")
    assert read(tmp_path, content, "a.xlsx", sheet="tickets") == CLEAN


def test_a_sheet_that_understates_its_size_loses_no_row(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook(a=ROWS))) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<dimension ref="[^"]*"', b'<dimension ref="A1:A2"', old.read(name)))
    assert read(tmp_path, file.getvalue(), "a.xlsx") == CLEAN


def converted(path, suffix):
    with (out := path.with_name(f"out{suffix}")).open("wb") as file:
        write_chunks(file, suffix, scan_file(InputFile(path), suffix).fields, read_chunks(InputFile(path)))
    return out


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_output_format_keeps_every_cell(suffix, tmp_path):
    rows = [["007", 'a "b"\n\x0b😀', "x", "y"], ["-5", "NA", "z", "w"]] * (CHUNK // 2 + 1)
    with (path := tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "text", "", ""], *rows])
    assert read_table(InputFile(converted(path, suffix))).to_numpy().tolist() == rows


def test_excel_output_has_strings_for_formulas_and_keeps_numbers_and_dates(tmp_path):
    row = {"text": "=1+1", "n": -5, "id": 2**62, "day": datetime(2020, 1, 2), "tags": ["a"], "error": "#N/A"}
    parquet.write_table(pyarrow.Table.from_pylist([row]), path := tmp_path / "in.parquet")
    cells = openpyxl.load_workbook(converted(path, ".xlsx")).active[2]
    assert [cell.value for cell in cells] == ["=1+1", -5, str(2**62), row["day"], '["a"]', "#N/A"]
    assert "".join(cell.data_type for cell in cells) == "snsdss"


def test_parquet_output_keeps_its_inputs_types(tmp_path):
    rows = [{"n": 2**62 + 1, "price": Decimal("1.10"), "tags": ["a", "b"], "who": {"id": 1}, "raw": b"\xff"}, {}]
    parquet.write_table(table := pyarrow.Table.from_pylist(rows), path := tmp_path / "in.parquet")
    assert parquet.read_table(converted(path, ".parquet")).to_pylist() == table.to_pylist()
    (path := tmp_path / "in.jsonl").write_text('{"a": 1, "b": 1, "c": 1}\n{"a": null, "b": 0.5, "c": "x"}')
    assert parquet.read_table(converted(path, ".parquet")).to_pydict() == {
        "a": [1, None],
        "b": [1, 0.5],
        "c": ["1", "x"],
    }


def test_a_text_too_long_for_excel_is_refused_not_cut(tmp_path):
    (path := tmp_path / "in.txt").write_text("a" * 40_000)
    with pytest.raises(InputError, match="past Excel's limits"):
        scan_file(InputFile(path), ".xlsx")


def test_a_sheet_is_named_in_any_case_and_a_wrong_name_reads_no_other(tmp_path):
    content = workbook(tickets=ROWS)
    assert read(tmp_path, content, "a.xlsx", sheet="Tickets") == CLEAN
    with pytest.raises(InputError, match="no sheet 'test'"):
        read(tmp_path, content, "a.xlsx", sheet="test")


def test_a_failed_formula_is_no_label_and_a_name_is_no_escape(tmp_path):
    content = workbook(a=[ROWS[0], ["img_x1080_v2", "#N/A"], ["a_x000D_b", "x"]])
    assert read(tmp_path, content, "a.xlsx") == [("img_x1080_v2", None), ("a\rb", "x")]
