import json
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from transformers import pipeline

from acat_ascm import ASCMClassifier, load
from acat_ascm.acat.corrector import slot_states
from acat_ascm.acat.model import VerbalizedACat
from acat_ascm.api.export import export_network, replacing_folder
from acat_ascm.cli import main
from acat_ascm.core.architectures import FAMILIES
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import InputError
from acat_ascm.data.rows import as_rows
from acat_ascm.export.onnx_graph import Graph, readers
from acat_ascm.export.runtime import Classifier, as_array, read_rows
from acat_ascm.fewshot.model import Fused
from acat_ascm.fewshot.student import MeanClassifier
from acat_ascm.lessons.course import make_tiny_model, toy_texts
from acat_ascm.sources.mask import MaskBranch

STORED = Path(__file__).parent / "stored"
TEXTS = [*toy_texts(12)[0], "", "rain " * 300, "Fill in the [MASK] {mask} [SEP]", "snow"]


def stored(name, precision="fp32"):
    return load(STORED / name, model=STORED / "backbone", precision=precision)


def assert_same_answers(network, rows):
    prompts = network.eval().prompts(rows)
    expected = network(prompts).softmax(1)
    assert expected.std(0).max() > 1e-3
    tokens = [torch.from_numpy(as_array(reader.prompts(rows))) for reader in readers(network)]
    torch.testing.assert_close(Graph(network)(tokens), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["fast", "paper", "acat", "ratings", "student"])
def test_the_graph_is_each_kind_of_model(name):
    assert_same_answers(stored(name)._network, [{"text": text} for text in TEXTS])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_graph_is_each_family_with_trained_layers(family, tmp_path):
    config = {"local_attention": 8} if family == "modernbert" else {}
    backbone = Backbone(make_tiny_model(tmp_path, family, **config), choose_compute("cpu", "fp32"))
    torch.manual_seed(0)
    network = Fused([MaskBranch(backbone, "{mask} : {a} || {b} is {mask}", 3, 1, 64)], "{a} || {b}")
    for weight in network.weights().values():
        weight.data += 0.1 * torch.randn_like(weight)
    assert_same_answers(network, [{"a": text, "b": "soup"} for text in TEXTS])


@pytest.mark.parametrize(
    "design", [{}, {"state": "anchor", "agents": "multi"}, {"state": "cls+anchor"}, {"anchors": "p-tuning"}]
)
def test_the_graph_keeps_the_words_that_acat_keeps(backbone, design):
    torch.manual_seed(0)
    network = VerbalizedACat(backbone, "{text} the a is {mask} .", ["food", "sport"], **design)
    rows = [{"text": text} for text in TEXTS]
    if network.corrector:
        for weight in network.corrector.parameters():
            weight.data.normal_()
        middle = network.corrector(slot_states(backbone, network.prompts(rows), network.state)).mean()
        for agent in network.corrector.agents:
            agent[-1].bias.data -= middle  # so that it keeps some words and drops others
    assert 0 < network.decide(network.prompts(rows)).float().mean() < 1
    assert_same_answers(network, rows)


@pytest.mark.parametrize("name", ["ratings", "acat"])
def test_an_onnx_export_gives_the_fp32_answers_whatever_precision_was_loaded(name, tmp_path):
    stored(name, "bf16").export(tmp_path, "onnx")
    exported, original = Classifier(tmp_path), stored(name)
    for texts in (TEXTS, TEXTS[:1], []):
        np.testing.assert_allclose(exported.predict_proba(texts), original.predict_proba(texts), atol=1e-4)
    assert exported.predict(TEXTS) == original.predict(TEXTS).tolist()
    assert exported.predict(pd.DataFrame({"text": TEXTS})) == exported.predict(iter(TEXTS)) == exported.predict(TEXTS)
    assert (exported.predict_proba([None, " "]) == 1 / len(original.classes_)).all()
    with pytest.raises(ValueError, match="Give a list"):
        exported.predict("rain")


PAIRS = pd.DataFrame({"id": [1, 2], "a": ["rain", None], 0: [1.5, np.nan]}, index=[7, 3])
ODD = ["rain", None, np.nan, np.float32("nan"), pd.NA, pd.NaT, " \n", 5, np.float64(1.5), True, "half \ud83d", "null"]


@pytest.mark.parametrize(
    ("texts", "fields"),
    [
        *((given, ["a"]) for given in (ODD, tuple(ODD), pd.Series(ODD), np.array(ODD, object)[:, None], PAIRS, [])),
        *((given, ["a", "0"]) for given in (PAIRS, PAIRS.convert_dtypes(), PAIRS[:0], [{"a": "rain"}, {0: "soup"}])),
        (Dataset.from_dict({"a": ["rain", None], "b": [1, 2]}), ["a"]),
    ],
)
def test_an_export_reads_what_the_original_reads(texts, fields):
    assert read_rows(texts, fields) == as_rows(texts, fields)


