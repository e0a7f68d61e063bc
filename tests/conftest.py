import os

import datasets
import pytest
import torch
from hypothesis import settings

from acat_ascm.core.backbone import Backbone
from acat_ascm.core.device import choose_compute
from acat_ascm.core.tiny import make_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
datasets.disable_progress_bars()
# On any CPU, `auto` then chooses fp32, here and in the processes that tests start. Other precisions must be named.
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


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
