"What the site's filter does to a notebook, and what it needs of the notebooks. tests/test_site.py has the built site."

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
NBS = ROOT / "nbs"
NOTEBOOKS = {
    path.relative_to(NBS).as_posix(): path.read_text(encoding="utf-8")
    for path in NBS.rglob("*.ipynb")
    if not any(part.startswith((".", "_")) for part in path.relative_to(NBS).parts)
}
TABLE = pd.DataFrame({"word": ["was", "not"], "rate": [0.9, 0.1]})


def filtered(kind, output):
    "An output of that kind, as the page gets it."
    cells = [
        {"cell_type": "markdown", "source": ["# Title\n\n"]},
        {"cell_type": "code", "source": ["value"], "outputs": [{"data": {kind: [output]}}]},
    ]
    page = subprocess.check_output(
        [sys.executable, ROOT / "tools/quarto_filter.py"], input=json.dumps({"cells": cells}), text=True
    )
    return "".join(json.loads(page)["cells"][-1]["outputs"][0]["data"]["text/markdown"])


@pytest.mark.parametrize("table", [TABLE, TABLE[:1], TABLE.style], ids=["plain", "one row", "styled"])
def test_row_numbers_are_hidden(table):
    shown = filtered("text/html", table.to_html())
    assert re.findall(r">([^<>]*)</th>", shown) == ["word", "rate"] and ">was</td>" in shown


@pytest.mark.parametrize(
    "table",
    [TABLE.rename_axis("seed"), TABLE.set_axis([0, 30]), TABLE.set_index("word", append=True), TABLE.T],
    ids=["named", "not a count", "two levels", "words"],
)
def test_an_index_that_means_something_stays(table):
    assert table.to_html() in filtered("text/html", table.to_html())


def test_only_entries_that_share_a_name_get_their_groups():
    shown = filtered("text/markdown", "# A\n## fit {#a-fit}\n## save {#save}\n# B\n## fit {#b-fit}\n")
    assert shown == "# A\n## fit [(A)]{.kind} {#a-fit}\n## save {#save}\n# B\n## fit [(B)]{.kind} {#b-fit}\n"


def test_every_page_is_in_the_sidebar_or_the_map_of_the_code():
    sidebar = set(re.findall(r"(?:- |href: )(\S+\.ipynb)", (ROOT / "_quarto.yml").read_text(encoding="utf-8")))
    code_map = NOTEBOOKS["contributing.ipynb"].partition("## A map of the code")[2].partition("## The loop")[0]
    mapped = set(re.findall(r"\]\(([\w/]+\.ipynb)", code_map))
    assert sidebar | mapped == set(NOTEBOOKS)
    assert {name for name, text in NOTEBOOKS.items() if '"#| default_exp ' in text} <= mapped
    assert [name for name in sidebar if name.startswith(("core/", "cli/", "export/", "lessons/"))] == []


def test_no_page_has_a_placeholder_for_the_address():
    assert [name for name, text in NOTEBOOKS.items() if re.search(r"(git clone |git\+)<", text)] == []