@pytest.mark.parametrize(
    "texts", ["rain", None, {"text": ["rain"]}, {"rain"}, [b"rain"], [("a", "b")], ["a", {"text": "b"}], PAIRS]
)
def test_an_export_refuses_what_the_original_refuses(texts):
    for read in (as_rows, read_rows):
        with pytest.raises(InputError):
            read(texts, ["text"])


def test_an_int8_export_is_far_smaller_and_gives_nearly_the_same_answers(tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 2000, "num_hidden_layers": 1, "initializer_range": 0.03}
    mask, sentence = (
        make_tiny_model(tmp_path / family, family, vocab_size=400, **sizes) for family in ("roberta", "mpnet")
    )
    original = ASCMClassifier(mask, embedder=sentence, verbose=False).fit(*toy_texts(12))
    original.save(tmp_path / "model")
    out, texts = tmp_path / "out", toy_texts(40, seed=1)[0]
    assert main(f"export {tmp_path / 'model'} --format onnx --precision int8 --out {out}".split()) == 0
    sources = original._network.sources
    fp32 = sum(4 * weight.numel() for source in sources for weight in source.backbone.layers.parameters())
    assert len(sources) == 2 and (out / "model.onnx.data").stat().st_size < 0.4 * fp32  # it holds the heads too
    found, expected = (exported := Classifier(out)).predict_proba(texts), original.predict_proba(texts)
    assert 1e-5 < np.abs(found - expected).max() < 0.05 < expected.std(0).min()
    np.testing.assert_allclose(exported.predict_proba(texts, batch_size=1), found, atol=5e-3)


@pytest.mark.slow
def test_an_int8_export_of_acat_scores_its_words_alike(tmp_path):
    stored("acat").export(tmp_path, "onnx", precision="int8")
    np.testing.assert_allclose(
        Classifier(tmp_path).predict_proba(TEXTS[:12]), stored("acat").predict_proba(TEXTS[:12]), atol=0.02
    )


@pytest.mark.parametrize(("format", "precision"), [("onnx", "fp32"), ("transformers", "bf16")])
def test_an_export_gives_several_labels_a_row(format, precision, backbone, tmp_path):
    torch.manual_seed(0)
    network, texts = MeanClassifier(backbone, "{text}", 3, 0, 32, "longest", multilabel=True), toy_texts(60)[0]
    network.head[1].bias.data = torch.tensor([3.0, -3.0, 3.0])
    pool, settings = (None, None) if format == "onnx" else (texts, {"min_steps": 30, "micro_batch": None, "rate": 1e-2})
    about = export_network(network, list("abc"), None, tmp_path, format, False, pool, None, settings, 0, precision)
    expected = network.logits(network.prompts([{"text": text} for text in texts])).sigmoid().numpy()
    if format == "onnx":
        exported = Classifier(tmp_path)
        np.testing.assert_allclose(exported.predict_proba([*texts, None]), [*expected, [0, 0, 0]], atol=1e-4)
        assert exported.predict(["rain", " "]).tolist() == [[1, 0, 1], [0, 0, 0]]
    else:
        student = pipeline("text-classification", str(tmp_path), top_k=None)
        found = [
            [answer["score"] for answer in sorted(each, key=lambda entry: entry["label"])] for each in student(texts)
        ]
        np.testing.assert_allclose(found, expected, atol=0.15)
        assert student.model.dtype == torch.bfloat16 and "top_k=None" in readme_code(tmp_path)
        lowest = 0.025 ** (1 / 6)  # the rate at which all six held-out texts would agree one time in forty
        assert about["agreement"] == 1 and about["agreement_interval"] == pytest.approx([lowest, 1])


def readme_code(folder):
    return re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]


def test_an_onnx_export_of_pairs_runs_without_us_or_torch(tmp_path):
    tiny = make_tiny_model(tmp_path / "tiny", "modernbert", local_attention=8)
    rows, labels = [{"premise": f"{text}.", "hypothesis": "It is food"} for text in TEXTS], ["yes", "no"] * 8
    original = ASCMClassifier(tiny, effort="fast", precision="fp32", verbose=False).fit(rows, labels)
    original.save(tmp_path / "model")
    out = tmp_path / "out"
    assert main(["export", str(tmp_path / "model"), "--format", "onnx", "--out", str(out)]) == 0
    (tmp_path / "tiny").rename(tmp_path / "gone")
    code = f"import sys\nsys.modules.update(acat_ascm=None, torch=None)\n{readme_code(out)}"
    code += f"print(model.predict_proba({rows!r}).tolist())"
    printed = subprocess.run([sys.executable, "-c", code], cwd=out, stdout=subprocess.PIPE, check=True).stdout
    np.testing.assert_allclose(json.loads(printed.splitlines()[-1]), original.predict_proba(rows), atol=1e-3)


