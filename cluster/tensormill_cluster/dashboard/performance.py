"""Dask's performance report. Its own context manager needs a default client, which we never set."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from tensormill_cluster.request import Request

TITLE = b"Dask Performance Report"


@contextlib.contextmanager
def recorded(client: Any, request: Request) -> Iterator[None]:
    """Write the report of a `with` block that ends well, as one file that needs no network."""
    if request.performance_report is None:
        yield
        return
    started, samples = time.time(), client.run_on_scheduler(_samples_so_far)
    client.get_task_stream(start=0, stop=0)  # a scheduler records tasks only once it has been asked for them
    yield
    try:
        page = client.sync(client.scheduler.performance_report, start=started, last_count=samples, mode="inline")
        request.performance_report.write_text(page, encoding="utf-8")
    except Exception as error:  # the dataset is finished, whatever became of its report
        request.warn(f"{request.performance_report}: the performance report was not written: {error}")
    else:
        request.say(f"Dask's performance report is in {request.performance_report}")


def _samples_so_far(dask_scheduler: Any) -> int:
    return int(dask_scheduler.monitor.count)
