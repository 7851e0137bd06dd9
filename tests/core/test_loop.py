"""The build loop and a task, on a scripted executor."""

import os

import pytest

import tensormill
from made.numbers import Numbers, calls
from scripted import Killed, Script, ScriptedExecutor
from tensormill import Unfinished
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.status import failures
from tensormill.dataset.verify import verify
from tensormill_cluster.execution.executor import CRASH, LOST, MEMORY, TIMEOUT, Death


@pytest.fixture
def fresh(quick, tmp_path):
    return lambda **settings: quick(Numbers, out_dir=tmp_path / "fresh", **settings).digest


def failed(tmp_path):
    return {item["key"]: item["kind"] for item in failures(dataset_store(tmp_path / "out"))}


@pytest.mark.parametrize("event", ["lost", "lost receipt", "twice"])
def test_a_task_that_is_lost_or_repeated_leaves_each_item_once(quick, fresh, tmp_path, event):
    summary = quick(Numbers, Script([event, None, event, event]))
    assert (summary.items.built, summary.items.failed, summary.digest) == (40, 0, fresh())
    store = dataset_store(tmp_path / "out")
    names = sorted(f"{part.name}.parquet" for part in require_manifest(store).parts)
    assert sorted(os.listdir(tmp_path / "out/dataset/rows")) == names and verify(store) == []


@pytest.mark.parametrize("batch", [1, 16])
@pytest.mark.parametrize(("kind", "tries"), [(TIMEOUT, 1), (CRASH, 2), (MEMORY, 2), (LOST, 5)])
def test_an_item_that_keeps_ending_its_worker_fails_alone(quick, tmp_path, kind, tries, batch):
    script = Script(deadly={17: [kind] * 20})
    assert quick(Numbers, script, batch=batch).items.built == 39
    assert failed(tmp_path) == {"n17": kind}
    assert 20 - len(script.deadly[17]) in (tries, tries + (batch > 1))  # A death inside a batch only narrows it down.


def test_one_crash_does_not_fail_an_item(quick, fresh):
    assert quick(Numbers, Script(deadly={17: [CRASH]})).digest == fresh()


def test_an_item_that_failed_only_because_workers_were_lost_is_tried_by_the_next_build(quick, fresh):
    assert quick(Numbers, Script(deadly={3: [LOST] * 5})).items.failed == 1
    assert quick(Numbers).digest == fresh()


def test_deaths_that_no_item_causes_stop_the_build(quick, tmp_path):
    with pytest.raises(Unfinished, match="again and again"):
        quick(Numbers, Script([Death(CRASH, "crashed its worker")] * 100))
    assert failed(tmp_path) == {}


def test_an_outage_is_waited_out(quick, fresh):
    script = Script([None, "outage"])
    assert quick(Numbers, script).digest == fresh()
    assert any("No space left on device; trying again" in notice for notice in script.notices)


def test_a_lasting_outage_stops_the_build_and_fails_no_item(quick, fresh, tmp_path):
    with pytest.raises(Unfinished, match="No item was failed"):
        quick(Numbers, Script([None, *["outage"] * 9]), outage_retries=0)
    assert failed(tmp_path) == {} and quick(Numbers).digest == fresh()


def test_a_killed_build_resumes_without_repeating_finished_parts(quick, fresh, tmp_path):
    log = tmp_path / "log"
    with pytest.raises(Killed):
        quick(Numbers, Script(["kill"]), log=log)
    first = calls(log)
    summary = quick(Numbers, log=log)
    assert first and sorted(first + calls(log)) == sorted(f"n{place}" for place in range(40))
    assert (summary.items.reused, summary.digest) == (len(first), fresh())


@pytest.mark.parametrize("slots", [1, 5])
def test_a_streak_is_counted_in_item_order(quick, tmp_path, slots):
    apart = [0, *[-2, -2, 1] * 10]
    assert quick(Numbers, Script(slots=slots), values=apart, max_failures_in_a_row=3).items.failed == 20
    with pytest.raises(Unfinished, match="3 items in a row failed with ValueError"):
        quick(Numbers, Script(slots=slots), tmp_path / "two", values=[*apart, -2, -2, -2], max_failures_in_a_row=3)


def test_a_batch_that_raises_costs_only_its_bad_item(quick, fresh, tmp_path):
    values = [*range(20), -2, -1, *range(20)]
    summary = quick(Numbers, values=values, batch=16)
    assert (summary.items.skipped, failed(tmp_path), summary.digest) == (1, {"n20": "ValueError"}, fresh(values=values))


def test_a_note_that_is_not_json_costs_nothing(quick, tmp_path):
    class BadNote(tensormill.Pipeline):
        batch_size = 8

        def items(self):
            return [tensormill.Item(str(n), n) for n in range(30)]

        def process_batch(self, batch):
            skip = tensormill.Skip("odd note", note={("not", "json"): 1})
            rejected = {place: skip for place, item in enumerate(batch) if item.value == 13}
            return tensormill.Columns({"n": [item.value for item in batch if item.value != 13]}, rejected)

    assert quick(BadNote).items.skipped == 1
    assert tensormill.open_dataset(tmp_path / "out").column("n").tolist() == [n for n in range(30) if n != 13]


def test_workers_that_are_always_lost_stop_the_build_with_a_warning_first(quick):
    with pytest.raises(Unfinished, match="lost 25 times over"):
        quick(Numbers, script := Script(["lost"] * 1000))
    assert "workers keep being lost before they finish a task" in script.notices


def test_an_item_whose_rows_cannot_be_written_fails_alone(quick, tmp_path, monkeypatch):
    run = ScriptedExecutor._run

    def outgrow_memory(self, task, event):
        if task.start <= 17 < task.stop and 17 not in task.decided:
            return Death(MEMORY, "outgrew the worker's memory limit")
        return run(self, task, event)

    monkeypatch.setattr(ScriptedExecutor, "_run", outgrow_memory)
    assert quick(Numbers).items.built == 39 and failed(tmp_path) == {"n17": MEMORY}
