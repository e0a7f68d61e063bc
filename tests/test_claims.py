"From rows to verdicts, and from stored pool predictions to a comparison of rankers."

import json
import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import mutual_info_score

from acat_ascm.ascm import stair
from acat_ascm.experiments.papers import variants
from acat_ascm.experiments.papers.ascm import describe_ascm, run_ascm
from acat_ascm.experiments.papers.claims import Claim, bootstrap_gains, claims_table, margin, standard_error, verdict
from acat_ascm.experiments.papers.protocol import Request
from acat_ascm.experiments.papers.results import Results
from acat_ascm.experiments.papers.scales import SCALES, Cell
from acat_ascm.experiments.papers.teachers import compare_rankers, contests
from acat_ascm.experiments.runner.records import pack, read_record, row_scores, stored_predictions, unpack

CLAIM = Claim("", "ascm_table_6", "ASCM+SL", "ASCM+iPET")


def made_up(rng, seeds, rows):
    "A table with luck of each seed, of each row, and of each seed on each row."
    return 0.1 * rng.normal(size=(seeds, 1)) + rng.normal(size=(1, rows)) + 2 * rng.normal(size=(seeds, rows))


def test_the_error_is_that_of_a_two_way_analysis_of_variance():
    table = made_up(np.random.default_rng(0), 4, 300)
    seeds, rows = table.mean(1, keepdims=True), table.mean(0, keepdims=True)
    rest = ((table - seeds - rows + table.mean()) ** 2).sum() / (3 * 299)
    variance = (300 * seeds.var(ddof=1) + 4 * rows.var(ddof=1) - rest) / table.size
    assert standard_error([table], 8000) == pytest.approx(math.sqrt(variance), rel=0.03)


def test_the_error_is_how_much_a_repeated_experiment_on_two_tasks_varies():
    rng = np.random.default_rng(0)
    errors = [standard_error([made_up(rng, 3, 50), made_up(rng, 2, 100)], 50) for _ in range(300)]
    by_seeds, by_rows = 0.1**2 / 5, (3 / 5) ** 2 / 50 + (2 / 5) ** 2 / 100
    by_both = 2**2 * (3 / 50 + 2 / 100) / 5**2
    assert np.mean(np.square(errors)) == pytest.approx(by_seeds + by_rows + by_both, rel=0.1)


@pytest.mark.parametrize(("pairs", "rows", "seed_luck"), [(3, 56, 0), (3, 56, 0.03), (3, 500, 0.03), (12, 100, 0.01)])
def test_the_interval_holds_the_true_gain_nine_times_in_ten(pairs, rows, seed_luck):
    "Two methods differ on a fifth of the rows. Which of them is right there depends on the row, the seed and chance."
    rng, gain, held = np.random.default_rng(0), 0.02, []
    for _ in range(400):
        lean = gain + rng.choice([-0.08, 0.08], rows) + rng.normal(0, seed_luck, (pairs, 1))
        draw = rng.random((pairs, rows))
        table = 1.0 * (draw < 0.1 + lean / 2) - (draw > 0.9 + lean / 2)
        held.append(abs(table.mean() - gain) <= margin([table], 100))
    assert 0.87 < np.mean(held) < 0.995


def test_close_gains_leave_the_interval_as_wide_as_the_rows_make_it():
    rng = np.random.default_rng(0)
    table = np.array([rng.permutation([1] * (5 + gain) + [-1] * 5 + [0] * (46 - gain)) for gain in (1, 1, 2)])
    by_rows = table.mean(0).std() / math.sqrt(56)
    assert margin([table], 4000) == pytest.approx(1.645 * by_rows, rel=0.05) and by_rows > 3 * stats.sem(table.mean(1))


def test_the_bootstrap_over_two_tasks_is_that_of_every_possible_draw():
    first, second = np.array([[1.0, 0, -1], [1, 1, 0]]), np.array([[-1.0, 0]])
    gains = np.array(
        [
            [*first[:, rows].mean(1), second[0, others].mean()]
            for rows in product(range(3), repeat=3)
            for others in product(range(2), repeat=2)
        ]
    )
    drawn = bootstrap_gains([first, second], 6000)
    assert np.cov(drawn.T) == pytest.approx(np.cov(gains.T, ddof=0), abs=0.01)


def test_without_noise_in_the_rows_the_rule_is_the_paired_t_test():
    gains = np.array([1.0, 2, 4])
    assert standard_error([gains[:, None] * np.ones(5)]) == pytest.approx(stats.sem(gains))
    for gains in ([1.0, 2, 3], [0.6, 2, 3.4]):
        significant = stats.ttest_1samp(gains, 0, alternative="greater").pvalue < 0.05
        assert verdict(gains)["verdict"] == ("supported" if significant else "inconclusive")


