"Make each run's record, and find it again."

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from acat_ascm.core.messages import flat
from acat_ascm.experiments.runner.records import fingerprint, read_record, recorded, run_key
from acat_ascm.fewshot.config import FAST, PRIORS, TUNED_EMBEDDER
from acat_ascm.sources.languages import BESIDE_ENTAILMENT, LANGUAGES, MANY_CLASS_EMBEDDERS, NAME_SENTENCES
from benchmarks import costs, finding, jobs, methods
from benchmarks.answers import answers, same_answers
from benchmarks.labelling import labelling
from benchmarks.peers import PENALTIES
from benchmarks.tasks import Run, Split, split_of

RECORDS = Path(__file__).parent.parent / "nbs/results/suite"
PEERS = {**dict.fromkeys(methods.ENCODERS, methods.frozen_encoder), "SetFit": methods.setfit, **jobs.PEERS}
METHODS: dict[str, Callable[[Run, Split, int, str | None], dict[str, Any]]] = {
    **dict.fromkeys(("fast", "tuned", "mask alone"), methods.ours),
    "auto": jobs.ours,
    "costs": costs.costs,
    "finding": finding.finding,
    "counting": finding.counting,
    "weak labels": finding.weak_labels,
    "stability": jobs.stability,
    "multilingual": jobs.multilingual,
    **PEERS,
    "parts": methods.parts,
    "labelling": labelling,
    "strays": methods.strays,
    "label sets": methods.label_sets,
    "promises": methods.promises,
}
Record = dict[str, Any]


def our_method(effort: str = "fast", protocol: str | None = None) -> dict[str, Any]:
    "All that decides our answers. The fixed problem is small, in English, and can't load the real models."
    settings = flat(TUNED_EMBEDDER if effort == "tuned" else FAST)
    languages = [asdict(LANGUAGES[code]) for code in ("en", "de", "es", "zh")]
    return {
        "key": fingerprint([settings, flat(PRIORS), languages, MANY_CLASS_EMBEDDERS, BESIDE_ENTAILMENT]),
        "answers": answers(effort, protocol == "five classes"),  # no job has the four or five that a glance needs
    }


def is_current(record: Record) -> bool:
    "Whether today's code would measure the same method."
    run = record["run"]
    if run.get("method") in PEERS:
        return run_key({"peer": run["settings"]}) == run_key({"peer": _peer(Run(run["task"], run["method"], 0))})
    today, then = our_method(run.get("ours", {}).get("effort", "fast"), run.get("protocol")), run.get("ours", {})
    return then.get("key") == today["key"] and same_answers(then["answers"], today["answers"])


def _peer(run: Run) -> dict[str, Any]:
    if run.method in jobs.PEERS:
        return jobs.PEER_SETTINGS[run.method]
    if run.method == "SetFit":
        return asdict(methods.SETFIT)
    return {"model": methods.encoder_name(run), "names": NAME_SENTENCES, "penalties": PENALTIES}


def _asked(run: dict[str, Any]) -> str:
    "A key for what was asked, whichever code answered."
    usual = asdict(Run("", "", 0)) | {"settings": run.get("changes", {})}
    return run_key({name: value if name == "settings" else run.get(name, value) for name, value in usual.items()})


def describe(run: Run) -> dict[str, Any]:
    effort, asked = run.effort, asdict(run)
    asked |= {"kind": "suite", "changes": asked["settings"]}
    if run.method in PEERS:
        return asked | {"settings": _peer(run)}
    return asked | {"ours": {"effort": effort, **our_method(effort, run.protocol)}}


def _paths(run: Run, folder: str | Path) -> list[Path]:
    wanted = _asked(asdict(run) | {"changes": run.settings})
    return [
        path for path in sorted(Path(folder).glob(f"{_name(run)}-*.json")) if _asked(read_record(path)["run"]) == wanted
    ]


def _name(run: Run) -> str:
    return f"{run.task}-{run.method.replace(' ', '_')}-{run.labels}"


def find(run: Run, folder: str | Path = RECORDS, earlier: bool = False) -> Record | None:
    "The record of `run` with today's method or, if `earlier` allows it, with another."
    records = [read_record(path) for path in _paths(run, folder)]
    return next(iter([*filter(is_current, records), *(records if earlier else ())]), None)


def measure(run: Run, data_dir: str | Path, folder: str | Path, cache: str | None, command: str) -> Record:
    "The record of `run`, measured now unless `folder` has it. It takes the place of any older one."
    splits = [split_of(run, seed, data_dir) for seed in run.seeds]
    data, older = fingerprint([table for split in splits for table in split.contents()]), _paths(run, folder)
    if (record := find(run, folder)) and record["run"]["data"] == data:
        return record

    def results() -> dict[str, Any]:
        return {"splits": [METHODS[run.method](run, split, seed, cache) for split, seed in zip(splits, run.seeds)]}

    record = recorded(folder, _name(run), describe(run) | {"data": data}, command, results, run.precision)
    for path in older:
        path.unlink()
    return record


def splits_of(runs: dict[Any, Run], folder: str | Path = RECORDS) -> dict[Any, list[dict[str, Any]]]:
    "Each run's results, by its name, for those that have a record with today's method."
    found = {name: find(run, folder) for name, run in runs.items()}
    return {name: record["results"]["splits"] for name, record in found.items() if record}


def score_table(runs: Sequence[Run], folder: str | Path = RECORDS, earlier: bool = False) -> pd.DataFrame:
    "A line for each split and each setting of a method, with its scores in percent."
    lines = []
    for run in runs:
        record = find(run, folder, earlier)
        for seed, split in zip(run.seeds, record["results"]["splits"] if record else ()):
            for setting, found in split.items():
                line = {"task": run.task, "method": run.method, "labels": run.labels, "seed": seed, "setting": setting}
                line |= {name: 100 * value for name, value in found.get("test", {}).items()}
                lines.append(
                    line
                    | {
                        "on the pool": 100 * found.get("pool", {}).get("accuracy", np.nan),
                        "sources": found.get("sources"),
                    }
                )
    return pd.DataFrame(lines)


def best_settings(table: pd.DataFrame) -> pd.DataFrame:
    "Each method's lines under the one setting that did best on the pools, as a mean over the tasks."
    means = table.groupby(["method", "setting"])["on the pool"].mean().fillna(0)
    return table[table.set_index(["method", "setting"]).index.isin(means.groupby("method").idxmax())]


def provenance(records: Iterable[Record | None]) -> pd.DataFrame:
    "Where some records were made, and whether by today's method."
    lines = [
        {name: record["hardware"][name] for name in ("cpu", "cores", "threads", "precision")}
        | {
            "method": "today's"
            if is_current(record)
            else f"as it was at {record['commit'][:7] if record['commit'] else 'an earlier commit'}"
        }
        for record in records
        if record
    ]
    return pd.DataFrame(lines).value_counts().rename("records").sort_index().reset_index()
