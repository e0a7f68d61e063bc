import json
import lzma
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard
from huggingface_hub.errors import LocalEntryNotFoundError
from sklearn.base import clone

from acat_ascm import ACatClassifier, ASCMClassifier, load
from acat_ascm.api.folder import read_folder, resumable, write_folder
from acat_ascm.core.messages import InputError
from acat_ascm.lessons.course import make_tiny_model, toy_texts

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
TEXTS, LABELS = toy_texts(24)[0], [1, 3, 5] * 8
WORDS = {1: "food", 3: "sport", 5: "weather"}
STEPS = {"steps": 3, "stair_steps": 3, "rate": 1e-2, "synonym_epochs": 1, "n_patterns": 2}
STORED = Path(__file__).parent / "stored"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, permissions or links")


@pytest.fixture
def fitted(tiny):
    return ASCMClassifier(tiny, verbose=False).fit(TEXTS, LABELS)


@pytest.mark.parametrize("effort", ["fast", "tuned", "paper", None])
def test_a_loaded_model_is_the_one_that_was_saved(effort, tiny, tmp_path):
    if effort:
        saved = ASCMClassifier(tiny, effort=effort, classes=WORDS, settings=STEPS, verbose=False).fit(
            TEXTS, LABELS, TEXTS
        )
    else:
        saved = ACatClassifier(tiny, verbalizer=WORDS, settings={"period": 1, "epochs": 3}, verbose=False).fit(
            TEXTS, LABELS
        )
    saved.save(tmp_path / "a" / "model")
    loaded = load(tmp_path / "a" / "model")
    assert (loaded.predict_proba(TEXTS) == saved.predict_proba(TEXTS)).all()
    assert loaded.classes_.tolist() == [1, 3, 5] and loaded.classes_.dtype == saved.classes_.dtype
    assert loaded.report_ == saved.report_ and clone(loaded).get_params() == saved.get_params()
    assert sorted(path.suffix for path in (tmp_path / "a" / "model").iterdir()) == [".json", ".md", ".safetensors"]


def test_a_fast_model_names_its_backbone_and_loads_offline_in_a_new_process(tmp_path):
    saved = ASCMClassifier("distilbert/distilroberta-base", verbose=False).fit(TEXTS, LABELS)
    saved.save(tmp_path)
    assert len(json.loads((tmp_path / "model.json").read_text())["backbone"]["revision"]) == 40
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 3e6
    program = f"from acat_ascm import load; print(load({str(tmp_path)!r}).predict_proba({TEXTS}).tolist())"
    output = subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "HF_HUB_OFFLINE": "1"})
    assert json.loads(output) == saved.predict_proba(TEXTS).tolist()


@pytest.mark.parametrize("name", ["fast", "paper", "acat", "ratings", "student"])  # the last two are in format 2
def test_stored_models_still_give_their_answers(name):
    "Never make these again: they stand for the folders that users have."
    expected = json.loads((STORED / "expected.json").read_text())
    loaded = load(STORED / name, model=STORED / "backbone", precision="fp32")
    np.testing.assert_allclose(loaded.predict_proba(expected["texts"]), expected[name], atol=1e-4)


def test_a_folder_and_a_pickle_of_format_3_still_give_their_answers(monkeypatch):
    monkeypatch.chdir(STORED)  # they name their backbone by a relative path
    expected = json.loads(Path("expected.json").read_text())
    for loaded in (load("fused"), pickle.loads(lzma.decompress(Path("pickled-3.xz").read_bytes()))):
        np.testing.assert_allclose(loaded.predict_proba(expected["texts"]), expected["fused"], atol=1e-4)


