"A fit inside somebody else's program: beside other threads, under its settings, and with its kinds of number."

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache

import numpy as np
import pytest
import sklearn
import torch

from acat_ascm import ACatClassifier, ASCMClassifier, load
from acat_ascm.core.backbone import StateCache
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.core.prompts import PlainTokenizer
from acat_ascm.lessons.course import toy_texts

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TEXTS, LABELS = toy_texts(12)
POOL = toy_texts(60, seed=1)[0]
FEW_STEPS = {"synonym_epochs": 1, "embedder_steps": 4, "embedder_epochs": 1, "embedder_rate": 1e-2, "folds": 0}


def fit(tiny, kind, seed=0):
    if kind == "acat":
        settings = {"period": 1, "epochs": 3, "rate": 1e-2}
        return ACatClassifier(tiny, settings=settings, precision="bf16", verbose=False).fit(TEXTS, LABELS)
    tuned = ASCMClassifier(tiny, embedder=tiny, effort="tuned", settings=FEW_STEPS, seed=seed, verbose=False)
    return tuned.fit(TEXTS, LABELS, POOL)


@cache
def alone(tiny, kind, seed=0):
    return fit(tiny, kind, seed).predict_proba(TEXTS)


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def switches():
    flags = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return flags, torch.get_default_dtype(), torch.get_default_device(), np.geterr(), sklearn.get_config()


HOSTS = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "float64": lambda: default_dtype(torch.float64),
    "another device": lambda: torch.device("meta"),
    "tables": lambda: sklearn.config_context(transform_output="pandas"),
}


@pytest.mark.parametrize(
    ("kind", "host"), [*(("ascm", host) for host in HOSTS), ("acat", "autocast"), ("acat", "inference_mode")]
)
def test_the_callers_switches_change_nothing_and_are_not_changed(kind, host, tiny, tmp_path):
    expected = alone(tiny, kind)
    with HOSTS[host]():
        before = switches()
        fit(tiny, kind).save(tmp_path)
        found = load(tmp_path).predict_proba(TEXTS)
        assert switches() == before
    np.testing.assert_array_equal(found, expected)


def test_threads_that_fit_and_load_get_what_each_would_alone(tiny, tmp_path):
    fit(tiny, "ascm").save(tmp_path)
    with ThreadPoolExecutor(6) as threads:
        loads = [threads.submit(load, tmp_path) for _ in range(4)]
        fits = [threads.submit(fit, tiny, "ascm", seed) for seed in (0, 1)]
    for job, seed in zip([*loads, *fits], [0] * 5 + [1]):
        np.testing.assert_array_equal(job.result().predict_proba(TEXTS), alone(tiny, "ascm", seed))
    np.testing.assert_array_equal(load(tmp_path).predict_proba(TEXTS), alone(tiny, "ascm"))


@pytest.mark.parametrize(
    ("estimator", "more"),
    [
        (ASCMClassifier, {"flowing": np.True_, "summary_weight": np.float32(0.25), "synonym_epochs": np.uint8(1)}),
        (ACatClassifier, {"epochs": np.int32(1), "rate": np.float32(2**-10)}),
    ],
)
def test_numpys_scalars_are_as_good_as_pythons(estimator, more, tiny, tmp_path):
    settings = {"max_length": np.int64(64), "layers": np.int64(0), **more}
    fitted = estimator(np.str_(tiny), settings=settings, seed=np.int64(1), verbose=np.False_).fit(TEXTS, LABELS)
    fitted.save(tmp_path, overwrite=np.True_)
    plain = estimator(tiny, settings={name: value.item() for name, value in settings.items()}, seed=1, verbose=False)
    loaded = load(tmp_path)
    assert loaded.get_params() == plain.get_params() and loaded.report_ == plain.fit(TEXTS, LABELS).report_
    assert len(loaded.suggest(TEXTS, n=np.int64(2))) == 2


LONG = {
    "words": lambda n: "bread " + "rain and Wind, " * (n // 15) + "soup",
    "no spaces": lambda n: "bread," + "goal," * (n // 5) + "soup",
    "one word": lambda n: "bread " + "x" * n + " soup",
    "mostly spaces": lambda n: "bread" + " " * (n // 2) + "rain " * 100 + "\n" * (n // 2) + "soup",
}


@pytest.mark.parametrize("kind", LONG)
def test_a_huge_text_costs_only_its_ends_and_gives_the_same_prompt(kind, backbone, monkeypatch):
    templates = [backbone.template(parse_pattern("{mask} : {text}"), 32, rule) for rule in ("longest", "middle")]
    expected = [template.fill(template.tokenize([LONG[kind](20_000)])) for template in templates]
    read, raw = [], PlainTokenizer._raw
    monkeypatch.setattr(PlainTokenizer, "_raw", lambda self, texts: read.extend(map(len, texts)) or raw(self, texts))
    assert [template([{"text": "soup"}, {"text": LONG[kind](1_000_000)}])[1] for template in templates] == expected
    assert sum(read) < 100_000


@pytest.mark.parametrize("damage", ["header", "pages", "tensor"])
def test_a_damaged_cache_is_named(damage, tiny, tmp_path):
    classifier = ACatClassifier(tiny, settings={"layers": 0, "epochs": 1}, cache=tmp_path, verbose=False)
    classifier.fit(TEXTS, LABELS)
    path = tmp_path / "states.sqlite"
    if damage == "tensor":
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE states SET tensor = substr(tensor, 1, 20)")
    else:
        kept = path.read_bytes()[: 32768 if damage == "pages" else 0]
        path.write_bytes(kept.ljust(path.stat().st_size, b"?"))
    with pytest.raises(OSError, match=r"states\.sqlite is damaged"):
        classifier.fit(TEXTS, LABELS)


def test_a_disk_that_is_full_from_the_start_is_named(tmp_path, monkeypatch):
    def full(*arguments, connect=sqlite3.connect, **options):
        (db := connect(*arguments, **options)).execute("PRAGMA max_page_count = 1")
        return db

    monkeypatch.setattr(sqlite3, "connect", full)
    with pytest.raises(OSError, match="can't be written: database or disk is full"):
        StateCache(tmp_path)
