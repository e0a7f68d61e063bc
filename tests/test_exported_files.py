"Files as other tools export them are read rightly, or refused with their true cause."

import bz2
import gzip
import json
import lzma
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from pyarrow import parquet

from acat_ascm import ASCMClassifier
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.core.messages import InputError
from acat_ascm.data.readers import InputFile, read_table
from acat_ascm.lessons.course import toy_texts

TEXTS = [f"The {thing} was {how} today" for how in ("cold", "late", "fine") for thing in ("soup", "match", "rain")]
LABELS = ["food", "sport", "weather"] * 3
CLEAN = list(zip(TEXTS, LABELS))
LINES = [f"{text},{label}" for text, label in CLEAN]
SETS = [[label] for label in LABELS[:7]] + [["food", "sport"], ["weather", "food"]]


def write(name, *lines, encoding="utf-8"):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))
    return name


def table(name, **columns):
    frame = pd.DataFrame({"text": TEXTS, **columns})
    frame.to_json(name, orient="records", lines=True) if name.endswith("l") else frame.to_csv(name, index=False)
    return name


@pytest.fixture
def learnt(asked):
    def learnt(arguments, *more):
        _, rows, labels, _ = asked(arguments, *more)
        return [(" ".join(row.values()), label) for row, label in zip(rows, labels)]

    return learnt


@pytest.fixture
def refused(run, no_model):
    return lambda arguments: run(f"train {arguments} --out model", status=2).err


def planned(labels, **arguments):
    return resolve_arguments(ASCMClassifier(**arguments), TEXTS, labels, None, seed=0).task


# Several labels, in other forms


@pytest.mark.parametrize("sign", ["#", ", ", "|", " / ", " + ", " ", "\n", " and "])
def test_labels_joined_by_any_sign(sign, learnt):
    cells = [sign.join(labels) for labels in SETS]
    assert learnt(table("a.csv", label=cells) + " --multilabel") == list(zip(TEXTS, SETS))
    assert planned(cells, multilabel=True).examples.classes == LABELS[:3]


@pytest.mark.parametrize("form", [lambda labels: f"c({json.dumps(labels)[1:-1]})", lambda s: [{"name": n} for n in s]])
def test_lists_from_r_and_from_trackers(form, learnt):
    for name in ("a.csv", "a.jsonl"):
        assert learnt(table(name, labels=list(map(form, SETS))) + " --multilabel") == list(zip(TEXTS, SETS))


def test_a_sign_within_a_name_joins_nothing(learnt):
    cells = ["Food, drink", "C#", "Sci/Tech"] * 2 + ["Food, drink; C#", "Food, dry", "C#; Sci/Tech"]
    found = {label for _, labels in learnt(table("a.csv", label=cells) + " --multilabel") for label in labels}
    assert found == {"Food, drink", "Food, dry", "C#", "Sci/Tech"}


HOT = [[int(name in labels) for name in LABELS[:3]] for labels in SETS]


@pytest.mark.parametrize("flag", ["--multilabel", ""])
@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.jsonl", list),
        ("a.jsonl", lambda row: [bool(cell) for cell in row]),
        ("a.jsonl", lambda row: [0.1 + 0.8 * cell for cell in row]),
        ("a.csv", lambda row: ";".join(map(str, row))),
        ("a.csv", lambda row: " ".join(map(str, row))),
        ("a.csv", lambda row: str(tuple(row))),
        ("a.csv", lambda row: f"[{' '.join(f'{cell}.' for cell in row)}]"),
    ],
)
def test_a_place_for_each_class_is_refused_by_name(name, form, flag, refused):
    assert "multi-hot" in refused(f"{table(name, labels=[*map(form, HOT[:-1]), None])} {flag}")


def test_a_matrix_in_python_may_have_unlabelled_rows_but_not_be_text():
    problem = planned([*HOT[:-1], None], multilabel=True, classes=LABELS[:3])
    assert problem.label_sets.targets.sum(0).tolist() == [4, 3, 2] and len(problem.examples.pool) == 1
    with pytest.raises(InputError, match="multi-hot"):
        planned(list(map(str, HOT)), multilabel=True)
    with pytest.raises(InputError, match="looks like several"):
        planned([";".join(labels) for labels in SETS])


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("TRUE", "FALSE"), ("x", ""), ("Yes", "no"), (1.0, None)])
def test_a_column_for_each_label(yes, no, learnt):
    table("a.csv", **{name: [yes if name in labels else no for labels in SETS] for name in LABELS[:3]})
    found = learnt("a.csv --multilabel --label-column food --label-column sport --label-column weather")
    assert [sorted(labels) for _, labels in found] == list(map(sorted, SETS))


