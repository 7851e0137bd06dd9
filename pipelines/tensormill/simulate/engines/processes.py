"""Child processes that can be cut off at a deadline, and that never outlive their worker."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

from tensormill import Outage
from tensormill.simulate.engines.contract import EngineDied, EngineTimeout, seconds_until

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_TAIL_BYTES = 4000
_EXIT_S = 0.3


class Watchdog:
    """A shell that waits on a pipe from this process, and kills `target` when that closes, even on `kill -9`.

    It leads a process group of its own, and the usual target, 0, is that group.
    """

    def __init__(self, target: int = 0) -> None:
        script = ["/bin/sh", "-c", 'read -r _; kill -s KILL "$0"', str(target)]
        quiet = subprocess.DEVNULL
        self._shell = subprocess.Popen(script, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0)
        self.group = self._shell.pid

    def fire(self) -> None:
        """Kill the target now, unless dismissed."""
        if self._shell.returncode is None:
            self._shell.communicate()

    def dismiss(self) -> None:
        self._shell.kill()
        self._shell.communicate()


class Child:
    """A program and all that it starts. What it prints goes to a log, unless `streams` say otherwise."""

    def __init__(self, name: str, command: Sequence[str], priority: int, **streams: Any) -> None:
        self.name = name
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (closed by `kill`)
        self._watchdog = Watchdog()
        usual: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
        try:
            self.process = subprocess.Popen(
                command, env=_ONE_THREAD | dict(os.environ), process_group=self._watchdog.group, **(usual | streams)
            )
        except OSError as error:
            self._watchdog.dismiss()
            self._log.close()
            cure = "Install it on each worker's machine, and check its path and that it may be run."
            lasting = isinstance(error, FileNotFoundError | PermissionError)
            raise Outage(f"{name} cannot start: {command[0]}: {error.strerror}. {cure}", lasting=lasting) from None
        lower_priority(self.process.pid, priority)

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def wait(self, deadline: float | None) -> int:
        """Its exit code. A timer keeps the deadline, since `Popen.wait` would poll and so add up to 50 ms."""
        if (left_s := seconds_until(deadline)) is None:
            return self.process.wait()
        timer = threading.Timer(left_s, self.process.kill)
        timer.start()
        code = self.process.wait()
        timer.cancel()
        if code == -signal.SIGKILL and not seconds_until(deadline):
            raise self.overran()
        return code

    def clear_log(self) -> None:
        self._log.truncate(0)

    def kill(self) -> str:
        """End it, and return the end of its log."""
        if self._log.closed:
            return ""
        with contextlib.suppress(OSError):
            os.killpg(self._watchdog.group, signal.SIGKILL)
        self._watchdog.dismiss()
        self.process.kill()  # in case it has left the group
        self.process.wait()
        with self._log:
            return self.log_tail()

    def log_tail(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = self._log.read(_TAIL_BYTES).decode(errors="replace").strip()
        return f"{self.name} printed:\n{text}" if text else ""

    def overran(self) -> EngineTimeout:
        return EngineTimeout(f"{self.name} timed out (--item-timeout) and was killed", self.kill())

    def died(self) -> EngineDied:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_S)
        code = self.process.returncode
        return EngineDied(f"{self.name} {ending(code)}", self.kill())


def ending(code: int | None) -> str:
    if code is None:
        return "closed its end of the pipe"
    return f"exited with code {code}" if code >= 0 else f"was killed: {signal.strsignal(-code)}"


def lower_priority(pid: int, nice: int) -> None:
    if nice:
        with contextlib.suppress(OSError):  # it has ended, or is lower already
            os.setpriority(os.PRIO_PROCESS, pid, nice)
