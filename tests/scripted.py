"""Run whole builds in this process, on an executor whose failures a test scripts."""

import copy
import random
from dataclasses import dataclass, field

from tensormill.api.building import configure
from tensormill.core.build import build
from tensormill.core.contract.events import Notice
from tensormill_cluster.execution.executor import LOST, Death
from tensormill_cluster.execution.in_process import InProcessExecutor


class Killed(BaseException):
    """The driver stops here, as after `kill -9`."""


class _Died(BaseException):
    pass


@dataclass
class Script:
    """`events` says what befalls each task: None, "lost", "lost receipt", "twice", "outage", "kill", or a Death.
    It may also be a function, which is called before the task runs.

    `deadly` maps an item's position to the kinds of death that it causes, one each time that a worker begins on it.
    """

    events: list = field(default_factory=list)
    deadly: dict = field(default_factory=dict)
    slots: int = 2
    seed: int = 0
    tasks: list = field(default_factory=list)  # every task that was started
    notices: list = field(default_factory=list)

    def __call__(self, event):
        if isinstance(event, Notice):
            self.notices.append(event.text)


class ScriptedExecutor(InProcessExecutor):
    """Tasks end in a random order. The script applies to per-item work only."""

    def __init__(self, workload, script):
        super().__init__(workload)
        self.script = script if workload.per_item else Script()
        self.slots, self.random = script.slots, random.Random(script.seed)

    def collect(self, timeout_s):
        if not self.waiting:
            return []
        self.waiting.rotate(self.random.randrange(len(self.waiting)))
        task = self.waiting.popleft()
        self.script.tasks.append(task)
        return [(task, self._run(task, self.script.events.pop(0) if self.script.events else None))]

    def _run(self, task, event):
        if isinstance(event, Death):
            return event
        if callable(event):
            event()
        if event == "lost":
            return Death(LOST, "its worker was lost")
        if event == "outage":
            return OSError(28, "No space left on device")
        try:
            results = [self.workload.function(copy.copy(task), self) for _ in range(1 + (event == "twice"))]
        except _Died as died:
            return died.args[0]
        if event == "kill":
            raise Killed
        return Death(LOST, "its worker was lost") if event == "lost receipt" else results[-1]

    def begin(self, start, stop, *, at_least_s=0.0):
        for position in range(start, stop):
            if kinds := self.script.deadly.get(position):
                raise _Died(Death(kind := kinds.pop(0), f"ended its worker ({kind})", (start, stop)))


def scripted_build(pipeline, out_dir, script=None, **settings):
    """As `tensormill.build`, without Dask."""
    script = script or Script()
    instance, options = configure(pipeline, settings)
    return build(instance, out_dir, options, [script], executors=lambda workload: ScriptedExecutor(workload, script))