def test_several_columns_of_names_are_all_read_and_remembered(run, refused, monkeypatch, tiny):
    table("a.csv", label=[labels[0] for labels in SETS], label2=["".join(labels[1:]) for labels in SETS])
    assert "'label2'" in refused("a.csv --multilabel")
    assert "--multilabel" in refused("a.csv --label-column label --label-column label2")
    folder = Path.cwd()
    monkeypatch.undo()
    monkeypatch.chdir(folder)
    run(f"train a.csv --multilabel --label-column label --label-column label2 --out model --model {tiny}")
    scores = json.loads(run("evaluate model a.csv --json").out)["per_class"]
    assert [scores[name]["support"] for name in LABELS[:3]] == [5, 3, 3]


@pytest.mark.parametrize(
    "flags",
    [
        "--unlabeled a.csv --unlabeled b.csv",
        "--other x --other y",
        "--set folds=2 --set folds=3",
        "--class a=x --class a=y",
    ],
)
def test_a_flag_given_twice_is_never_half_ignored(flags, refused):
    table("a.csv", label=LABELS), table("b.csv")
    assert any(cause in refused(f"a.csv {flags}") for cause in ("given twice", "two values"))


# Not a label


@pytest.mark.parametrize(
    "empty",
    ["NA", "n/a", "NULL", "nan", "<NA>", r"\N", "?", "-", ".", "-1", "-1.0", "-999", "TBD", "#WERT!", "Err:502"],
)
def test_a_placeholder_is_no_class_unless_it_is_named(empty, learnt):
    table("a.csv", label=(labels := LABELS[:6] + [empty] * 3))
    assert [label for _, label in learnt("a.csv")] == LABELS[:6] + [None] * 3
    assert [label for _, label in learnt("a.csv --multilabel")][5:7] == [["weather"], None]
    assert None not in [label for _, label in learnt(f"a.csv --class={empty}")]
    with pytest.warns(UserWarning, match="read as no label: 3"):
        assert len(planned(labels, verbose=False).examples.pool) == 3
    assert empty in planned(labels, classes=[empty]).examples.classes


def test_minus_one():
    assert planned([0, 1, 2, -1, -1, -1, -1, -1, -1], verbose=False).examples.classes == [0, 1, 2]
    assert planned(["food", "sport", -1] * 3).examples.classes == ["food", "sport"]
    assert planned([0, 1, -1] * 3, classes={0: "food", 1: "sport"}).examples.classes == [0, 1]
    assert planned([0, 1, -1] * 3, classes={-1: "bad"}).examples.classes == [-1, 0, 1]
    assert planned([-1, 1, 1] * 3).examples.classes == [-1, 1] and planned([-2, -1, 1] * 3).examples.classes[1] == -1
    assert planned(["+", "-", "None"] * 3).examples.classes == ["+", "-", "None"]
    with pytest.raises(InputError, match="could be a class or mean no label"):
        planned([0, 1, -1] * 3)


NUMBERED = [f"{number},{line}" for number, line in enumerate(LINES)]
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in range(3))


@pytest.mark.parametrize(
    "lines",
    [
        ["n,Q1,Q2", "Number,What happened to you?,Which team?", IMPORT_IDS, *NUMBERED],
        ["ResponseId,Q1,Q2", "Response ID,What happened to you?,Which team?", *NUMBERED],
        ["Respondent ID,Q1,Q2", ",Open-Ended Response,Response", *NUMBERED],
        ["n,Q1,Q2", *NUMBERED[:4], "n,Q1,Q2", *NUMBERED[4:]],
        [",Q1,Q2", *NUMBERED[:4], "\ufeff,q1,q2", *NUMBERED[4:]],
    ],
)
def test_further_rows_of_headings_are_no_data(lines, learnt):
    assert learnt(write("a.csv", *lines) + " --text-column Q1 --label-column Q2") == CLEAN


