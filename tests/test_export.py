import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import pipeline

from acat_ascm import ASCMClassifier, load
from acat_ascm.acat.answers import VerbalizedACat
from acat_ascm.acat.corrector import slot_states
from acat_ascm.api.export import replacing_folder
from acat_ascm.cli import main
from acat_ascm.core.architectures import FAMILIES
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import InputError
from acat_ascm.core.tiny import make_tiny_model, toy_texts
from acat_ascm.export.onnx_graph import Graph
from acat_ascm.export.runtime import Classifier, as_array
from acat_ascm.fewshot.mask_source import MaskSource
from acat_ascm.fewshot.model import Fused

STORED = Path(__file__).parent / "stored"
TEXTS = [*toy_texts(12)[0], "", "rain " * 300, "Fill in the [MASK] {mask} [SEP]", "snow"]


def stored(name, precision="fp32"):
    return load(STORED / name, model=STORED / "backbone", precision=precision)


def assert_same_answers(network, rows):
    prompts = network.eval().prompts(rows)
    expected = network(prompts).softmax(1)
    assert expected.std(0).max() > 1e-3
    torch.testing.assert_close(Graph(network)([torch.from_numpy(as_array(prompts))]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["fast", "paper", "acat", "ratings", "student"])
def test_the_graph_is_each_kind_of_model(name):
    assert_same_answers(stored(name)._network, [{"text": text} for text in TEXTS])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_graph_is_each_family_with_trained_layers(family, tmp_path):
    config = {"local_attention": 8} if family == "modernbert" else {}
    backbone = Backbone(make_tiny_model(tmp_path, family, **config), choose_compute("cpu", "fp32"))
    torch.manual_seed(0)
    network = Fused([MaskSource(backbone, "{mask} : {a} || {b} is {mask}", 3, 1, 64)])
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
    with pytest.raises(ValueError, match="Give a list"):
        exported.predict("rain")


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
        agreement = np.mean([own["label"] for own in student(new)] == teacher.predict(new))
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
