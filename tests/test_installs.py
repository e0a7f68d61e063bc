"The last commit, installed in several ways into new environments outside the checkout: `make test-installs`."

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from acat_ascm.experiments.papers.scales import REPORTS

pytestmark = pytest.mark.install
ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    subprocess.run(["git", "clone", "--quiet", ROOT, clone := tmp_path_factory.mktemp("clone")], check=True)
    subprocess.run([sys.executable, "-m", "build"], cwd=clone, check=True)
    [wheel], [sdist] = clone.glob("dist/*.whl"), clone.glob("dist/*.tar.gz")
    return {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+{clone.as_uri()}"}


@pytest.fixture
def run(tmp_path):
    "Runs a program of a new environment."

    def run(program, *arguments, status=0):
        done = subprocess.run(
            [tmp_path / "env/bin" / program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    venv.create(tmp_path / "env", with_pip=True)
    return run


def test_a_wheel_replaces_none_of_the_floors_and_trains_and_predicts_beside_them(sources, run, tmp_path):
    floors = ROOT / "constraints-oldest.txt"
    run("pip", "install", "--quiet", "--no-compile", "--requirement", floors)
    before = set(run("pip", "freeze").splitlines())
    run("pip", "install", "--quiet", "--no-compile", sources["wheel"])
    assert before <= set(run("pip", "freeze").splitlines())
    (tmp_path / "new.csv").write_text("text\nI was charged twice\n")
    rows = [
        "I paid twice,billing",
        "Refund my invoice,billing",
        "My parcel is late,delivery",
        "No courier came,delivery",
    ]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    run("acat-ascm", "train", "rows.csv", "--model", "FacebookAI/roberta-base", "--out", "model")
    assert "I was charged twice,billing" in run("acat-ascm", "predict", "model", "new.csv")
    assert 'pip install ".[onnx]"' in run("acat-ascm", "export", "model", "--format", "onnx", "--out", "out", status=2)


@pytest.mark.parametrize("kind", ["git", "sdist", "wheel"])
def test_an_install_runs_the_demo_and_the_smoke_scale(kind, sources, run, tmp_path):
    install = ["pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    run(*install, sources[kind])
    assert list(tmp_path.glob("env/lib/*/site-packages/acat_ascm/py.typed"))
    assert "Held-out accuracy" in run("acat-ascm", "demo")
    assert "extra named experiments" in run("acat-ascm", "reproduce", "--scale", "smoke", status=2)
    run(*install, "acat-ascm[experiments]")  # adds to what is installed
    names = list(REPORTS) if kind == "wheel" else ["ascm_table_4", "acat_table_b3"]  # each kind of run notebook
    run("acat-ascm", "reproduce", *names, "--scale", "smoke")
    assert {file.stem for file in (tmp_path / "reproduced/smoke/reports").iterdir()} == set(names)