def test_a_stock_student_learns_and_runs_in_a_pipeline(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    teacher, new = ASCMClassifier(tiny, verbose=False).fit(*toy_texts(30)), toy_texts(100, seed=2)[0]
    teacher.save("model")
    pd.DataFrame({"text": toy_texts(300, seed=1)[0]}).to_csv("pool.csv", index=False)
    command = "export model --format transformers --unlabeled pool.csv --out out --set micro_batch=none"
    for more in ("--set rate=1e-9 --set min_steps=1 --set epochs=1", "--set rate=3e-3 --overwrite"):
        assert main(f"{command} {more}".split()) == 0
        student = pipeline("text-classification", "out", truncation=True)
        agreement = np.mean([answer["label"] for answer in student(new)] == teacher.predict(new))
        assert (agreement > 0.8) == ("overwrite" in more)
        assert abs(json.loads(Path("out/export.json").read_text())["agreement"] - agreement) < 0.25
    assert "The student agrees with the model on" in capsys.readouterr().err
    assert len(student("rain " * 300)) == 1 and student.tokenizer.mask_token_id not in student.tokenizer.encode(
        "[MASK]"
    )
    assert main(command.split()) == 2 and "already holds an export" in capsys.readouterr().err
    monkeypatch.chdir("out")
    exec(readme_code(Path()), {})
    assert "'label'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--format transformers --out new", "needs unlabelled texts"),
        ("--format onnx --out new --student x", "takes no unlabelled texts"),
        ("--format onnx --out new --precision fp16", "has the precisions 'fp32', 'int8'"),
        ("--format transformers --out new --precision int8", "not 'int8'"),
        ("--format onnx --out mine --overwrite", "notes.txt, which is no part of an export"),
        ("--format onnx --out mine/notes.txt --overwrite", "is a file"),
        ("--format onnx --out model --overwrite", "holds a saved model"),
    ],
)
def test_a_mistake_is_refused_before_a_model_loads(flags, cause, tmp_path, monkeypatch, capsys, no_model):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    shutil.copytree(STORED / "fast", "model")
    before = set(Path().rglob("*"))
    assert main(["export", "model", *flags.split()]) == 2
    assert cause in capsys.readouterr().err and set(Path().rglob("*")) == before


def test_too_few_texts_for_a_student_leave_nothing_behind(tmp_path):
    with pytest.raises(InputError, match="50 different texts or more"):
        stored("fast").export(tmp_path / "out", "transformers", unlabeled=TEXTS * 10)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_exports_to_one_folder_the_later_needs_leave_to_overwrite(overwrite, tmp_path, monkeypatch):
    model, out, names = stored("fast"), tmp_path / "out", ["second", "first"]

    def write(network, folder, precision):
        (folder / (name := names.pop())).touch()
        if name == "first":
            model.export(out, "onnx")  # begins later, and ends sooner
        return {"multilabel": False}

    monkeypatch.setattr("acat_ascm.export.onnx_graph.write_onnx", write)
    (tmp_path / ".saving-killed").mkdir()
    with nullcontext() if overwrite else pytest.raises(InputError, match="already holds an export"):
        model.export(out, "onnx", overwrite=overwrite)
    assert list(tmp_path.iterdir()) == [out] and (out / ("first" if overwrite else "second")).exists()


@pytest.mark.parametrize("limit", [100, 20_000])  # in bytes, for any one file
def test_an_export_that_does_not_fit_the_disk_says_so(limit, tmp_path):
    resource = pytest.importorskip("resource")
    model, before = stored("fast"), resource.getrlimit(resource.RLIMIT_FSIZE)
    settings = {"min_steps": 1, "epochs": 1}
    with pytest.raises(OSError, match="File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            model.export(tmp_path / "out", "transformers", unlabeled=toy_texts(60)[0], settings=settings)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("when", ["writing", "renaming"])
def test_an_interrupted_export_leaves_the_old_one(when, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    (out := tmp_path / "out").mkdir()
    (out / "model.onnx").write_text("old")
    rename = Path.rename
    monkeypatch.setattr(Path, "rename", lambda path, to: interrupt() if path.name == "new" else rename(path, to))
    with pytest.raises(KeyboardInterrupt), replacing_folder(out) as draft:
        (draft / "model.onnx").write_text("new")
        if when == "writing":
            interrupt()
    assert list(tmp_path.iterdir()) == [out] and (out / "model.onnx").read_text() == "old"
