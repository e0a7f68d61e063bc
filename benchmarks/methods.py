"What is measured on one split. Each method takes the run, the split, its seed and the cache's folder."

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from acat_ascm import ASCMClassifier
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.api.estimate import review_threshold
from acat_ascm.ascm.method import FitSetup
from acat_ascm.core.backbone import Backbone, Vocabulary, caching
from acat_ascm.core.device import choose_compute
from acat_ascm.core.training import seeded
from acat_ascm.data.rows import as_rows, distinct
from acat_ascm.fewshot.config import FusionSettings
from acat_ascm.fewshot.fit import encode, find_ranks, read_classes, subsample_pool
from acat_ascm.fewshot.fusion import SourceFeatures, fuse
from acat_ascm.sources import CustomBranch
from acat_ascm.sources.languages import MANY_CLASS_EMBEDDERS, NAME_SENTENCES, Language
from acat_ascm.sources.mask import PromptChoice, choose_prompts, mask_branches
from acat_ascm.sources.ngrams import NGrams
from benchmarks.peers import PENALTIES, SetFit, embed, regression_answers
from benchmarks.tasks import GROUPS, NONE, Run, Split, texts

ENCODERS = {
    "all-mpnet": "all-mpnet-base-v2",
    "paraphrase-mpnet": "paraphrase-mpnet-base-v2",
    "MiniLM": "all-MiniLM-L6-v2",
}
SETFIT = SetFit("sentence-transformers/paraphrase-mpnet-base-v2", epochs=1)


def scores(truth: Sequence[str], predicted: Any) -> dict[str, float]:
    found = (
        accuracy_score(truth, predicted),
        f1_score(truth, predicted, average="macro"),
        matthews_corrcoef(truth, predicted),
    )
    return {name: round(float(value), 4) for name, value in zip(("accuracy", "macro_f1", "mcc"), found)}


def classifier(run: Run, split: Split, cache: str | None, **more: Any) -> ASCMClassifier:
    embedder = None if run.method == "mask alone" else "auto"
    given: dict[str, Any] = {
        "classes": split.classes,
        "settings": run.settings,
        "precision": run.precision,
        "cache": cache,
    } | more
    return ASCMClassifier(effort=run.effort, embedder=embedder, verbose=False, **given)


_last: list[object] = []  # which keeps the pretrained models loaded


def fitted(run: Run, split: Split, cache: str | None, weak: Any = None, **more: Any) -> ASCMClassifier:
    pool = texts(split.pool) if run.pool else None
    model = classifier(run, split, cache, **more)
    _last[:] = [model.fit(texts(split.labelled), list(split.labelled["label"]), pool, weak=weak)]
    return model


