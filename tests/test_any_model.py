"Each route to a model against the library that defines it, on tiny models of many families."

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, StaticEmbedding, Transformer
from sklearn.preprocessing import normalize
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, AutoTokenizer

from acat_ascm import ACatClassifier, ASCMClassifier, load
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.baselines.consistency import Mixer
from acat_ascm.baselines.supervised import PrefixClassifier
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.classifier import Encoder
from acat_ascm.core.device import choose_compute
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.export.runtime import Classifier
from acat_ascm.lessons.course import make_tiny_model, toy_texts
from acat_ascm.sources import Embedder, Mask, languages

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
FP32 = choose_compute("cpu", "fp32")
(TEXTS, LABELS), TEST = toy_texts(30), toy_texts(90, seed=2)
MASKED = {
    "deberta": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "legacy": False},
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "camembert": {},
    "roformer": {},
    "convbert": {"embedding_size": 32},  # in which padding leaks
    "rembert": {"input_embedding_size": 16, "output_embedding_size": 24},
    "megatron-bert": {},
    "xlm-roberta-xl": {},
}


@pytest.mark.parametrize("family", MASKED)
def test_any_masked_language_model_fills_a_gap_as_transformers_does(family, tmp_path):
    if family == "deberta-v2" and transformers.__version__.startswith("5.15."):
        pytest.skip("this release of transformers can't load DeBERTa's newer head")
    backbone = Backbone(make_tiny_model(tmp_path, family, **MASKED[family]), FP32)
    rows = [{"a": "rain and wind " * n, "b": "soup"} for n in (1, 9, 3)]
    prompts, reference = (
        backbone.template(parse_pattern("{a} || {mask} is {b}"), 64)(rows),
        AutoModelForMaskedLM.from_pretrained(tmp_path),
    )
    expected = []
    for prompt in prompts:
        segments = torch.tensor([prompt.segments]) * (reference.config.type_vocab_size > 1)
        expected.append(reference(torch.tensor([prompt.ids]), token_type_ids=segments).logits[0, prompt.masks[0]])
    for layers in (0, 1, None):
        encoder = Encoder(backbone, layers)
        torch.testing.assert_close(
            encoder.vocabulary_logits(encoder.mask_states(prompts)), torch.stack(expected), atol=1e-4, rtol=0
        )


@pytest.fixture(scope="module")
def deberta(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("deberta"), "deberta-v2", **MASKED["deberta"])


def test_only_the_top_layers_of_another_family_train(deberta):
    trained = [name for name, weight in Encoder(Backbone(deberta), 1).named_parameters() if weight.requires_grad]
    assert any(".layer.1." in name for name in trained) and not any(".layer.0." in name for name in trained)


QUICK = {"steps": 250, "rate": 1e-3, "head_rate": 3e-3, "n_patterns": 1, "synonym_epochs": 2}


@pytest.mark.parametrize(
    "make",
    [
        lambda model: ASCMClassifier(sources=[Mask(model)]),
        lambda model: ASCMClassifier(model, effort="paper", settings=QUICK),
        lambda model: ACatClassifier(
            model, settings={"rate": 3e-3, "epochs": 25, "patience": 25, "layers": None, "head_start": 2}
        ),
    ],
    ids=["mask", "ascm", "acat"],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_method_learns_on_another_family_and_is_stored(make, device, tmp_path):
    albert = make_tiny_model(tmp_path / "albert", "albert", **MASKED["albert"])
    classifier = make(albert).set_params(verbose=False, device=device).fit(*toy_texts(90))
    assert classifier.score(*TEST) > 0.8 and classifier.explain("rain and snow").fillers
    classifier.save(tmp_path / "model")
    np.testing.assert_allclose(
        load(tmp_path / "model", device=device).predict_proba(TEXTS), classifier.predict_proba(TEXTS), atol=1e-6
    )
    with pytest.raises(ValueError, match=r"albert' is not on our own pass"):
        classifier.export(tmp_path / "onnx", "onnx")
    shutil.rmtree(albert)
    assert (pickle.loads(pickle.dumps(classifier)).predict(TEXTS) == classifier.predict(TEXTS)).all()


def test_what_cannot_work_says_why(deberta, tmp_path):
    with pytest.raises(ValueError, match="prefixes inside attention"):
        PrefixClassifier(Backbone(deberta), "{text}", 2, 32, 4)
    with pytest.raises(ValueError, match="between two layers"):
        Mixer(Backbone(deberta), "{text}", 2, 1, 32)
    AutoConfig.for_model("bart").save_pretrained(tmp_path / "bart")
    with pytest.raises(ValueError, match="an encoder with a decoder"):
        Backbone(tmp_path / "bart")
    sizes = {"embedding_size": 16, "intra_bottleneck_size": 16}
    with pytest.raises(ValueError, match="not one state times the vocabulary's rows"):
        Backbone(make_tiny_model(tmp_path / "mobile", "mobilebert", **sizes))


def sentence_model(folder, family="bert", pooling="mean", dense=False, length=20, **options):
    "Save a tiny model as sentence-transformers does."
    body = make_tiny_model(folder / "body", "bert" if family in ("qwen3", "gemma3_text", "static") else family)
    if family in ("qwen3", "gemma3_text"):
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16, "vocab_size": 250}
        config = AutoConfig.for_model(
            family, **sizes, num_attention_heads=2, num_key_value_heads=1, initializer_range=0.1
        )
        AutoModel.from_config(config).save_pretrained(body)
    if family == "static":
        modules = [StaticEmbedding(AutoTokenizer.from_pretrained(body), embedding_dim=32)]
    else:
        modules = [
            Transformer(body, max_seq_length=length),
            Pooling(32, pooling),
            *[Dense(32, 12), Normalize()] * dense,
        ]
    SentenceTransformer(modules=modules, device="cpu", **options).save(str(folder / "model"), create_model_card=False)
    return str(folder / "model")


