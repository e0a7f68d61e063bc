"Time contestants in turns, so that a speed is a ratio from one run."

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModelForMaskedLM

from acat_ascm.ascm.model import ASCM, ascm_loss, corrupt
from acat_ascm.ascm.settings import PUBLISHED
from acat_ascm.core.backbone import Backbone
from acat_ascm.core.batching import shuffled
from acat_ascm.core.device import Compute, Int8Linear
from acat_ascm.core.prompts import Prompt
from acat_ascm.core.training import train


def race(contestants: Mapping[str, Callable[[int], object]], rounds: int) -> dict[str, list[float]]:
    "Each contestant's seconds in each round. It is given the round's number, and round 0 only warms up."
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for number in range(rounds + 1):
        for name, run in contestants.items():
            start = time.perf_counter()
            run(number)
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - start)
    return {name: times[1:] for name, times in seconds.items()}


def speedup(seconds: Mapping[str, Sequence[float]], name: str, over: str) -> float:
    "How many times as fast `name` was as `over`."
    return float(np.median(np.divide(seconds[over], seconds[name])))


def linear_operations(backbone: Backbone, prompts: Sequence[Prompt]) -> int:
    "The operations that the frozen layers spend in linear maps to read the masks of `prompts`."
    total = 0

    def count(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        nonlocal total
        total += 2 * inputs[0].numel() * output.shape[-1]

    hooks = [m.register_forward_hook(count) for m in backbone.layers.modules() if isinstance(m, nn.Linear | Int8Linear)]
    backbone.states(prompts, backbone.depth, "gaps")
    for hook in hooks:
        hook.remove()
    return total


def bare_products(compute: Compute, width: int, operations: float) -> tuple[Callable[[int], object], int]:
    "A contestant that does about `operations` in matrix products, and exactly how many."
    rows, linear = torch.randn(2048, width), nn.Linear(width, 4 * width, bias=False).requires_grad_(False)
    each = 2 * len(rows) * linear.weight.numel()
    repeats = max(1, round(operations / each))
    if compute.precision == "int8":
        whole, levels = Int8Linear(linear, rows), rows.abs().to(torch.uint8)
        return lambda _: [whole.multiply(levels).shape for _ in range(repeats)], each * repeats
    rows, weight = (part.to(compute.device, compute.dtype) for part in (rows, linear.weight))
    output = rows @ weight.T
    return lambda _: [torch.mm(rows, weight.T, out=output) for _ in range(repeats)], each * repeats


def our_step(model: ASCM, prompts: Sequence[Prompt], size: int) -> Callable[[int], object]:
    rng = np.random.default_rng(0)

    def loss(batch: list[int]) -> Tensor:
        chosen = [prompts[row] for row in batch]
        return ascm_loss(model, chosen, [0] * len(batch), chosen, PUBLISHED.fine_tuning.mlm_weight, rng)

    return lambda _: train(
        model, loss, shuffled(len(prompts), size, rng), PUBLISHED.fine_tuning.schedule(1), model.backbone.compute
    )


def plain_step(backbone: Backbone, prompts: Sequence[Prompt], size: int) -> Callable[[int], object]:
    device, pad, rng = backbone.compute.device, backbone.tokenizer.pad_token_id, np.random.default_rng(0)
    model = AutoModelForMaskedLM.from_pretrained(backbone.identity.name, dtype=torch.float32).to(device).train()
    optimiser, length = (
        torch.optim.AdamW(model.parameters(), PUBLISHED.fine_tuning.rate),
        min(256, backbone.parts.max_length),
    )

    def loss(batch: Sequence[Prompt], targets: list[int]) -> Tensor:
        ids = torch.tensor([[*p.ids, *[pad] * (length - len(p.ids))] for p in batch], device=device)
        logits = model(ids, attention_mask=ids != pad).logits
        rows, places = zip(*((row, place) for row, prompt in enumerate(batch) for place in prompt.masks))
        return cross_entropy(logits[list(rows), list(places)], torch.tensor(targets, device=device))

    def step(_: int) -> None:
        chosen = [prompts[row] for row in next(shuffled(len(prompts), size, rng))]
        corrupted, targets = zip(*(corrupt(prompt, backbone, rng) for prompt in chosen))
        (
            loss(chosen, [0] * len(chosen))
            + loss(corrupted, [token for row_targets in targets for token in row_targets])
        ).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step