def test_a_table_copied_with_its_fence(learnt):
    assert learnt(write("a.csv", "```csv", "text,label", *LINES, "```")) == CLEAN


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.txt", ["| text | label |", "|:---|:---:|", *(f"| {text} | {label} |" for text, label in CLEAN)]),
        ("a.csv", ["text,label", "-----,-----", *LINES]),
        ("a.csv", ["text,label", "string,discrete", "meta,class", *LINES]),
        ("a.csv", ["text,label", *LINES, "Total,9"]),
    ],
)
def test_rules_types_and_totals_are_no_classes(name, lines, learnt):
    assert [(text.strip(), label) for text, label in learnt(write(name, *lines)) if label] == CLEAN


@pytest.mark.parametrize(
    "lines",
    [
        ["message,channel,kind", "my bill is high,email,complaint", "where is it,text,question", "thanks,email,praise"],
        ["sender,body,type,event", "ann,my bill is high,text,message", "bob,it is late,mail,message", "c,d,e,f"],
        ["message", "Call me tomorrow", "Text", "Phone me please"],
        ["How shall we reach you?", "Call me tomorrow", "Text", "Phone me please"],
    ],
)
def test_data_with_usual_names_in_it_is_no_header(lines, run):
    table = read_table(InputFile(Path(write("a.csv", *lines))))
    assert list(table) == lines[0].split(",") and len(table) == 3


def test_a_first_text_with_usual_names_makes_no_table(run):
    assert len(read_table(InputFile(Path(write("a.txt", "Question, comment", "my bill is high", "box is late"))))) == 3


def test_a_first_row_may_lack_a_number_and_have_a_rare_label(learnt):
    lines = ["text,label,rating", "i love your shop,praise,", *(f"{line},3" for line in LINES)]
    assert learnt(write("a.csv", *lines))[0] == ("i love your shop", "praise")


@pytest.mark.parametrize("labels", [["a,b", "a,c", "b,c"], ["food", "sport", "food\nsport"]])
def test_combinations_are_no_classes(labels, refused):
    assert "looks like several" in refused(table("a.csv", label=labels * 3))


def test_a_sign_joins_throughout_and_html_is_no_sign():
    with pytest.warns(UserWarning, match="are read as several"):
        assert planned((["a/b", "a/c", "a", "b", "Sci/Tech"] * 2)[:9], multilabel=True).answers == ["Sci/Tech", *"abc"]
    names = ["Food &amp; drink", "Health &amp; beauty", "Toys"]
    assert planned(names * 3, multilabel=True).answers == names


def test_python_says_what_it_made_of_doubtful_labels():
    with pytest.warns(UserWarning, match="'Food' and 'food ' are two classes"):
        planned(["Food", "food ", "sport"] * 3)
    with pytest.warns(UserWarning, match="are read as 1, 2"):
        planned(np.arange(9) % 2, classes={1: "food", 2: "sport"})
    with pytest.raises(InputError, match="If scikit-learn has numbered them"):
        planned(np.arange(9) % 3, other="none")


def test_headings_that_we_cannot_be_sure_of(refused):
    assert "second row of headings" in refused(write("a.csv", "n,text,label", "Number,What happened?,Team", *NUMBERED))
    assert "second header" in refused(write("a.csv", "text,label", *LINES, "Comment,Category", *LINES))
    assert "another order" in refused(write("a.csv", "text,label", *LINES, "label,text", "food,More soup"))


def test_a_label_that_the_table_of_classes_lacks(refused):
    write("classes.csv", "label,description", "food,", "sport,")
    assert "'weather', which classes.csv doesn't list" in refused(
        table("a.csv", label=LABELS) + " --classes classes.csv"
    )


# A file's structure


def workbook(rows, *merged):
    sheet = (book := openpyxl.Workbook()).active
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_merged_cell_belongs_to_all_its_rows(learnt):
    rows = sorted(CLEAN, key=lambda row: row[1])
    assert (
        learnt(workbook([["Tickets of the week"], ["text", "label"], *rows], "A1:B1", "B3:B5", "B6:B8", "B9:B11"))
        == rows
    )


