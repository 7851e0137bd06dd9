"""Progress on stderr: bars on a terminal or in a notebook, and a line now and then in a batch log."""

import logging
import shlex
import sys
import textwrap
import time
from pathlib import Path
from typing import Any, Self

from tensormill.api.notebook import NotebookBars, in_notebook
from tensormill.api.wording import outcome, pace
from tensormill.core.contract.events import ClusterReady, Event, Finished, ItemFailed, Notice, Progress
from tensormill.dataset.reasons import reason_lines
from tensormill.text import harmless

_LEVELS = ("debug", "info", "warning", "error")
_LINE_EVERY_S = 15.0
_FAILURES_SHOWN, _TRACEBACKS_SHOWN = 10, 3


class Terminal(logging.Handler):
    def __init__(self, level: str, out_dir: Path) -> None:
        super().__init__(logging.WARNING)
        self._level, self._out_dir = _LEVELS.index(level), out_dir
        self._bars: Any = None
        self._stages: dict[str, Any] = {}
        self._next_line_at = time.monotonic() + _LINE_EVERY_S
        self._failures = 0
        self._show_progress = NotebookBars().draw if in_notebook() else self._draw if sys.stderr.isatty() else self._log
        self._places: set[tuple[str | None, str]] = set()  # of the tracebacks that have been shown

    def __enter__(self) -> Self:
        logging.getLogger("tensormill").addHandler(self)
        return self

    def __exit__(self, *error: object) -> None:
        logging.getLogger("tensormill").removeHandler(self)
        self._stop_bars()

    def emit(self, record: logging.LogRecord) -> None:
        """Readers of inputs have no session to tell, so they log their warnings."""
        self._say(record.getMessage(), "warning")

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(text, warning):
                self._say(text, "warning" if warning else "info")
            case ClusterReady(workers, dashboard, build_page, tunnel):
                links = f", dashboard at {dashboard} and progress at {build_page}" if dashboard else ""
                self._say(f"{workers} worker{'s' * (workers != 1)}{links}")
                if tunnel:
                    self._say(f"to open them on your own machine, run there: {tunnel}")
            case Progress() if event.total and self._shows("info"):
                self._show_progress(event)
            case ItemFailed(_, key, failure):
                self._failures += 1
                if self._failures <= _FAILURES_SHOWN:
                    self._say(f"failed: {key}: {failure.reason}", "warning")
                place = (failure.kind, failure.user_frames.rstrip().rpartition("\n")[0])
                if failure.user_frames and place not in self._places and len(self._places) < _TRACEBACKS_SHOWN:
                    self._places.add(place)
                    self._say(textwrap.indent(failure.user_frames.rstrip(), "    "), "warning")
            case Finished(summary, reasons):
                self._stop_bars()
                self._say(outcome(summary))
                for line in reason_lines(reasons):
                    self._say(line, "warning")
                if summary.items.failed:
                    folder = shlex.quote(str(self._out_dir))
                    self._say(
                        f"`tensormill failures {folder}` lists them; --retry-failed tries them again.",
                        "warning",
                    )

    def _shows(self, level: str) -> bool:
        return _LEVELS.index(level) >= self._level

    def _say(self, text: str, level: str = "info") -> None:
        if self._shows(level):
            print(harmless(text), file=sys.stderr, flush=True)

    def _log(self, progress: Progress) -> None:
        if progress.stage in self._stages and progress.done == progress.total:
            return
        if progress.done == progress.total or time.monotonic() > self._next_line_at:
            self._say(f"{progress.stage}: {pace(progress)}")
            self._next_line_at = time.monotonic() + _LINE_EVERY_S
            if progress.done == progress.total:
                self._stages[progress.stage] = None

    def _draw(self, progress: Progress) -> None:
        if self._bars is None:
            from rich import progress as rich
            from rich.console import Console

            name, text = (rich.TextColumn(f, markup=False) for f in ("{task.description}", "{task.fields[pace]}"))
            console = Console(stderr=True, soft_wrap=True)
            self._bars = rich.Progress(
                name, rich.BarColumn(24), text, console=console, refresh_per_second=4, redirect_stdout=False
            )
            self._bars.start()
        if progress.stage not in self._stages:
            self._stages[progress.stage] = self._bars.add_task(progress.stage, pace="")
        self._bars.update(
            self._stages[progress.stage], completed=progress.done, total=progress.total, pace=pace(progress)
        )

    def _stop_bars(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None
