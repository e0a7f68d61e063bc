"The reference leaves out no argument, method, setting, flag or key of `report_`, and is as the code has them."

import inspect
import json
import re
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import acat_ascm
from acat_ascm import ACatClassifier, ASCMClassifier
from acat_ascm.cli import main, make_parser
from acat_ascm.lessons.course import toy_texts

ROOT = Path(__file__).parent.parent
METHODS = {
    function: name
    for estimator in (ASCMClassifier, ACatClassifier)
    for name, function in inspect.getmembers(estimator, inspect.isfunction)
    if not name.startswith("_") and function.__module__.startswith("acat_ascm")
}
PUBLIC = {getattr(acat_ascm, name): name for name in acat_ascm.__all__} | METHODS


def cells(page):
    return nbformat.read(ROOT / f"nbs/{page}.ipynb", 4).cells


def shown(page):
    return cells(page)[-1].outputs[0].data["text/markdown"]


@pytest.mark.parametrize("page", ["reference", "reference/commands", "reference/settings"])
def test_a_generated_page_is_up_to_date(page):
    "The settings' page also asserts, as it is made, that it describes every setting."
    *_, generator, last = cells(page)
    exec(generator.source, names := {})
    assert eval(last.source, names).data == shown(page), f"Run nbs/{page}.ipynb again, as `make outputs` does."


@pytest.mark.parametrize("documented", PUBLIC, ids=lambda member: member.__qualname__)
def test_a_docstring_has_every_argument_with_its_default(documented):
    section = inspect.getdoc(documented).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    described = {}
    for head in re.findall(r"^\S.*", section, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        if not kind:  # "As for ASCMClassifier"
            described |= {
                name: inspect.signature(ASCMClassifier).parameters[name].default for name in names.split(", ")
            }
        else:
            default = kind.partition(", default=")[2]
            described[names] = eval(default) if default else inspect.Parameter.empty
    arguments = {
        name: each.default for name, each in inspect.signature(documented).parameters.items() if name != "self"
    }
    assert list(described.items()) == list(arguments.items())
    assert re.search(rf"^## {PUBLIC[documented]}\b", shown("reference"), re.MULTILINE)


def test_every_flag_has_a_help_text_and_an_entry():
    [commands] = (action.choices for action in make_parser()._subparsers._group_actions)
    for name, parser in commands.items():
        assert parser.format_help() and [action.dest for action in parser._actions if not action.help] == []
        for flag in (action.option_strings[0] for action in parser._actions[1:] if action.option_strings):
            assert re.search(rf"^## `{flag}` {{#({name}-)?{flag[2:]}}}", shown("reference/commands"), re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "title"),
    [("--set synonym_epochs=1", "ASCMClassifier"), ("--method acat --set epochs=0", "ACatClassifier")],
)
def test_every_key_of_the_report_has_an_entry(flags, title, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(dict(zip(("text", "label"), toy_texts(6)))).to_csv("rows.csv", index=False)
    assert main(["train", "rows.csv", "--out", "model", "--model", tiny, *flags.split()]) == 0
    parts = dict(re.findall(r"^# (.*)\n((?:(?!# ).*\n?)*)", cells("reference/report")[0].source, re.MULTILINE))
    listed = re.findall(r"^## (\w+)", parts["Both classifiers"] + parts[title], re.MULTILINE)
    assert sorted(listed) == sorted(json.loads(Path("model/model.json").read_bytes())["report"])


def test_the_install_page_has_every_extra():
    (settings := ConfigParser()).read(ROOT / "settings.ini", encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)`", cells("install")[0].source, re.MULTILINE)) == set(settings["extras"])


def test_one_edit_gives_the_site_its_address(tmp_path):
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    (tmp_path / "settings.ini").write_text("[package]\nurl = https://example.org/ours\n")
    notebook = (ROOT / "nbs/install.ipynb").read_bytes()
    page = subprocess.check_output([sys.executable, tmp_path / "tools/quarto_filter.py"], input=notebook)
    assert b"git clone https://example.org/ours " in page and b"[onnx] @ git+https://example.org/ours" in page
    assert b"project's folder" not in page
