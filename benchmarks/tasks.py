"The benchmarks' tasks, and how each is split into labelled rows, a pool and test rows."

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from acat_ascm.data.rows import as_rows, distinct, few_shot_split
from acat_ascm.data.tasks import TASKS, load_task

GROUPS = {
    "intents": ("banking77", "clinc150"),
    "feeling": ("emotion", "sst5", "financial_phrasebank", "yelp_review_full"),
    "topics": ("github_issues", "ag_news", "yahoo_answers"),
    "yes or no": ("enron_spam", "sms_spam", "tw_offensive", "amazon_counterfactual"),
    "other languages": ("gnad", "tweets_es", "tnews"),
}
SUITE = [task for tasks in GROUPS.values() for task in tasks]
INTENTS = (*GROUPS["intents"], "hwu64")
SMALL = (*INTENTS, "gnad", "tnews")  # too few rows for 64 labels a class
WORDS, CHARACTERS, TEST_ROWS = 110, 700, 1000
TRAINING_ROWS = {"ag_news": 2700, "yahoo_answers": 1940, "yelp_review_full": 1940, "mnli": 1940}
NONE = "none of these"
JOB_GROUPS = {
    "a criterion": (
        *("ade", "scicite", "review_screening", "amazon_counterfactual"),
        *("twitter_complaints", "tw_irony", "enron_spam"),
    ),
    "routing": ("cfpb_complaints", "products_hier", "github_issues", "dbpedia"),
    "long texts": ("movie_reviews_full",),
}
JOBS = [task for tasks in JOB_GROUPS.values() for task in tasks]
JOB_ROWS = {"train": 600, "test": 400}
WRITTEN = pd.read_csv(Path(__file__).parent / "descriptions.csv").set_index("label").groupby("task")["description"]


@dataclass(frozen=True)
class Run:
    "One method on one task, over its splits. It makes one record."

    task: str
    method: str
    labels: int  # for each class in the suite's protocol, and in all in the others
    seeds: Sequence[int] = (1, 2, 3)  # of the splits
    pool: bool = True
    skew: float | None = None  # one class's share of the pool
    precision: str = "int8"  # for reading, not for training: it needs only AVX2
    protocol: str = "suite"  # one of PROTOCOLS
    sizes: Mapping[str, int] = field(default_factory=dict)  # for the protocol
    settings: Mapping[str, Any] = field(default_factory=dict)  # changes to ours

    @property
    def effort(self) -> str:
        return "auto" if self.protocol in ("job", "five classes") else "tuned" if self.method == "tuned" else "fast"


@dataclass(frozen=True)
class Split:
    "Tables with the text's columns and a `label`. The pool's labels are for scoring alone."

    classes: Mapping[str, str | None]  # each label, with any words for it
    labelled: pd.DataFrame
    pool: pd.DataFrame
    test: pd.DataFrame

    def pool_order(self) -> list[int]:
        "The order in which a fit takes the pool."
        return distinct(as_rows(texts(self.pool)))

    def pool_truth(self) -> np.ndarray:
        "The number of each text's class, in that order."
        return self.pool["label"].map(sorted(self.classes).index).to_numpy()[self.pool_order()]

    def contents(self) -> list[Any]:
        return [table.to_numpy().tolist() for table in (self.labelled, self.pool, self.test)]


def texts(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="label")


def usual_labels(task: str) -> int:
    "For each class."
    return 5 if task in INTENTS else 8


@cache
def paper_table(task: str, split: str, data_dir: str | Path) -> pd.DataFrame:
    "The rows of one of the ASCM paper's tasks. MNLI's test rows are its matched development set."
    table = load_task(task, "dev_matched" if (task, split) == ("mnli", "test") else split, data_dir).to_pandas()
    return pd.DataFrame({"text": table["a"] + " " + table["b"], "label": table["label"]}) if "a" in table else table


@cache
def whole_table(task: str, split: str, data_dir: str | Path) -> pd.DataFrame:
    "The texts and their labels, in a fixed random order."
    if task in TASKS:
        table = paper_table(task, split, data_dir)
        table = table.assign(label=[TASKS[task].classes[name] if name.isdigit() else name for name in table["label"]])
    else:
        table = pd.read_csv(Path(data_dir) / "suite" / task / f"{split}.csv", dtype=str, keep_default_na=False)
    return table.sample(frac=1, random_state=0)


@cache
def suite_table(task: str, split: str, data_dir: str | Path) -> pd.DataFrame:
    "The same, cut short."
    table = whole_table(task, split, data_dir)
    short = [" ".join(text.split()[:WORDS])[:CHARACTERS] for text in table["text"]]
    return pd.DataFrame({"text": short, "label": table["label"].tolist()})


def skewed(is_common: np.ndarray, share: float) -> np.ndarray:
    "As many row numbers as can be, in order, of which `share` are where `is_common`."
    common, others = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    total = min(len(is_common), len(common) / share, len(others) / (1 - share))
    return np.sort(np.r_[common[: round(total * share)], others[: round(total * (1 - share))]])


