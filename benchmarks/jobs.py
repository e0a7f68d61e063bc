"The twelve jobs: our defaults, and peers that get the same descriptions, labels, pool and windows."

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from acat_ascm import ASCMClassifier
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.core.backbone import Backbone, caching
from acat_ascm.core.device import choose_compute
from acat_ascm.core.messages import verbosity
from acat_ascm.fewshot.config import FAST
from acat_ascm.fewshot.fit import read_classes
from acat_ascm.sources import window_means
from acat_ascm.sources.embedder import Embedder, EmbedderBranch
from acat_ascm.sources.entailment import UNLISTED_LOG_ODDS, Entailer, Entailment, EntailmentBranch
from acat_ascm.sources.languages import LANGUAGES, MANY_CLASSES, Language
from acat_ascm.sources.mask import Mask
from benchmarks.methods import fitted, scores
from benchmarks.peers import PENALTIES
from benchmarks.tasks import Run, Split, texts

ENCODERS = {"all-mpnet": ("sentence-transformers/all-mpnet-base-v2", ""), "e5": ("intfloat/e5-small-v2", "query: ")}
PEER_SETTINGS: dict[str, dict[str, Any]] = {
    "zero-shot pipeline": {"model": LANGUAGES["en"].entailment},
    **{f"{name} on a job": {"model": model, "penalties": PENALTIES} for name, model in ENCODERS.items()},
    "TF-IDF": {"penalties": PENALTIES},
}


