"What a model says about itself: its estimate, explanations, suggestions and evaluation page."

import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from acat_ascm import ACatClassifier, ASCMClassifier, load
from acat_ascm.cli import main
from acat_ascm.core.messages import InputError
from acat_ascm.lessons.course import TOPICS, toy_texts
from acat_ascm.sources import Embedder

TEXTS, LABELS = toy_texts(150)
NEW = toy_texts(20, seed=5)[0]


@pytest.fixture(scope="module")
def ascm(tiny):
    return ASCMClassifier(tiny, precision="fp32", verbose=False).fit(TEXTS[:60], LABELS[:60], TEXTS[60:])


@pytest.fixture(scope="module")
def acat(tiny):
    settings = {"layers": None, "rate": 3e-3, "epochs": 6}
    return ACatClassifier(tiny, pattern="{text} is {mask}", settings=settings, precision="fp32", verbose=False).fit(
        TEXTS, LABELS
    )


def test_the_estimate_is_not_fooled_by_labels_learnt_by_heart(ascm, tiny):
    assert ascm.report_["estimate"]["low"] < ascm.score(*toy_texts(300, 9)) <= ascm.report_["estimate"]["high"]
    noise = np.random.default_rng(0).integers(3, size=150)
    fooled = ASCMClassifier(tiny, verbose=False).fit(TEXTS, noise)
    assert fooled.report_["estimate"]["low"] < 1 / 3 < fooled.report_["estimate"]["high"]


def test_the_estimate_changes_no_prediction(ascm, tiny):
    without = ASCMClassifier(tiny, settings={"folds": 0}, precision="fp32", verbose=False)
    assert without.fit(TEXTS[:60], LABELS[:60], TEXTS[60:]).report_["estimate"] is None
    assert (without.predict_proba(NEW) == ascm.predict_proba(NEW)).all()


def test_acats_estimate_is_its_best_epoch(acat):
    assert (acat.report_["estimate"]["accuracy"], acat.report_["estimate"]["rows"]) == (
        max(acat.report_["held_out"]),
        15,
    )


@pytest.mark.parametrize("method", ["ascm", "acat"])
def test_removing_the_heaviest_parts_moves_a_prediction_more_than_random_ones(method, request):
    classifier, rng, falls = request.getfixturevalue(method), np.random.default_rng(0), []
    for text in NEW:
        explanation = classifier.explain(text := f"today it was {' '.join(text.split()[:4])} and this is it")
        parts, best = explanation.parts, classifier.classes_.tolist().index(explanation.prediction)
        assert "".join(part.text for part in parts) == text
        orders = (np.argsort([-part.weight for part in parts]), rng.permutation(len(parts)))
        shorter = ["".join(part.text for i, part in enumerate(parts) if i not in order[:3]) for order in orders]
        whole, *cut = classifier.predict_proba([text, *shorter])[:, best]
        assert whole == pytest.approx(explanation.confidence, abs=1e-4)
        falls.append(whole - np.array(cut))
    heaviest, random = np.mean(falls, 0)
    assert heaviest > random + 0.2


def test_a_parts_weight_is_the_fall_in_log_odds(ascm):
    explanation = ascm.explain("rain and soup")
    p, q = ascm.predict_proba(["rain and soup", "rain and"])[:, ascm.classes_.tolist().index(explanation.prediction)]
    assert explanation.parts[2].weight == pytest.approx(np.log(p / (1 - p)) - np.log(q / (1 - q)), abs=1e-3)
    words = dict(zip(ascm.classes_, ascm.report_["synonyms"]))
    assert len(explanation.fillers) == 5 and all(filler.near in words[filler.label] for filler in explanation.fillers)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_an_explanations_text_stays_text(ascm):
    explanation = ascm.explain(text := "<script>rain</script> \x1b[2J")
    page = Page(explanation._repr_html_())
    assert "script" not in page.tags and text in page.text and "\x1b" not in str(explanation)
    assert ascm.explain("").parts == []


def test_a_wrong_training_label_is_the_first_to_check(tiny, tmp_path):
    labels = [*LABELS[:7], "food", *LABELS[8:90], *[None] * 60]
    ASCMClassifier(tiny, verbose=False).fit(TEXTS, labels).save(tmp_path)
    found = load(tmp_path).suggest(TEXTS, labels, n=6)
    assert found.iloc[0, :4].tolist() == [7, "check its label", "food", "sport"]
    fresh = found[found["reason"] == "label it"]
    assert fresh["row"].min() >= 90 and len(set(fresh["row"])) == 6


