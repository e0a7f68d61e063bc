"Labelling in a notebook. The last test needs JupyterLab and Chromium: `make test-site`."

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from acat_ascm import ASCMClassifier, load
from acat_ascm.core.messages import InputError
from acat_ascm.lessons.course import TOPICS, toy_texts
from acat_ascm.sources import Embedder

TEXTS, LABELS = toy_texts(80)


@pytest.fixture
def label(tiny, tmp_path):
    classifier = ASCMClassifier(sources=[Embedder(tiny)], classes=list(TOPICS))
    return lambda **more: classifier.label(TEXTS, **{"file": tmp_path / "labels.jsonl"} | more)


def press(widget, action, row=None):
    widget._handle_custom_msg({"action": action, "row": widget.view["row"] if row is None else row}, [])


def answer(widget, times):
    for _ in range(times):
        press(widget, list(TOPICS).index(LABELS[widget.view["row"]]))


def test_every_label_is_on_disk_at_once_and_train_takes_the_file(label, tmp_path, run, tiny):
    widget = label()
    for count in range(1, 23):
        answer(widget, 1)
        assert len((tmp_path / "labels.jsonl").read_text().splitlines()) == count
    assert [point[0] for point in widget.view["curve"]] == [10, 20] and len(widget.view["recall"]) == 3
    assert widget.classifier.report_["estimate"]["rows"] == 22
    assert (again := label()).labels == widget.labels and again.labels[again.view["row"]] is None
    run(f"train labels.jsonl --source embedder:{tiny} --out model")
    assert load("model").score(TEXTS, LABELS) > 0.85


def test_skip_undo_and_a_key_that_came_late(label):
    first = (widget := label(y=LABELS[:3] + [None] * 77)).view["row"]
    press(widget, 0)
    second = widget.view["row"]
    press(widget, 1, row=first)
    press(widget, "skip")
    assert widget.view["row"] not in (first, second) and (widget.labels[first], widget.labels[second]) == ("food", None)
    shown = [press(widget, "undo") or widget.view["row"] for _ in range(3)]
    assert shown == [second, first, first] and widget.labels == LABELS[:3] + [None] * 77


def test_a_hunt_shows_the_wanted_class_first(label):
    answer(widget := label(y=LABELS[:9] + [None] * 71, want="sport"), 12)
    assert widget.labels.count("sport") >= 13 and "Found" in widget.view["note"]


def test_another_file_is_never_written_over(label, tmp_path):
    (tmp_path / "mine.jsonl").write_text('{"text": "rain", "label": "weather", "id": 7}\n')
    with pytest.raises(InputError, match="holds something other than"):
        label(file=tmp_path / "mine.jsonl")


CELL = """from acat_ascm import ASCMClassifier
from acat_ascm.lessons.course import TOPICS, toy_texts
from acat_ascm.sources import Embedder
texts = [text + " <img src=x onerror=alert(1)> $a$" for text in toy_texts(60)[0]]
ASCMClassifier(sources=[Embedder({!r})], classes=list(TOPICS)).label(texts)"""


@pytest.mark.site
def test_it_works_in_jupyterlab(tiny, tmp_path):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL.format(tiny))], metadata=kernel),
        tmp_path / "a.ipynb",
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    line += ["--IdentityProvider.token=test", "--LabApp.news_url=", f"--LabApp.workspaces_dir={tmp_path}"]
    with subprocess.Popen(line, cwd=tmp_path) as server, sync_playwright() as playwright:
        try:
            for _ in range(120):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.5)
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"http://127.0.0.1:{port}/lab/tree/a.ipynb?token=test")
            page.get_by_text("| Idle").wait_for(timeout=90_000)
            page.locator(".cm-content").first.press("Control+Enter")
            text = (box := page.locator(".acat-labeller")).locator("p").first
            text.click(timeout=120_000)
            for count in range(1, 12):
                words = text.inner_text().split()
                page.keyboard.press(
                    str(1 + [not set(words).isdisjoint(topic) for topic in TOPICS.values()].index(True))
                )
                expect(box.get_by_role("status")).to_contain_text(f": {count}.", timeout=30_000)
            page.keyboard.press("u")
            expect(box.get_by_role("status")).to_contain_text(": 10. Accuracy")
            expect(text).to_contain_text("<img src=x onerror=alert(1)> $a$")
            assert (box.locator("img").count(), box.locator("circle").count(), page.locator(".jp-Cell").count()) == (
                0,
                1,
                1,
            )
            page.screenshot(path=tmp_path / "widget.png")
        finally:
            server.terminate()
    made = list(map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines()))
    assert len(made) == 10 and all(set(line["text"].split()) & set(TOPICS[line["label"]]) for line in made)


def test_a_second_widget_and_another_task_leave_the_file_alone(label, tiny, tmp_path):
    first, second = label(), label()
    answer(first, 7)
    answer(second, 1)
    assert (
        "Something else has changed" in second.view["note"]
        and len((tmp_path / "labels.jsonl").read_text().splitlines()) == 7
    )
    assert first.classifier.cache is None
    with pytest.raises(InputError, match="no classes here"):
        ASCMClassifier(sources=[Embedder(tiny)], classes=["good", "bad"]).label(TEXTS, file=tmp_path / "labels.jsonl")
    with pytest.raises(InputError, match="the labels so far"):
        ASCMClassifier(sources=[Embedder(tiny)], verbose=False).fit(TEXTS[:30], LABELS[:30]).label(
            TEXTS, file=tmp_path / "b.jsonl"
        )
