"""GNU Octave, called over two pipes. `tensormill_serve.m` is the other end, and describes the frames."""

import math
import os
import struct
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensormill.simulate.engines.contract import Engine, EngineError, StartOptions
from tensormill.simulate.engines.m_files import MEngine, matrix_of, result_of, results_of
from tensormill.simulate.engines.server import PIPES, Server, ServerRunner
from tensormill.simulate.points import Floats

_MATRIX, _TEXT, _STRUCT = range(3)
_HEADER = struct.Struct("=2d")


def octave(*paths: str | os.PathLike[str], program: str | os.PathLike[str] = "octave-cli") -> Engine:
    """Functions in GNU Octave, from these folders or files. `program` is the command that starts it."""
    return Octave(tuple(map(Path, paths or ["."])), os.fspath(program))


@dataclass(frozen=True)
class Octave(MEngine):
    program: str

    @property
    def process_key(self) -> Hashable:
        return super().process_key, self.program

    def runner(self, options: StartOptions) -> "OctaveRunner":
        return OctaveRunner(self, options)


class OctaveRunner(ServerRunner):
    def __init__(self, engine: Octave, options: StartOptions) -> None:
        super().__init__(options)
        self._engine = engine

    def call(self, function: str, *arguments: Any, nargout: int = 1) -> Any:
        """Call a function by name. Arguments are numbers, arrays, text, or dicts of numbers, which become structs."""
        return self._exchange(self._started(), function, arguments, nargout, self.deadline)

    def _launch(self) -> Server:
        serve = ["--path", str(Path(__file__).parent), "--eval", f"tensormill_serve({PIPES})"]
        command = [self._engine.program, "--quiet", "--norc", "--no-history", *serve]
        return Server("Octave", command, self._options.priority, own_pipes=True)

    def _greet(self, server: Server, deadline: float) -> None:
        server.receive(_HEADER.size, deadline)
        folders, seed = [str(folder) for folder in self._engine.folders], self.seed
        self._exchange(server, "addpath", folders, 0, deadline)
        self._exchange(server, "cd", folders[:1], 0, deadline)
        self.seed = seed

    def _exchange(self, server: Server, function: str, arguments: Any, nargout: int, deadline: float | None) -> Any:
        pieces = [[-1 if self.seed is None else self.seed, nargout, 1 + len(arguments)]]
        frame = np.concatenate([*pieces, *(piece for one in (function, *arguments) for piece in _encoded(one))])
        self.seed = None
        server.send(struct.pack("=d", len(frame)) + frame.astype(np.float64, copy=False).tobytes(), deadline)
        failed, count = _HEADER.unpack(server.receive(_HEADER.size, deadline))
        reply = np.frombuffer(server.receive(8 * int(count), deadline))
        if failed:
            message, _, stack = reply.astype(np.uint8).tobytes().decode(errors="replace").partition("\0")
            raise EngineError(message.strip(), f"{stack}{server.log_tail()}".rstrip())
        return results_of(_decoded(reply))


def _encoded(argument: Any) -> list[Any]:
    if isinstance(argument, str):
        text = _codes(argument)
        return [[_TEXT, len(text)], text]
    if isinstance(argument, Mapping):
        names, values = _codes("\n".join(argument)), matrix_of(list(argument.values()))
        if values.shape != (1, len(argument)):
            raise TypeError("a dict for an engine holds one number a name. Pass arrays as arguments of their own.")
        return [[_STRUCT, len(names)], names, [len(argument)], values[0]]
    matrix = matrix_of(argument)
    return [[_MATRIX, matrix.ndim, *matrix.shape], matrix.ravel(order="F")]


def _codes(text: str) -> Any:
    return np.frombuffer(os.fsencode(text), np.uint8)


def _decoded(reply: Floats) -> list[Any]:
    results, at = [], 0
    while at < len(reply):
        start = at + 1 + int(reply[at])
        shape = [int(length) for length in reply[at + 1 : start]]
        at = start + math.prod(shape)
        results.append(result_of(reply[start:at].reshape(shape, order="F")))
    return results