@pytest.mark.parametrize("topic", TOPICS)
def test_suggestions_go_where_no_label_is_yet(ascm, topic):
    labels = [None if label == topic or row >= 90 else label for row, label in enumerate(LABELS)]
    rows = ascm.suggest(TEXTS, labels, n=3).query("reason == 'label it'")["row"]
    assert [LABELS[row] for row in rows] == [topic] * 3


def test_suggestions_without_labels_or_rows(acat):
    assert acat.suggest(NEW, n=3)["reason"].tolist() == ["label it"] * 3 and acat.suggest([]).empty
    with pytest.raises(InputError, match="'lunch' are not among"):
        acat.suggest(["soup"], ["lunch"])


@pytest.mark.parametrize(("method", "n"), [("ascm", 30), ("acat", 30), ("ascm", 1)])
def test_the_commands(method, n, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    request.getfixturevalue(method).save("model")
    odd = "=rain wind snow storm cloud rain wind snow storm <i>"
    pd.DataFrame({"text": [odd, *TEXTS[1:n], "soup"], "label": ["food", *LABELS[1:n], None]}).to_csv(
        "a.csv", index=False
    )
    evaluate = ["evaluate", "model", "a.csv", "--report", "page.html"]
    assert (main(evaluate), main(evaluate), main([*evaluate, "--overwrite"])) == (0, 2, 0)
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert odd in page.text and not page.tags & {"i", "script", "link"}
    assert [source[:18] for source in page.sources] == ["data:image/svg+xml"] * 2

    capsys.readouterr()
    assert main(["suggest", "model", "a.csv"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("row")
    assert (found["text"][1], found["reason"][1], found["reason"][n + 1]) == (f"'{odd}", "check its label", "label it")
    assert main(["explain", "model", "rain and wind and snow"]) == 0
    assert capsys.readouterr().out.startswith("Prediction: 'weather'")


def test_a_classs_only_label_is_not_doubted(tiny):
    texts, labels = TEXTS[:3], [0, 1, 2]
    assert ASCMClassifier(tiny, verbose=False).fit(texts, labels).suggest(texts, labels).empty


def test_suggest_ignores_a_column_that_only_looks_like_labels(ascm, tmp_path, capsys):
    ascm.save(tmp_path)
    pd.DataFrame({"text": NEW, "category": "email"}).to_csv(tmp_path / "a.csv", index=False)
    assert main(["suggest", str(tmp_path), str(tmp_path / "a.csv"), "--count", "4"]) == 0
    assert capsys.readouterr().out.count("label it") == 4


def test_the_page_says_what_it_is_of_and_how_much_it_shows(run, tiny):
    texts, labels = toy_texts(150)
    pd.DataFrame({"text": texts[:30], "label": labels[:30]}).to_csv("a.csv", index=False)
    pd.DataFrame({"text": texts[30:], "label": [None, "food", "food"] * 40}).to_csv("b.csv", index=False)
    run(f"train a.csv --source embedder:{tiny} --out model")
    run("evaluate model b.csv --report page.html")
    page, said = Path("page.html").read_text(), load("model").predict(texts[30:])
    wrong = [number + 1 for number, label in enumerate(said) if number % 3 and label != "food"]
    assert "The model model on b.csv, 2" in page and f"25 of the {len(wrong)} wrong rows" in page
    assert set(map(int, re.findall(r'<tr><td>(\d+)<td class="text">', page.partition("worst mistakes")[2]))) < set(
        wrong
    )
    assert page.count("no rows") == 2 and "95% interval" in page and "The largest confusions" in page
    assert not re.search(r"no rows\s*<td>\s*0", page) and "given wrongly to" in page


def test_the_page_scores_every_one_of_many_classes(tiny, tmp_path):
    texts, labels = toy_texts(72)[0], [f"class {letter}" for letter in "abcdefghijklmnopqrstuvwx"] * 3
    classifier = ASCMClassifier(sources=[Embedder(tiny)], verbose=False).fit(texts[:48], labels[:48])
    classifier.evaluate(texts[48:], labels[48:], report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(f"<tr><th>{label}<td>1<td>" in page.partition("<h2>Confusion")[0] for label in labels)
    assert page.index("The largest confusions") < page.index("20 commonest of 24") and tiny not in page
