"""The pipeline that each worker thread keeps between tasks, from its set-up to its tear-down."""

import contextlib
import threading
import traceback
from collections.abc import Iterator

from tensormill.core.changes import pools
from tensormill.core.changes.user_frames import user_place, user_traceback
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.contract.timing import timed
from tensormill.core.worker.file_tracker import FileTracker
from tensormill.core.worker.messages import Run
from tensormill.errors import Outage, Refused
from tensormill_cluster.worker.children import children_noted, end_children

# Waiting does not mend these. Others, such as OSError and RuntimeError, may come from a busy disk, server or GPU.
_BUGS = (
    ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, NotImplementedError,
    RecursionError, Refused, SyntaxError, SystemExit, TypeError, ValueError,
)  # fmt: skip

_ready: dict[tuple[str, int], Pipeline] = {}  # by run and thread
_trackers: dict[tuple[str, int], FileTracker] = {}
_busy: set[tuple[str, int]] = set()
_ended: set[str] = set()
_parcels: dict[str, str] = {}


def is_ready(run: Run) -> bool:
    return _key(run) in _ready


def ready_pipeline(run: Run) -> Pipeline:
    """This thread's own copy of the pipeline, set up on first use."""
    if not is_ready(run):
        _parcels[run.id] = run.pipeline.id
        try:
            with timed("set up"):
                pipeline = run.pipeline.open()
                with file_tracker(run).watching():
                    pipeline.setup()
                file_tracker(run).assign(())
        except (Exception, SystemExit) as error:
            raise _as_outage(error) from error
        _ready[_key(run)] = pipeline
    return _ready[_key(run)]


def file_tracker(run: Run) -> FileTracker:
    """What this thread's copy of the pipeline has opened."""
    return _trackers.get(_key(run)) or _trackers.setdefault(_key(run), FileTracker(run))


def _as_outage(error: BaseException) -> Outage:
    if isinstance(error, Outage):
        return Outage(f"a worker could not set the pipeline up: {str(error).strip()}", lasting=error.lasting)
    cause = str(error) if isinstance(error, Refused) else "".join(traceback.format_exception_only(error)).strip()
    frames = f"\n{user_traceback(error)}\n" if user_place(error) and not isinstance(error, Refused) else ""
    lasting = isinstance(error, _BUGS) and not isinstance(error, OSError)
    return Outage(f"a worker could not set the pipeline up: {cause}{frames}", lasting=lasting)


@contextlib.contextmanager
def in_use(run: Run) -> Iterator[None]:
    """Put off `tear_down` until this block ends, since tearing down under a running item would fail that item."""
    _busy.add(_key(run))
    try:
        with children_noted(run.id):
            yield
    finally:
        _busy.discard(_key(run))
        if has_ended(run):
            tear_down(run.id)


def has_ended(run: Run) -> bool:
    return run.id in _ended


def tear_down(run_id: str) -> None:
    _ended.add(run_id)
    for key in [key for key in _trackers if key[0] == run_id]:
        _trackers.pop(key, None)
    for key in list(_ready):
        if key[0] == run_id and key not in _busy:
            with contextlib.suppress(Exception):  # no row depends on it
                _ready.pop(key).teardown()
    if not any(key[0] == run_id for key in list(_busy)):
        end_children(run_id)
        pools.release(_parcels.pop(run_id, ""))


def _key(run: Run) -> tuple[str, int]:
    return run.id, threading.get_ident()