def ours(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    model = fitted(run, split, cache)
    found = {name: model.report_[name] for name in ("sources", "asked_share")}
    return {"defaults": found | {"test": scores(split.test["label"], model.predict(texts(split.test)))}}


def multilingual(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, float]:
    "Macro-F1 on the first 300 rows of the pool, with and without the multilingual entailment model."
    split, embedder = replace(split, pool=split.pool.sort_index()[:300]), Embedder(Language().embedders[0])
    contestants = {
        "mask and encoder": [Mask(), embedder],
        "encoder and entailment": [embedder, Entailment()],
        "entailment alone": [Entailment()],
    }
    said = {
        name: fitted(run, split, cache, sources=sources).predict(texts(split.pool))
        for name, sources in contestants.items()
    }
    return {name: scores(split.pool["label"], answers)["macro_f1"] for name, answers in said.items()}


def stability(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, float]:
    "The share of the pool's answers that change from those of fp32 and the first seed. It takes 200 rows in all."
    rows = pd.concat([split.labelled, split.pool]).sort_index()[:200].sample(frac=1, random_state=seed)
    split, run = (
        replace(split, labelled=rows[: run.labels], pool=rows[run.labels :]),
        replace(run, settings={"folds": 0}),
    )
    kinds: dict[str, dict[str, Any]] = {
        "fp32": {},
        "bf16": {"precision": "bf16"},
        "int8": {"precision": "int8"},
        "another seed": {"seed": 1},
    }
    said = {
        name: fitted(run, split, cache, **{"precision": "fp32"} | given).predict(texts(split.pool))
        for name, given in kinds.items()
    }
    exact = said.pop("fp32")
    return {name: round(float(np.mean(answers != exact)), 4) for name, answers in said.items()}


def _scored(split: Split, answers: dict[str, Any]) -> dict[str, Any]:
    return {setting: {"test": scores(split.test["label"], said)} for setting, said in answers.items()}


def entailment_logits(branch: EntailmentBranch, new: list[str]) -> np.ndarray:
    "`[texts, classes, labels]`. For a text that fits one window, these are the logits that the pipeline sees."
    pairs = [
        branch.template.fill([premise.ids, hypothesis])
        for premise in branch.prompts([{"text": text} for text in new])
        for hypothesis in branch.hypotheses
    ]
    outputs = branch.backbone.outputs([window for pair in pairs for window in pair.windows])
    means = window_means(outputs[:, : branch.backbone.n_labels], [len(pair.windows) for pair in pairs])
    return means.unflatten(0, (len(new), -1)).numpy()


@cache
def _entailer(precision: str) -> Entailer:
    return Entailer(LANGUAGES["en"].entailment, choose_compute("cpu", precision))


def zero_shot_logits(run: Run, split: Split, new: list[str], cache: str | None) -> np.ndarray:
    entailer, descriptions = _entailer(run.precision), [words or "" for words in split.classes.values()]
    with entailer.caching(cache), torch.no_grad():
        return entailment_logits(EntailmentBranch(entailer, ["text"], descriptions, len(descriptions), 512, 8), new)


def zero_shot(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    classes = np.array(list(split.classes))
    if len(classes) >= MANY_CLASSES:  # so it has our shortlist, and with that the log-odds alone
        plan = resolve_arguments(
            ASCMClassifier(sources=[Entailment()], classes=split.classes), None, None, texts(split.test), 0
        )
        [branch] = plan.load(choose_compute("cpu", run.precision))[1]
        with caching(branch.backbones, cache), verbosity(False):
            read_classes([branch], plan.task)
            features = branch.states(branch.prompts(texts(split.test).to_dict("records")))
        features[features == UNLISTED_LOG_ODDS] = -np.inf
        said = classes[features[:, : len(classes)].argmax(1)]
        return _scored(split, {"one label": said, "multi_label": said})
    yes, no = np.moveaxis(zero_shot_logits(run, split, list(split.test["text"]), cache), 2, 0)
    return _scored(split, {"one label": classes[yes.argmax(1)], "multi_label": classes[(yes - no).argmax(1)]})


@cache
def _encoder(method: str, precision: str) -> EmbedderBranch:
    name, prompt = ENCODERS[method.removesuffix(" on a job")]
    backbone = Backbone(name, choose_compute("cpu", precision), headless=True)
    return EmbedderBranch(backbone, prompt + "{text}", 1, 0, FAST.ascm.model.max_length, windows=FAST.windows)


def _examples(split: Split) -> tuple[list[str], list[str]]:
    "The labelled texts and their labels. Each description is one more."
    return [*split.labelled["text"], *map(str, split.classes.values())], [*split.labelled["label"], *split.classes]


def frozen_encoder(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    branch, (known, labels), classes = (
        _encoder(run.method, run.precision),
        _examples(split),
        np.array(list(split.classes)),
    )
    with caching([branch.backbone], cache):
        vectors, pool, test = (
            branch.states(branch.prompts([{"text": text} for text in part]))
            for part in (known, split.pool["text"], split.test["text"])
        )
    named, centre = vectors[-len(classes) :], pool.mean(0)
    answers = {
        "cosine": classes[(test @ named.T).argmax(1)],
        "cosine, centred on the pool": classes[((test - centre) @ named.T).argmax(1)],
    }
    size = np.sqrt(pool.var(0).sum())  # E5's vectors all lie close together, and would need a far larger C
    for penalty in PENALTIES if run.labels else ():
        regression = LogisticRegression(C=penalty, class_weight="balanced", max_iter=500)
        answers[f"regression, C={penalty}"] = regression.fit((vectors - centre) / size, labels).predict(
            (test - centre) / size
        )
    return _scored(split, answers)


def tfidf(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    known, labels = _examples(split)
    union = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), sublinear_tf=True),
    )
    vectors, test = (
        union.fit_transform([*known, *split.pool["text"]])[: len(known)],
        union.transform(split.test["text"]),
    )
    models = {
        f"regression, C={c}": LogisticRegression(C=c, class_weight="balanced", solver="newton-cg") for c in PENALTIES
    }
    models["SVM"] = LinearSVC(class_weight="balanced", random_state=0)
    return _scored(split, {name: model.fit(vectors, labels).predict(test) for name, model in models.items()})


PEERS = {
    "zero-shot pipeline": zero_shot,
    **{f"{name} on a job": frozen_encoder for name in ENCODERS},
    "TF-IDF": tfidf,
}