def test_a_text_that_starts_as_a_formula_does(learnt, run):
    rows = [
        ("=> the soup is cold", "food"),
        ("=) what a goal", "sport"),
        ("=1+1", "food"),
        ("=SUM(A1) is broken", "sport"),
    ]
    assert learnt(workbook([["text", "label", "sum"], *([*row, "=SUM(D1:D3)"] for row in rows)])) == rows
    for row in (["=UPPER(C2)", "food"], ["Soup", "=VLOOKUP(A2,D:E,2)"]):
        assert "no value saved" in run(f"inspect {workbook([['text', 'label'], row])}", status=2).err


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("RIS", ["Provider: a library", "", "TY  - JOUR", "TI  - On soup", "ER  - "]),
        ("PubMed", ["PMID- 123", "TI  - On soup"]),
        ("BibTeX", ["@article{soup20,", "  title = {On soup}", "}"]),
        ("subtitles", ["1", "00:00:01,000 --> 00:00:02,000", "More soup?"]),
        (".jsonl", ['{"text": "soup"}', '{"text": "goal"}']),
    ],
)
def test_a_record_of_many_lines_is_refused_by_name(name, lines, refused):
    assert name in refused(write("a.txt", *lines) + " --class food --class sport")


def test_the_people_who_labelled_a_text_vote(learnt):
    votes = [f"{TEXTS[0]},food", f"{TEXTS[0].upper()},sport", f"{TEXTS[1]},food"]
    assert dict(learnt(write("a.csv", "text,label", *LINES, *votes))) == dict(CLEAN) | {
        TEXTS[0].upper(): "food",
        TEXTS[1]: None,
    }
    write("b.csv", "text,label", f"{TEXTS[2]},sport", f"{TEXTS[2]},sport", f"{TEXTS[2]},food")
    assert dict(learnt("a.csv b.csv"))[TEXTS[2]] == "sport"
    long = write("c.csv", "text,label", *(f"{text},{label}" for text, labels in zip(TEXTS, SETS) for label in labels))
    assert dict(learnt(f"{long} --multilabel"))[TEXTS[7]] == ["food", "sport"]


# Ordinary files


@pytest.mark.parametrize("flag", ["", "--encoding cp1252"])
@pytest.mark.parametrize(("name", "encoding"), [("a.txt", "utf-16"), ("a.csv", "utf-32"), ("a.tsv", "utf-8-sig")])
def test_a_byte_order_mark_names_the_encoding(name, encoding, flag, learnt):
    write(name, "text\tlabel", "Thé à la menthe\tfood", encoding=encoding)
    assert learnt(f"{name} {flag}") == [("Thé à la menthe", "food")]


def zipped(content):
    with zipfile.ZipFile("packed", "w") as archive:
        archive.writestr("rows", content)
    return Path("packed").read_bytes()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("suffix", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)]
)
def test_a_compressed_file(name, suffix, pack, learnt, run):
    Path(packed := f"{name}.{suffix}").write_bytes(content := pack(Path(table(name, label=LABELS)).read_bytes()))
    assert learnt(packed) == CLEAN
    Path(packed).write_bytes(content[:-20])
    assert f"{packed} can't be unpacked" in run(f"inspect {packed}", status=2).err


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.tsv", [f"{label}\t{text}" for text, label in CLEAN]),
        ("a.txt", [f"{text}\t{label}" for text, label in CLEAN]),
        ("a.csv", NUMBERED),
        ("a.txt", ["text,label", *LINES]),
        ("a.csv", ["Feedback", "text,label", *LINES]),
        ("a.csv", ["Tickets, March 2026", "", "text;label", *(line.replace(",", ";") for line in LINES)]),
        ("a.csv", ["Tickets of the week,,", "Exported:,2026-03-01,", ",,", "id,message,category", *NUMBERED]),
        ("a.csv", ["Tickets of the week", "said,topic", *LINES]),
    ],
)
def test_no_header_or_a_title_above_it(name, lines, learnt):
    assert learnt(write(name, *lines)) == CLEAN


def test_a_header_whose_name_is_also_a_label(learnt):
    assert learnt(write("a.csv", "note,food", *LINES) + " --label-column food") == CLEAN


def test_a_folder_for_each_class(learnt, run):
    for number, (text, label) in enumerate(CLEAN):
        (folder := Path("texts", label)).mkdir(parents=True, exist_ok=True)
        write(folder / f"{number}.txt", text), write(folder / ".DS_Store", "\0")
    assert sorted(learnt("texts")) == sorted(CLEAN)
    write("texts/food/menu.pdf")
    assert "menu.pdf is not a plain text" in run("inspect texts", status=2).err


# Writing over the input


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    ASCMClassifier(tiny, verbose=False).fit(*toy_texts(12)).save(folder := tmp_path_factory.mktemp("model"))
    return folder


