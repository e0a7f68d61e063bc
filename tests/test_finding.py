"One criterion: ranking, hunting, stopping and counting."

import io
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.feature_extraction.text import HashingVectorizer

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.counting import count_interval
from acat_ascm.api.suggestions import recall_p_value
from acat_ascm.core.messages import InputError
from acat_ascm.lessons.course import toy_texts
from acat_ascm.sources import Embedder, Source

pytestmark = pytest.mark.filterwarnings("ignore:No text in the pool")
ALL = pd.DataFrame(dict(zip(("text", "topic"), toy_texts(450)))).drop_duplicates("text")
TABLE = ALL[(ALL["topic"] != "food") | (ALL.index % 15 == 0)].reset_index(drop=True)
TEXTS, TRUTH = list(TABLE["text"]), np.where(TABLE["topic"] == "food", "food", "no")
WORDS = {"food": "bread cheese soup apple rice"}


def only(rows):
    return [label if row in set(rows) else None for row, label in enumerate(TRUTH.tolist())]


class Words(Source):
    "A random model can't tell what a description means, and this can."

    def encode(self, texts):
        return HashingVectorizer(n_features=256).transform(texts)


@pytest.fixture(scope="module")
def criterion():
    return ASCMClassifier(sources=[Words()], classes=WORDS, other="no", verbose=False).fit(unlabeled=TEXTS)


def test_one_class_and_its_description_are_enough(criterion):
    best = np.argsort(-criterion.predict_proba(TEXTS)[:, 0])[:30]
    assert criterion.classes_.tolist() == ["food", "no"] and np.mean(TRUTH[best] == "food") > 0.7
    assert criterion.predict([""])[0] == "no" and criterion.evaluate(TEXTS, TABLE["topic"])["other"]["caught"] > 0.7


def test_a_hunt_finds_them_soon_and_stops(criterion):
    order = []
    while not (found := criterion.suggest(TEXTS, only(order), want="food", order=order)).attrs["stop"]:
        assert list(found["text"]) == [TEXTS[row] for row in found["row"]] and set(order).isdisjoint(found["row"])
        order += list(found["row"])
    assert len(order) < 0.8 * len(TEXTS) and found.attrs["found"] == sum(TRUTH[order] == "food") >= 27


def test_the_p_value_is_the_chance_of_so_few_finds():
    # Nine are found, so two more make the recall under 0.9. Ten rows without a find are drawn from an urn of forty.
    assert recall_p_value([True] * 9 + [False] * 10, 9, 30, 0.9) == pytest.approx(comb(38, 10) / comb(40, 10))
    assert recall_p_value([], 9, 30, 0.9) == 1 and recall_p_value([True], 90, 10, 0.9) == 0


def test_a_useless_model_leaves_wilsons_interval():
    hits = np.arange(100) < 7
    _, low, high = count_interval(np.full(10**6, 0.3), np.arange(100), hits)
    np.testing.assert_allclose([low / 1e6, high / 1e6], binomtest(7, 100).proportion_ci(method="wilson"), atol=1e-4)


@pytest.mark.parametrize("share", [0.01, 0.05, 0.5])
@pytest.mark.parametrize("skill", [0, 3, 8])
def test_the_interval_holds_the_truth(share, skill):
    rng, truth = np.random.default_rng(0), np.arange(2000) < 2000 * share
    scores = expit(skill * (truth - 0.4) + 1.5 * rng.normal(size=2000))
    audits = (rng.choice(2000, 100, replace=False) for _ in range(600))
    _, lows, highs = np.array([count_interval(scores, rows, truth[rows]) for rows in audits]).T
    assert np.mean((lows <= truth.sum()) & (truth.sum() <= highs)) > 0.91


