"""Progress in a notebook: one output with a bar for each stage, which is redrawn in place."""

import html
import sys
from typing import Any

from tensormill.api.wording import pace
from tensormill.core.contract.events import Progress
from tensormill.text import harmless


def in_notebook() -> bool:
    """IPython in a terminal has no kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookBars:
    def __init__(self) -> None:
        self._stages: dict[str, Progress] = {}
        self._handle: Any = None

    def draw(self, progress: Progress) -> None:
        self._stages[progress.stage] = progress
        bundle = {
            "text/html": "".join(map(_bar, self._stages.values())),
            "text/plain": "\n".join(f"{harmless(one.stage)}: {pace(one)}" for one in self._stages.values()),
        }
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


def _bar(progress: Progress) -> str:
    return (
        '<div style="display: flex; align-items: center; gap: 1em">'
        f'<span style="min-width: 6em">{html.escape(harmless(progress.stage))}</span>'
        f'<progress value="{progress.done}" max="{progress.total}" style="width: 16em"></progress>'
        f"<span>{html.escape(pace(progress))}</span></div>"
    )
