"""Preloaded by a job's workers: before the walltime each finishes its task, takes no other, and leaves.

Dask's own lifetime drops the running task, and starts afresh whenever a nanny restarts its worker.
"""

import asyncio
import os
import time
from typing import Any

from distributed.core import Status

from tensormill_cluster.worker.job_main import RETIRE_AT

_FAREWELL_S = 2.0  # for the driver to fetch the last result, and to see that this is no loss


def dask_setup(worker: Any) -> None:
    worker.loop.add_callback(_retire, worker, float(os.environ[RETIRE_AT]))


async def _retire(worker: Any, at: float) -> None:
    await worker
    await asyncio.sleep(at - time.time())
    worker.status = Status.paused
    while worker.state.executing_count:
        await asyncio.sleep(0.1)
    await asyncio.sleep(_FAREWELL_S)
    await worker.close_gracefully(restart=False, reason="walltime-is-near")
