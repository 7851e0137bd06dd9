"""The pipeline that each worker thread keeps between tasks, from its set-up to its tear-down."""

import contextlib
import threading
import traceback
from collections.abc import Iterator

from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.contract.timing import timed
from tensormill.core.worker.messages import Job
from tensormill.errors import Outage

_ready: dict[tuple[str, int], Pipeline] = {}  # by job and thread
_busy: set[tuple[str, int]] = set()
_ended: set[str] = set()


def is_ready(job: Job) -> bool:
    return _key(job) in _ready


def ready_pipeline(job: Job) -> Pipeline:
    """This thread's own copy of the pipeline, set up on first use."""
    if not is_ready(job):
        try:
            with timed("set up"):
                pipeline = job.pipeline.open()
                pipeline.setup()
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, Outage) else "".join(traceback.format_exception_only(error))
            lasting = isinstance(error, Outage) and error.lasting
            raise Outage(f"a worker could not set the pipeline up: {cause.strip()}", lasting=lasting) from error
        _ready[_key(job)] = pipeline
    return _ready[_key(job)]


@contextlib.contextmanager
def in_use(job: Job) -> Iterator[None]:
    """Tearing a pipeline down under a running item would fail that item, so it waits for this block."""
    _busy.add(_key(job))
    try:
        yield
    finally:
        _busy.discard(_key(job))
        if has_ended(job):
            tear_down(job.id)


def has_ended(job: Job) -> bool:
    return job.id in _ended


def tear_down(job_id: str) -> None:
    _ended.add(job_id)
    for key in list(_ready):
        if key[0] == job_id and key not in _busy:
            with contextlib.suppress(Exception):  # no row depends on it
                _ready.pop(key).teardown()


def _key(job: Job) -> tuple[str, int]:
    return job.id, threading.get_ident()
