"""What the dashboard's /build page shows, kept from a build's events."""

from typing import Any

from tensormill.core.contract.events import Event, ItemFailed, Progress
from tensormill.text import harmless

_FAILURES_SHOWN = 10
_LONGEST_TEXT = 500


class DashboardState:
    """Listens on the build's thread and is read on another, so its collections are replaced and never changed."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._stages: dict[str, Progress] = {}
        self._failures: tuple[ItemFailed, ...] = ()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress) and event.total:
            self._stages = self._stages | {event.stage: event}
        elif isinstance(event, ItemFailed):
            self._failures = (event, *self._failures)[:_FAILURES_SHOWN]

    def snapshot(self) -> dict[str, Any]:
        return {
            "title": _shown(self._title),
            "stages": [_stage(progress) for progress in self._stages.values()],
            "failures": [
                [_shown(text) for text in (one.stage, one.key, one.outcome.reason or "")] for one in self._failures
            ],
        }


def _stage(progress: Progress) -> dict[str, Any]:
    names = ("done", "total", "failed", "unit", "elapsed_s", "rate", "eta_s")
    seconds = {_shown(step): float(spent) for step, spent in progress.seconds.items()}
    return {"name": _shown(progress.stage), "seconds": seconds} | {name: getattr(progress, name) for name in names}


def _shown(text: str) -> str:
    return harmless(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)
