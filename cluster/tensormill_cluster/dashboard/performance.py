"""Save Dask's performance report of a build."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tensormill_cluster import dask_compat
from tensormill_cluster.request import Request

if TYPE_CHECKING:
    from distributed import Client

TITLE = b"Dask Performance Report"


@contextlib.contextmanager
def performance_report(client: "Client", request: Request) -> Iterator[None]:
    """If the `with` block succeeds, write its report as one HTML file that needs no network."""
    if request.performance_report is None:
        yield
        return
    render = dask_compat.start_performance_report(client, time.time())
    yield
    try:
        request.performance_report.write_text(render(), encoding="utf-8")
    except Exception as error:  # The dataset is finished, so a failed report is only a warning.
        request.warn(f"{request.performance_report}: the performance report was not written: {error}")
    else:
        request.say(f"Dask's performance report is in {request.performance_report}")
