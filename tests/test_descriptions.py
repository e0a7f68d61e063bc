"Classes as people describe them, in any language."

import pandas as pd
import pytest

from acat_ascm import ASCMClassifier, load
from acat_ascm.api.arguments import resolve_arguments
from acat_ascm.cli import main
from acat_ascm.cli.train import read_classes
from acat_ascm.core.messages import InputError
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.data.readers import InputFile
from acat_ascm.sources.languages import LANGUAGES
from acat_ascm.sources.mask import default_patterns, join_patterns
from acat_ascm.sources.task import split_exclusions


def plan(texts=None, labels=None, **arguments):
    return resolve_arguments(ASCMClassifier(**arguments), texts, labels, None, seed=0)


@pytest.mark.parametrize(
    ("text", "about", "excluded"),
    [
        ("Wants money back. NOT fees; not delays!", "Wants money back.", ["fees", "delays"]),
        ("Any sport (not chess)", "Any sport", ["chess"]),
        ("Bugs, rather than wishes. Crashes too.", "Bugs Crashes too.", ["wishes"]),
        ("Everything except for fees", "Everything", ["fees"]),
        ("The parcel has not arrived", "The parcel has not arrived", []),
        ("Paid but not delivered", "Paid but not delivered", []),
        ("Ordered but never arrived", "Ordered but never arrived", []),
        ("Declined, not working or blocked", "Declined, not working or blocked", []),
        ("Not satisfied", "Not satisfied", []),
        ("Notices, notes and knots", "Notices, notes and knots", []),
    ],
)
def test_exclusions(text, about, excluded):
    assert split_exclusions(text) == (about, excluded)


def test_an_excluded_word_is_no_query_word_and_a_few_words_are_taken_as_they_are():
    classes = {"A": "Wants the money back. Not a question about fees.", "B": ["late", "lost"], "C": "card not working"}
    assert plan(classes=classes).task.queries == [["Wants", "money"], ["late", "lost"], ["card", "not", "working"]]


def test_a_list_of_words_is_kept_whole_and_a_sentence_is_never_ignored():
    classes = {
        "food": "bread cheese soup apple",
        "sport": ["goal", "not match"],
        "weather": "It is all about the rain.",
    }
    listed = [["bread", "cheese", "soup", "apple"], ["goal", "not", "match"]]
    assert plan(classes=classes).task.queries == [*listed, ["weather"]]
    assert plan(classes=classes, embedder=None).task.queries == [*listed, ["weather", "rain"]]


def test_odd_names_need_no_labels_only_among_names_that_mean_something():
    assert plan(classes=["not_spam", "spam"]).task.queries == [["normal", "other"], ["spam"]]
    assert plan(classes=["alarm", "taxes", "timer", "w2", "yes"]).task.queries[3:] == [["w2"], ["yes"]]
    for classes in (["yes", "no"], ["alarm", "timer", "LABEL_3"], ["alarm", "timer", "7"]):
        with pytest.raises(InputError, match="give them query words"):
            plan(classes=classes)


def test_an_exclusion_turns_a_text_away_from_its_class():
    def chance(description):
        classes = {"refund": description, "delivery": None, "account": None}
        options = {"embedder": "sentence-transformers/all-MiniLM-L6-v2", "classes": classes, "verbose": False}
        classifier = ASCMClassifier("distilbert/distilroberta-base", **options).fit()
        assert classifier.predict(["Please send my money back.", "The parcel is late."]).tolist() == [
            "refund",
            "delivery",
        ]
        return classifier.predict_proba(["What is this monthly fee for?"])[0, 2]

    assert chance("Wants money back. Not a question about fees.") < chance("Wants money back.")


GERMAN = ["Wo bleibt mein Paket? Es sollte gestern kommen.", "Ich wurde diesen Monat doppelt belastet."]


@pytest.mark.parametrize(
    ("texts", "given", "code", "model"),
    [
        (GERMAN, None, "de", "xlm-roberta-base"),
        (GERMAN, "en", "en", "/roberta-base"),
        (["我的包裹还没有到。", "这个月我被扣了两次钱。"], None, "zh", "xlm-roberta-base"),
        (["Missä pakettini on? Sen piti tulla eilen.", "Minua veloitettiin kahdesti."], None, "fi", "xlm-roberta-base"),
        (["ok", "lol :)"], None, "en", "/roberta-base"),
        ([f"SKU-{7919 * n} USB-C HDMI 4K 60Hz 2m" for n in range(50)], None, "en", "/roberta-base"),
        (
            ["pizza margherita", "caesar salad", "pad thai", "lasagna", "fish and chips"] * 2,
            None,
            "en",
            "/roberta-base",
        ),
        (["12345", "#!?"], None, "en", "/roberta-base"),
    ],
)
def test_the_models_follow_the_language(texts, given, code, model):
    found = plan(texts, ["delivery", "billing"] * (len(texts) // 2), language=given)
    assert found.language == code and found.sources[0].model.endswith(model)
    assert ("multilingual" in found.sources[1].model) == (code != "en")


@pytest.mark.parametrize("code", LANGUAGES)
def test_each_languages_patterns_join_into_two_prompts(code):
    language = LANGUAGES[code]
    prompts = join_patterns(default_patterns(["text"], False, language))
    assert [parse_pattern(prompt, masks=2).fields for prompt in prompts] == [["text"]] * 2
    assert code == "en" or (len(language.verdicts), len(language.sentiments)) == (5, 3)


def test_the_patterns_and_the_verdicts_follow_the_language(tiny):
    report = ASCMClassifier(tiny, verbose=False).fit(GERMAN, ["Negativ", "positiv"]).report_
    assert any(word in report["patterns"][0] for word in ("Kategorie", "Es war"))
    assert report["query_words"] == [["terrible"], ["great"]] and report["synonyms"][1][:2] == ["great", "super"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '\ufeffLabel;Description\r\nfood ;"Soup; or\r\nbread"\r\n\r\n2.0;\r\n',
            {"food": "Soup; or\r\nbread", "2": None},
        ),
        ("id,name,description\n1,food,Soup\n2,Food,Soup\n", {"food": "Soup"}),
        ("what it is,class\nSoup,food\n", {"food": "Soup"}),
        ("label\nfood\nsport\n", {"food": None, "sport": None}),
        ("food,Soup\nsport,Goals\n", "must name its columns"),
        ("label,a,b\nfood,x,y\n", "could be in any of"),
        ("label,description\nfood,Soup\nFood,Bread\n", "twice"),
        ("label,description\nfood,Soup\n,Bread\n", "has no label"),
    ],
)
def test_a_table_of_classes(content, expected, tmp_path):
    (path := tmp_path / "classes.csv").write_bytes(content.encode())
    if isinstance(expected, dict):
        assert read_classes(InputFile(path)) == expected
    else:
        with pytest.raises(InputError, match=expected):
            read_classes(InputFile(path))


def test_the_flag_and_a_class_flag_over_it(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"label": [1, 2], "description": ["It is all about the soup. Not goal.", "goal"]})
    table.to_excel("classes.xlsx", index=False)
    assert main(f"train --classes classes.xlsx --class 1 --class 2=rain --model {tiny} --out model".split()) == 0
    assert load("model").report_["query_words"] == [["soup"], ["rain"]]
