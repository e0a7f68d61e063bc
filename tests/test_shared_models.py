"Models among real hubs, disks and programs: what is fetched, what is left behind, and what a folder gives away."

import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest
import safetensors.numpy
from sklearn.preprocessing import normalize

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.export import describe, replacing_folder
from acat_ascm.core import pretrained
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.messages import InputError
from acat_ascm.lessons.course import make_tiny_model, toy_texts
from acat_ascm.sources.languages import LANGUAGES, MANY_CLASS_EMBEDDERS, Language

TEXTS, LABELS = toy_texts(30)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX locks and signals")


@pytest.fixture
def rows(run):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("a.csv", index=False)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    "Puts a model in an empty cache of the hub's, as its main branch, with no connection."
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache := tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.utils._cache_manager.HF_HUB_CACHE", str(cache), raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(name, folder, commit):
        shutil.rmtree(repository := cache / f"models--{name.replace('/', '--')}", ignore_errors=True)
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)

    return publish


def test_a_sentence_encoder_that_cannot_be_fetched_is_an_error(hub, tiny, rows, run):
    hub(pretrained.DEFAULT_MODEL, tiny, "e2da8e2f811d1448a5b465c236feacd80ffbac7b")
    assert "--embedder none" in run("train a.csv --out model", status=2).err and not Path("model").exists()
    run("train a.csv --out model --embedder none")


def test_a_busy_hub_is_named_as_the_cause(hub, monkeypatch):
    class Busy(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(429)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("time.sleep", lambda _: None)
        with pytest.raises(InputError, match="answered 429"):
            Backbone("someone/model")
        server.shutdown()


def test_every_default_model_is_pinned(hub, tiny):
    names = {name for found in (*LANGUAGES.values(), Language()) for name in (found.model, *found.embedders)}
    for name in names | set(MANY_CLASS_EMBEDDERS):
        hub(name, tiny, "1" * 40)
        with pytest.raises(InputError, match="could not be loaded"):
            Backbone(name)


def test_a_model_opens_beside_any_commit_with_its_weights(hub, tiny, tmp_path):
    hub("someone/model", tiny, "1" * 40)
    (saved := ASCMClassifier("someone/model", verbose=False).fit(TEXTS, LABELS)).save(tmp_path / "model")
    hub("someone/model", tiny, "2" * 40)
    assert (load(tmp_path / "model").predict_proba(TEXTS) == saved.predict_proba(TEXTS)).all()
    hub("someone/model", make_tiny_model(seed=1), "3" * 40)
    with pytest.raises(InputError):
        load(tmp_path / "model")


@pytest.mark.parametrize("n_strays", [1, 2, 7])
def test_a_folder_holds_no_vector_or_hash_of_one_text(n_strays, tiny, tmp_path):
    strays = ["very very about", "the the the", "today today", "a was is", "it and it", "this is", "so or"][:n_strays]
    texts, labels = TEXTS + strays, ["sport", *LABELS[1:]] + ["none"] * n_strays
    (classifier := ASCMClassifier(tiny, embedder=tiny, other="none", verbose=False)).fit(texts, labels).save(tmp_path)
    network, weights = classifier._network, safetensors.numpy.load_file(next(tmp_path.glob("weights-*")))
    source = network.sources[network.arguments["gate"]["source"]]
    vectors = normalize(source.states(source.prompts([{"text": text} for text in texts])) - weights["gate.centre"])
    rivals = normalize(weights["gate.outliers"][1:] + weights["gate.classes"].mean(0)) if n_strays > 2 else vectors[:0]
    assert len(weights["gate.outliers"]) == 1 + 3 * (n_strays > 2) and (rivals @ vectors.T).max(initial=0) < 0.99
    digest = hashlib.sha256(ascii([("text", texts[0])]).encode()).hexdigest()[:16]
    assert digest not in (tmp_path / "model.json").read_text() and "inferred" in (tmp_path / "README.md").read_text()
    assert [0, "check its label"] in load(tmp_path).suggest(texts, labels).iloc[:2, :2].to_numpy().tolist()


@pytest.mark.parametrize("place", ["alice/work", "elsewhere"])
def test_no_folder_or_export_names_a_home_folder(place, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "alice")
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    backbone, out = shutil.copytree(tiny, tmp_path / "alice/bert"), tmp_path / place
    saved = ASCMClassifier(backbone, embedder=backbone, cache=tmp_path / "alice/cache", verbose=False).fit(
        TEXTS, LABELS
    )
    saved.save(out / "model")
    if place == "elsewhere":
        saved.export(out / "onnx", "onnx")
        saved.export(
            out / "student", "transformers", unlabeled=toy_texts(60)[0], settings={"min_steps": 1, "epochs": 1}
        )
    telling = "|".join(
        map(re.escape, ("alice", str(tmp_path), sys.prefix, "site-packages", str(Path(__file__).parents[1])))
    )
    assert [path for path in out.rglob("*") if path.is_file() and re.search(telling.encode(), path.read_bytes())] == []
    (tmp_path / "a/b").mkdir(parents=True)
    for folder in (out / "model", shutil.copytree(out / "model", tmp_path / "a/b/moved")):
        assert (load(folder).predict_proba(TEXTS) == saved.predict_proba(TEXTS)).all()


def test_an_interrupted_fit_leaves_no_states_in_the_models_folder(rows, run, tiny, monkeypatch):
    run(command := f"train a.csv --out model --model {tiny} --overwrite")
    before, fit = set(Path("model").rglob("*")), ASCMClassifier.fit

    def interrupted(*arguments, **pool):
        fit(*arguments, **pool)
        raise KeyboardInterrupt

    monkeypatch.setattr(ASCMClassifier, "fit", interrupted)
    run(command, status=130)
    assert set(Path("model").rglob("*")) == before


WITHOUT_LOCKS = """
import fcntl, os, signal, sys
from pathlib import Path
def flock(*_):
    raise OSError(int(sys.argv[1]), os.strerror(int(sys.argv[1])))
fcntl.flock = flock
from acat_ascm.api.folder import read_folder, resumable, write_folder
signal.alarm(20)
for name in "ab":
    with resumable(Path("model"), overwrite=True):
        manifest = dict.fromkeys(["method", "arguments", "classes", "report", "backbone", "network"])
        write_folder(Path("model"), manifest, name.encode(), True)
print(read_folder(Path("model"))[1].decode(), len(os.listdir("model")))
"""


@posix
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(code, tmp_path):
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_LOCKS, str(code)], cwd=tmp_path).split() == [
        b"b",
        b"2",
    ]


