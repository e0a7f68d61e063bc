"A long text is read whole."

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from acat_ascm import ASCMClassifier
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.lessons.course import FILLERS, TOPICS, make_tiny_model
from acat_ascm.sources import Embedder, Mask
from acat_ascm.sources.embedder import EmbedderBranch

WORDS = [word for topic in TOPICS.values() for word in topic]


@given(st.lists(st.sampled_from(WORDS), max_size=90), st.integers(0, 3), st.integers(1, 6))
def test_the_windows_hold_every_token_once_or_say_that_they_were_cut(backbone, body, subject, windows):
    template = backbone.template(parse_pattern("{subject} : {body} is {mask}"), 16, "middle", windows=windows)
    [prompt] = template([{"subject": "today " * subject, "body": " ".join(body)}])
    read = [backbone.decode(window.ids).split() for window in prompt.windows]
    assert len(read) <= windows and all(len(words) <= 16 and "[MASK]" in words for words in read)
    assert prompt.cut == (len(body) > windows * (11 - subject))
    if not prompt.cut:
        assert [word for words in read for word in words if word in WORDS] == body
        assert {words.count("today") for words in read} == {subject}


def test_the_features_are_the_mean_of_the_windows(backbone):
    branch, parts = EmbedderBranch(backbone, "{text}", 2, 0, 5, windows=3), ["rain wind snow", "goal team match"]
    apart, whole = (
        branch.states(branch.prompts([{"text": text} for text in texts])) for texts in (parts, [" ".join(parts)])
    )
    np.testing.assert_allclose(whole, normalize(apart.mean(0, keepdims=True)), atol=1e-6)


def buried(n, seed):
    "Texts whose topic is only in their middle."
    rng, labels = np.random.default_rng(seed), [list(TOPICS)[index % 3] for index in range(n)]
    parts = ([*rng.choice(FILLERS, 12), *rng.choice(TOPICS[label], 12), *rng.choice(FILLERS, 12)] for label in labels)
    return list(map(" ".join, parts)), labels


@pytest.mark.parametrize("kind", ["mask", "fast lane", "library"])
def test_what_lies_in_the_middle_decides_and_is_pointed_to(kind, tiny, capsys, tmp_path):
    source = {
        "mask": Mask(tiny),
        "fast lane": Embedder(tiny),
        "library": Embedder(make_tiny_model(tmp_path, "electra")),
    }[kind]
    cut, whole = (
        ASCMClassifier(
            sources=[source],
            effort="fast",
            settings={"max_length": 24} | more,
            patterns=["{text} {mask}"] * (kind == "mask"),
        )
        for more in ({"windows": 1, "max_length": 12}, {})
    )
    assert cut.fit(*buried(60, 0)).score(*buried(60, 1)) < 0.6 and "Texts cut" in capsys.readouterr().err
    assert whole.fit(*buried(60, 0)).score(*buried(60, 1)) > 0.85 and "Texts cut" not in capsys.readouterr().err
    assert max(whole.explain(buried(1, 2)[0][0]).parts, key=lambda part: part.weight).text.strip() in TOPICS["food"]
    whole.predict(["rain " * 1000])
    assert "Texts cut to fit 16 windows" in capsys.readouterr().err
