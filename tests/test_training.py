from copy import deepcopy
from itertools import repeat

import pytest
import torch

from acat_ascm import ASCMClassifier
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import InputError
from acat_ascm.core.training import Schedule, seeded, train
from acat_ascm.lessons.course import make_tiny_model, toy_texts

FP32 = choose_compute("cpu", "fp32")


@pytest.mark.parametrize("micro_batch", [None, 3])
def test_the_loop_equals_a_plain_one(micro_batch):
    with seeded(0):
        model, x = torch.nn.Linear(4, 2), torch.randn(8, 4)
    plain = deepcopy(model)
    schedule = Schedule(5, 8, rate=0.1, weight_decay=0.5, clip=0.2, micro_batch=micro_batch)
    train(model, lambda rows: model(x[rows]).square().mean(), repeat(list(range(8))), schedule, FP32)

    groups = [{"params": [plain.weight], "weight_decay": 0.5}, {"params": [plain.bias], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups)
    for rate in (0.1, 0.08, 0.06, 0.04, 0.02):
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.zero_grad()
        plain(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.2)
        optimiser.step()
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


def test_divergence_is_reported():
    model = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="diverged"):
        train(model, lambda _: model.weight.sum() / 0, repeat([0]), Schedule(2, 1, 0.1), FP32)


def test_seeding_leaves_the_callers_generator_alone():
    state = torch.get_rng_state()
    with seeded(1):
        torch.rand(3)
    assert torch.get_rng_state().equal(state)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_model_of_roberta_larges_size_trains_in_16_gb(precision, tmp_path):
    sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    folder = make_tiny_model(
        tmp_path,
        "roberta",
        [f"w{n}" for n in range(50_000)],
        max_position_embeddings=514,
        initializer_range=0.02,
        **sizes,
    )
    texts = [" ".join([text] * 60) for text in toy_texts(32)[0]]
    settings = {"steps": 2, "stair_steps": 2, "rounds": 1, "micro_batch": 4, "synonym_epochs": 1}
    torch.cuda.reset_peak_memory_stats()
    classifier = ASCMClassifier(folder, effort="paper", settings=settings, device="cuda", precision=precision)
    classifier.fit(texts, toy_texts(32)[1], texts)
    assert torch.cuda.max_memory_allocated() < 15e9
