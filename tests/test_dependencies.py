"What the shipped code imports is what installing it brings."

import ast
import re
import sys
from configparser import ConfigParser
from pathlib import Path

import nbformat
import pytest

from acat_ascm.cli import main

ROOT = Path(__file__).parent.parent
SETTINGS = ConfigParser()
SETTINGS.read(ROOT / "settings.ini", encoding="utf-8")
MODULES = {"scikit-learn": ["sklearn"], "pyyaml": ["yaml"], "ipython": ["IPython"], "dask": ["dask", "distributed"]}


def modules(requirements):
    names = (re.match(r"[\w-]+", requirement)[0] for requirement in requirements.split())
    return {module for name in names for module in MODULES.get(name, [name.replace("-", "_")])}


def imported(nodes):
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"acat_ascm"}


def source(path):
    if path.suffix == ".py":
        return path.read_text(encoding="utf-8")
    return "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")


def test_every_import_is_declared():
    "A module must import without any extra, unless it is an experiment. A function may use one."
    required, extras, seen = modules(SETTINGS["package"]["requirements"]), SETTINGS["extras"], set()
    optional = modules(" ".join(extras[name] for name in ("experiments", "onnx", "slurm", "widget")))
    for path in (path for suffix in ("py", "ipynb") for path in ROOT.glob(f"acat_ascm/**/*.{suffix}")):
        tree, experiment = ast.parse(source(path)), path.relative_to(ROOT).parts[1] in ("experiments", "notebooks")
        assert imported(tree.body) <= required | modules(extras["experiments"] * experiment), path
        anywhere = imported(list(ast.walk(tree)))
        assert anywhere <= required | optional, path
        seen |= anywhere
    assert required <= seen


def test_the_oldest_versions_that_are_tested_are_the_floors():
    def versions(text, sign):
        return {name: re.sub(r"(\.0)+$", "", number) for name, number in re.findall(rf"([\w-]+){sign}([\d.]+)", text)}

    floors = versions(f"{SETTINGS['package']['requirements']} {SETTINGS['extras']['onnx']}", ">=")
    assert versions((ROOT / "constraints-oldest.txt").read_text(), "==") == floors


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        ("export {stored} --format onnx --out out", "onnx", "onnx"),
        ("export {stored} --format onnx --out out", "onnxscript", "onnx"),
        ("reproduce --scale smoke", "papermill", "experiments"),
    ],
)
def test_a_missing_extra_gives_the_line_to_type(command, module, extra, tmp_path, monkeypatch, capsys, no_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    assert main([word.format(stored=ROOT / "tests/stored/fast") for word in command.split()]) == 2
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err
