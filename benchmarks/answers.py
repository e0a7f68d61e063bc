"""Our method's answers on a small fixed problem.

A record holds them, and counts as today's only while they stay the same. So nobody has to remember a version number.
"""

import tempfile
import warnings
import zlib
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from acat_ascm import ASCMClassifier
from acat_ascm.lessons.course import make_tiny_entailer, make_tiny_model, toy_texts
from acat_ascm.sources.embedder import Embedder
from acat_ascm.sources.entailment import Entailment
from acat_ascm.sources.mask import Mask

TOLERANCE = 0.03  # in logits: far more than another processor's rounding, and less than a change of method
RATINGS = ["terrible", "bad", "good", "great"]
make_rated = partial(make_tiny_model, words=RATINGS)


def fixed_model(folder: Path, seed: int, make: Callable[..., str] = make_rated) -> str:
    "A tiny model with weights from NumPy, which no release of `transformers` changes."
    make(folder, hidden_dropout_prob=0.0)
    weights = safetensors.numpy.load_file(file := folder / "model.safetensors")
    for name, weight in weights.items():
        if weight.ndim > 1:
            weights[name] = (
                np.random.default_rng([seed, zlib.crc32(name.encode())]).normal(0, 0.1, weight.shape).astype("f")
            )
    safetensors.numpy.save_file(weights, file, {"format": "pt"})
    return str(folder)


@cache
def answers(effort: str, glance: bool = False) -> list[float]:
    "The logits of a few texts, from each kind of fit that the `effort` has, and from one with a `glance` if asked."
    (texts, labels), rng = toy_texts(150), np.random.default_rng(0)
    texts = [
        f"{' '.join(text.split()[:3])} {' '.join(other.split()[:2])}"
        for text, other in zip(texts, rng.permutation(texts))
    ]
    pool = [text for number, text in enumerate(texts[24:]) if number % 6 != 1]  # in which one class is rarer
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        mask, first, second = (fixed_model(Path(folder) / str(seed), seed) for seed in range(3))
        usual: dict[str, Any] = {
            "sources": [Mask(mask), Embedder(first), Embedder(second)],
            "effort": effort,
            "language": "en",
        }
        entailer = fixed_model(Path(folder) / "entailer", 3, make_tiny_entailer)
        described = {"sources": [Embedder(first), Entailment(entailer, 2, second)], "classes": labels[:3]}
        glanced = {"sources": [Embedder(first), Entailment(entailer)], "classes": RATINGS}
        fits: list[tuple[dict[str, Any], list[Any]]] = [({}, labels[:12])]
        if effort == "auto":  # which asks an entailment model
            fits = [(described, []), (described, labels[:12]), (described, labels[:9] + labels[:1] * 3)]
            fits += [(glanced, RATINGS * 3)] * glance
        if effort == "fast":
            fits += [
                ({"classes": labels[:3]}, []),
                ({"sources": [Mask(mask)]}, labels[:12]),
                ({}, RATINGS * 3),
                ({"other": "none"}, labels[:12]),
                (
                    {"multilabel": True},
                    [[label, other] if label < other else [label] for label, other in pairwise(labels[:13])],
                ),
            ]
        found = []
        for arguments, y in fits:
            model = ASCMClassifier(**usual | arguments, device="cpu", precision="fp32", verbose=False)
            logits = np.log(model.fit(texts[: len(y)], y, pool).predict_proba(texts[12:15]))
            found += (logits - logits.mean(1, keepdims=True)).round(3).ravel().tolist()
    return found


def same_answers(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, atol=TOLERANCE, rtol=0)
