"The site is built from stored outputs, so it shows what a cell gave when it last ran: perhaps nothing, or a warning."

import ast
import json
import re
from pathlib import Path

PAGES = Path(__file__).parent.parent / "nbs"
SILENT = ("assert_", "test_fail", "disable_progress_bars", "run_all")


def shows_something(source):
    if source.startswith("%%") or "#| hide" in source or "#| export" in source:
        return False
    last = ast.parse(source).body[-1:]
    return any(isinstance(node, ast.Expr) and not any(name in ast.unparse(node) for name in SILENT) for node in last)


def code_cells():
    return [
        (str(path.relative_to(PAGES)), cell)
        for path in PAGES.rglob("*.ipynb")
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
        if cell["cell_type"] == "code" and not any(part[0] in "._" for part in path.relative_to(PAGES).parts)
    ]


def test_every_cell_that_ends_in_a_value_has_its_output():
    showing = [(name, cell) for name, cell in code_cells() if shows_something("".join(cell["source"]))]
    assert showing and [name for name, cell in showing if not cell["outputs"]] == []


def test_no_page_shows_a_python_warning():
    printed = [(name, "".join(output.get("text", ""))) for name, cell in code_cells() for output in cell["outputs"]]
    assert printed and [name for name, text in printed if re.search(r":\d+: \w*Warning: ", text)] == []


def test_every_picture_says_what_it_shows():
    drawing = [
        (name, "".join(cell["source"]))
        for name, cell in code_cells()
        if any("image/png" in output.get("data", {}) for output in cell["outputs"])
    ]
    assert drawing and [name for name, source in drawing if "#| fig-alt: " not in source] == []


def test_no_table_is_cut_or_shown_with_its_dtype():
    shown = [
        (name, "".join(data.get("text/html") or data.get("text/plain", "")) + "".join(output.get("text", "")))
        for name, cell in code_cells()
        for output in cell["outputs"]
        for data in [output.get("data", {})]
    ]
    assert shown and [name for name, text in shown if re.search(r"\.\.\.</t[dh]>|dtype: |np\.\w+\d\(", text)] == []
