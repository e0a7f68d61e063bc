"The grid covers the papers, and the reports show what the records hold."

import ast
import json
import shutil
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from acat_ascm.cli import main
from acat_ascm.core.messages import InputError
from acat_ascm.experiments.papers import ascm, superglue
from acat_ascm.experiments.papers.ascm import describe_ascm, run_ascm
from acat_ascm.experiments.papers.claims import Claim, claims_table, run_pairs
from acat_ascm.experiments.papers.protocol import Request
from acat_ascm.experiments.papers.reproduce import grid, survey
from acat_ascm.experiments.papers.results import Results, differences, score_table, show_table, word_table
from acat_ascm.experiments.papers.scales import REPORTS, SCALES, Cell, cells, entries, published
from acat_ascm.experiments.papers.superglue import describe_superglue, run_superglue
from acat_ascm.experiments.papers.teachers import compare_rankers
from acat_ascm.experiments.runner.records import read_records, recorded, row_scores
from acat_ascm.experiments.runner.workers import notebook

# Rows times columns, counted in the papers. Table 2 of aCat also has a column of means.
PRINTED = {"ascm_table_1": 18 * 5, "ascm_table_2": 8 * 4, "ascm_table_3": 16 * 4, "ascm_table_5": 12 * 4}
PRINTED |= {"ascm_table_6": 6 * 4, "ascm_table_7": 4 * 4, "ascm_table_9": 2 * 4}
PRINTED |= {"acat_table_1": 6 * 9, "acat_table_2": 3 * 6, "acat_table_b3": 6 * 9}
NBS = Path(__file__).parents[1] / "nbs"
COLUMNS = {"Yelp": "yelp_review_full", "AG's": "ag_news", "Yahoo": "yahoo_answers", "MNLI": "mnli"}


def test_the_paper_scales_dry_run_covers_every_printed_cell(tmp_path, capsys, no_model):
    assert main(["reproduce", "--scale", "paper", "--dry-run", "--out", str(tmp_path / "out")]) == 0
    listed = [line.removeprefix("to do").strip() for line in capsys.readouterr().out.splitlines()]
    assert len(listed) == len(set(listed)) and not (tmp_path / "out").exists()
    for report, count in PRINTED.items():
        places = [place for place in published(report).index if place[2] != "mean"]
        assert len(set(places)) == count
        for group, row, column in places:
            runs = SCALES["paper"].runs(REPORTS[report][group, row, column][0])
            assert {str(run) for run in runs} <= set(listed)
            assert {run.parameters["seed"] for run in runs} == {0, 1, 2}
            assert {run.parameters["task"] for run in runs} == {COLUMNS.get(column.split()[0], column.split()[0])}
            model = {"ascm_table_2": "roberta-base"}.get(report, "roberta-large" if "ascm" in report else "base-cased")
            assert all(run.parameters["model"].endswith(model) for run in runs)
            if report.startswith("ascm"):
                assert {run.parameters["n_labelled"] for run in runs} == {int(group)}
    for report, count in (("ascm_table_4", 2 * 4), ("ascm_table_10", 18), ("ascm_table_11", 18)):
        assert (word_table(Results("paper", tmp_path), report)["published"] != "").sum() == count
        assert {str(run) for run in grid([report], "paper")} <= set(listed)


@pytest.mark.parametrize("scale", list(SCALES))
def test_runs_have_the_same_name_only_if_they_are_the_same(scale):
    runs = [run for cell in cells("claims") for run in SCALES[scale].runs(cell)]
    pairs = {(str(run), run.key()) for run in runs}
    assert len(pairs) == len(dict(pairs)) == len({key for _, key in pairs}) == len(grid(["claims"], scale))
    assert set(SCALES[scale].seeds or ()) <= {replace(cell, base=False) for cell in cells("claims")}
    assert all(grid([report], scale) for report, layout in REPORTS.items() if layout)


def invent(folder, run, metrics, data="made up", **more):
    acat = run.notebook == "run_acat"
    described = describe_superglue(**run.parameters) if acat else describe_ascm(Request(**run.parameters))
    recorded(folder, str(run), described | {"data": data}, "a test", lambda: {"metrics": metrics, **more})


