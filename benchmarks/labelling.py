"Rounds of labelling on cached features: do the suggested rows help, and does the estimate hold the truth?"

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from acat_ascm.api.estimate import held_out_estimate
from acat_ascm.api.evaluation import Answers
from acat_ascm.api.suggestions import cosine_kernel, greedy_variance_reduction
from acat_ascm.fewshot.fit import HeldOut
from acat_ascm.fewshot.fusion import SourceFeatures, cross_validate, fuse
from benchmarks.methods import Encoded, encode_once
from benchmarks.tasks import Run, Split

OFFERED, ROUNDS, ROUND_SIZE, DRAWS = 600, 4, 20, 4


@dataclass(frozen=True)
class Bench(Encoded):
    "A labelled reserve and a pool, of which the first rows are offered for labelling and the rest are scored."

    truth: np.ndarray  # of the reserve and the pool

    @property
    def offered(self) -> np.ndarray:
        return len(self.features[0].labels) + np.arange(min(OFFERED, len(self.features[0].pool) * 3 // 5))

    def balanced(self, each: int, rng: np.random.Generator) -> np.ndarray:
        "`each` rows of every class, from the reserve."
        labels = self.features[0].labels
        return np.concatenate([rng.choice(np.flatnonzero(labels == c), each, replace=False) for c in set(labels)])

    def given(self, rows: np.ndarray, labels: np.ndarray) -> list[SourceFeatures]:
        free = np.setdiff1d(self.offered, rows)
        return [
            replace(source, labelled=source.seen[rows], labels=labels, pool=source.seen[free])
            for source in self.features
        ]

    def fit(self, rows: np.ndarray) -> tuple[Answers, list[SourceFeatures]]:
        "The answers for every row, and the features of the sources that were kept."
        fusion = fuse(self.given(rows, self.truth[rows]), self.settings, self.ranks)
        logits = fusion.logits(self.features, [source.seen for source in self.features])
        return Answers.from_logits(logits), [self.features[number] for number in fusion.readouts]

    def scores(self, answers: Answers) -> dict[str, float]:
        truth, said = (labels[self.offered[-1] + 1 :] for labels in (self.truth, answers.probabilities.argmax(1)))
        return {
            "accuracy": np.mean(truth == said).round(4),
            "macro_f1": round(f1_score(truth, said, average="macro"), 4),
        }

    def held_out(self, rows: np.ndarray, labels: np.ndarray) -> HeldOut:
        logits = cross_validate(self.given(rows, labels), self.settings, self.ranks)
        truth = np.eye(logits.shape[1], dtype=bool)[labels]
        return HeldOut([{"text": str(row)} for row in rows], truth, *np.split(logits, [len(rows)]))


WAYS = ("at random", "suggest", "doubt alone", "covering doubt", "rare classes")


def _choose(way: str, bench: Bench, rows: np.ndarray, answers: Answers, kept: Sequence[SourceFeatures]) -> np.ndarray:
    both = np.r_[rows, free := np.setdiff1d(bench.offered, rows)]
    chances = answers.probabilities[both]
    if way == "doubt alone":
        second, first = np.sort(chances[len(rows) :], 1)[:, -2:].T
        table = pd.DataFrame({"margin": first - second, "best": chances[len(rows) :].argmax(1)}).sort_values("margin")
        return free[table.groupby("best").cumcount().sort_values(kind="stable").index[:ROUND_SIZE]]
    rarity = chances @ (1 / np.bincount(bench.truth[rows]))
    weights = {"suggest": None, "covering doubt": 1 - chances.max(1), "rare classes": rarity}[way]
    alike = cosine_kernel(
        np.hstack([source.seen[both] for source in kept]), [b for source in kept for b in source.branch.blocks]
    )
    return both[greedy_variance_reduction(alike, np.isin(both, rows), ROUND_SIZE, weights)]


def _labelling(way: str, bench: Bench, rows: np.ndarray, first: Any, rng: np.random.Generator) -> tuple[Any, Answers]:
    "The labelled rows after every round, and the answers then. `first` is the fit of the starting `rows`."
    if way == "at random":
        rows = np.r_[rows, rng.choice(bench.offered, ROUNDS * ROUND_SIZE, replace=False)]
        return rows, bench.fit(rows)[0]
    answers, kept = first
    for _ in range(ROUNDS):
        answers, kept = bench.fit(rows := np.r_[rows, _choose(way, bench, rows, answers, kept)])
    return rows, answers


def _wrong_labels_found(bench: Bench, rows: np.ndarray, rng: np.random.Generator) -> int:
    labels, n_classes = bench.truth[rows], bench.truth.max() + 1
    labels[-5:] = (labels[-5:] + rng.integers(1, n_classes, 5)) % n_classes
    answers = Answers.from_logits((held_out := bench.held_out(rows, labels)).logits)
    doubted = [row for row in np.argsort(-answers.confidence) if not answers.right(held_out.truth)[row]]
    return int(np.sum(np.greater_equal(doubted[:5], len(rows) - 5)))


def one_draw(bench: Bench, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    first = bench.fit(start := bench.balanced(2, rng))
    ends = {way: _labelling(way, bench, start, first, rng) for way in WAYS}
    ends["8 a class"] = (even := bench.balanced(8, rng), bench.fit(even)[0])
    found = {"start": bench.scores(first[0])} | {name: bench.scores(answers) for name, (_, answers) in ends.items()}
    estimates, classes = {}, range(bench.truth.max() + 1)
    for name in ("8 a class", "at random", "suggest"):
        rows = ends[name][0]
        estimates[name] = held_out_estimate(bench.held_out(rows, bench.truth[rows]), False, classes, "the model")
    return {"scores": found, "estimates": estimates, "found": _wrong_labels_found(bench, ends["at random"][0], rng)}


def labelling(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    encoded = encode_once(run, split, cache)
    bench = Bench(
        encoded.features, encoded.settings, encoded.ranks, np.r_[encoded.features[0].labels, split.pool_truth()]
    )
    return {"draws": [one_draw(bench, draw) for draw in range(DRAWS)]}
