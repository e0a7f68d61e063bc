"What a long run on GPUs must not do twice, what it costs, and the preflight that comes before it."

import hashlib
import json
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from gensim import downloader
from transformers import AutoTokenizer

from acat_ascm.ascm import distillation
from acat_ascm.ascm import model as ascm_model
from acat_ascm.ascm.synonyms import train_vectors
from acat_ascm.baselines import consistency
from acat_ascm.cli import main
from acat_ascm.core import architectures
from acat_ascm.core import classifier as core_classifier
from acat_ascm.core.device import Compute
from acat_ascm.core.prompts import Template
from acat_ascm.core.training import train
from acat_ascm.experiments.papers import ascm, costs, protocol, reproduce, superglue
from acat_ascm.experiments.papers.ascm import describe_ascm, run_ascm
from acat_ascm.experiments.papers.protocol import Request, model_and_data
from acat_ascm.experiments.papers.reproduce import grid, survey
from acat_ascm.experiments.papers.scales import SCALES, Cell, Run
from acat_ascm.experiments.runner import journal
from acat_ascm.experiments.runner.workers import Outcome
from acat_ascm.lessons.course import make_tiny_model

QUICK = Request("ag_news", "ascm", 10, 0, None, n_patterns=1, n_pool=20, n_scored=8)
STEPS = {"few_steps": 1, "steps": 1, "synonym_epochs": 1}


def spy(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **more: calls.append(given) or real(*given, **more))
    return calls


@pytest.fixture(scope="module")
def paper():
    return grid(["claims"], "paper")


def test_workers_that_want_the_same_vectors_download_them_once(tmp_path, monkeypatch):
    "gensim's own downloader, with a folder for its server."
    name = protocol.PUBLIC["glove"][0]
    (served := tmp_path / "server" / name).mkdir(parents=True)
    (served / "__init__.py").touch()
    (served / f"{name}.gz").write_bytes(b"vectors")
    listing = {"file_name": f"{name}.gz", "checksum": hashlib.md5(b"vectors").hexdigest(), "parts": 1}
    monkeypatch.setattr(
        downloader, "_load_info", lambda: time.sleep(0.02) or {"corpora": {}, "models": {name: listing}}
    )
    monkeypatch.setattr(downloader, "DOWNLOAD_BASE_URL", served.parent.as_uri())
    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path / "gensim"))
    downloads = spy(monkeypatch, downloader, "_download")
    with ThreadPoolExecutor(4) as workers:
        files = list(workers.map(protocol.fetch_vectors, ["glove"] * 4, [None] * 4))
    assert len(downloads) == 1 and [file.read_bytes() for file in files] == [b"vectors"] * 4


def test_a_survey_reads_each_task_once(tmp_path, monkeypatch):
    runs = [run for run in grid(["acat_table_1", "acat_table_b3"], "paper") if run.parameters["task"] in ("CB", "RTE")]
    for number, run in enumerate(runs):
        described = superglue.describe_superglue(**run.parameters) | {"data": "other"}
        (tmp_path / f"{number}.json").write_text(json.dumps({"format": 2, "run": described, "results": {}}))
    loads = []
    monkeypatch.setattr(superglue, "load_superglue", lambda *given: loads.append(given[:2]) or ([], []))
    assert survey(runs, tmp_path, None)[0] == runs and len(runs) > 100
    assert sorted(loads) == [("CB", "train"), ("CB", "val"), ("RTE", "train"), ("RTE", "val")]


def test_a_tasks_vectors_are_trained_once_for_all_seeds_and_sizes(tmp_path, monkeypatch):
    request = replace(QUICK, synonyms=["cbow"], changes=STEPS)
    alone = run_ascm(replace(request, seed=1), None, tmp_path / "alone")["results"]
    trainings = spy(monkeypatch, protocol, "train_vectors")
    run_ascm(replace(request, n_labelled=20), None, tmp_path, work=tmp_path / "work")
    assert run_ascm(replace(request, seed=1), None, tmp_path, work=tmp_path / "work")["results"] == alone
    assert len(trainings) == 1
    assert [describe_ascm(replace(request, seed=seed))["version"] for seed in (0, 1)] == [1, 2]


def test_training_vectors_holds_each_word_once():
    def peak(n_texts):
        tracemalloc.start()
        train_vectors(("several rather lengthy words " * 25 for _ in range(n_texts)), False, 0)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert (peak(600)[0] - peak(200)[0]) / (400 * 100) < 20  # bytes a word, where a string of its own takes over 50


