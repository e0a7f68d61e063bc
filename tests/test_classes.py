import pytest

from acat_ascm.sources.task import is_pair, query_words


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("negative, neutral, positive", "terrible, okay, great"),
        ("Very Negative, Negative, Neutral, Positive, very_positive", "terrible, bad, okay, good, great"),
        ("negative, somewhat negative, somewhat positive, positive", "terrible, bad, good, great"),
        ("very bad, bad, good, very good", "terrible, bad, good, great"),
        ("spam, not spam", "spam, "),
        ("toxic, non-toxic", "toxic, "),
        ("tier1, tier2, sales", ", , sales"),
        ("card, card_not_working", "card, not working"),
    ],
)
def test_query_words_from_names(names, expected):
    classes = names.split(", ")
    assert ", ".join(map(" ".join, query_words(classes, [None] * len(classes), pair=False))) == expected


def test_a_pairs_classes_are_answers():
    assert query_words(["entailment", "neutral", "contradiction"], [None] * 3, pair=True) == [
        ["Yes"],
        ["Maybe"],
        ["No"],
    ]


def test_one_class_named_like_a_relation_makes_no_pair():
    assert not is_pair(["title", "body"], ["bug", "duplicate", "feature"])
    assert is_pair(["old", "new"], ["duplicate", "not_duplicate"]) and is_pair(["a", "bb"], ["entailment", "neutral"])
