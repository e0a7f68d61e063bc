import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

from acat_ascm.core.architectures import FAMILIES
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.batching import Batch
from acat_ascm.core.classifier import Encoder
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import InputError
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.lessons.course import make_tiny_model, toy_texts
from acat_ascm.sources.mask import MaskBranch

FP32 = choose_compute("cpu", "fp32")
SLOW = ["google-bert/bert-base-cased", "distilbert/distilbert-base-uncased", "answerdotai/ModernBERT-base"]


def assert_equals_transformers(name, tolerance):
    backbone, reference = Backbone(name, FP32), AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32)
    rows = [{"a": " ".join([text] * (1 + 6 * index)), "b": text} for index, text in enumerate(toy_texts(4)[0])]
    prompts = backbone.template(parse_pattern("{a} || it is {mask} {b}"), 128)(rows)
    expected = []
    for prompt in prompts:
        segments = {"token_type_ids": torch.tensor([prompt.segments])} if reference.config.model_type == "bert" else {}
        expected.append(reference(torch.tensor([prompt.ids]), **segments).logits[0, prompt.masks[0]])
    for layers in (0, 1, None):
        encoder = Encoder(backbone, layers)
        logits = encoder.vocabulary_logits(encoder.mask_states(prompts))
        torch.testing.assert_close(logits, torch.stack(expected), atol=tolerance, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_logits_of_transformers(family, tmp_path):
    config = {"local_attention": 8} if family == "modernbert" else {"type_vocab_size": 1} if "roberta" in family else {}
    assert_equals_transformers(make_tiny_model(tmp_path, family, num_hidden_layers=4, **config), 1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilroberta-base",
        *(pytest.param(name, marks=pytest.mark.slow) for name in [*SLOW, "FacebookAI/xlm-roberta-base"]),
    ],
)
def test_pretrained_models_give_the_logits_of_transformers(name):
    assert_equals_transformers(name, 5e-3)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert"])
def test_a_sentence_encoder_gives_the_mean_state_of_transformers(family, tmp_path):
    (reference := AutoModel.from_pretrained(make_tiny_model(tmp_path, family))).save_pretrained(tmp_path)
    backbone, rows = Backbone(tmp_path, FP32, headless=True), [{"text": "rain and wind " * n} for n in (1, 30, 4)]
    prompts = backbone.template(parse_pattern("{text}", 0), 128)(rows)
    expected = torch.stack([reference(torch.tensor([prompt.ids]))[0][0].mean(0) for prompt in prompts])
    with backbone.caching():
        for layers in (0, 0, 1, None):  # the second is read from the cache
            torch.testing.assert_close(Encoder(backbone, layers).mean_states(prompts), expected, atol=1e-4, rtol=0)


def test_a_prefix_acts_as_more_tokens_in_attention(backbone):
    [prompt] = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain and wind"}])
    layer, n = backbone.layers[0], len(prompt.ids)
    hidden, extra = torch.randn(n, backbone.width), torch.randn(3, backbone.width)
    prefix = torch.stack([layer.parts["key"](extra), layer.parts["value"](extra)])[None]
    longer = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain and wind a a a"}])
    expected = layer(torch.cat([extra, hidden]), Batch(longer, FP32.device), None)[3:]
    torch.testing.assert_close(layer(hidden, Batch([prompt], FP32.device), None, prefix), expected)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert"])
@pytest.mark.parametrize("prefixed", [False, True])
def test_attention_with_next_to_no_dropout_equals_attention_without(family, prefixed, tmp_path):
    never = dict.fromkeys(["attention_probs_dropout_prob", "attention_dropout"], 1e-12)
    backbone = Backbone(make_tiny_model(tmp_path, family, hidden_dropout_prob=0.0, local_attention=4, **never), FP32)
    prompts = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain " * n} for n in (2, 9, 1)])
    encoder, prefixes = Encoder(backbone, None), torch.randn(2, 3, 2, 5, backbone.width) if prefixed else None
    expected = encoder.mask_states(prompts, prefixes=prefixes)
    torch.testing.assert_close(encoder.train().mask_states(prompts, prefixes=prefixes), expected)


