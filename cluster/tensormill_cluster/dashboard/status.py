"""Make Dask's own pages show a build's progress.

Dask counts the tasks that it knows, and a build keeps only a few alive at a time. Left alone, the bar of a healthy
build would therefore read "0 / 4" from start to end.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from tornado.httputil import HTTPHeaders
from tornado.web import OutputTransform

from tensormill_cluster.execution.executor import task_name

_TOP_BAR, _BODY_END = b'id="dask-logo"', b"</body>"
_SCRIPT = b'<script src="build-top-bar.js"></script>'


class TopBarScript(OutputTransform):
    """Adds top_bar.js to each page that has the dashboard's top bar."""

    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        if finishing and headers.get("Content-Type", "").startswith("text/html") and _TOP_BAR in chunk:
            before, end, after = chunk.rpartition(_BODY_END)
            chunk = before + _SCRIPT + end + after if end else chunk
            headers["Content-Length"] = str(len(chunk))
        return status_code, headers, chunk


def count_items(counts: dict[str, dict[str, int]], builds: Iterable[Mapping[str, Any]]) -> None:
    """Replace the counts of a stage's tasks by those of its items. `counts` is by Dask's state and then by name."""
    ours: dict[str, dict[str, int]] = {}
    for stage in (stage for build in builds for stage in build["stages"]):
        left = max(0, stage["total"] - stage["done"])
        states = {"released": stage["done"] - stage["failed"], "erred": stage["failed"], "waiting": left}
        earlier = ours.get(name := task_name(stage["name"]), {})
        ours[name] = {state: count + earlier.get(state, 0) for state, count in states.items()}
    for name, states in ours.items():
        states["all"] = sum(states.values())
        for state, by_name in counts.items():
            by_name[name] = states.get(state, 0)
