import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acat_ascm.core.messages import InputError
from acat_ascm.data.files import file_labels, format_table, label_column, read_table, text_columns

CLEAN = [("late, again", "delivery"), ("two\nlines", "None"), ("NA", "delivery"), ("007", None)]


def read(tmp_path, content, name="file.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(tmp_path / name)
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
    assert file_labels(["café", "café", "cafe\u0301", "Café.", "ｃａｆé", "."]) == ["café"] * 5 + ["."]


def test_a_quotation_that_ends_within_a_cell_is_refused(tmp_path):
    with pytest.raises(InputError, match="quotation mark by line 2"):
        read(tmp_path, 'text\tlabel\n"Fine" they said\ta\n', "file.tsv")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "My tickets\ntext,label\nlate,delivery\n", "no title above it"),
        ("a.csv", "My tickets,\ntext,label\nlate,delivery\n", "first row must name the columns"),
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
        ("a.csv", "text,label\ncafé,a\n".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "Line 2"),
        ("a.jsonl", '["a"]\n', "one object"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}\n', "one label"),
        ("a.xlsx", "PK", "CSV or JSON Lines"),
    ],
)
def test_a_doubtful_file_gets_its_cause(name, content, cause, tmp_path):
    with pytest.raises(InputError) as error:
        read(tmp_path, content, name)
    assert cause in str(error.value)


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=5))
def test_csv_output_keeps_every_text_and_starts_no_formula(texts):
    written = format_table(pd.DataFrame({"text": texts, "n": "-5"}, dtype=object))
    for text, (cell, number) in zip(texts, list(csv.reader(io.StringIO(written, newline="")))[1:], strict=True):
        assert cell in (text, f"'{text}") and not cell.startswith(("=", "@")) and number == "-5"
