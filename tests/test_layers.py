"A folder imports only from the layers below it."

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "acat_ascm"
LAYERS = {"core": 0, "data": 1, "ascm": 2, "acat": 2, "sources": 3, "fewshot": 4, "baselines": 5, "export": 5}
LAYERS |= {"lessons": 5, "api": 6, "experiments.runner": 7, "experiments.papers": 8, "cli": 9}


def imported(source, folder):
    "The folders of ours that `source` imports from, anywhere in it."
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), f"acat_ascm.{folder}")
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    ours = [f"{name.removeprefix('acat_ascm.')}." for name in names if name.startswith("acat_ascm.")]
    found = {
        next((layer for layer in LAYERS if name.startswith(f"{layer}.")), "api") for name in ours
    }  # or a public name
    return found - {folder}


def test_every_way_of_importing_is_seen():
    source = "from ..data import rows\nfrom . import x\nimport acat_ascm.acat.model\ndef f(): from .. import load"
    assert imported(source, "core") == {"data", "acat", "api"}
    assert imported("from ..papers.scales import Run", "experiments.runner") == {"experiments.papers"}


def test_every_folder_has_a_layer():
    modules = (path.relative_to(PACKAGE) for path in PACKAGE.glob("*/**/*.py") if path.stat().st_size)
    assert {".".join(path.parent.parts) for path in modules} == set(LAYERS)


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_go_down(folder):
    allowed = {name for name, layer in LAYERS.items() if layer < LAYERS[folder]}
    if folder == "experiments.papers":
        allowed -= {"sources", "fewshot", "api"}  # nothing of ours has a part in the papers' tables
    for path in PACKAGE.joinpath(*folder.split(".")).glob("*.py"):
        assert imported(path.read_text(encoding="utf-8"), folder) <= allowed, path
