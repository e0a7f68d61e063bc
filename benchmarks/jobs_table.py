"The jobs' records as one table, for their page and for the README."

import pandas as pd

from benchmarks.grid import COUNTS, ON_JOBS, PEERS_ON_JOBS
from benchmarks.runner import score_table
from benchmarks.tasks import JOBS

OURS, PIPELINE = "acat-ascm", "zero-shot pipeline"


def job_scores(score: str = "macro_f1") -> pd.DataFrame:
    "A line for each job and count of labels, and a column for each method, under its setting with the best mean there."
    lines = score_table(ON_JOBS + PEERS_ON_JOBS)
    lines["method"] = lines["method"].replace("auto", OURS).str.removesuffix(" on a job")
    settings = lines.pivot_table(score, ["method", "labels", "setting"], "task")
    best = settings.loc[settings.mean(axis=1).groupby(["method", "labels"]).idxmax()].droplevel("setting")
    table = (
        best.stack()
        .unstack("method")
        .swaplevel()
        .reindex(pd.MultiIndex.from_product([JOBS, COUNTS], names=["task", "labels"]))
    )
    table[PIPELINE] = table[PIPELINE].groupby("task").transform("first")  # it takes no labels
    return table[[OURS, PIPELINE, "all-mpnet", "e5", "TF-IDF"]].rename_axis(columns=None)
