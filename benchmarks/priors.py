"""Fit the fusion's priors on training rows of every task, and score each task with itself left out of that fit.

Each prior is tried at two thirds and at one and a half times its starting value, with the others held. It moves if the
tasks' mean gain is over twice its standard error: following every small gain does worse on tasks that were left out.
A task's score is the mean over its counts of labels: macro-F1 on a job, and accuracy on any other task. It is
taken on training rows that are neither labelled nor in the pool, since the pool's own rows flatter its clusters.
"""

import gc
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from acat_ascm.core.writing import write_atomically
from acat_ascm.experiments.runner.records import fingerprint, recorded
from acat_ascm.fewshot.config import Priors
from acat_ascm.fewshot.fusion import SourceLogits, combine
from benchmarks.methods import Encoded, encode_once
from benchmarks.runner import our_method
from benchmarks.tasks import GROUPS, JOBS, SUITE, Run, split_of, usual_labels

START = Priors(10, 0.3, 1.5, 4, 0.5, 1.5, 0.7, 0.5, 3, 1.25, 2, 0.5, 1.4, 4, 0.15, 3, 3, 1.5, 0.15)
FACTORS = 2 / 3, 3 / 2


@dataclass(frozen=True)
class Problem:
    run: Run
    encoded: Encoded
    held_out: list[np.ndarray]  # each source's features of rows that the fit doesn't see
    truth: np.ndarray  # of those

    def opinions(self, prior: Priors) -> list[SourceLogits]:
        return [SourceLogits(source, self.encoded.settings, prior) for source in self.encoded.features]

    def score(self, opinions: Sequence[SourceLogits], prior: Priors) -> float:
        features, fusion = (
            self.encoded.features,
            combine(opinions, self.encoded.settings, self.encoded.ranks, prior=prior),
        )
        said = fusion.logits(features, self.held_out).argmax(1)
        return 100 * (
            f1_score(self.truth, said, average="macro") if self.run.protocol == "job" else np.mean(said == self.truth)
        )


def _draws(run: Run, encoded: Encoded, truth: np.ndarray, counts: Sequence[int]) -> Iterator[Problem]:
    "Other labelled rows from among those that were read: at random on a job, and else so many of each class."
    for seed, count in enumerate(counts):
        order = pd.Series(truth).sample(frac=1, random_state=seed)
        held, order = order[: len(order) // 4], order[len(order) // 4 :]
        rows = (order.head(count) if run.protocol == "job" else order.groupby(order).head(count)).index.to_numpy()
        drawn = replace(encoded, features=encoded.with_labels(rows, truth, unseen=held.index.tolist()))
        states = [source.seen[held.index] for source in encoded.features]
        yield Problem(replace(run, labels=count), drawn, states, held.to_numpy())


def problems(run: Run, data_dir: str, cache: str | None) -> list[Problem]:
    encoded, few = encode_once(run, split := split_of(run, 1, data_dir), cache), usual_labels(run.task)
    truth = np.r_[encoded.features[0].labels, split.pool_truth()[: len(encoded.features[0].pool)]]
    counts = (
        (0, 30, 30, 30, 100, 100, 300)
        if run.protocol == "job"
        else (0, few)
        if run.task in GROUPS["intents"]
        else (0, 3, 3, few, few, few)
    )
    return list(_draws(run, encoded, truth, counts))


def task_scores(task_problems: Sequence[Problem], priors: Sequence[Priors]) -> list[float]:
    found = []
    for problem in task_problems:
        opinions: dict[tuple[float, ...], list[SourceLogits]] = {}
        for number, prior in enumerate(priors):
            key = prior.label_variance, prior.log_odds_scale * (problem.run.protocol == "job")
            if key not in opinions:
                opinions[key] = problem.opinions(prior)
            found.append((number, problem.run.labels, problem.score(opinions[key], prior)))
    return pd.DataFrame(found).groupby([0, 1]).mean().groupby(level=0).mean()[2].round(3).tolist()


def trials() -> dict[str, Priors]:
    changed = {
        f"{name} {factor:.2f}": {name: round(value * factor, 3)}
        for name, value in asdict(START).items()
        for factor in FACTORS
    }
    return {"start": START} | {name: replace(START, **change) for name, change in changed.items()}


def chosen(scores: pd.DataFrame) -> Priors:
    "From the `scores` of some tasks, with a column for each trial."
    gains, tried, moves = scores.sub(scores["start"], axis=0), trials(), {}
    for trial in gains.mean()[gains.mean() > 2 * gains.sem()].sort_values().index:
        name = trial.split()[0]
        moves[name] = getattr(tried[trial], name)
    return replace(START, **moves)


RUNS = {
    f"{task}, the job": Run(task, "auto", 300, precision="bf16", protocol="job", settings={"entailment_tokens": None})
    for task in JOBS
}
RUNS |= {task: Run(task, "fast", usual_labels(task)) for task in SUITE}


def fit_priors(data_dir: str, cache: str | None, runs: Mapping[str, Run] = RUNS) -> dict[str, Any]:
    tried = trials()

    def scored(name: str, priors: list[Priors]) -> list[float]:
        "Kept beside the cache, so that a stopped fit goes on."
        file = (
            Path(cache or ".")
            / f"priors-{fingerprint([name, list(map(asdict, priors)), our_method(runs[name].effort)])}.json"
        )
        if not file.exists():
            write_atomically(file, json.dumps(task_scores(problems(runs[name], data_dir, cache), priors)).encode())
            gc.collect()  # the task's models
        return list(json.loads(file.read_bytes()))

    scores = pd.DataFrame({name: scored(name, list(tried.values())) for name in runs}, list(tried)).T
    known, final = {prior: trial for trial, prior in tried.items()}, {}
    for name in runs:
        both = [chosen(scores), chosen(scores.drop(name))]
        final[name] = (
            [scores.loc[name, known[prior]] for prior in both] if set(both) <= set(known) else scored(name, both)
        )
    return {"priors": asdict(chosen(scores)), "trials": scores.to_dict("index"), "fitted, and left out": final}


def record_priors(data_dir: str, cache: str | None, folder: str | Path, command: str) -> dict[str, Any]:
    run = {"kind": "priors", "start": asdict(START), "factors": FACTORS, "tasks": list(RUNS)}
    return recorded(folder, "priors", run, command, lambda: fit_priors(data_dir, cache), "bf16")
