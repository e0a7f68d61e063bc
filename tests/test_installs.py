"The last commit, installed in three ways into new environments outside the checkout: `make test-installs`."

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from acat_ascm.experiments.papers.layouts import REPORTS

pytestmark = pytest.mark.install
ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    subprocess.run(["git", "clone", "--quiet", ROOT, clone := tmp_path_factory.mktemp("clone")], check=True)
    subprocess.run([sys.executable, "-m", "build"], cwd=clone, check=True)
    [wheel], [sdist] = clone.glob("dist/*.whl"), clone.glob("dist/*.tar.gz")
    return {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize("kind", ["git", "sdist", "wheel"])
def test_an_install_runs_the_demo_and_the_smoke_scale(kind, sources, tmp_path):
    def run(program, *arguments, status=0):
        done = subprocess.run(
            [tmp_path / "env/bin" / program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    venv.create(tmp_path / "env", with_pip=True)
    install = ["pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    run(*install, sources[kind])
    assert list(tmp_path.glob("env/lib/*/site-packages/acat_ascm/py.typed"))
    assert "Held-out accuracy" in run("acat-ascm", "demo")
    assert "extra named experiments" in run("acat-ascm", "reproduce", "--scale", "smoke", status=2)
    run(*install, "acat-ascm[experiments]")  # adds to what is installed
    names = list(REPORTS) if kind == "wheel" else ["ascm_table_4", "acat_table_b3"]  # each kind of run notebook
    run("acat-ascm", "reproduce", *names, "--scale", "smoke")
    assert {file.stem for file in (tmp_path / "reproduced/smoke/reports").iterdir()} == set(names)
