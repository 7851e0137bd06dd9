"""An engine that stays up between samples, and the pipes to it."""

import os
import select
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from tensormill import Outage
from tensormill.simulate.engines.contract import EngineError, EngineTimeout, Runner, StartOptions, seconds_until
from tensormill.simulate.engines.processes import Child

PIPES = "<pipes>"

_READ_BYTES = 1 << 16
_LONGEST_POLL_S = 0.5


class Server(Child):
    """A child that answers on its stdin and stdout, or on `own_pipes`, whose paths replace PIPES in its command."""

    def __init__(self, name: str, command: Sequence[str], priority: int, *, own_pipes: bool, **streams: Any) -> None:
        (requests, self._requests), (self._replies, replies) = os.pipe(), os.pipe()
        self._held = bytearray()
        if own_pipes:
            command = [word.replace(PIPES, f"'/dev/fd/{requests}', '/dev/fd/{replies}'") for word in command]
        streams |= {"pass_fds": (requests, replies)} if own_pipes else {"stdin": requests, "stdout": replies}
        try:
            super().__init__(name, command, priority, **streams)
        except Outage:
            self._close_pipes()
            raise
        finally:
            os.close(requests)
            os.close(replies)
        os.set_blocking(self._requests, False)

    def send(self, request: bytes, deadline: float | None) -> None:
        self.clear_log()
        left = memoryview(request)
        while left:
            try:
                left = left[os.write(self._requests, left) :]
            except BlockingIOError:
                self._wait_for(self._requests, select.POLLOUT, deadline)
            except BrokenPipeError:
                raise self.died() from None

    def receive(self, count: int, deadline: float | None) -> bytearray:
        while len(self._held) < count:
            self._read(deadline)
        taken = self._held[:count]
        del self._held[:count]
        return taken

    def receive_line(self, deadline: float | None) -> str:
        searched = 0
        while (end := self._held.find(b"\n", searched)) < 0:
            searched = len(self._held)
            self._read(deadline)
        return self.receive(end + 1, deadline).decode(errors="replace").strip()

    def kill(self) -> str:
        self._close_pipes()
        return super().kill()

    def _close_pipes(self) -> None:
        if self._requests >= 0:
            os.close(self._requests)
            os.close(self._replies)
            self._requests = self._replies = -1

    def _read(self, deadline: float | None) -> None:
        self._wait_for(self._replies, select.POLLIN, deadline)
        if not (piece := os.read(self._replies, _READ_BYTES)):
            raise self.died()
        self._held += piece

    def _wait_for(self, descriptor: int, event: int, deadline: float | None) -> None:
        """It looks up now and then, since the child's own children may keep the pipe open after its death."""
        poller = select.poll()
        poller.register(descriptor, event)
        while (left_s := seconds_until(deadline)) != 0:
            running = self.running
            if poller.poll(1000 * min(left_s or _LONGEST_POLL_S, _LONGEST_POLL_S)):
                return
            if not running:
                raise self.died()
        raise self.overran()


class ServerRunner(Runner):
    def __init__(self, options: StartOptions) -> None:
        self._options = options
        self._server: Server | None = None

    @abstractmethod
    def _launch(self) -> Server: ...

    @abstractmethod
    def _greet(self, server: Server, deadline: float) -> None:
        """Wait until it is ready for calls."""

    @property
    def running(self) -> bool:
        return self._server is not None and self._server.running

    def start(self) -> None:
        self._started()

    def close(self) -> None:
        if self._server is not None:
            self._server.kill()

    def _started(self) -> Server:
        if self._server is not None and self._server.running:
            return self._server
        self.close()
        self._server = server = self._launch()
        try:
            self._greet(server, time.monotonic() + self._options.timeout_s)
        except EngineError as error:
            server.kill()
            late = f"it was not ready within {self._options.timeout_s:g} s (--engine-start-timeout)"
            cause = late if isinstance(error, EngineTimeout) else error
            raise Outage(f"{server.name} cannot start: {cause}. {error.stack}".strip()) from None
        return server