@pytest.mark.parametrize(
    ("number", "name", "kinds", "guessed"),
    [
        (4, "shareable", None, []),
        (5, "sources", ["mask", "embedder", "embedder"], []),
        (6, "entailment", None, [[1]]),
        (7, "triage", None, [[0, 2]]),
        (8, "glance", ["embedder", "embedder", "entailment"], [[1, 2], [2]]),
    ],
)
def test_a_folder_and_a_pickle_of_a_later_format_still_give_their_answers(number, name, kinds, guessed, monkeypatch):
    expected, folder = json.loads((STORED / "expected.json").read_text()), load(STORED / name)
    monkeypatch.chdir(STORED)  # the pickle names its models by relative paths
    for loaded in (folder, pickle.loads(lzma.decompress(Path(f"pickled-{number}.xz").read_bytes()))):
        np.testing.assert_allclose(loaded.predict_proba(expected["texts"]), expected[name], atol=1e-4)
        assert [stage.costly for stage in loaded._network.stages] == guessed
        assert kinds is None or [source.kind for source in loaded.sources] == kinds
        assert name != "entailment" or loaded._network.branches[1].scout


def test_an_older_model_opens_whole_and_is_saved_without_its_hashes(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    (older := load("other")).save(tmp_path)
    assert older.report_["doubts"] and "doubts" not in load(tmp_path).report_


@pytest.mark.parametrize("name", ["other", "multilabel"])
def test_stored_decisions_still_give_their_answers(name, monkeypatch):
    monkeypatch.chdir(STORED)
    expected = json.loads(Path("expected.json").read_text())
    np.testing.assert_allclose(load(name).predict_proba(expected["texts"]), expected[name], atol=1e-4)


# In a new process, so that nothing but the pickle itself has imported this package.
UNPICKLE = """
import lzma, pickle, sys, numpy, json, sklearn.base
stored = pickle.loads(lzma.open(sys.argv[1]).read())
for name, (model, expected) in stored.items():
    assert sklearn.base.clone(model).get_params() == model.get_params()
    if expected:
        numpy.testing.assert_allclose(model.predict_proba(json.loads(sys.argv[2])), expected, atol=1e-4, err_msg=name)
        model = pickle.loads(pickle.dumps(model))  # which must not lose the only copy of its backbone
        model.explain("rain")
        model.save(name)
print(len(stored))
"""


@pytest.mark.parametrize(("version", "count"), [(1, 3), (2, 8)])
def test_pickles_of_objects_open_without_their_backbones_folder(version, count, tmp_path):
    "Never make these again either. Each holds classifiers of every kind, with their answers."
    expected = json.loads((STORED / "expected.json").read_text())
    line = [sys.executable, "-c", UNPICKLE, STORED / f"pickled-{version}.xz", json.dumps(expected["texts"])]
    assert int(subprocess.check_output(line, cwd=tmp_path)) == count
    saved = load(tmp_path / "fast", model=STORED / "backbone")
    np.testing.assert_allclose(saved.predict_proba(expected["texts"]), expected["fast"], atol=1e-4)


def test_a_pickle_names_its_backbone_and_no_class_but_the_estimator(tmp_path):
    saved = ASCMClassifier(make_tiny_model(tmp_path / "tiny"), verbose=False).fit(TEXTS, LABELS)
    pickled = pickle.dumps(saved)
    assert pickled.count(b"acat_ascm") == 1 and len(pickled) < (tmp_path / "tiny/model.safetensors").stat().st_size / 5
    again = pickle.loads(pickled)
    shutil.rmtree(tmp_path / "tiny")
    for twin in (again, copy(saved), deepcopy(saved)):
        assert (twin.predict_proba(TEXTS) == saved.predict_proba(TEXTS)).all() and twin.report_ == saved.report_


@pytest.mark.parametrize("estimator", [ASCMClassifier, ACatClassifier])
def test_a_pickle_carries_the_layers_that_trained_and_no_frozen_backbone(estimator, tmp_path):
    large = make_tiny_model(tmp_path, num_hidden_layers=8, intermediate_size=512)
    if estimator is ASCMClassifier:
        options = {"embedder": large, "effort": "tuned", "settings": {"embedder_layers": 1, "embedder_steps": 1}}
    else:
        options = {"settings": {"layers": 1, "epochs": 1, "agent_width": 16}}  # agents in scale with this backbone
    saved = estimator(large, **options, verbose=False).fit(TEXTS, LABELS)
    assert len(pickled := pickle.dumps(saved)) < (tmp_path / "model.safetensors").stat().st_size / 3
    assert (pickle.loads(pickled).predict_proba(TEXTS) == saved.predict_proba(TEXTS)).all()


def edit(path, change):
    change(content := json.loads(path.read_bytes()))
    path.write_text(json.dumps(content))


def swap_two_words(tokenizer):
    words = tokenizer["model"]["vocab"]
    words["soup"], words["rain"] = words["rain"], words["soup"]


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("backbone/tokenizer.json", swap_two_words),
        ("backbone/tokenizer.json", lambda saved: saved.update(normalizer={"type": "Lowercase"})),
        ("backbone/config.json", lambda saved: saved.update(num_attention_heads=4)),
        ("model/model.json", lambda saved: saved["classes"].insert(0, "drink")),
        ("model/model.json", lambda saved: saved["classes"].reverse()),
        ("model/model.json", lambda saved: saved["network"]["sources"][0].update(pattern="{text} {mask} {mask}")),
    ],
)
def test_an_edited_model_is_refused(file, change, tmp_path):
    backbone = shutil.copytree(STORED / "backbone", tmp_path / "backbone")
    load(STORED / "fast", model=backbone).save(tmp_path / "model")
    edit(tmp_path / file, lambda _: None)  # the same content, laid out in another way
    load(tmp_path / "model")
    edit(tmp_path / file, change)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "model")


