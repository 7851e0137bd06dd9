"""Record the files that the user's code opens for reading.

Python raises an audit event before it opens a file. The hook for it is installed on first use, cannot be removed, and
returns at once while nothing is recorded. Libraries that open files from C raise no event, so `depends` names those,
apart from the few that `native_loaders` adapts.
"""

import contextlib
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeVar

from tensormill.core.changes import native_loaders
from tensormill.core.changes.user_modules import is_installed
from tensormill.store.bucket_path import BucketPath
from tensormill.store.copies import COPIES, absolute, is_among_copies
from tensormill.store.urls import URL_STARTS, is_url

P = TypeVar("P", bound=str | os.PathLike[str])

DECLARED = "__tensormill_depends__"
"""The global in which a module keeps the files that it named with `depends` while it was imported."""

_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_SYSTEM = (
    *(f"/{name}/" for name in ("proc", "sys", "dev", "etc", "usr", "lib", "lib64", "bin", "sbin", "run", "System")),
    *(f"/var/{name}/" for name in ("cache", "run", "db")),
)
_USERS_ALL_THE_SAME = ("/dev/shm/", "/run/media/", "/run/user/", "/usr/src/", "/usr/home/")
_INTERPRETER = (
    f"{_PACKAGES}/",
    *(
        os.path.join(prefix, name)
        for prefix in {sys.prefix, sys.base_prefix}
        for name in ("lib/", "lib64/", "bin/", "etc/", "share/", "ssl/", "pyvenv.cfg")
    ),
)
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_DASK_THREADS = ("Dask-", "IO loop", "Profile", "MainThread")


class _ThreadState(threading.local):
    recorder: "recording | None" = None
    paused = False


_thread = _ThreadState()
_active: dict[int, "recording"] = {}  # the innermost recorder of each thread that has one
_written: set[str] = set()
_covered: set[str] = set()


class recording:
    """Inside this block, call `on_open` with each file's path, as the code gave it, just before the file is read.

    It is called for every open, also of a file that turns out to be missing, and on the thread that opens it. A thread
    that has no recorder of its own reports to all that are active. With `only_user_code`, only the blocks inside
    `user_code()` are recorded. Files named by `depends` go to `on_depends` if that is given. Reads of the paths in
    `known` may go unreported, which spares most items the cost of the hook.
    """

    def __init__(
        self,
        on_open: Callable[[str], None],
        *,
        only_user_code: bool = False,
        on_depends: Callable[[str], None] | None = None,
        known: Container[str] = (),
    ) -> None:
        self.on_open, self.on_depends = on_open, on_depends or on_open
        self.enabled, self.known = not only_user_code, known

    def __enter__(self) -> None:
        _install_hook()
        self._outer, self._was_paused, self._ident = _thread.recorder, _thread.paused, threading.get_ident()
        _thread.recorder = _active[self._ident] = self
        _thread.paused = False

    def __exit__(self, *error: object) -> None:
        _thread.recorder, _thread.paused = self._outer, self._was_paused
        if self._outer:
            _active[self._ident] = self._outer
        else:
            _active.pop(self._ident, None)


class paused:
    """Record nothing that this thread opens inside the block."""

    def __enter__(self) -> None:
        self._before, _thread.paused = _thread.paused, True

    def __exit__(self, *error: object) -> None:
        _thread.paused = self._before


class user_code:
    """Mark a block in which a built-in pipeline calls a user's function, so that the files it opens are tracked."""

    def __enter__(self) -> None:
        self._recorder = recorder = _thread.recorder
        if recorder:
            self._before, recorder.enabled = recorder.enabled, True

    def __exit__(self, *error: object) -> None:
        if self._recorder:
            self._recorder.enabled = self._before