def test_ipet_tokenises_the_pool_once_for_each_pattern(tmp_path, monkeypatch):
    calls = spy(monkeypatch, Template, "__call__")
    changes = {"steps": 1, "distil_steps": 1, "repeats": 2, "rounds": 1}
    run_ascm(replace(QUICK, method="ipet", n_patterns=2, changes=changes), None, tmp_path)
    pools = Counter(template.pattern.source for template, rows in calls if len(rows) == 20)
    assert list(pools.values()) == [1, 1, 1]  # the two patterns, and the final classifier


@pytest.mark.parametrize(("method", "languages"), [("uda", ["fr"]), ("mixtext", ["de", "ru"])])
def test_a_pool_is_translated_once_and_sharing_changes_no_result(method, languages, tmp_path, monkeypatch):
    losses, real = [], consistency.paraphrases
    monkeypatch.setattr(consistency, "train", lambda *given, **more: losses.append(train(*given, **more)))
    monkeypatch.setattr(ascm, "paraphrases", lambda *given: (torch.rand(1), real(*given))[1])  # as sampling would
    request = replace(QUICK, method=method, changes={"steps": 2, "translator": "shuffle"})
    run_ascm(request, None, tmp_path / "alone")
    calls = spy(monkeypatch, ascm, "paraphrases")
    for n_labelled in (50, 10):
        run_ascm(replace(request, n_labelled=n_labelled), None, tmp_path, work=tmp_path / "work")
    assert [call[2] for call in calls] == languages and losses[2] == losses[0]


@pytest.mark.parametrize(("device", "dtype"), [("meta", torch.bfloat16), ("cpu", torch.float32)])
def test_only_an_accelerator_translates_in_16_bits(device, dtype, tiny, monkeypatch):
    tokenizer, asked = AutoTokenizer.from_pretrained(tiny), []
    model = SimpleNamespace(to=lambda _: None, generate=lambda **_: [tokenizer.encode("soup")])
    loader = SimpleNamespace(from_pretrained=lambda name, dtype: asked.append(dtype) or model)
    monkeypatch.setattr(consistency, "AutoModelForSeq2SeqLM", loader)
    assert consistency.translate(["rain"], tiny, "", Compute(torch.device(device), "bf16")) == ["soup"]
    assert asked == [dtype]


def test_runs_keep_off_cudnns_attention_and_record_their_precision(tmp_path, monkeypatch):

    seen, real = set(), architectures.scaled_dot_product_attention

    def attend(query, *rest):
        seen.add((torch.backends.cuda.cudnn_sdp_enabled(), query.dtype))
        return real(query, *rest)

    monkeypatch.setattr(architectures, "scaled_dot_product_attention", attend)
    records = [
        run_ascm(replace(QUICK, changes=STEPS), None, tmp_path, precision="bf16"),
        superglue.run_superglue("CB", "p-tuning", 1, 0, None, None, tmp_path, {"max_steps": 1}, 12, "bf16"),
    ]
    assert seen == {(False, torch.bfloat16)} and torch.backends.cuda.cudnn_sdp_enabled()
    assert all(
        record["hardware"]["precision"] == "bf16" and "precision: bf16" in record["command"] for record in records
    )


@pytest.mark.parametrize("method", ["ascm+sl", "baseline", "ipet", "supervised", "uda", "mixtext"])
def test_the_cost_counts_the_training_passes_that_a_run_makes(method, tmp_path, monkeypatch):

    [run] = SCALES["smoke"].runs(Cell(method, task="ag_news", labels=10))
    short = {name: 2 for name in run.parameters["changes"] if name.endswith(("steps", "synonym_epochs"))}
    run, made = Run(run.notebook, run.parameters | {"changes": run.parameters["changes"] | short, "n_scored": 8}), []
    for module in (core_classifier, consistency):
        real = module.run_layers

        def counted(layers, hidden, batch, *rest, real=real):
            made.extend([len(batch.prompts)] * torch.is_grad_enabled())
            return real(layers, hidden, batch, *rest)

        monkeypatch.setattr(module, "run_layers", counted)
    run_ascm(Request(**run.parameters), None, tmp_path)
    made, expected = made[:: 1 + (method == "mixtext")], [step for step in costs.passes(run) if step.trains]
    assert len(made) == sum(step.count for step in expected)
    assert sum(made) == pytest.approx(sum(step.count * step.rows for step in expected), rel=0.05)


