"Every run behind the benchmarks' pages."

from dataclasses import replace

from benchmarks.finding import WANTED
from benchmarks.methods import ENCODERS
from benchmarks.tasks import GROUPS, JOBS, SMALL, SUITE, Run, usual_labels

FROZEN, ONCE = ("fast", *ENCODERS), (1,)
LARGE = [task for task in SUITE if task not in SMALL]
PUBLISHED_TASKS = ("sst5", "emotion", "amazon_counterfactual", "enron_spam", "ag_news")  # by SetFit's authors
COUNTS = (0, 30, 100, 300)
JOB_PEERS = ("zero-shot pipeline", "all-mpnet on a job", "e5 on a job", "TF-IDF")


def job(task: str, method: str, labels: int) -> Run:
    "With no labels there is nothing to draw, so one run is enough."
    return Run(task, method, labels, (1, 2, 3) if labels else ONCE, precision="bf16", protocol="job")


ON_JOBS = [job(task, "auto", labels) for task in JOBS for labels in COUNTS]
NO_POOL = [replace(run, pool=False, settings={"folds": 0}) for run in ON_JOBS]
PEERS_ON_JOBS = [job(task, peer, labels) for task in JOBS for peer in JOB_PEERS[1:] for labels in COUNTS]
PEERS_ON_JOBS += [job(task, JOB_PEERS[0], 0) for task in JOBS]
SETFIT_ON_JOBS = [
    replace(job(task, "SetFit", labels), seeds=ONCE, precision=precision)
    for task, labels, precision in (
        *((task, 30, "bf16") for task in ("ade", "twitter_complaints", "tw_irony", "amazon_counterfactual")),
        ("ade", 100, "bf16"),
        ("twitter_complaints", 100, "fp32"),
    )
]
BESIDE_SETFIT = [
    job(run.task, "auto", run.labels) if run.precision == "bf16" else replace(run, method="auto")
    for run in SETFIT_ON_JOBS
]
STABILITY = [replace(job(task, "stability", 30), seeds=tuple(range(10))) for task in ("ade", "twitter_complaints")]
MULTILINGUAL = [
    job(task, "multilingual", labels) for task in ("tweets_es", "tweets_fr", "eprstmt", "gnad") for labels in (0, 30)
]
FINDING = {task: replace(job(task, "finding", 0), seeds=(1, 2, 3)) for task in WANTED}
COUNTING = {task: replace(job(task, "counting", 30), seeds=ONCE) for task in JOBS}
WEAK = {task: replace(job(task, "weak labels", 20), seeds=ONCE) for task in JOBS}
COSTS = {task: Run(task, "costs", 30, ONCE, precision="fp32", protocol="five classes") for task in ("hwu64", "sst5")}
CUT = replace(job("movie_reviews_full", "auto", 30), pool=False, settings={"folds": 0, "windows": 1})

FEW = [Run(task, method, usual_labels(task)) for task in SUITE for method in FROZEN]
MASK = [Run(task, "mask alone", usual_labels(task)) for task in SUITE]
NONE = [Run(task, method, 0, ONCE) for task in SUITE for method in FROZEN]
MANY = [Run(task, method, 64, ONCE) for task in LARGE for method in FROZEN]
TEN = [Run("ag_news", method, 10, protocol="paper") for method in ("fast", "mask alone")]
SKEWED = [Run(task, "fast", 8, skew=0.9) for task in ("ag_news", "sms_spam")]
POOLLESS = [replace(run, skew=None, pool=False) for run in SKEWED]
TUNED = [Run(task, "tuned", labels, ONCE) for labels in (8, 64) for task in PUBLISHED_TASKS]
TUNED += [Run("banking77", "tuned", 5, ONCE)]
SETFIT = [
    Run(task, "SetFit", 8, ONCE, pool=False, precision="auto")
    for task in ("emotion", "sst5", "financial_phrasebank", "sms_spam")
]
PARTS = [Run(task, "parts", usual_labels(task), ONCE if task in GROUPS["intents"] else (1, 2, 3)) for task in SUITE]
READINGS = [
    Run(
        task, "mask alone", labels, ONCE, protocol="paper", sizes={"pool": 500}, settings={setting: value, "windows": 1}
    )
    for task, labels, setting, values in (
        ("ag_news", 10, "joined", (True, False)),
        ("yelp_review_full", 10, "truncation", ("middle", "longest")),
        ("mnli", 50, "flowing", (True, False)),
        ("mnli", 50, "connectives", (True, False)),
    )
    for value in values
]
STRAYS = {
    "CLINC150": Run("clinc150", "strays", 5, protocol="strays"),
    "CLINC150, 200 strays in the pool": Run("clinc150", "strays", 5, ONCE, protocol="strays", sizes={"in_pool": 200}),
    "CLINC150, 20 labelled strays": Run("clinc150", "strays", 5, ONCE, protocol="strays", sizes={"examples": 20}),
    "Banking77, 15 classes held out": Run("banking77", "strays", 5, protocol="strays", sizes={"held_classes": 15}),
    "The same, with none of them in the pool": Run(
        "banking77", "strays", 5, ONCE, protocol="strays", sizes={"held_classes": 15, "clean_pool": 1}
    ),
    "HWU64, 12 classes held out": Run("hwu64", "strays", 5, protocol="strays", sizes={"held_classes": 12}),
}
LABEL_SETS = {
    "NLU++ banking": Run("nlupp_banking", "label sets", 100, protocol="label sets", sizes={"pool": 600}),
    "GoEmotions": Run("goemotions", "label sets", 200, protocol="label sets", sizes={"pool": 600}),
}
LABELLING = {task: Run(task, "labelling", 64, ONCE) for task in LARGE}
PROMISES = [
    Run(task, "promises", labels, tuple(range(5)), protocol="random", sizes={"pool": 300, "reserve": 600, "test": 600})
    for task in ("sms_spam", "financial_phrasebank")
    for labels in (60, 300)
]

GRID = {
    "jobs": ON_JOBS,
    "jobs-no-pool": [*NO_POOL, CUT],
    "jobs-peers": PEERS_ON_JOBS,
    "jobs-setfit": SETFIT_ON_JOBS + BESIDE_SETFIT,
    "stability": STABILITY,
    "multilingual": MULTILINGUAL,
    "finding": list(FINDING.values()),
    "counting": list(COUNTING.values()),
    "weak": list(WEAK.values()),
    "costs": list(COSTS.values()),
    "few": FEW,
    "mask": MASK,
    "none": NONE,
    "parts": PARTS,
    "many": MANY,
    "ten": TEN,
    "skewed": SKEWED + POOLLESS,
    "readings": READINGS,
    "strays": list(STRAYS.values()),
    "label-sets": list(LABEL_SETS.values()),
    "labelling": list(LABELLING.values()),
    "promises": PROMISES,
    "tuned": TUNED,
    "setfit": SETFIT,
}