def test_only_a_random_audit_gives_an_interval(criterion, tiny):
    assert criterion.count(TEXTS)["low"].isna().all()
    count, low, high = criterion.count(TEXTS, only(criterion.suggest(TEXTS, n=80, random=True)["row"])).loc["food"]
    assert low <= 30 <= high and low <= count <= high < 2 * 30
    with pytest.raises(InputError, match="no audit"):
        criterion.count(TEXTS, only(criterion.suggest(TEXTS, n=40, want="food")["row"]))
    learnt = ASCMClassifier(sources=[Embedder(tiny)], effort="fast", verbose=False).fit(TEXTS, only(range(60)))
    assert learnt.count(TEXTS, only(range(60)))["low"].isna().all()
    assert learnt.count(TEXTS, TRUTH).loc["food"].tolist() == [30, 30, 30]


def fill(name):
    sheet = pd.read_csv(name)
    sheet.assign(label=TRUTH[sheet["row"] - 1]).to_csv(name, index=False)


def test_the_commands_rank_hunt_and_count(criterion, run, tmp_path):
    criterion.save("model")
    TABLE[["text"]].assign(id=TABLE.index).to_csv("export.csv", index=False)
    ranked = pd.read_csv(io.StringIO(run("predict model export.csv --rank Food").out))
    scores = criterion.predict_proba(TEXTS)[:, 0]
    np.testing.assert_allclose(ranked["score"], np.sort(scores)[::-1], atol=2e-4)
    np.testing.assert_allclose(ranked["score"], scores[ranked["id"]], atol=2e-4)
    run("suggest model export.csv --want food --count 100 --out read.csv")
    fill("read.csv")
    run("suggest model export.csv read.csv --want food --count 150 --out more.csv")
    fill("more.csv")
    assert "You can stop" in run("suggest model export.csv read.csv more.csv --want food").err
    assert "Go on" in run("suggest model export.csv read.csv more.csv --want food --recall 0.999").err

    run("suggest model export.csv --random --count 80 --out audit.csv")
    fill("audit.csv")
    expected = load("model").count(TEXTS, only(pd.read_csv("audit.csv")["row"] - 1))
    assert pd.read_csv(io.StringIO(run("count model export.csv --audit audit.csv").out), sep=r"\s+").equals(expected)
    assert "low" not in (guessed := run("count model export.csv")).out and "random audit" in guessed.err
    for command, cause in (
        ("count model export.csv --audit read.csv", "is no audit"),
        ("train export.csv audit.csv --class food --class no --out new", "is an audit"),
        ("predict model export.csv --rank fod", "--rank takes one of"),
        ("predict model export.csv --rank food --out export.csv --overwrite", "another order"),
        ("suggest model export.csv --random --want food", "with neither"),
    ):
        assert cause in run(command, status=2).err


def test_a_count_after_a_hunt_needs_the_hunts_labels(criterion, run):
    hunted = list(criterion.suggest(TEXTS, n=60, want="food")["row"])
    drawn = list(criterion.suggest(TEXTS, only(hunted), n=80, random=True)["row"])
    _, low, high = criterion.count(TEXTS, only(hunted + drawn)).loc["food"]
    assert sum(TRUTH[hunted] == "food") <= low <= 30 <= high
    with pytest.raises(InputError, match="give the other labels too"):
        criterion.count(TEXTS, only(drawn))

    criterion.save("model")
    TABLE[["text"]].to_csv("export.csv", index=False)
    run("suggest model export.csv --want food --count 60 --out read.csv")
    fill("read.csv")
    run("suggest model export.csv read.csv --random --count 80 --out audit.csv")
    fill("audit.csv")
    assert "the same files as suggest" in run("count model export.csv --audit audit.csv", status=2).err
    assert run("count model export.csv read.csv --audit audit.csv").out.split()[5:7] == [str(low), str(high)]


def test_sorting_a_sheet_does_not_stop_a_hunt(criterion, run):
    criterion.save("model")
    TABLE[["text"]].to_csv("export.csv", index=False)
    pd.DataFrame({"text": TEXTS, "label": TRUTH})[:230].sort_values("label").to_csv("read.csv", index=False)
    assert "Go on" in run("suggest model export.csv read.csv --want food").err