def test_the_first_run_takes_about_an_hour_and_costs_only_what_is_left(tmp_path, capsys, no_model):
    first = ["ascm-figure-4", "--scale", "paper", "--tasks", "AG-news", "--seeds", "0"]
    assert main(["reproduce", *first, "--dry-run", "--out", str(tmp_path)]) == 0
    listed, notices = capsys.readouterr()
    assert listed.split()[2::3] == [f"ag_news-ascm+{stair}-10-roberta-large-seed0" for stair in ("ipet", "sl")]
    [(runs, to_do, low, _, high)] = (line.split()[1:] for line in notices.splitlines() if "ascm-figure-4" in line)
    assert runs == to_do == "2" and 0.5 < float(low) < 1 < float(high) < 2 and "estimates" in notices
    both = [run for run in grid(["ascm_figure_4"], "paper") if str(run) in listed]
    table = costs.cost_table({"one": both, "other": both[:1]}, both[1:], "paper")
    assert table["to do"].tolist() == [1, 0, 1] and table["hours"]["other"] == "0.0 to 0.0"


def test_a_job_of_four_hours_is_twice_what_a_run_that_cant_resume_needs(paper):
    methods = (*superglue.METHODS, "supervised", "unsupervised", "uda", "mixtext")
    assert max(costs.hours([run], "paper")[1] for run in paper if run.parameters["method"] in methods) < 2


def test_the_preflight_fetches_each_download_once_and_names_all_that_fail(paper, monkeypatch):
    fetched = []

    def fetch(what, *_):
        fetched.append(name := getattr(what, "task", what))
        if name in ("fasttext", "WiC"):
            raise ConnectionError("no route\nand more")

    for name in ("load_pretrained", "superglue_data", "data_fingerprint", "fetch_vectors", "_translator"):
        monkeypatch.setattr(costs, name, fetch)
    faults = costs.failed_checks(costs.downloads(paper, None))
    assert faults == dict.fromkeys(["the fasttext vectors", "the task WiC"], "ConnectionError: no route")
    assert len(fetched) == len(set(fetched)) == 3 + 11 + 3 + 6  # models, tasks, vectors and translators


def test_a_trial_trains_every_stage_with_its_runs_own_batches(paper, monkeypatch):
    [run] = (
        candidate for candidate in costs.representatives(paper) if str(candidate).endswith("sl-100-roberta-large-seed0")
    )
    assert run.parameters["task"] == "yelp_review_full"
    monkeypatch.setattr(costs, "FRESH_STEPS", 3)
    monkeypatch.setattr("acat_ascm.ascm.method.FRESH_STEPS", 3)
    lessons, distilled = spy(monkeypatch, ascm_model, "train"), spy(monkeypatch, distillation, "train")
    costs.trial(Run(run.notebook, run.parameters | {"model": None}), None, None, "fp32")
    assert [(lesson[3].steps, lesson[3].micro_batch) for lesson in lessons] == [(4, 16)] * 4
    assert distilled[0][0].kind == "plain"


@pytest.fixture
def no_workers(tmp_path, monkeypatch):
    "Runs each job's notebook in this process, to spare a kernel's start. Gives the jobs' parameters."
    made = []

    def outcomes(client, jobs):
        for name, (source, given) in jobs.items():
            made.append(given)
            code = ["".join(cell["source"]) for cell in json.loads(source)["cells"] if cell["cell_type"] == "code"]
            exec(code[0], names := {})
            exec("\n".join(code[1:]), names | given | {"out": (out := tmp_path / f"job-{len(made)}")})
            yield name, Outcome({file.name: file.read_bytes() for file in out.glob("*.json")}, b"", None)

    monkeypatch.setattr(reproduce, "_outcomes", outcomes)
    monkeypatch.setattr(reproduce, "_report", lambda *_: 0)
    monkeypatch.setattr(reproduce, "cluster", lambda *_: nullcontext())
    return made


def test_the_preflight_names_a_missing_gpu_and_a_work_folder_that_workers_dont_see(tmp_path, no_workers):
    given = {"needs_gpu": True, "work": "work", "marker": tmp_path / "elsewhere"}
    [(_, outcome)] = reproduce._outcomes(None, {"CB": (reproduce.notebook("run_preflight"), given)})
    expected = {"the work folder"} | (set() if torch.cuda.is_available() else {"the GPU"})
    assert set(json.loads(outcome.files["faults.json"])) == expected