PROMPTED = {"prompts": {"query": "about: "}, "default_prompt_name": "query"}
EMBEDDERS = {  # and the kind of branch that each gets
    "mean": ({}, "sentence"),
    "first token": ({"pooling": "cls"}, "sentence"),
    "prompt": ({"family": "mpnet", **PROMPTED}, "sentence"),
    "braces": ({"prompts": {"query": "about {it}: "}, "default_prompt_name": "query"}, "sentence"),
    "dense": ({"dense": True, **PROMPTED}, "sentence-transformers"),
    "max": ({"pooling": "max"}, "sentence-transformers"),
    "deberta": ({"family": "deberta-v2"}, "sentence-transformers"),
    "albert": ({"family": "albert"}, "sentence-transformers"),
    "qwen3": ({"family": "qwen3", "pooling": "lasttoken", **PROMPTED}, "sentence-transformers"),
    "gemma": ({"family": "gemma3_text", "dense": True}, "sentence-transformers"),
    "model2vec": ({"family": "static"}, "sentence-transformers"),
}


def features(source, texts):
    "What a fit reads with `source`, and the kind of its branch."
    estimator = ASCMClassifier(sources=[source], settings={"truncation": "longest", "windows": 1})  # as it cuts
    _, [branch] = resolve_arguments(estimator, TEXTS, LABELS, None, 0).load(FP32)
    return branch.states(branch.prompts([{"text": text} for text in texts])), branch.kind


@pytest.mark.parametrize("name", EMBEDDERS)
def test_an_embedder_gives_the_vectors_of_sentence_transformers(name, tmp_path):
    (options, kind), texts = EMBEDDERS[name], [*TEXTS[:4], "Soup, and more?", " ".join(TEXTS[:8])]
    expected = SentenceTransformer(model := sentence_model(tmp_path, **options), device="cpu").encode(texts)
    np.testing.assert_allclose(Embedder(model).encode(texts), expected, atol=1e-4)
    found, route = features(Embedder(model), texts)
    np.testing.assert_allclose(found, normalize(expected), atol=1e-4)
    assert route == kind


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prompt"),
    [("intfloat/e5-small-v2", None), ("intfloat/e5-small-v2", "query: ")]
    + [
        (name, None)
        for name in {*languages.ENGLISH_EMBEDDERS, *languages.MANY_CLASS_EMBEDDERS, *languages.Language().embedders}
    ],
)
def test_published_embedders_take_the_fast_lane_to_the_same_vectors(name, prompt):
    texts = ["Where is my parcel?", "I was charged twice, and the Café said no."]
    found, route = features(Embedder(name, prompt), texts)
    np.testing.assert_allclose(
        found, normalize(SentenceTransformer(name, device="cpu").encode(texts, prompt=prompt)), atol=1e-4
    )
    assert route == "sentence"


