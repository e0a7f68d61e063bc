"What a default fit with an entailment model costs, and how fast it predicts. It needs the machine to itself."

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from transformers import pipeline

from acat_ascm import ASCMClassifier, load
from acat_ascm.core.device import DTYPES
from acat_ascm.sources.languages import LANGUAGES
from benchmarks.methods import scores
from benchmarks.tasks import Run, Split, texts
from benchmarks.timing import race

STUDENTS = {"MiniLM student": "sentence-transformers/all-MiniLM-L6-v2", "e5 student": "intfloat/e5-small-v2"}
TURN, ROUNDS = 96, 3
# On Linux a process's peak starts at its parent's size, so a small parent stands between this program and the command.
PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command_cost(command: str, folder: str | Path) -> dict[str, float]:
    "A command's seconds, and its peak memory in GB."
    program, *arguments = command.split()
    start = time.perf_counter()
    line = [sys.executable, "-c", PARENT, str(Path(sys.executable).with_name(program)), *arguments, "--quiet"]
    kibibytes = int(subprocess.check_output(line, cwd=folder).split()[-1])
    return {"seconds": round(time.perf_counter() - start, 1), "gb": round(kibibytes * 1024 / 1e9, 2)}


def costs(run: Run, split: Split, seed: int, cache: str | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, export = Path(scratch), pd.concat([split.labelled, split.pool.assign(label=None)])
        export.to_csv(folder / "export.csv", index=False)
        pd.Series(split.classes, name="description").rename_axis("label").to_csv(folder / "classes.csv")
        train = (
            f"acat-ascm train export.csv --classes classes.csv --out model --cache cache --precision {run.precision}"
        )
        fit, ours = command_cost(train, folder), load(folder / "model").set_params(cache=None, verbose=False)

        given: dict[str, Any] = {"classes": split.classes, "precision": run.precision, "cache": folder / "cache"}
        refitted, more = ASCMClassifier(verbose=False, **given), split.pool.iloc[split.pool_order()[:20]]
        refitted.fit(texts(split.labelled), split.labelled["label"], texts(split.pool))
        labelled, start = pd.concat([split.labelled, more]), time.perf_counter()
        refitted.fit(texts(labelled), labelled["label"], texts(split.pool))
        refit = round(time.perf_counter() - start, 1)
        variants = {"no triage": {"settings": {"triage": False}}} | {n: {"student": s} for n, s in STUDENTS.items()}
        models = {"ours": ours}
        for name, changes in variants.items():
            model = ASCMClassifier(verbose=False, **given, **changes)
            model.fit(texts(split.labelled), split.labelled["label"], texts(split.pool))
            models[name] = model.set_params(cache=None)

    usual = pipeline("zero-shot-classification", LANGUAGES["en"].entailment, dtype=DTYPES[run.precision], batch_size=32)
    by_description, new = {words: label for label, words in split.classes.items()}, list(split.test["text"])

    def zero_shot(batch: list[str]) -> list[str]:
        order = np.argsort(list(map(len, batch)))  # which saves it padding, as ours does
        found = usual([batch[row] for row in order], list(by_description), hypothesis_template="{}")
        return [by_description[found[place]["labels"][0]] for place in order.argsort()]

    turns, said = [new[:8], *(new[TURN * number :][:TURN] for number in range(ROUNDS))], dict[str, list[str]]()

    def timed(name: str, predict: Any) -> Any:
        return lambda number: said.setdefault(name, []).extend(predict(turns[number]))

    predictors = {name: model.predict for name, model in models.items()} | {"pipeline": zero_shot}
    seconds = race({name: timed(name, predict) for name, predict in predictors.items()}, ROUNDS)
    quality = {name: scores(split.test["label"][: TURN * ROUNDS], answers[8:]) for name, answers in said.items()}
    found = {"pool": len(split.pool), "fit": fit, "refit": refit, "asked": ours.report_["asked_share"]}
    return found | {"seconds": seconds, "scores": quality}