@pytest.mark.parametrize("name", ["fast", "acat", "student", "fused"])
@pytest.mark.parametrize("change", [list.pop, list.reverse, lambda classes: classes.append(2 * classes[-1])])
def test_the_classes_of_a_model_without_a_checksum_are_checked_too(name, change, tmp_path, no_model):
    edit(shutil.copytree(STORED / name, tmp_path / name) / "model.json", lambda saved: change(saved["classes"]))
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / name)


def write(folder, name, overwrite=True):
    "A whole folder, whose weights are only `name`."
    manifest = dict.fromkeys(["method", "arguments", "classes", "report", "backbone", "network"], name)
    write_folder(folder, manifest, name.encode(), overwrite)


@pytest.mark.parametrize("overwrite", [True, False])
def test_writers_to_one_folder_leave_one_whole_model(overwrite, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: time.sleep(0.02))
    with ThreadPoolExecutor(4) as threads:
        jobs = {name: threads.submit(write, tmp_path / "model", name, overwrite) for name in "abcd"}
    refused = [job.exception() for job in jobs.values() if job.exception()]
    assert len(refused) == (0 if overwrite else 3) and all("already holds" in str(error) for error in refused)
    manifest, weights = read_folder(tmp_path / "model")
    assert manifest["classes"] == weights.decode() and not jobs[manifest["classes"]].exception()
    assert len(list((tmp_path / "model").iterdir())) == 2


def test_a_model_that_is_replaced_while_it_is_read_is_read_again(tmp_path, monkeypatch):
    write(tmp_path, "old")
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: (read(path), monkeypatch.undo(), write(tmp_path, "new"))[0])
    assert read_folder(tmp_path)[1] == b"new"


@posix
def test_replacing_a_model_keeps_it_private_and_spares_the_one_it_was_linked_to(tmp_path):
    write(first := tmp_path / "first", "first")
    (second := tmp_path / "second").mkdir()
    for file in first.iterdir():
        file.chmod(0o600)
        (second / file.name).symlink_to(file)
    write(second, "second")
    assert [read_folder(folder)[1] for folder in (first, second)] == [b"first", b"second"]
    assert {file.stat().st_mode & 0o777 for file in second.iterdir()} == {0o600}


def test_a_backbone_may_move_but_not_change(tmp_path):
    saved = ASCMClassifier(make_tiny_model(tmp_path / "here"), verbose=False).fit(TEXTS, LABELS)
    saved.save(tmp_path / "model")
    shutil.move(tmp_path / "here", tmp_path / "there")
    with pytest.raises(InputError, match="no folder"):
        load(tmp_path / "model")
    assert (load(tmp_path / "model", model=tmp_path / "there").predict(TEXTS) == saved.predict(TEXTS)).all()
    make_tiny_model(tmp_path / "here", seed=1)
    with pytest.raises(InputError, match="not those that"):
        load(tmp_path / "model")


