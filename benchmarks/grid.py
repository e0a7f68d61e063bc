"Every run behind the benchmarks' pages."

from dataclasses import replace
from importlib.resources import files

import pandas as pd

from benchmarks.methods import ENCODERS
from benchmarks.tasks import GROUPS, SMALL, SUITE, Run, usual_labels

FROZEN, ONCE = ("fast", *ENCODERS), (1,)
LARGE = [task for task in SUITE if task not in SMALL]
PUBLISHED_TASKS = ("sst5", "emotion", "amazon_counterfactual", "enron_spam", "ag_news")  # by SetFit's authors
WRITTEN = pd.read_csv(files("acat_ascm") / "data/descriptions.csv").set_index("label").groupby("task")["description"]

FEW = [Run(task, method, usual_labels(task)) for task in SUITE for method in FROZEN]
MASK = [Run(task, "mask alone", usual_labels(task)) for task in SUITE]
NONE = [Run(task, method, 0, ONCE) for task in SUITE for method in FROZEN]
DESCRIBED = [Run(task, "fast", 0, ONCE, descriptions=written.to_dict()) for task, written in WRITTEN]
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
    Run(task, "mask alone", labels, ONCE, protocol="paper", sizes={"pool": 500}, settings={setting: value})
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
    "few": FEW,
    "mask": MASK,
    "none": NONE + DESCRIBED,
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