def test_the_summary_is_the_mean_state_below_the_last_layer(tiny, backbone):
    prompts = backbone.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain and wind"}, {"text": "soup"}])
    reference = AutoModelForMaskedLM.from_pretrained(tiny)
    states = [reference(torch.tensor([p.ids]), output_hidden_states=True).hidden_states[-2][0].mean(0) for p in prompts]
    for layers in (0, 1, None):
        summaries = Encoder(backbone, layers).mask_states(prompts, summary=True)[:, backbone.width :]
        torch.testing.assert_close(summaries, torch.stack(states))


def test_each_gap_of_a_joined_prompt_has_its_own_state_and_its_texts_summary(tiny, backbone):
    model = MaskBranch(backbone, "{mask} {text} is {mask}", 2, 0, 32)
    reference = AutoModelForMaskedLM.from_pretrained(tiny)
    prompts = model.prompts([{"text": "rain and wind"}, {"text": "soup"}])
    for prompt, read in zip(prompts, model.read(prompts), strict=True):
        *_, below, last = reference(torch.tensor([prompt.ids]), output_hidden_states=True).hidden_states
        gaps = reference.cls.predictions.transform(last[0, list(prompt.masks)])
        torch.testing.assert_close(read, torch.cat([gaps.mean(0), below[0].mean(0)]))


def test_training_an_encoder_leaves_the_backbone_alone(backbone):
    originals = {weight.data_ptr() for part in vars(backbone.parts).values() for weight in _weights(part)}
    encoder = Encoder(backbone, None)
    assert not originals & {weight.data_ptr() for weight in encoder.parameters()}
    assert encoder.part("decoder").weight is encoder.part("words").weight


def _weights(part):
    return part.parameters() if isinstance(part, torch.nn.Module) else []


def test_a_model_without_a_trained_head_is_refused(tiny, tmp_path):
    make_tiny_model(tmp_path)
    AutoModel.from_pretrained(tiny).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained language-model head"):
        Backbone(tmp_path)


@pytest.mark.parametrize(("family", "options"), [("gpt2", {}), ("bert", {"is_decoder": True})])
def test_a_causal_model_is_refused(family, options, tmp_path):
    AutoConfig.for_model(family, **options).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not a masked language model"):
        Backbone(tmp_path)


def test_an_incomplete_folder_is_refused(tmp_path):
    make_tiny_model(tmp_path)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="lacks its tokenizer"):
        Backbone(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="could not be loaded"):
        Backbone(tmp_path)


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="could not be loaded"):
        Backbone(tmp_path)


def test_a_cache_folder_serves_a_later_run_of_the_same_model_only(tiny, tmp_path, monkeypatch):
    first, second = Backbone(tiny, FP32), Backbone(tiny, FP32)
    other = Backbone(make_tiny_model(tmp_path / "other", words=["so", "because", "or"], seed=1), FP32)
    prompts = first.template(parse_pattern("{mask} {text}"), 32)([{"text": "rain"}])
    monkeypatch.setattr(second, "layers", None)
    states = []
    for backbone in (first, second, other):
        with backbone.caching(tmp_path / "cache"):
            states.append(backbone.states(prompts, 1))
    assert states[0].equal(states[1]) and not np.allclose(states[0], states[2])


XEON = {"cpu_name": "Intel Xeon", "avx512_bf16": True, "avx512_vnni": True}


@pytest.mark.parametrize(
    ("features", "limit", "expected"),
    [
        ({"avx512_bf16": True, "avx512_vnni": True}, None, "bf16"),
        ({"avx512_bf16": True, "avx512_vnni": True}, "AVX512_CORE_VNNI", "int8"),
        ({"avx512_bf16": True, "avx512_vnni": True}, "AVX2", "fp32"),
        ({"avx_vnni": True}, None, "int8"),
        (XEON, None, "int8"),
        (XEON | {"amx_bf16": True}, None, "bf16"),
        (XEON | {"amx_bf16": True}, "AVX512_CORE_BF16", "int8"),
        ({"avx2": True}, None, "fp32"),
    ],
)
def test_precision_follows_the_processor(features, limit, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit or "DEFAULT")
    assert choose_compute("cpu").precision == expected
