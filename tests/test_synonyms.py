import gzip

import numpy as np
import pytest
import torch
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from acat_ascm import ASCMClassifier
from acat_ascm.ascm.synonyms import load_vectors, synonym_embeddings
from acat_ascm.core.backbone import Backbone, Vocabulary
from acat_ascm.core.messages import InputError
from acat_ascm.lessons.course import TOPICS, toy_texts
from acat_ascm.sources.mask import vocabulary_synonyms
from acat_ascm.sources.task import query_words


@pytest.fixture(scope="module")
def vectors():
    "Each topic's name and words lie along one axis."
    rng, vectors = np.random.default_rng(0), KeyedVectors(3)
    for axis, (topic, words) in zip(np.eye(3), TOPICS.items()):
        vectors.add_vectors([topic, *words], axis + 0.05 * rng.normal(size=(6, 3)))
    return vectors


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary(Backbone("distilbert/distilroberta-base"))


def synonyms_of(tiny, source, texts=None, **settings):
    settings = {"synonym_epochs": 1, "distil_steps": 0, **settings}
    classifier = ASCMClassifier(tiny, classes=list(TOPICS), synonyms=source, settings=settings, verbose=False)
    return [set(words) for words in classifier.fit(*texts or ()).report_["synonyms"]]


@pytest.mark.parametrize("name", ["word2vec.bin", "word2vec.bin.gz", "fasttext.vec", "glove.txt", "glove.txt.gz"])
def test_each_file_format_gives_the_same_synonyms(name, vectors, tiny, tmp_path):
    vectors.save_word2vec_format(str(tmp_path / name), binary=".bin" in name, write_header="glove" not in name)
    assert synonyms_of(tiny, tmp_path / name) == [{topic, *words} for topic, words in TOPICS.items()]


def test_fasttexts_own_binary_format(tmp_path):
    model = FastText([text.split() for text in toy_texts(60)[0]], vector_size=8, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "vectors.bin"))
    np.testing.assert_allclose(load_vectors(tmp_path / "vectors.bin")["soups"], model.wv["soups"])


@pytest.mark.parametrize("content", [b"", b"text,label\nhello there,a\n", gzip.compress(b"3 2\n", mtime=0)])
def test_a_file_of_something_else_is_refused(content, tmp_path):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(InputError, match="can't be read as"):
        load_vectors(tmp_path / "vectors.txt")


@pytest.mark.parametrize("kind", ["cbow", "skip-gram"])
def test_vectors_trained_on_the_task_find_each_topics_words(kind, tiny):
    texts, labels = toy_texts(6000)
    named = [f"{text} {label}" for text, label in zip(texts, labels)]
    found = synonyms_of(tiny, kind, (named,), n_synonyms=5, max_pool=0)
    assert all(len(words & set(TOPICS[topic])) >= 4 for topic, words in zip(TOPICS, found))


def test_manual_lists_and_their_union_and_intersection(vectors, tiny):
    manual = {"food": ["soup", "today"]}
    assert synonyms_of(tiny, manual) == [{"soup", "today"}, {"sport"}, {"weather"}]
    assert synonyms_of(tiny, [manual, vectors])[0] == {"food", "today", *TOPICS["food"]}
    assert synonyms_of(tiny, [manual, vectors], combine="intersection")[0] == {"soup"}


def test_the_papers_rule_takes_a_words_first_token_in_both_cases(vocabulary):
    rows, classes = synonym_embeddings(vocabulary, [["sports"], ["basketballer"]], "first")
    tokens = vocabulary.tokenizer.convert_tokens_to_ids(["ĠSports", "Ġsports", "ĠBasketball", "Ġbasketball"])
    assert rows.equal(vocabulary.rows[tokens]) and classes.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("subwords", ["mean", "first"])
def test_names_of_several_tokens_stay_distinct(subwords, vocabulary):
    names = [
        "Sci/Tech",
        "card_not_working",
        "card_arrival",
        "very good",
        "very bad",
        "good",
        "unshipped",
        "unsubscribed",
    ]
    synonyms = vocabulary_synonyms(vocabulary, query_words(names, [None] * len(names), pair=False), 20)
    rows, classes = synonym_embeddings(vocabulary, synonyms, subwords)
    means = torch.stack([rows[classes == index].mean(0) for index in range(len(names))])
    assert torch.pdist(means).min() > 0.1