def judged(folder, ours, theirs, change=lambda record: None):
    "The claim's line, from runs that get so many of their first rows right, of 500."
    for method, rights in (("ascm+sl", ours), ("ascm+ipet", theirs)):
        for run, right in zip(SCALES["paper"].runs(Cell(method, task="ag_news", labels=10)), rights):
            stored = stored_predictions([0] * 500, [np.arange(500) >= right])
            results = {"metrics": {"accuracy": right / 500}, "predictions": {"accuracy": stored}}
            record = {"format": 2, "run": describe_ascm(Request(**run.parameters)), "results": results}
            record["hardware"] = {"precision": "bf16"}
            if (method, run.parameters["seed"]) == ("ascm+sl", 0):
                change(record)
            (folder / f"{run}.json").write_text(json.dumps(record))
    return claims_table(Results("paper", folder), [CLAIM]).iloc[0]


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ((450, 445, 455), "supported"),
        ((350, 345, 355), "contradicted"),
        ((430, 422, 403), "inconclusive"),  # three gains, and noisy
        ((402, 402, 402), "inconclusive"),  # the seeds agree perfectly, on two rows
        ((450, 450), "not tested"),
    ],
)
def test_the_four_verdicts(ours, expected, tmp_path):
    assert judged(tmp_path, ours, (400, 400, 400))["verdict"] == expected


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda record: record["hardware"].update(precision="fp32"), "1 in two precisions"),
        (lambda record: record["results"].pop("predictions"), "1 without predictions"),
        (
            lambda record: record["results"]["predictions"]["accuracy"].update(labels=pack([1] * 500)),
            "1 on different rows",
        ),
    ],
)
def test_a_pair_that_cant_be_compared_is_reported_and_carries_no_claim(change, why, tmp_path):
    line = judged(tmp_path, (450, 445, 455), (400, 400, 400), change)
    assert line[["verdict", "pairs", "90% interval", "left out"]].tolist() == ["inconclusive", "2 of 3", "", why]
    assert line["gain by task (pairs)"] == "AG's News +10.0 (3)"


def test_numbers_that_cant_be_packed_are_refused():
    assert unpack(pack([[0, 65535], [3, 4]])).tolist() == [[0, 65535], [3, 4]]
    for numbers in ([-1], [65536], [0.5]):
        with pytest.raises(ValueError, match="whole numbers"):
            pack(numbers)


def test_a_stored_record_with_predictions_opens():
    results = (record := read_record(Path(__file__).parent / "stored/records/predictions/smoke.json"))["results"]
    assert {name: row_scores(stored).mean() for name, stored in results["predictions"].items()} == pytest.approx(
        results["metrics"]
    )
    assert [contest.logits.shape for contest, _ in contests([record])] == [(2, 60, 4)] * 2


def test_information_is_the_mutual_information_of_a_text_and_its_class():
    counts = np.array([[8, 1, 1], [2, 6, 2], [1, 1, 8], [5, 4, 1]])
    assert stair.information(np.log(counts)) == pytest.approx(mutual_info_score(None, None, contingency=counts))


def test_a_model_with_one_answer_is_neither_smooth_nor_informative():
    neighbours, constant = np.array([[1], [0], [3], [2]]), np.tile([9.0, 0], (4, 1))
    assert stair.smoothness(constant, neighbours) == 0 and stair.information(constant) == pytest.approx(0)
    assert [stair.smoothness(np.eye(2)[labels], neighbours) for labels in ([0, 0, 1, 1], [0, 1, 0, 1])] == [0.5, -0.5]


def test_agreement_with_others_ignores_how_sure_the_model_is():
    others = [np.log([[0.9, 0.1], [0.4, 0.6]]), np.log([[0.7, 0.3], [0.2, 0.8]])]
    for sure in (1, 50):
        assert stair.agreement_with_others(sure * np.eye(2), others) == pytest.approx((0.9 + 0.6 + 0.7 + 0.8) / 4)


def test_a_run_stores_each_models_pool_predictions_and_no_text(tmp_path, monkeypatch):
    seen, real = [], variants.stored_ranking
    monkeypatch.setattr(variants, "stored_ranking", lambda *given: seen.append(given) or real(*given))
    [run] = SCALES["smoke"].runs(Cell("ascm+sl", task="ag_news", labels=10))
    request = replace(Request(**run.parameters), scored="development", n_scored=100)
    record = run_ascm(request, None, tmp_path)
    [(setup, logits, _, _)], found = seen, contests([record, record])
    assert [accuracies.tolist() for _, accuracies in found] == record["results"]["rounds"]
    for number, (contest, _) in enumerate(found):
        assert softmax(contest.logits, 2) == pytest.approx(
            softmax([pattern_logits[number] for pattern_logits in logits], 2), abs=0.02
        )
    assert not any(row["a"] in json.dumps(record) for row in setup.examples.rows + setup.examples.pool)

    on_test = run_ascm(replace(request, scored="test"), None, tmp_path)["results"]
    assert on_test["ranking"]["development"] == record["results"]["rounds"] != on_test["rounds"]


def test_only_an_even_pool_is_ranked_by_information():
    spread, lumped = 9 * np.eye(2)[[0, 0, 1, 1]], 9 * np.eye(2)[[0, 0, 0, 1]]
    for balanced, prefers_spread in ((True, True), (False, False)):
        rank = stair.default_ranker(balanced)
        assert (rank(spread, lumped) > rank(lumped, lumped)) == prefers_spread


def test_rankers_are_compared_by_the_development_accuracy_of_their_picks():
    ranking = {"pool": pack(np.arange(24).reshape(2, 3, 2, 2)), "before": [0.1, 0.9, 0.9]}
    ranking |= {
        "development": [[0.80, 0.79, 0.70], [0.60, 0.90, 0.90]],
        "neighbours": pack([[1], [0]]),
        "judged": pack([0, 1]),
    }
    record = {"run": {"method": "ascm+sl"}, "results": {"ranking": ranking}}
    table = compare_rankers([record])
    assert table.loc["accuracy before training"].tolist() == pytest.approx([0.5, 0.75, 5.5 / 2, 2])
    assert table.loc["a blind guess"].tolist() == pytest.approx([0.5, 2 / 3, (11 / 3 + 10) / 2, 2])
    assert compare_rankers([record | {"run": {"method": "oracle"}}]).empty
