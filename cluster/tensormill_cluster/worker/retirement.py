"""Preloaded by a job's workers: before the walltime each finishes its task, takes no other, and leaves.

Dask's own lifetime drops the running task, and starts afresh whenever a nanny restarts its worker.
"""

import asyncio
import os
import time

from distributed import Worker

from tensormill_cluster import dask_compat
from tensormill_cluster.worker.job_main import RETIRE_AT

_GRACE_S = 2.0  # This lets the driver fetch the last result, and see that the worker is retiring rather than lost.


def dask_setup(worker: Worker) -> None:
    worker.loop.add_callback(_retire, worker, float(os.environ[RETIRE_AT]))


async def _retire(worker: Worker, at: float) -> None:
    await worker
    await asyncio.sleep(at - time.time())
    dask_compat.pause(worker)
    while worker.state.executing_count:
        await asyncio.sleep(0.1)
    await asyncio.sleep(_GRACE_S)
    await worker.close_gracefully(restart=False, reason="walltime-is-near")