@pytest.mark.parametrize("name", ["dense", "model2vec"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_librarys_route_is_tuned_gated_stored_and_moved(name, device, tmp_path):
    torch.manual_seed(0)
    model = sentence_model(tmp_path, **EMBEDDERS[name][0])
    settings = {"embedder_rate": 3e-3, "embedder_steps": 40, "embedder_layers": None}
    options = {"other": "none", "effort": "tuned", "settings": settings, "device": device, "verbose": False}
    classifier = ASCMClassifier(sources=[Embedder(model)], **options).fit(*toy_texts(90), TEST[0])
    frozen, tuned = classifier._network.branches
    assert (
        np.mean(tuned(tuned.prompts([{"text": text} for text in TEST[0]])).argmax(1).cpu().numpy() == np.arange(90) % 3)
        > 0.9
    )
    assert frozen.encoder is None and classifier.score(*TEST) > 0.75
    classifier.save(tmp_path / "saved")
    with pytest.raises(ValueError, match="model' is not on our own pass"):
        classifier.export(tmp_path / "onnx", "onnx")
    there = Path(model).rename(tmp_path / "there")
    for again in (load(tmp_path / "saved", embedder=there, device=device), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_allclose(again.predict_proba(TEXTS), classifier.predict_proba(TEXTS), atol=1e-5)


def test_a_first_token_model_with_a_prompt_trains_from_the_command_line_and_exports(run, tmp_path):
    model = sentence_model(tmp_path, pooling="cls", **PROMPTED)
    Path("rows.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in zip(TEXTS, LABELS)))
    run("train rows.csv --out saved --source", f"embedder:{model}")
    assert str(tmp_path) not in Path("saved/model.json").read_text()
    run("export saved --format onnx --out shipped")
    np.testing.assert_allclose(
        Classifier("shipped").predict_proba(TEST[0]), load("saved").predict_proba(TEST[0]), atol=1e-3
    )
    assert "is not ngrams, or mask" in run("train rows.csv --out other --source words", status=2).err


def test_a_stored_model_refuses_an_embedder_whose_pooling_has_changed(tmp_path):
    model = sentence_model(tmp_path, pooling="max")
    ASCMClassifier(sources=[Embedder(model)], verbose=False).fit(TEXTS, LABELS).save(tmp_path / "saved")
    (pooling := Path(model) / "1_Pooling/config.json").write_text(pooling.read_text().replace('"max"', '"lasttoken"'))
    with pytest.raises(ValueError, match=r"configuration of .* has changed"):
        load(tmp_path / "saved")


def test_no_code_in_an_embedders_folder_is_run(tmp_path):
    model = Path(sentence_model(tmp_path, dense=True))
    ASCMClassifier(sources=[Embedder(model)], verbose=False).fit(TEXTS, LABELS).save(tmp_path / "saved")
    (model / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Pooling: ...")
    modules = json.loads((model / "modules.json").read_text())
    modules[1]["type"] = "custom.Pooling"
    (model / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(ValueError, match="could not be loaded"):
        load(tmp_path / "saved")
    assert not (tmp_path / "ran").exists()


def test_an_embedder_that_lacks_weights_is_refused(tmp_path):
    file = Path(model := sentence_model(tmp_path, pooling="max")) / "model.safetensors"
    kept = {name: weight for name, weight in load_file(file).items() if "layer.1." not in name}
    save_file({name: weight.clone() for name, weight in kept.items()}, file, {"format": "pt"})
    with pytest.raises(ValueError, match="lacks some of its encoder's weights"):
        ASCMClassifier(sources=[Embedder(model)], verbose=False).fit(TEXTS, LABELS)


@pytest.mark.slow
def test_a_tokenizer_that_sees_spaces_keeps_the_fast_lane_and_exports(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilroberta-base")
    model = make_tiny_model(tmp_path / "model", "roberta", vocab_size=len(tokenizer), num_hidden_layers=1)
    tokenizer.save_pretrained(model)
    found, route = features(Embedder(model), TEXTS)
    np.testing.assert_allclose(found, normalize(SentenceTransformer(model, device="cpu").encode(TEXTS)), atol=1e-4)
    classifier = ASCMClassifier(sources=[Embedder(model)], verbose=False).fit(TEXTS, LABELS)
    classifier.export(tmp_path / "onnx", "onnx")
    np.testing.assert_allclose(
        Classifier(tmp_path / "onnx").predict_proba(TEXTS), classifier.predict_proba(TEXTS), atol=1e-3
    )
    assert route == "sentence"


def test_two_embedders_may_both_move(tmp_path):
    models = [Path(make_tiny_model(tmp_path / str(seed), seed=seed)) for seed in (0, 1)]
    classifier = ASCMClassifier(sources=list(map(Embedder, models)), settings={"least_weight": 0}, verbose=False)
    classifier.fit(TEXTS, LABELS).save(tmp_path / "saved")
    there = [model.rename(model.with_suffix(".moved")) for model in models]
    again = load(tmp_path / "saved", embedder=there[::-1])
    assert (again.predict_proba(TEXTS) == classifier.predict_proba(TEXTS)).all()
    assert [source.model for source in again.sources] == list(map(str, there))