def suite_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "Every seed draws its labels from one reserve, and shares the pool and the test rows, so each is encoded once."
    train = suite_table(run.task, "train", data_dir)
    reserve = train.groupby("label").tail(2 * usual_labels(run.task) if run.task in SMALL else 64)
    pool, classes = (
        train.drop(reserve.index)[: 2000 if run.task in INTENTS else 1000],
        sorted(set(train["label"])),
    )
    if run.skew:
        pool = pool.iloc[skewed((pool["label"] == classes[seed % len(classes)]).to_numpy(), run.skew)]
    labelled, test = (
        reserve.sample(frac=1, random_state=seed).groupby("label").head(run.labels),
        suite_table(run.task, "test", data_dir),
    )
    return Split(dict.fromkeys(classes), labelled, pool, test[:TEST_ROWS])


def paper_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "Whole texts, with the labels spread evenly. The sizes `pool` and `test` are 2,000 at most."
    train, test = (paper_table(run.task, part, data_dir) for part in ("train", "test"))
    rows = few_shot_split(train["label"].tolist(), run.labels, len(train), seed, n_rows=TRAINING_ROWS[run.task])
    classes = {name: words if name.isdigit() else None for name, words in TASKS[run.task].classes.items()}
    pool, test = train.iloc[rows.pool][: run.sizes.get("pool", 2000)], test.sample(frac=1, random_state=0)
    return Split(classes, train.iloc[rows.labelled], pool, test[: run.sizes.get("test", 2000)])


def stray_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "The suite's split, with `held_classes` as strays, or else the task's own: some as `examples` or `in_pool`."
    split = suite_split(run, seed, data_dir)
    if count := run.sizes.get("held_classes"):
        held = np.random.default_rng(seed).choice(list(split.classes), count, replace=False)
        test = split.test.assign(label=split.test["label"].mask(split.test["label"].isin(held), NONE))
        classes = {name: words for name, words in split.classes.items() if name not in held}
        labelled, pool = (table[~table["label"].isin(held)] for table in (split.labelled, split.pool))
        return Split(classes, labelled, pool if run.sizes.get("clean_pool") else split.pool, test)
    strays, examples = suite_table(run.task, "oos", data_dir).assign(label=NONE), run.sizes.get("examples", 0)
    used = examples + run.sizes.get("in_pool", 0)
    parts = zip((split.labelled, split.pool, split.test), (strays[:examples], strays[examples:used], strays[used:]))
    return Split(split.classes, *map(pd.concat, parts))


def random_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "Labels at random, from the `reserve` rows that follow the `pool`."
    train, test = (suite_table(run.task, part, data_dir) for part in ("train", "test"))
    pool, rest = train[: run.sizes["pool"]], train[run.sizes["pool"] :][: run.sizes.get("reserve")]
    labelled = rest.sample(run.labels, random_state=seed)
    return Split(dict.fromkeys(sorted(set(train["label"]))), labelled, pool, test[: run.sizes.get("test", TEST_ROWS)])


def label_set_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "The same, where each row has a list of labels."
    split, cells = (
        random_split(run, seed, data_dir),
        (suite_table(run.task, part, data_dir)["label"] for part in ("train", "test")),
    )
    classes = sorted({label for cell in pd.concat(cells) if cell for label in cell.split(";")})
    tables = (split.labelled, split.pool, split.test)
    listed = (table.assign(label=[cell.split(";") if cell else [] for cell in table["label"]]) for table in tables)
    return Split(dict.fromkeys(classes), *listed)


def job_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "Whole texts. The labels are drawn blind, each count's among the next's. The other training rows are the pool."
    train, test = (whole_table(run.task, part, data_dir)[:rows] for part, rows in JOB_ROWS.items())
    train = train.sample(frac=1, random_state=seed)
    return Split(WRITTEN.get_group(run.task).sort_index().to_dict(), train[: run.labels], train[run.labels :], test)


def five_class_split(run: Run, seed: int, data_dir: str | Path) -> Split:
    "The rows of the classes that are described, with a pool of up to 2,000. An intent of HWU64 becomes its domain."
    classes, tables = WRITTEN.get_group(run.task).sort_index().to_dict(), []
    for part in ("train", "test"):
        table = whole_table(run.task, part, data_dir)
        table = table.assign(label=table["label"].str.split("_").str[0])
        tables.append(table[table["label"].isin(classes)])
    rows = pd.concat(tables).sample(frac=1, random_state=seed)
    return Split(classes, rows[: run.labels], rows[run.labels : -288][:2000], rows[-288:])


PROTOCOLS = {
    "five classes": five_class_split,
    "job": job_split,
    "suite": suite_split,
    "paper": paper_split,
    "strays": stray_split,
    "random": random_split,
    "label sets": label_set_split,
}


def split_of(run: Run, seed: int, data_dir: str | Path) -> Split:
    return PROTOCOLS[run.protocol](run, seed, data_dir)