def depends(path: P) -> P:
    """Say that the rows depend on this file, or on every file below this folder, and return the path.

    Use it where a library opens the file without Python's knowing, as in `h5py.File(tensormill.depends(path))`.
    """
    given = os.fsdecode(str(path) if isinstance(path, BucketPath) else path)
    files = [given]
    if given.startswith(URL_STARTS):
        files = [str(file) for _, file in BucketPath(given).files(deep=True)] or files
    elif os.path.isdir(given):  # This also fetches a file that lies beside an input in a bucket.
        files = sorted(os.path.join(folder, name) for folder, _, names in os.walk(given) for name in names)
    if not _active:  # a script or a module that Python itself is importing: the files belong to that module
        caller = sys._getframe(1)
        while caller.f_back and caller.f_code.co_name != "<module>":
            caller = caller.f_back
        caller.f_globals.setdefault(DECLARED, {}).update(dict.fromkeys(map(absolute, files)))
    for recorder in _listening():
        with paused():
            for file in files:
                if not was_written(file):
                    recorder.on_depends(file)
    return path


def report(path: str) -> None:
    """Record a file as if the code had opened it."""
    for recorder in _listening():
        if recorder.enabled:
            with paused():
                recorder.on_open(path)


def was_written(path: str) -> bool:
    """Whether recorded code in this process has opened the file for writing during this run."""
    return bool(_written) and os.path.abspath(path) in _written


def start_run(covered: set[str]) -> None:
    """Forget what an earlier run wrote. `covered` are the absolute paths of files that the code hash already has."""
    _written.clear()
    _covered.clear()
    _covered.update(covered)


def is_covered(path: str) -> bool:
    return path in _covered


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """Record a block as if no run were under way, so that what it reports depends on nothing that came before."""
    written, covered = set(_written), set(_covered)
    start_run(set())
    try:
        yield
    finally:
        _written.update(written)
        _covered.update(covered)


def _listening() -> list[recording]:
    if _thread.paused:
        return []
    if _thread.recorder:
        return [_thread.recorder]
    return [] if threading.current_thread().name.startswith(_DASK_THREADS) else list(_active.values())


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_hook)
    native_loaders.install()
    os.register_at_fork(after_in_child=_active.clear)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active or event not in ("open", "os.rename", "os.remove") or isinstance(arguments[0], int):
        return
    own, is_read = _thread.recorder, event == "open" and not arguments[2] & _WRITING
    if is_read and own and isinstance(arguments[0], str) and arguments[0] in own.known:
        return
    if not any(recorder.enabled for recorder in _listening()):
        return
    try:
        given = os.fsdecode(arguments[0])
        if COPIES in given or given.startswith(URL_STARTS):  # Only tensormill's own fetching writes these.
            if event == "open" and not arguments[2] & os.O_WRONLY and is_url(url := absolute(given)):
                report(url)
                return
            if is_among_copies(given):
                return
        path = os.path.abspath(given)
    except (TypeError, OSError):  # the call itself fails, with a better message
        return
    if event != "open":
        if path in _written:
            _written.discard(path)
            if event == "os.rename":
                _written.add(os.path.abspath(os.fsdecode(arguments[1])))
    elif not is_read:
        _written.add(path)
    elif not _is_system(path):
        if path.endswith(".pyc"):  # Python is importing one of the user's modules
            with contextlib.suppress(ValueError):
                given = path = importlib.util.source_from_cache(path)
        elif path.endswith(".py") and sys._getframe(1).f_globals.get("__name__") == "tokenize":
            return  # a traceback or a warning quotes a line
        if path not in _written and path not in _covered and not os.path.isdir(path):
            report(given)


def _is_system(path: str) -> bool:
    if is_installed(path) or path.startswith(_INTERPRETER):
        return True
    if not path.startswith(_SYSTEM) or path.startswith(_USERS_ALL_THE_SAME):
        return False
    here = os.path.join(os.getcwd(), "")  # containers often keep a project in a folder such as /usr/app
    return not (here.startswith("/usr/") and here != "/usr/" and path.startswith(here))