def test_a_table_has_the_mean_spread_and_count_of_todays_runs(tmp_path, monkeypatch):
    cell = Cell("ascm+sl", task="mnli", labels=50)
    for run, accuracy in zip(SCALES["paper"].runs(cell), (0.70, 0.74)):
        invent(tmp_path, run, {"accuracy": accuracy, "mismatched": 0.5})
    table = score_table(Results("paper", tmp_path), "ascm_table_1")
    assert table.loc["50", "ASCM+SL", "MNLI"].tolist() == ["72.0", "2.8", 2, "77.6", "0.8", "ASCM paper, Table 1"]
    assert table["ours"].value_counts().to_dict() == {"not run": 98, "72.0": 1, "50.0": 1}
    assert Results("paper", tmp_path).records(replace(cell, base=True)) == []
    invent(tmp_path, SCALES["paper"].runs(cell)[0], {"accuracy": 0.1}, data="other")
    with pytest.raises(InputError, match="different data"):
        Results("paper", tmp_path).records(cell)
    monkeypatch.setattr(ascm, "VERSION", ascm.VERSION + 1)
    assert Results("paper", tmp_path).records(cell) == []


def test_acats_cell_is_the_pattern_that_was_better_on_held_out_rows(tmp_path, monkeypatch):
    for run in SCALES["paper"].runs(cell := REPORTS["acat_table_1"]["", "aCat, single agent", "RTE"][0]):
        second = run.parameters["pattern"] == 2
        invent(tmp_path, run, {"accuracy": 0.6 if second else 0.9}, held_out=[0.8 if second else 0.7])
    assert Results("paper", tmp_path).scores(cell, "accuracy").tolist() == [60] * 3
    monkeypatch.setattr(superglue, "VERSION", superglue.VERSION + 1)
    assert Results("paper", tmp_path).records(cell) == []


def test_a_run_on_all_the_rows_stands_in_for_one_on_equal_rows_and_the_note_says_so(tmp_path):
    run = SCALES["cpu"].runs(cell := Cell("p-tuning", task="CB"))[0]
    for made, accuracy, noted in ((run.on_all_rows(), 0.75, True), (run, 0.5, False)):
        invent(tmp_path, made, {"accuracy": accuracy}, held_out=[1])
        results = Results("cpu", tmp_path)
        assert results.scores(cell, "accuracy").tolist() == [100 * accuracy]
        assert ("more rows than aCat" in differences(results, "acat_table_1")) == noted


def test_the_head_is_measured_by_a_run_of_its_own_only_where_none_goes_on_to_distil():
    def methods(scale, labels):
        return {run.parameters["method"] for run in SCALES[scale].runs(Cell("ascm", task="ag_news", labels=labels))}

    assert methods("paper", 50) == methods("smoke", 10) == {"ascm+pet"} and methods("cpu", 10) == {"ascm"}


def test_a_claim_pairs_runs_by_task_labels_and_seed(tmp_path):
    for method, task, scores in (
        ("ascm+sl", "mnli", (0.5, 0.6, 0.7)),
        ("ipet", "mnli", (0.4, 0.65)),
        ("ascm+sl", "ag_news", (0.9,)),
    ):
        for run, score in zip(SCALES["paper"].runs(Cell(method, task=task, labels=10)), scores):
            invent(tmp_path, run, {"accuracy": score, "mismatched": 0})
    pairs = run_pairs(Results("paper", tmp_path), Claim("", "ascm_table_1", "ASCM+SL", "iPET"))
    assert [pair.gain for pair in pairs] == pytest.approx([10, -5])
    table = claims_table(Results("paper", tmp_path), [Claim("", "ascm_table_1", "ASCM+SL", "iPET")])
    assert table["gain by task (pairs)"].tolist() == ["MNLI +2.5 (2)"]


PAGES = ("ascm", "acat", "claims")


@pytest.mark.parametrize("page", PAGES)
def test_a_stored_table_shows_the_committed_records(page):
    "After a new record, `make outputs` stores the tables again."
    code = [cell for cell in json.loads((NBS / f"reports/{page}.ipynb").read_bytes())["cells"] if "outputs" in cell]
    names, tables = {"scale": "cpu", "records": NBS / "results/cpu/records", "follow": "release", "out": None}, 0
    for cell in code[1:]:
        *body, last = ast.parse(source := "".join(cell["source"])).body
        if "show_figure(" not in source and any(
            "text/markdown" in output.get("data", {}) for output in cell["outputs"]
        ):
            exec(ast.unparse(body), names)
            assert eval(ast.unparse(last), names).data == "".join(cell["outputs"][-1]["data"]["text/markdown"])
            tables += "show_table(" in source or "show_claims(" in source
        elif "show_figure(" not in source:
            exec(source, names)
    assert tables == sum(report.startswith(page) and "figure" not in report for report in REPORTS)


