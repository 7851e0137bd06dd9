"""How large a cluster one driver can feed. Items only wait, so a small machine can hold many workers."""

import time
from dataclasses import dataclass
from unittest import mock

import tensormill
from benchmarks.measure import Figure, at_least
from tensormill.core.build import build
from tensormill.core.contract.events import Progress
from tensormill.core.contract.options import Options
from tensormill.core.driver import task_queue
from tensormill.core.driver.session import Session
from tensormill.store.folder import Folder

WORKERS, ITEM_S, WORK_S = 64, 1.0, 120.0
_QUIET = {"dashboard_address": "127.0.0.1:0", "log_level": "error", "memory_limit": "1GB"}


@dataclass(frozen=True)
class Waits:
    count: int
    wait_s: float


class Waiting(tensormill.Pipeline):
    Settings = Waits

    def items(self):
        return (tensormill.Item(f"{number:07}", number) for number in range(self.settings.count))

    def process(self, item):
        began = time.time()
        time.sleep(self.settings.wait_s)
        return {"number": item.value, "began": began, "ended": time.time()}


def run(folder, scale):
    yield _busy_share(folder, max(4 * WORKERS, round(WORKERS * WORK_S / ITEM_S * scale)))
    yield from _saturation(folder / "tasks", max(200, round(1500 * scale)))


def _busy_share(folder, count):
    """From the first item's start to the last one's end, so the ramp and the tail both count as idle.

    A short build comes first. Workers here share a few cores for their imports, which on a cluster they would not.
    """
    out_dir = folder / "busy"
    with Session(Folder(folder / "scratch"), Options(workers=WORKERS, **_QUIET)) as session:
        client = session.cluster().client
        tensormill.build(Waiting, folder / "warm", client, count=3 * WORKERS, wait_s=ITEM_S, log_level="error")
        tensormill.build(Waiting, out_dir, client, count=count, wait_s=ITEM_S, log_level="error")
    rows = tensormill.open_dataset(out_dir)[:]
    assert list(rows["number"]) == list(range(count))
    began, ended = rows["began"], rows["ended"]

    def percent_busy(start, stop):
        return float(100 * (ended.clip(start, stop) - began.clip(start, stop)).sum() / (WORKERS * (stop - start)))

    start, stop = began.min(), ended.max()
    middle = percent_busy(start + (stop - start) / 4, stop - (stop - start) / 4)
    how = f"{count:,} items of {ITEM_S:g} s in {stop - start:.1f} s; {middle:.1f}% in the middle half"
    return at_least(f"{WORKERS} workers busy", percent_busy(start, stop), 90, how, "%")


def _saturation(out_dir, tasks):
    """The driver and its scheduler share one GIL, so they saturate when tasks take a CPU second a second."""
    cpu_s = []

    def note(event):
        if isinstance(event, Progress) and event.done:
            cpu_s.append((event.done, time.process_time()))

    with mock.patch.object(task_queue.TaskQueue, "_size", return_value=(1, 1.0)):  # one item a task
        summary = build(Waiting(count=tasks, wait_s=0.0), out_dir, Options(workers=8, **_QUIET), [note])
    assert summary.rows == tasks
    (first, began), (last, ended) = cpu_s[0], cpu_s[-1]
    rate, task_s = (last - first) / (ended - began), task_queue._LONGEST_S
    yield Figure("tasks a second at which the driver saturates", f"{rate:,.0f}", f"{1000 / rate:.1f} ms of CPU a task")
    how = f"{rate:,.0f} tasks/s of {task_s:.0f} s each, at half load; derived, not run"
    yield Figure("workers that one driver can feed", f"{rate * task_s / 2:,.0f}", how)
