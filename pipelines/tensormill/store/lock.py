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
from tensormill.store.contract import Store

LOCK = "lock.json"
_HEARTBEAT_S = 5.0
_SILENCE_S = 60.0


@dataclass(frozen=True)
class Holder:
    host: str
    pid: int
    pid_space: str  # containers may share a host name and still not see each other's processes
    started_s: float  # after boot; tells the holder from a later process with its pid
    token: str


def holder_of(store: Store) -> Holder | None:
    """The live holder of a dataset's lock, if it has one."""
    try:
        holder = msgspec.json.decode(store.read(LOCK), type=Holder)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None
    if (holder.host, holder.pid_space) != (socket.gethostname(), _pid_space()):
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
        raise Refused(
            f"{store.at('..')}: another build is running here (process {holder.pid} on {holder.host}). "
            "Wait for it, stop it, or use another --out-dir. A dead node's lock lapses after a minute."
        )


class Lock:
    """Held for the length of a `with` block."""

    def __init__(self, store: Store) -> None:
        self._store = store
        me = Holder(socket.gethostname(), os.getpid(), _pid_space(), _started_s(psutil.Process()), disk.token())
        self._text = msgspec.json.encode(me)
        self._released = threading.Event()

    def __enter__(self) -> Self:
        while not self._store.put_if_absent(LOCK, self._text):
            self._clear_if_stale()
        threading.Thread(target=self._beat, name="tensormill-lock", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._released.set()
        with contextlib.suppress(OSError):
            if self._read() == self._text:
                self._store.delete(LOCK)

    def confirm(self) -> None:
        """Call before a commit: a process that stood still for a minute may have lost the lock."""
        if self._read() != self._text:
            raise Unfinished(f"{self._store}/{LOCK}: another build took this folder over, so this one stops.")

    def _clear_if_stale(self) -> None:
        seen = self._read()
        refuse_if_busy(self._store)
        # A lock that is being written, or that a rival is replacing, changes during this pause.
        time.sleep(0.05 if seen else 0.5)
        if self._read() == seen:
            self._store.delete(LOCK)

    def _read(self) -> bytes | None:
        try:
            return self._store.read(LOCK)
        except FileNotFoundError:
            return None

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_S):
            with contextlib.suppress(OSError):
                if self._read() == self._text:
                    self._store.touch(LOCK)


def _started_s(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _pid_space() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
