"Write acat_ascm/ and README.md from the notebooks or, with --check, fail if that would change them."

import argparse
import base64
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from address import with_address
from nbconvert import MarkdownExporter
from nbconvert.preprocessors import ClearOutputPreprocessor

ROOT = Path(__file__).resolve().parent.parent
# Each picture of the README, the page that it is taken from, and words in the cell that draws it.
FIGURES = {
    "nbs/accuracy.png": ("nbs/benchmarks/jobs.ipynb", ""),
    "nbs/stair.png": ("nbs/ascm/stair.ipynb", "test accuracy"),
}


def ship_notebooks(root: Path) -> None:
    "Copy the notebooks that `acat-ascm reproduce` runs into the package, without their outputs."
    shutil.rmtree(folder := root / "acat_ascm/notebooks", ignore_errors=True)
    folder.mkdir()
    for path in [*root.glob("nbs/experiments/run_*.ipynb"), *root.glob("nbs/reports/*.ipynb")]:
        notebook, _ = ClearOutputPreprocessor().preprocess(nbformat.read(path, 4), {})
        nbformat.write(notebook, folder / path.name)


def copy_readme_figures(root: Path) -> None:
    "The README's pictures are stored outputs, so they change with the records."
    for file, (page, words) in FIGURES.items():
        cells = (cell for cell in nbformat.read(root / page, 4).cells if words in cell.source)
        shown = (output.get("data", {}) for cell in cells for output in cell.get("outputs", ()))
        if not (pictures := [data["image/png"] for data in shown if "image/png" in data]):
            sys.exit(f"{page} has no stored picture for {file}.")
        (root / file).write_bytes(base64.b64decode(pictures[0]))


def export(root: Path) -> None:
    for module in (root / "acat_ascm").rglob("*.py"):  # so that a module never outlives its notebook
        module.unlink()
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=root, check=True)
    ship_notebooks(root)
    copy_readme_figures(root)
    # nbconvert rather than nbdev-readme, which needs Quarto. The README's links start one folder above the notebook's.
    readme, _ = MarkdownExporter().from_filename(str(root / "nbs/index.ipynb"))
    readme = with_address(readme).replace("](./", "](nbs/").replace('src="./', 'src="nbs/')
    (root / "README.md").write_text(readme, encoding="utf-8")


def exported(root: Path) -> dict[str, bytes]:
    files = [root / "README.md", *(root / "acat_ascm").rglob("*.py"), *root.glob("acat_ascm/notebooks/*.ipynb")]
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in [*files, *map(root.joinpath, FIGURES)]}


def stale(root: Path) -> list[str]:
    "The files under `root` that differ from a fresh export."
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(root / "nbs", copy / "nbs")
        shutil.copy(root / "pyproject.toml", copy)
        export(copy)
        return sorted({name for name, _ in exported(root).items() ^ exported(copy).items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        export(ROOT)
    elif names := stale(ROOT):
        sys.exit(f"These differ from what the notebooks export; run `make export`: {', '.join(names)}")
