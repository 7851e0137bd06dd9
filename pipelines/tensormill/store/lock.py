"""One writer a dataset. The lock is a file with a heartbeat, since flock is unreliable across nodes."""

import contextlib
import os
import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import psutil

from tensormill.errors import Refused, Unfinished
from tensormill.store import disk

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


def holder_of(folder: Path) -> Holder | None:
    """The live holder of a dataset's lock, if it has one."""
    try:
        holder = msgspec.json.decode((folder / LOCK).read_bytes(), type=Holder)
        silent_s = time.time() - (folder / LOCK).stat().st_mtime
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None
    if (holder.host, holder.pid_space) != (socket.gethostname(), _pid_space()):
        return holder if silent_s < _SILENCE_S else None
    try:
        process = psutil.Process(holder.pid)
        alive = process.status() != psutil.STATUS_ZOMBIE and abs(_started_s(process) - holder.started_s) < 2
    except psutil.NoSuchProcess:
        alive = False
    return holder if alive else None


def refuse_if_busy(folder: Path) -> None:
    if holder := holder_of(folder):
        raise Refused(
            f"{folder.parent}: another build is running here (process {holder.pid} on {holder.host}). "
            "Wait for it, stop it, or use another --out-dir. A dead node's lock lapses after a minute."
        )


class Lock:
    """Held for the length of a `with` block."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LOCK
        me = Holder(socket.gethostname(), os.getpid(), _pid_space(), _started_s(psutil.Process()), disk.token())
        self._text = msgspec.json.encode(me)
        self._released = threading.Event()

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        while not self._create():
            self._clear_if_stale()
        threading.Thread(target=self._beat, name="tensormill-lock", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._released.set()
        with contextlib.suppress(OSError):
            if self._read() == self._text:
                self._path.unlink()

    def confirm(self) -> None:
        """Call before a commit: a process that stood still for a minute may have lost the lock."""
        if self._read() != self._text:
            raise Unfinished(f"{self._path}: another build took this folder over, so this one stops.")

    def _create(self) -> bool:
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            return False
        with open(descriptor, "wb") as file:
            file.write(self._text)
        return True

    def _clear_if_stale(self) -> None:
        seen = self._read()
        refuse_if_busy(self._path.parent)
        # A lock that is being written, or that a rival is replacing, changes during this pause.
        time.sleep(0.05 if seen else 0.5)
        if self._read() == seen:
            disk.remove(self._path)

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_S):
            with contextlib.suppress(OSError):
                if self._read() == self._text:
                    os.utime(self._path)


def _started_s(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _pid_space() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
