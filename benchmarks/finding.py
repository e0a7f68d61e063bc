"Finding, counting and weak labels on the jobs, from cached states. Each method takes what `methods` describes."

from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from acat_ascm import ASCMClassifier
from acat_ascm.api.counting import count_interval
from acat_ascm.api.suggestions import ALPHA, recall_p_value
from acat_ascm.fewshot.fusion import fuse
from acat_ascm.fewshot.pool import shift
from benchmarks.jobs import zero_shot_logits
from benchmarks.methods import encode_once, fitted, scores
from benchmarks.tasks import Run, Split, texts

WANTED = {
    "ade": "adverse drug event",
    "amazon_counterfactual": "counterfactual",
    "twitter_complaints": "complaint",
    "tw_irony": "irony",
    "enron_spam": "spam",
    "review_screening": "included",
}
SHARE, ROUND, RECALL, AUDIT, AUDITS = 0.05, 20, 0.9, 100, 200


def hunt(truth: np.ndarray, rank: Callable[[np.ndarray], np.ndarray], to_the_stop: bool = False) -> dict[str, float]:
    "`rank` scores every row, given the numbers of those that have been read."
    read, stop = np.zeros(0, int), None
    while len(read) < len(truth) and (truth[read].sum() < RECALL * truth.sum() or (to_the_stop and stop is None)):
        order = np.argsort(-rank(read), kind="stable")
        finds = truth[read := np.r_[read, order[~np.isin(order, read)][:ROUND]]]
        if stop is None and recall_p_value(finds.tolist(), finds.sum(), len(truth) - len(read), RECALL) < ALPHA:
            stop = {"read at the stop": len(read) / len(truth), "recall at the stop": finds.sum() / truth.sum()}
    needed = np.argmax(truth[read].cumsum() >= RECALL * truth.sum()) + 1
    found = {"read": needed / len(truth)} | (stop if stop and to_the_stop else {})
    return {name: round(float(value), 4) for name, value in found.items()}


def finding(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    "All the job's rows, thinned to one wanted row in twenty. Only the wanted class is described."
    wanted, every = WANTED[run.task], pd.concat([split.pool, split.test])
    rest = every[every["label"] != wanted].assign(label="no")
    kept = every[every["label"] == wanted].sample(round(len(rest) * SHARE / (1 - SHARE)), random_state=seed)
    split = Split({wanted: split.classes[wanted], "no": None}, every[:0], pd.concat([kept, rest]), every[:0])
    encoded = encode_once(replace(run, settings={"entailment_tokens": None}), split, cache, other="no")
    labels, number = split.pool_truth(), sorted(split.classes).index(wanted)
    truth, new = labels == number, list(split.pool["text"].iloc[split.pool_order()])

    def ours(read: np.ndarray) -> np.ndarray:
        features = encoded.with_labels(read, labels)
        logits = fuse(features, encoded.settings).logits(features, [source.pool for source in encoded.features])
        return logits[:, number] - logits[:, 1 - number]

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform([*new, split.classes[wanted]])

    def svm(read: np.ndarray) -> np.ndarray:
        "The description is a wanted row, and a hundred random rows stand in for the rest, as in AutoTAR."
        presumed = np.setdiff1d(np.random.default_rng(len(read)).choice(len(truth), 100, replace=False), read)
        rows, targets = np.r_[len(truth), read, presumed], np.r_[True, truth[read], np.zeros(len(presumed), bool)]
        return (
            LinearSVC(class_weight="balanced", random_state=0).fit(words[rows], targets).decision_function(words[:-1])
        )

    yes, no = zero_shot_logits(run, replace(split, classes={wanted: split.classes[wanted]}), new, cache)[:, 0].T
    peers = {"TF-IDF and SVM": hunt(truth, svm), "zero-shot pipeline": hunt(truth, lambda _: yes - no)}
    return {"rows": len(truth), "wanted": int(truth.sum()), "ours": hunt(truth, ours, to_the_stop=True), **peers}


def counting(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    "For each class: its share, how often the interval holds its count, and its width over that of the audit alone."
    model, corpus = fitted(run, split, cache), pd.concat([split.pool, split.test])
    chances, rng, found = model.predict_proba(texts(corpus)), np.random.default_rng(seed), {}
    audits = [rng.choice(len(corpus), AUDIT, replace=False) for _ in range(AUDITS)]
    for name, column in zip(model.classes_, chances.T):
        truth = (corpus["label"] == name).to_numpy()
        ours, alone = (
            np.array([count_interval(f, rows, truth[rows])[1:] for rows in audits]) for f in (column, 0 * column)
        )
        held = np.mean((ours[:, 0] <= truth.sum()) & (truth.sum() <= ours[:, 1]))
        found[name] = np.round([truth.mean(), held, np.diff(ours).mean() / np.diff(alone).mean()], 4).tolist()
    tickets = pd.read_csv(files("acat_ascm") / "data/tickets.csv")[["text", "label"]]
    commonest = split.test[split.test["label"] == split.test["label"].mode()[0]]
    batches = {"its test rows": split.test, "those of one class": commonest, "the bundled tickets": tickets}
    return {"classes": found, "shifts": {name: _shift(model, batch) for name, batch in batches.items()}}


def _shift(model: ASCMClassifier, table: pd.DataFrame) -> float | None:
    if not (likeness := model.report_["likeness"]):
        return None
    network: Any = model._network
    with model._cached():
        branch = network.branches[likeness["source"]]
        offsets = branch.states(branch.prompts(model._rows(texts(table)[:50]))) - branch.centre.numpy()
    return round(shift(offsets.mean(0), len(offsets), likeness["spread"]), 4)


def weak_labels(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, float]:
    "Macro-F1 on the test rows, where 300 rows of the pool have labels of one kind or another."
    classes, rng, run = np.array(list(split.classes)), np.random.default_rng(seed), replace(run, settings={"folds": 0})
    truth, lengths = split.pool["label"][:300].map(list(classes).index).to_numpy(), split.pool["text"][:300].str.len()
    others = (truth + rng.integers(1, len(classes), 300)) % len(classes)
    kinds = {
        "a fifth wrong": np.where(rng.random(300) < 0.2, others, truth),
        "useless": rng.integers(len(classes), size=300),
        "always the next class": (truth + 1) % len(classes),
        "the first class for every long text": np.where(lengths > lengths.quantile(0.6), 0, truth),
    }
    clean = replace(split, labelled=pd.concat([split.labelled, split.pool[:300]]), pool=split.pool[300:])
    models = {"none": fitted(run, split, cache), "clean": fitted(run, clean, cache)}
    for name, weak in kinds.items():
        models[name] = fitted(run, split, cache, weak=[*classes[weak].tolist(), *[None] * (len(split.pool) - 300)])
    return {
        name: scores(split.test["label"], model.predict(texts(split.test)))["macro_f1"]
        for name, model in models.items()
    }