def ours(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    "A run with other settings is an ablation, and sees no test row."
    model, tables = fitted(run, split, cache), {"pool": split.pool, "test": split.test}
    parts = ["pool"] if run.settings else ["test"] if run.method == "tuned" else list(tables)
    found = {part: scores(tables[part]["label"], model.predict(texts(tables[part]))) for part in parts}
    return {"defaults": found | {name: model.report_[name] for name in ("language", "sources", "patterns", "estimate")}}


def encoder_name(run: Run) -> str:
    "In another language, each of the three peers is the multilingual encoder."
    foreign = run.task in GROUPS["other languages"]
    return Language().embedders[0] if foreign else f"sentence-transformers/{ENCODERS[run.method]}"


def frozen_encoder(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    new, n, labelled = [*split.pool["text"], *split.test["text"]], len(split.pool), split.labelled
    with (backbone := Backbone(encoder_name(run), choose_compute("cpu", run.precision), headless=True)).caching(cache):
        found = regression_answers(backbone, list(split.classes), list(labelled["text"]), list(labelled["label"]), new)
    return {
        setting: {"pool": scores(split.pool["label"], said[:n]), "test": scores(split.test["label"], said[n:])}
        for setting, said in found.items()
    }


def setfit(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    examples = [
        *split.labelled["text"],
        *(words or f"This text is about {name}." for name, words in split.classes.items()),
    ]
    with torch.autocast("cpu", enabled=run.precision == "bf16", cache_enabled=False):  # since the weights change
        predict = SETFIT.fit(examples, [*split.labelled["label"], *split.classes], seed)
    said = np.array(sorted(split.classes))[predict(list(split.test["text"])).argmax(1)]
    return {"defaults": {"test": scores(split.test["label"], said)}}


@dataclass(frozen=True)
class Encoded:
    "What the default sources have read in a split, for any number of fusions."

    features: list[SourceFeatures]
    settings: FusionSettings
    ranks: list[int] | None

    def with_labels(self, rows: np.ndarray, truth: np.ndarray, unseen: Sequence[int] = ()) -> list[SourceFeatures]:
        "Of the rows that were read, these get their `truth`. The rest, but for the `unseen`, are the pool."
        pool = np.setdiff1d(range(len(truth)), [*rows, *unseen])
        return [
            replace(
                source,
                labelled=source.seen[rows],
                labels=truth[rows],
                pool=source.seen[pool],
                stand_ins=dict.fromkeys(set(range(len(source.named))) - set(truth[rows]), source.pool),
            )
            for source in self.features
        ]


def encode_once(run: Run, split: Split, cache: str | None, **more: Any) -> Encoded:
    "The first steps of `fitted`."
    plan = resolve_arguments(
        classifier(run, split, cache, **more), texts(split.labelled), split.labelled["label"], texts(split.pool), 0
    )
    (mask, others), task, config = plan.load(choose_compute("cpu", run.precision)), plan.task, plan.config
    wording, task = PromptChoice({}, task.queries, task.queries), subsample_pool(task, others, config)
    with seeded(0) as rng, caching([mask, *(model for branch in others for model in branch.backbones)], cache):
        read_classes(others, task)
        if mask:
            wording = choose_prompts(vocabulary := Vocabulary(mask), task, config.mask, config.ascm)
            setup = FitSetup(vocabulary, task.examples, list(wording.prompts), wording.synonyms, config.ascm, rng)
            others = [*mask_branches(setup, config.mask, True, config.windows), *others]
        features = encode(task, others, wording.synonyms, rng)
    _last[:] = others
    return Encoded(features, config.fusion, find_ranks(task, wording.queries, config))


def _without_summary(source: SourceFeatures) -> SourceFeatures:
    branch = copy(source.branch)
    branch.blocks = [replace(block, share=float(block.name != "summary")) for block in branch.blocks]
    return replace(source, branch=branch)


def _ngrams(split: Split, like: SourceFeatures) -> SourceFeatures:
    branch = CustomBranch(NGrams(), choose_compute("cpu"), len(like.named))
    labelled, pool = (
        [rows[n] for n in distinct(rows)] for rows in (as_rows(texts(split.labelled)), as_rows(texts(split.pool)))
    )
    return replace(
        like, branch=branch, labelled=branch.states(branch.prompts(labelled)), pool=branch.states(branch.prompts(pool))
    )


def parts(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, float]:
    "The accuracy on the pool, with each part of the fusion taken out. Other languages have one sentence encoder."
    encoded, truth = encode_once(run, split, cache), split.pool_truth()
    everything, (mask, *embedders) = encoded.features, encoded.features

    def accuracy(features: Sequence[SourceFeatures] = everything, pool: bool = True, **changes: Any) -> float:
        settings = replace(encoded.settings, **changes)
        given = features if pool else [replace(source, pool=source.pool[:0]) for source in features]
        fusion = fuse(given, settings, encoded.ranks if settings.ratings else None)
        return round(
            float(np.mean(fusion.logits(features, [source.pool for source in features]).argmax(1) == truth)), 4
        )

    return {
        "everything": accuracy(),
        "the mask alone": accuracy([mask]),
        "no mask": accuracy(embedders),
        "no first sentence encoder": accuracy([mask, embedders[-1]]),
        "no second sentence encoder": accuracy([mask, embedders[0]]),
        "no summary beside the mask": accuracy([_without_summary(mask), *embedders]),
        "no label scores": accuracy(regress=False),
        "no weighing": accuracy(weigh=False, least_weight=0),
        "no source dropped": accuracy(least_weight=0),
        "no pool": accuracy(pool=False),
        "no clusters": accuracy(components=0),
        "no estimate of the shares": accuracy(class_priors=False),
        "no background class": accuracy([replace(source, background=()) for source in everything]),
        "no scale for ratings": accuracy(ratings=False),
        "with n-grams": accuracy([*everything, _ngrams(split, mask)]),
    }


def strays(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, float]:
    model, truth = fitted(run, split, cache, other=NONE), split.test["label"].to_numpy()
    chances, stray = model.predict_proba(texts(split.test)), truth == NONE
    said = model.classes_[chances.argmax(1)]
    found = {
        "auroc": roc_auc_score(stray, chances[:, model.classes_.tolist().index(NONE)]),
        "caught": np.mean(said[stray] == NONE),
        "lost": np.mean(said[~stray] == NONE),
        "accuracy": np.mean((said == truth)[~stray]),
    }
    return {name: round(float(value), 4) for name, value in found.items()}


def label_sets(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, dict[str, float]]:
    "For us and for each setting of the peer, the micro-F1 on the pool and on the test rows."
    classes, scored, labelled = list(split.classes), {"pool": split.pool, "test": split.test}, split.labelled
    binarizer, model = MultiLabelBinarizer(classes=classes).fit([]), fitted(run, split, cache, multilabel=True)
    said = {"ours": {name: model.predict(texts(table)) for name, table in scored.items()}}
    names = [name.replace("_", " ") for name in classes]
    targets = binarizer.transform([*labelled["label"], *([name] for name in classes)])
    for encoder in MANY_CLASS_EMBEDDERS:
        with (backbone := Backbone(encoder, choose_compute("cpu", run.precision), headless=True)).caching(cache):
            known = {form: embed(backbone, [*labelled["text"], *map(form.format, names)]) for form in NAME_SENTENCES}
            new = {name: embed(backbone, list(table["text"])) for name, table in scored.items()}
        for form, penalty in product(NAME_SENTENCES, PENALTIES):
            peer = OneVsRestClassifier(LogisticRegression(C=penalty, class_weight="balanced", max_iter=500))
            peer.fit(known[form], targets)
            setting = f"{encoder.split('/')[1]}, {form.format('NAME')}, C={penalty}"
            said[setting] = {name: peer.predict(vectors) for name, vectors in new.items()}
    truth = {name: binarizer.transform(table["label"]) for name, table in scored.items()}
    return {
        method: {name: round(f1_score(truth[name], chosen, average="micro"), 4) for name, chosen in answers.items()}
        for method, answers in said.items()
    }


def promises(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, dict[str, int]]:
    "For each accuracy that `--review` is asked for, how many test rows go unmarked, and how many of those are right."
    chances = (model := fitted(run, split, cache)).predict_proba(texts(split.test))
    right = model.classes_[chances.argmax(1)] == split.test["label"].to_numpy()
    passes = {asked: chances.max(1) >= review_threshold(model.report_["review"], asked) for asked in (0.8, 0.9, 0.95)}
    return {
        str(asked): {"rows": len(right), "unmarked": int(unmarked.sum()), "right": int(right[unmarked].sum())}
        for asked, unmarked in passes.items()
    }