def test_a_page_folds_away_what_has_not_run_and_the_file_keeps_it_with_the_whole_note(tmp_path):
    invent(tmp_path, SCALES["paper"].runs(Cell("ascm+sl", task="mnli", labels=50))[0], {"accuracy": 0.7})
    results, out = Results("paper", tmp_path), tmp_path / "out"
    page = show_table(results, "ascm_table_6", table := score_table(results, "ascm_table_6"), out).data
    shown, folded = page.split("<details>")
    assert "70.0 (1)" in shown and "78.4" in shown and "not run" not in page and "Scale paper" not in page
    assert 'every row (10 labels, 100 labels); "ASCM+iPET" (50 labels); the columns "Yelp", ' in shown
    assert all(value in folded for value in table["published"].drop(("50", "ASCM+SL", "MNLI")))
    assert "`acat-ascm reproduce ascm-table-6 --scale paper`" in folded
    written = (out / "ascm_table_6.md").read_text(encoding="utf-8")
    assert written.count("not run") == 23 and differences(results, "ascm_table_6") in written
    assert "the whole table" in show_table(results, "ascm_table_9", score_table(results, "ascm_table_9"), None).data


def test_what_the_reports_prose_says_of_the_committed_records_is_true():
    "These pages also draw other people's records, so they can't check it themselves."
    results = Results("cpu", NBS / "results/cpu/records")
    on_mnli = [entry for entry in entries("ascm") if (entry[0].task, entry[0].labels) == ("mnli", 10)]
    scores = [score for entry in on_mnli if entry[1] != "words" for score in results.scores(*entry)]
    assert scores and all(abs(score - 100 / 3) < 5 for score in scores)
    single = results.records(REPORTS["acat_table_1"]["", "aCat, single agent", "CB"][0])
    assert single and all(record["results"]["keep_rates"]["keep_rate"] == [1] * 5 for record in single)
    centring = claims_table(results, [Claim("", "ascm_table_3", "ASCM, centred", "ASCM")])
    assert centring["verdict"].tolist() == ["inconclusive"]


def test_the_smoke_grid_fills_every_report(tmp_path):
    "Each run and report in this one process, to spare a kernel's start for each. `test_runner` uses the command."
    records, out, runs = tmp_path / "records", tmp_path / "reports", grid(list(REPORTS), "smoke")
    for run in runs:
        if run.notebook == "run_acat":
            run_superglue(**run.parameters, data_dir=None, out=records)
        else:
            run_ascm(Request(**run.parameters), None, records)
    assert survey(runs, records, None) == ([], [])
    plt.switch_backend("agg")
    for page in PAGES:
        code = [cell for cell in json.loads(notebook(page))["cells"] if cell["cell_type"] == "code"]
        assert code[0]["metadata"]["tags"] == ["parameters"]
        exec(
            "\n".join("".join(cell["source"]) for cell in code[1:]),
            {"scale": "smoke", "records": records, "follow": "release", "out": out},
        )
        plt.close("all")
    for report in REPORTS:
        suffixes = {file.suffix for file in out.glob(f"{report}.*")}
        assert suffixes == ({".svg", ".png"} if "figure" in report else {".csv", ".md", ".tex"})
        if "table" in report or report == "ascm_oracle":
            assert (pd.read_csv(out / f"{report}.csv")["ours"].dropna() != "not run").any()
    assert set(pd.read_csv(out / "claims.csv")["verdict"]) == {"not tested"}
    assert set(pd.read_csv(out / "ascm_table_1.csv")["follow"]) == {"release"}
    for found in (record["results"] for record in read_records(records) if record["run"]["method"] != "synonyms"):
        assert set(found["predictions"]) == set(found["metrics"]) - {"words", "f1"}
        for metric, stored in found["predictions"].items():
            assert row_scores(stored).mean() == pytest.approx(found["metrics"][metric])
    assert compare_rankers(read_records(records))["contests"].min() >= 4
    assert "mean nothing" in (out / "ascm_table_1.tex").read_text(encoding="utf-8")

    stale = shutil.copy(path := next(records.glob("cb-acat-*")), records / "stale.json")
    record = json.loads(path.read_bytes())
    stale.write_text(json.dumps(record | {"run": record["run"] | {"data": "other"}}))
    path.unlink()
    missing, outdated = survey(runs, records, None)
    assert [run.parameters["changes"] for run in missing] == [record["run"]["changes"]] and outdated == [stale]
    (records / "outdated").mkdir()
    (aside := records / "outdated" / path.name).write_text(json.dumps(record))
    assert survey(runs, records, None) == ([], [stale, aside])
