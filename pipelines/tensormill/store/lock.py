"""A dataset has one writer at a time. The lock is a file with a heartbeat, since flock is unreliable across nodes."""

import contextlib
import os
import socket
import threading
import time
from dataclasses import dataclass
from typing import Self

import msgspec
import psutil

from tensormill.errors import Refused, Unfinished
from tensormill.store import disk
from tensormill.store.bucket_errors import BucketError
from tensormill.store.contract import Store
from tensormill.store.fence import fenced

LOCK = "lock.json"
_HEARTBEAT_S = 5.0
_SILENCE_S = 60.0
_WATCHED_BEATS = 3
_NOT_IMPLEMENTED = 501


@dataclass(frozen=True)
class Holder:
    host: str
    pid: int
    pid_space: str  # containers may share a host name and still not see each other's processes
    started_s: float  # after boot; tells the holder from a later process with its pid
    token: str


def holder_of(store: Store) -> Holder | None:
    """The live holder of a dataset's lock, if it has one."""
    if (holder := _recorded_holder(store)) is None:
        return None
    if not _is_here(holder):
        listed = store.stat(LOCK)
        return holder if listed and time.time() - listed.modified_s < _SILENCE_S else None
    try:
        process = psutil.Process(holder.pid)
        alive = process.status() != psutil.STATUS_ZOMBIE and abs(_started_s(process) - holder.started_s) < 2
    except psutil.NoSuchProcess:
        alive = False
    return holder if alive else None


def refuse_if_busy(store: Store) -> None:
    if holder := holder_of(store):
        raise _busy(store, holder)


class Lock:
    """Held for the length of a `with` block. Its `store` refuses every change while the lock is not held."""

    def __init__(self, store: Store) -> None:
        self._store = store
        me = Holder(socket.gethostname(), os.getpid(), _pid_space(), _started_s(psutil.Process()), disk.token())
        self._text = msgspec.json.encode(me)
        self._released, self._beating = threading.Event(), threading.Lock()
        self.confirm = _Confirm(store, self._text)
        self.store = fenced(store.for_lock_holder(), self.confirm)

    def __enter__(self) -> Self:
        try:
            while not self._store.put_if_absent(LOCK, self._text):
                self._clear_if_stale()
        except BucketError as error:
            if error.status == _NOT_IMPLEMENTED:
                raise _no_conditions(self._store) from None
            if error.misconfigured and not error.passing:
                raise Refused(str(error)) from None
            raise
        if self._store.is_remote and self._store.put_if_absent(LOCK, self._text + b" "):
            self._store.discard([LOCK])
            raise _no_conditions(self._store)
        threading.Thread(target=self._beat, name="tensormill-lock", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._released.set()
        with self._beating, contextlib.suppress(OSError):  # In a bucket, a late beat could bring the lock back.
            if self.is_held():
                self._store.discard([LOCK])

    def is_held(self) -> bool:
        """A process that stood still for a minute may have lost the lock."""
        return _read(self._store) == self._text

    def _clear_if_stale(self) -> None:
        seen = _read(self._store)
        refuse_if_busy(self._store)
        self._refuse_if_beating()
        # A lock that is being written, or that a rival is replacing, changes during this pause.
        time.sleep(0.05 if seen else 0.5)
        if _read(self._store) == seen:
            self._store.delete(LOCK)

    def _refuse_if_beating(self) -> None:
        """Another node's lock may look old only because the clocks disagree, so watch whether it still moves."""
        holder, first = _recorded_holder(self._store), self._store.stat(LOCK)
        for _ in range(_WATCHED_BEATS * 5 if holder and not _is_here(holder) else 0):
            time.sleep(_HEARTBEAT_S / 5)
            if holder and self._store.stat(LOCK) not in (first, None):
                raise _busy(self._store, holder)

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_S):
            with self._beating, contextlib.suppress(OSError):
                self._store.touch(LOCK, self._text)


def _read(store: Store) -> bytes | None:
    try:
        return store.read(LOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None


@dataclass(frozen=True)
class _Confirm:
    store: Store
    text: bytes

    def __call__(self) -> None:
        if _read(self.store) != self.text:
            raise Unfinished(f"{self.store}/{LOCK}: another build took this folder over, so this one stops.")


def _recorded_holder(store: Store) -> Holder | None:
    try:
        return msgspec.json.decode(_read(store) or b"", type=Holder)
    except msgspec.DecodeError:
        return None


def _is_here(holder: Holder) -> bool:
    return (holder.host, holder.pid_space) == (socket.gethostname(), _pid_space())


def _busy(store: Store, holder: Holder) -> Refused:
    return Refused(
        f"{store.at('..')}: another build is running here (process {holder.pid} on {holder.host}). "
        "Wait for it, stop it, or use another --out-dir. A dead node's lock lapses after a minute."
    )


def _no_conditions(store: Store) -> Refused:
    return Refused(
        f"{store.at('..')}: this server does not honour put-if-absent (If-None-Match), so two builds could overwrite "
        "each other's commits. Build into a folder and copy that there, or use a server that does, such as MinIO."
    )


def _started_s(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _pid_space() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
