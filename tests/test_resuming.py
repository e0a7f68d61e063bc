"A run that is stopped goes on where it was, and ends as if it had not been."

import os
import signal
from dataclasses import replace
from functools import partial

import pytest
import torch

from acat_ascm.ascm import model as ascm_model
from acat_ascm.baselines import pet
from acat_ascm.core import training
from acat_ascm.core.training import Checkpoint, train
from acat_ascm.experiments.papers import ascm, superglue
from acat_ascm.experiments.papers.ascm import run_ascm
from acat_ascm.experiments.papers.protocol import Request
from acat_ascm.experiments.papers.superglue import run_superglue
from acat_ascm.experiments.runner import journal, records

# Every layer trains, with dropout and the language model's loss, so every random generator matters.
STEPS = {"steps": 3, "distil_steps": 3, "rounds": 1, "rate": 2e-3}
STAIR = Request("ag_news", "ascm+sl", 16, 0, None, n_patterns=2, n_pool=40, n_scored=20)
STAIR = replace(STAIR, changes=STEPS | {"stair_steps": 3, "head_rate": 2e-3, "synonym_epochs": 2})
REQUESTS = {
    "random teacher, as printed": replace(STAIR, method="ascm+ipet", follow="paper"),
    "oracle": replace(STAIR, method="oracle"),
    "ipet": replace(STAIR, method="ipet", changes=STEPS | {"repeats": 1}),
}


class Lessons:
    "Notes each lesson's losses and micro-batch, and calls `stop` in the middle of one."

    def __init__(self, monkeypatch, stop_in=None, stop=None):
        self.losses, self.sizes, self.stop_in, self.stop = [], [], stop_in, stop
        for module in (ascm_model, pet):
            monkeypatch.setattr(module, "train", self.train)

    def train(self, model, loss, batches, schedule, *rest, **more):
        self.sizes.append(schedule.micro_batch)
        if len(self.sizes) == self.stop_in:
            train(model, loss, batches, replace(schedule, steps=1), *rest, **more)
            self.stop()
        self.losses.append(train(model, loss, batches, schedule, *rest, **more))
        return self.losses[-1]


def interrupt():
    raise KeyboardInterrupt


def results(request, folder, work=True):
    return run_ascm(request, None, folder / "records", work=folder / "work" if work else None)["results"]


