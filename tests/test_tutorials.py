"Each tutorial runs from top to bottom with a tiny model. `make tutorials` runs them with real ones."

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from acat_ascm.cli import main

TUTORIALS = sorted((Path(__file__).parent.parent / "nbs/tutorials").glob("*.ipynb"))


def paste(script, tiny):
    "Run a shell cell. Our own commands run in this process, which saves importing PyTorch for each."
    if os.name == "nt":
        pytest.skip("needs bash")
    for part in filter(str.strip, re.split(r"^(acat-ascm .*)", script.replace("\\\n", ""), flags=re.MULTILINE)):
        if part.startswith("acat-ascm "):
            small = ["--model", tiny, "--set", "synonym_epochs=1", "--set", "max_length=48"]
            assert main(shlex.split(part)[1:] + small * part.startswith("acat-ascm train")) == 0
        else:
            subprocess.run(["bash", "-e"], input=part, text=True, check=True)


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_runs_and_its_page_shows_a_real_run(path, tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    cells, names = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"], {"__name__": "__main__"}
    for cell in cells:
        if cell.source.startswith("%%bash"):
            paste(cell.source.partition("\n")[2], tiny)
        elif not cell.source.startswith("#| hide"):
            exec(cell.source, names)
        elif "assert " in cell.source:  # a claim about real models must run here, but need not be true
            exec(re.sub(r"^assert ", "", cell.source, flags=re.MULTILINE), names)
        if "parameters" in cell.metadata.get("tags", ()):
            names |= {"model": tiny, "mask_model": tiny, "other_model": tiny, "epochs": 1, "seeds": 1}
    assert names.get("model") == tiny or tiny in capsys.readouterr().err
    assert [cell for cell in cells if not cell.source.startswith("#| hide")][-1].outputs
