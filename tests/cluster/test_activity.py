from types import SimpleNamespace

import pyarrow as pa

from tensormill.core.contract.events import Progress
from tensormill.core.driver.activity import ActivityWatch, demand
from tensormill_cluster.execution.executor import Activity


def task(start, stop):
    return SimpleNamespace(start=start, stop=stop, keys=pa.array([f"key{n}" for n in range(start, stop)]))


def progress(done, total=100):
    return Progress("stage", done, total, 50.0, seconds={"process": 4.0 * done, "set up": 1e4})


def test_a_straggler_is_named_once_and_again_when_it_has_taken_far_longer():
    said = []
    watch = ActivityWatch("stage", said.append)
    for seconds in (15, 25, 30, 99, 100):
        activities = [Activity(task(90, 93), "w1", (91, 92), seconds), Activity(task(93, 94))]
        rows = watch.rows([Activity(task(95, 99), "w2", (95, 98), 25), *activities], progress(90), slots=8)
    assert rows == [("w1", "key91", 100, True), ("w2", "key95 and 2 more", 25, False)]
    line = "stage: slow: key91 has taken {} s on w1, where an item's average is 4 s; 6 other workers are idle"
    assert said == [line.format(25), line.format(100)]


def test_workers_are_spare_only_once_every_item_is_in_a_task():
    two = [Activity(task(0, 5)), Activity(task(5, 10))]
    assert [demand(two, progress(done)) for done in (50, 90)] == [None, 2]
    assert demand([Activity(task(0, 100))], progress(0)) is None
    assert demand([Activity((3, "a call of an export"))], progress(97)) == 3