def test_a_csv_file_gets_new_cells_and_no_other_change(model, run):
    rows = ['@acme soup,+44 20,"007"', "'=rain,-x", "", '"goal\r\nteam",1.10,']
    Path("a.csv").write_bytes("\r\n".join(["Calls in March", "text,phone,n", *rows]).encode())
    run(f"predict {model} a.csv --out b.csv")
    run(f"predict {model} a.csv --out a.csv --overwrite")
    new = [f",{row.prediction},{row.confidence}" for row in pd.read_csv("b.csv").itertuples()]
    lines = ["Calls in March", "text,phone,n,prediction,confidence", rows[0] + new[0], f"{rows[1]},{new[1]}", ""]
    assert Path("a.csv").read_bytes().decode() == "\r\n".join([*lines, rows[3] + new[2]])
    assert "'@acme soup,'+44 20" in Path("b.csv").read_text()


@pytest.mark.parametrize(("name", "frame"), [("a.jsonl", "{}\n\n{}\n"), ("a.json", '{{"[rows": [\n  {},\n  {}\n]}}')])
def test_json_gets_new_keys_and_no_other_change(name, frame, model, run):
    rows = ['{"text":"soup \\u00e9 }", "n": 1e999, "price": 1.10', '{"text": "rain", "in": {"a": [1]}']
    Path(name).write_text(frame.format(*(f"{row}}}" for row in rows)))
    run(f"predict {model} {name} --out new.json")
    run(f"predict {model} {name} --out {name} --overwrite")
    new = json.loads(Path("new.json").read_text(), parse_constant=pytest.fail)
    keys = [f', "prediction": "{row["prediction"]}", "confidence": {row["confidence"]}}}' for row in new]
    assert Path(name).read_text() == frame.format(*map(str.__add__, rows, keys))


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 8, name="n"), pd.Index(["a", "b", "c"])])
def test_parquet_keeps_its_index_and_its_cells(index, model, run):
    before = pd.DataFrame({"text": ["soup", " ", "rain"], "kind": pd.Categorical(list("bab"), list("cba"))}, index)
    parquet.write_table(pyarrow.table(before).append_column("score", [[float("nan"), None, 1.0]]), "a.parquet")
    run(f"predict {model} a.parquet --out a.parquet --overwrite")
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet")[["text", "kind"]], before)
    assert parquet.read_table("a.parquet")["score"].null_count == 1


# Size and causes

CAPPED = """
import resource, sys
from acat_ascm.cli import main
from acat_ascm.cli import files
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.exit(max(main(["inspect", name]) for name in sys.argv[1:]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_huge_file_is_refused_within_a_gigabyte(run):
    Path("a.json.gz").write_bytes(gzip.compress(b"[") + gzip.compress(b'{"text": "soup"},' * 10**6) * 60)
    shutil.copy("a.json.gz", "a.jsonl.gz")
    with Path("a.json").open("wb") as file:
        file.writelines([b"[", *[b'{"text": "soup"},' * 10**6] * 6])
    write("wide.jsonl", *(json.dumps({f"{row}-{key}": 1 for key in range(50)}) for row in range(4000)))
    line = [sys.executable, "-c", CAPPED, "a.json", "a.json.gz", "a.jsonl.gz", "wide.jsonl"]
    found = subprocess.run(line, capture_output=True, text=True)
    assert found.returncode == 2 and ["limit" in line for line in found.stderr.splitlines()] == [True] * 4


def test_a_column_of_ids_is_no_labels(refused):
    for count, cause in ((9000, "limit is 1,000"), (300, "are these ids?")):
        pd.DataFrame({"text": toy_texts(count)[0], "label": [f"T-{n}" for n in range(count)]}).to_csv("a.csv")
        assert cause in refused("a.csv")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", b'{"text": "soup", "n": ' + b"9" * 5000 + b"}", "4,300 digits"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.jsonl", b'{"a":' * 100_000, "nested too deeply"),
        ("a.csv", gzip.compress(b"text\nsoup"), "a gzip file"),
    ],
    ids=["number", "lists", "objects", "gzip"],
)
def test_the_file_and_the_true_cause_are_named(name, content, cause, refused):
    Path(name).write_bytes(content)
    assert name in (message := refused(name)) and cause in message and "password" not in message