KILLED = """
import os, signal, sys
from pathlib import Path
from acat_ascm.api.export import replacing_folder
rename, count = Path.rename, iter(range(1, 9))
def dying(*paths):
    rename(*paths)
    if next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
Path.rename = dying
with replacing_folder(Path("shipped")) as draft:
    (draft / "export.json").write_text("new")
"""


@posix
@pytest.mark.parametrize("renames", [1, 2])
def test_a_kill_between_two_renames_leaves_one_whole_export(renames, run):
    with replacing_folder(Path("shipped")) as draft:
        describe(draft, "onnx", ["text"], {"precision": "fp32", "multilabel": False})
    old = Path("shipped/export.json").read_text()
    assert subprocess.run([sys.executable, "-c", KILLED, str(renames)]).returncode == -9
    with pytest.raises(KeyboardInterrupt), replacing_folder(Path("shipped")):
        raise KeyboardInterrupt
    assert (
        list(Path().iterdir()) == [Path("shipped")]
        and Path("shipped/export.json").read_text() == (old, "new")[renames - 1]
    )


def test_no_text_is_encoded_twice(rows, run, tiny, monkeypatch):
    run(f"train a.csv --out model --model {tiny} --embedder {tiny} --cache cache")
    read, encode, n_sources = (
        [],
        Backbone._run,
        len(json.loads(Path("model/model.json").read_text())["network"]["sources"]),
    )
    monkeypatch.setattr(
        Backbone, "_run", lambda self, batch, *rest: read.extend(batch.prompts) or encode(self, batch, *rest)
    )
    run("suggest model a.csv")
    assert read == []
    run("evaluate model a.csv --report page.html")
    assert len(read) == 30 * n_sources


def test_a_program_with_no_console(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(sys, "stdout", None)
    ASCMClassifier(tiny).fit(TEXTS, LABELS).save(tmp_path)
    assert load(tmp_path).predict([*TEXTS[:3], ""])[:3].tolist() == LABELS[:3]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict model a.csv --out b.csv", "b.csv"),
        ("evaluate model a.csv --report b.html", "b.html"),
        ("train a.csv --out other --model {tiny}", "other"),
    ],
)
def test_a_failed_write_names_its_file(command, name, rows, run, tiny, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    ASCMClassifier(tiny, verbose=False).fit(TEXTS, LABELS).save("model")
    monkeypatch.setattr(os, "fsync", full)
    last = run(command.format(tiny=tiny), status=2).err.splitlines()[-1]
    assert name in last and "No space left" in last and ".saving" not in last
