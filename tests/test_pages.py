"The site is built from stored outputs, so a cell that was edited and not run again would show nothing."

import ast
import json
from pathlib import Path

PAGES = Path(__file__).parent.parent / "nbs"
SILENT = ("assert_", "test_fail", "disable_progress_bars")


def shows_something(source):
    if source.startswith("%%") or "#| hide" in source or "#| export" in source:
        return False
    last = ast.parse(source).body[-1:]
    return any(isinstance(own, ast.Expr) and not any(name in ast.unparse(own) for name in SILENT) for own in last)


def test_every_cell_that_ends_in_a_value_has_its_output():
    cells = [
        (str(path.relative_to(PAGES)), cell)
        for path in PAGES.rglob("*.ipynb")
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
        if cell["cell_type"] == "code" and not any(part[0] in "._" for part in path.relative_to(PAGES).parts)
    ]
    showing = [(name, cell) for name, cell in cells if shows_something("".join(cell["source"]))]
    assert showing and [name for name, cell in showing if not cell["outputs"]] == []