@pytest.mark.parametrize("real_worker", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_preflight_goes_on_after_a_fault_and_writes_no_record(real_worker, request, tmp_path, capsys, monkeypatch):
    "A model that lacks a verbalizer's words fails only the methods that have one."
    if not real_worker:
        request.getfixturevalue("no_workers")
    data = model_and_data(None, None)[1]
    model = make_tiny_model(tmp_path / "model", words=["World", "Sports", "Business", "Te", "##ch"])
    cells = {Cell(method, task="ag_news", labels=10): 1 for method in ("baseline", "supervised", "pet")}
    monkeypatch.setitem(
        SCALES, "cpu", replace(SCALES["smoke"], models=dict.fromkeys(("large", "base"), model), seeds=cells)
    )
    assert main(["reproduce", "ascm", "--scale", "cpu", "--preflight", "--data-dir", data, "--out", str(tmp_path)]) == 1
    faults = capsys.readouterr().out.splitlines()
    assert sorted(line.split("-")[1] for line in faults) == ["baseline", "pet"]
    assert all("must each be one token" in line for line in faults) and not list(tmp_path.glob("cpu/**/*.json"))


def test_redo_replaces_what_cant_carry_a_claim_in_the_folders_precision(tmp_path, monkeypatch, no_workers):
    monkeypatch.setattr(journal, "fastest_precision", lambda: "bf16")
    made, records = no_workers, tmp_path / "smoke/records"
    cells = {Cell("supervised", task=task, labels=10): 1 for task in ("ag_news", "mnli")}
    monkeypatch.setitem(SCALES, "smoke", replace(SCALES["smoke"], seeds=cells, budget={"steps": 1}))
    command = ["reproduce", "ascm-table-1", "--scale", "smoke", "--out", str(tmp_path)]
    assert main([*command, "--tasks", "mnli", "--precision", "bf16"]) == main(command) == 0
    assert [given["precision"] for given in made] == ["bf16", "bf16"]
    old = json.loads((path := next(records.glob("mnli*.json"))).read_bytes())
    del old["results"]["predictions"]
    path.rename(path := records / "mnli-older.json").write_text(json.dumps(old))
    assert main(command) == 0 and len(made) == 2
    assert main([*command, "--redo"]) == 0 and len(made) == 3
    assert (records / "replaced" / path.name).exists() and len(list(records.glob("*.json"))) == 2
    assert main([*command, "--redo", "--precision", "fp32"]) == 0
    assert [json.loads(path.read_bytes())["hardware"]["precision"] for path in records.glob("*.json")] == ["fp32"] * 2


def test_methods_and_numbers_of_labels_select_runs(tmp_path, capsys, no_model):
    command = ["reproduce", "ascm-table-1", "--scale", "paper", "--dry-run", "--out", str(tmp_path)]
    assert main([*command, "--methods", "ascm+sl", "--labels", "10", "50", "--seeds", "0"]) == 0
    listed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("to do")]
    assert len(listed) == 8 and all("ascm+sl-10-" in line or "ascm+sl-50-" in line for line in listed)
    assert main([*command, "--labels", "11"]) == 2 and "number of labels 11" in capsys.readouterr().err


def test_twelve_gigabytes_hold_table_2_and_not_six_large_models(monkeypatch):
    monkeypatch.setattr(costs, "MEMORY_LIMIT", 12e9)
    for run in grid(["ascm_table_2"], "paper"):
        if run.parameters["method"] == "ascm+sl":
            costs.check_memory(run)
    with pytest.raises(MemoryError, match="and there are 12"):
        costs.try_run(SCALES["paper"].runs(Cell("ascm+sl", task="yahoo_answers", labels=10))[0], None, None, "auto")


@pytest.mark.parametrize(
    ("fastest", "expected"), [("fp16", ["fp16", "fp16", "fp32"]), ("bf16", ["bf16", "fp16", "fp32"])]
)
def test_a_precision_is_inherited_only_by_a_gpu_that_has_it(fastest, expected, monkeypatch):
    monkeypatch.setattr(journal, "fastest_precision", lambda: fastest)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [journal.usable_precision(wanted) for wanted in ("bf16", "fp16", "fp32")] == expected