def test_a_model_is_replaced_only_on_request_and_other_files_stay(fitted, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    fitted.save(tmp_path)
    other = clone(fitted).fit(TEXTS, ["a", "b"] * 12)
    with pytest.raises(InputError, match="already holds"):
        other.save(tmp_path)
    other.save(tmp_path, overwrite=True)
    assert load(tmp_path).classes_.tolist() == ["a", "b"]
    assert len(list(tmp_path.iterdir())) == 4 and (tmp_path / "notes.txt").read_text() == "mine"


# Saves other weights over a model, and is stopped halfway through the file with this number.
DYING = """
import os, signal, sys
from pathlib import Path
from acat_ascm.api.folder import write_folder
files, how = iter(range(2)), sys.argv[3]
def fsync(descriptor):
    if next(files) == int(sys.argv[2]):
        os.ftruncate(descriptor, 5)
        if how == "full":
            raise OSError(28, "No space left on device")
        os.kill(os.getpid(), getattr(signal, how))
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = fsync
write_folder(Path(sys.argv[1]), {}, b"other weights", overwrite=True)
"""


@posix
@pytest.mark.parametrize(("how", "status"), [("SIGKILL", -9), ("SIGINT", -2), ("full", 1)])
def test_a_save_that_is_stopped_halfway_leaves_the_old_model_whole(how, status, fitted, tmp_path):
    fitted.save(tmp_path)
    for file in "01":
        assert (
            subprocess.run([sys.executable, "-c", DYING, tmp_path, file, how], capture_output=True).returncode == status
        )
        assert (load(tmp_path).predict_proba(TEXTS) == fitted.predict_proba(TEXTS)).all()
    fitted.save(tmp_path, overwrite=True)
    assert len(list(tmp_path.iterdir())) == 3


def test_the_card_follows_the_model_and_spares_somebody_elses_readme(fitted, tiny, tmp_path):
    fitted.save(tmp_path)
    clone(fitted).fit(TEXTS, ["<b>", "late"] * 12).save(tmp_path, overwrite=True)
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.pipeline_tag == "text-classification" and "On 24 held-out labels" in card.text
    assert '\n      "<b>",' in card.text and tiny not in card.content and TEXTS[0] not in card.content
    (tmp_path / "README.md").write_text("mine")
    fitted.save(tmp_path, overwrite=True)
    assert (tmp_path / "README.md").read_text() == "mine"


@posix
def test_a_model_loads_by_its_hub_name(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "hub")

    def download(name, allow_patterns):
        if name != "someone/tickets":
            raise LocalEntryNotFoundError("not there")
        (folder := tmp_path / "cache").mkdir()
        for file in (file for pattern in allow_patterns for file in (tmp_path / "hub").glob(pattern)):
            (folder / file.name).symlink_to(file)
        return folder

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    assert (load("someone/tickets").predict_proba(TEXTS) == fitted.predict_proba(TEXTS)).all()
    for name, cause in (("someone/else", "could be downloaded"), ("hub/misspelt", "not a saved model")):
        with pytest.raises(InputError, match=cause):
            load(name)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("model.json", lambda content: content[:40], "damaged"),
        ("model.json", lambda content: content.replace(b'"backbone"', b'"spine"'), "damaged"),
        ("model.json", lambda content: content.replace(b'"format": ', b'"format": 9'), "needs a newer"),
        ("weights-*", lambda content: content[:-9], "incomplete"),
    ],
)
def test_a_damaged_or_newer_folder_is_named_as_such(file, change, cause, fitted, tmp_path, no_model):
    fitted.save(tmp_path)
    [path] = tmp_path.glob(file)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        load(tmp_path)


def test_a_second_run_leaves_the_first_ones_cache_alone(tmp_path):
    with resumable(out := tmp_path / "model", overwrite=False) as cache:
        cache.mkdir()
        with pytest.raises(InputError, match="Another run"), resumable(out, overwrite=False):
            pass
        with resumable(out, overwrite=True) as second:
            assert second is None
        assert cache.exists()
    assert not out.exists()
