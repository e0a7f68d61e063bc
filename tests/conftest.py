import os
import sys

import datasets
import pytest
import torch
from huggingface_hub import cached_assets_path
from hypothesis import settings

from acat_ascm import ACatClassifier, ASCMClassifier
from acat_ascm.cli import main
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.device import choose_compute
from acat_ascm.lessons.course import make_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
datasets.disable_progress_bars()
# On any CPU, `auto` then chooses fp32, here and in the processes that tests start. Other precisions must be named.
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    "What a save or an interrupted fit leaves in the user's Hugging Face cache goes here."
    folder = str(tmp_path_factory.mktemp("assets"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder)
        patch.setattr(sys.modules[cached_assets_path.__module__], "HF_ASSETS_CACHE", folder)
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny"), words=["so", "because", "or"])


@pytest.fixture(scope="session")
def backbone(tiny):
    return Backbone(tiny, choose_compute("cpu", "fp32"))


@pytest.fixture
def no_model(monkeypatch):
    "Fails the test if anything tries to load a backbone."
    monkeypatch.setattr(Backbone, "__init__", lambda *_, **__: pytest.fail("a model was loaded"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    "Runs a command in an empty folder, checks its exit status, and returns what it printed."
    monkeypatch.chdir(tmp_path)

    def run(command, *more, status=0):
        returned, captured = main([*command.split(), *more]), capsys.readouterr()
        assert returned == status, captured.err
        return captured

    return run


class FittedError(Exception):
    "Carries what an estimator was asked to fit."


@pytest.fixture
def asked(run, monkeypatch):
    "Runs `train` as far as the fit, and returns the estimator, its rows, its labels and its pool."

    def fit(self, X, y, unlabeled=None):
        raise FittedError(self, X, y, unlabeled)

    def asked(arguments, *more):
        with monkeypatch.context() as patch, pytest.raises(FittedError) as stopped:
            patch.setattr(ASCMClassifier, "fit", fit)
            patch.setattr(ACatClassifier, "fit", fit)
            run(f"train {arguments} --out unsaved", *more)
        return stopped.value.args

    return asked