@pytest.mark.parametrize(("name", "stop_in"), list(zip(REQUESTS, (4, 2, 4))))
def test_stopped_and_resumed_equals_uninterrupted(name, stop_in, tmp_path, monkeypatch):
    whole = Lessons(monkeypatch)
    expected = results(REQUESTS[name], tmp_path / "whole", work=False)
    Lessons(monkeypatch, stop_in, interrupt)
    with pytest.raises(KeyboardInterrupt):
        results(REQUESTS[name], tmp_path)
    assert len(list(tmp_path.glob("work/journals/*/weights-*"))) <= 2  # only each pattern's newest
    resumed = Lessons(monkeypatch)
    assert results(REQUESTS[name], tmp_path) == expected
    assert resumed.losses == whole.losses[stop_in - 1 :]
    assert not list(tmp_path.glob("work/journals/*"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process")
def test_a_run_killed_between_saving_weights_and_noting_them_resumes(tmp_path, monkeypatch):
    whole = Lessons(monkeypatch)
    expected, save = results(STAIR, tmp_path / "whole", work=False), journal._save

    def save_and_die(value, path):
        save(value, path)
        if path.name == "weights-5.pt":  # the fourth lesson: labelling the pool is a step, and the first two are apart
            os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        try:
            signal.alarm(60)
            torch.set_num_threads(1)
            journal._save = save_and_die
            results(STAIR, tmp_path)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    resumed = Lessons(monkeypatch)
    assert results(STAIR, tmp_path) == expected and resumed.losses == whole.losses[3:]


def test_other_settings_dont_resume_from_a_journal(tmp_path, monkeypatch):
    Lessons(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        results(STAIR, tmp_path)
    other = Lessons(monkeypatch)
    results(replace(STAIR, changes=STAIR.changes | {"rounds": 0}), tmp_path)
    assert len(other.losses) == 2


def test_batches_stay_whole_until_memory_runs_out(tmp_path, monkeypatch):
    def out_of_memory():
        raise torch.OutOfMemoryError

    lessons = Lessons(monkeypatch, 3, out_of_memory)
    assert results(STAIR, tmp_path)["micro_batch"] == 8
    assert lessons.sizes == [16, 16, 16, 8, 8]
    monkeypatch.setattr("gc.collect", lambda: 0)
    monkeypatch.setattr(ascm, "protocol_rows", lambda *_: out_of_memory())
    with pytest.raises(torch.OutOfMemoryError):
        results(replace(STAIR, seed=1), tmp_path)


def test_three_methods_start_from_one_fine_tuning(tmp_path, monkeypatch):
    alone = results(replace(STAIR, method="ascm+ipet"), tmp_path / "alone", work=False)
    results(STAIR, tmp_path)
    later = Lessons(monkeypatch)
    assert results(replace(STAIR, method="ascm+ipet"), tmp_path) == alone
    assert len(later.losses) == 2  # the round's lessons, and no first ones


def test_a_record_outlives_the_folder_that_was_to_collect_it(tmp_path, monkeypatch):
    first = run_ascm(STAIR, None, tmp_path / "lost", work=tmp_path / "work")
    again = Lessons(monkeypatch)
    assert run_ascm(STAIR, None, tmp_path / "records", work=tmp_path / "work") == first and not again.sizes


def test_a_journal_stays_until_the_record_is_written(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(records, "write_atomically", lambda *_: interrupt())
        results(STAIR, tmp_path)
    again = Lessons(monkeypatch)
    assert results(STAIR, tmp_path)["metrics"] and not again.sizes


def superglue_results(method, folder, work=True):
    changes, work = {"epochs": 3, "period": 2, "batch_size": 8, "rate": 1e-3}, folder / "work" if work else None
    changes = {name: value for name, value in changes.items() if name != "period" or method == "acat"}
    return run_superglue("CB", method, 1, 0, None, None, folder / "records", changes, work=work)["results"]


@pytest.mark.parametrize("method", ["acat", "fine-tuning"])
def test_a_superglue_run_resumes_from_its_checkpoint(method, tmp_path, monkeypatch):
    save, saved = Checkpoint.save, []

    def note(self, done, parts):
        save(self, done, parts)
        saved.append((done, torch.cat([weight.flatten() for weight in parts[0].parameters()]).detach()))
        if len(saved) == stop_after:
            interrupt()

    monkeypatch.setattr(superglue, "Checkpoint", partial(Checkpoint, seconds=0))
    monkeypatch.setattr(Checkpoint, "save", note)
    stop_after = None
    expected, whole = superglue_results(method, tmp_path / "whole"), saved.copy()
    saved.clear()
    stop_after = 9
    with pytest.raises(KeyboardInterrupt):
        superglue_results(method, tmp_path)
    assert superglue_results(method, tmp_path) == expected and not list(tmp_path.glob("work/journals/*"))
    assert [done for done, _ in saved] == [done for done, _ in whole] and torch.equal(saved[-1][1], whole[-1][1])


def test_a_superglue_run_halves_its_batches_when_memory_runs_out(tmp_path, monkeypatch):
    def short_of_memory(model, loss, batches, schedule, *rest, **more):
        if schedule.micro_batch > 2:
            raise torch.OutOfMemoryError
        return train(model, loss, batches, schedule, *rest, **more)

    monkeypatch.setattr(training, "train", short_of_memory)
    assert superglue_results("acat", tmp_path)["micro_batch"] == 2
