"""What the dashboard's /build page shows, kept from a build's events."""

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.core.contract.events import Event, ItemFailed, Progress
from tensormill.core.driver.activity import WorkerRow
from tensormill.text import harmless
from tensormill_cluster.request import JobRow

_FAILURES_SHOWN, _ROWS_SHOWN = 10, 200
_LONGEST_TEXT, _LONGEST_TRACEBACK = 500, 4_000
_MOST_SAMPLES = 120


class DashboardState:
    """Listens on the build's thread and is read on another, so its collections are replaced and never changed."""

    def __init__(self, title: str) -> None:
        self._title = title
        self.stages: dict[str, Progress] = {}
        self.workers: Sequence[WorkerRow] = ()
        self.jobs: Callable[[], list[JobRow]] = list
        self._samples: dict[str, list[tuple[float, int]]] = {}  # Each stage's elapsed seconds and items done.
        self._failures: tuple[ItemFailed, ...] = ()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress) and event.total:
            self._sample(event)
            self.stages = self.stages | {event.stage: event}
            if event.done >= event.total:
                self.workers = ()
        elif isinstance(event, ItemFailed):
            self._failures = (event, *self._failures)[:_FAILURES_SHOWN]

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    def snapshot(self) -> dict[str, Any]:
        workers, jobs = self.workers, self.jobs()
        return {
            "title": _shown(self._title),
            "stages": [_stage(one) | {"samples": self._samples[name]} for name, one in self.stages.items()],
            "workers": [row._replace(item=_shown(row.item))._asdict() for row in workers[:_ROWS_SHOWN]],
            "jobs": [row._asdict() for row in jobs[:_ROWS_SHOWN]],
            "not_shown": {"workers": len(workers[_ROWS_SHOWN:]), "jobs": len(jobs[_ROWS_SHOWN:])},
            "failures": [
                [_shown(text) for text in (one.stage, one.key, one.outcome.reason or "")] for one in self._failures
            ],
            "tracebacks": [_traceback(one.outcome.detail or "") for one in self._failures],
        }

    def _sample(self, progress: Progress) -> None:
        """Keep evenly spaced samples, dropping every other one whenever there are too many."""
        samples = self._samples.get(progress.stage, [])
        if not samples or progress.elapsed_s < samples[-1][0]:
            samples = [(0.0, 0)]
        step_s = samples[-1][0] / (len(samples) - 1) if len(samples) > _MOST_SAMPLES // 2 else 1.0
        if progress.elapsed_s - samples[-1][0] >= max(1.0, 0.9 * step_s):
            samples = [*samples, (progress.elapsed_s, progress.done)]
        self._samples = self._samples | {progress.stage: samples[:: 2 if len(samples) > _MOST_SAMPLES else 1]}


def _stage(progress: Progress) -> dict[str, Any]:
    names = ("done", "total", "failed", "unit", "elapsed_s", "rate", "eta_s")
    seconds = {_shown(step): float(spent) for step, spent in progress.seconds.items()}
    return {"name": _shown(progress.stage), "seconds": seconds} | {name: getattr(progress, name) for name in names}


def _shown(text: str) -> str:
    return harmless(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)


def _traceback(text: str) -> str:
    half = _LONGEST_TRACEBACK // 2
    return harmless(text if len(text) <= _LONGEST_TRACEBACK else f"{text[:half]}\n...\n{text[-half:]}")
