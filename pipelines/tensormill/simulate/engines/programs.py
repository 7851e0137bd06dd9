"""Any command-line program: kept running and given a line a sample, or run afresh for each."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from tensormill import Outage, Refused
from tensormill.simulate.engines.contract import Engine, EngineError, Runner, StartOptions
from tensormill.simulate.engines.m_files import matrix_of
from tensormill.simulate.engines.processes import Child, ending
from tensormill.simulate.engines.server import Server, ServerRunner
from tensormill.simulate.points import Floats

_CANNOT_RUN = (126, 127)
"""The exit codes of a shell or a loader that could not find what it needs."""

_SERIALS = range(100_003, 1_000_000)
"""Too large for a stray step count or result to match by chance, and small enough for float32 and for %g."""


def program(*words: str | os.PathLike[str]) -> Engine:
    """A program that stays up. It prints "ready", and then answers each line of numbers with one.

    Each line starts with a serial number that its answer repeats, so a stray line cannot shift the rows.
    """
    return CommandLine(_checked(words), stays_up=True)


def command(*words: str | os.PathLike[str]) -> Engine:
    """A program that runs once for each call."""
    return CommandLine(_checked(words), stays_up=False)


@dataclass(frozen=True)
class CommandLine(Engine):
    """No shell sees its `words`. It runs in `folder`."""

    words: tuple[str, ...]
    stays_up: bool
    folder: Path = Path()

    @property
    def name(self) -> str:
        return os.path.basename(self.words[0])

    def located(self, folder: Path) -> Self:
        return replace(self, folder=folder)

    def sources(self) -> Sequence[Path]:
        """The words that name files. A program on the PATH, like an installed library, is not compared."""
        installed = os.sep not in self.words[0]
        return [self.folder / word for word in self.words[installed:] if os.path.isfile(self.folder / word)]

    def made_with(self) -> list[str]:
        """Files count by their content, so that the folder can move."""
        return [os.path.basename(word) if os.path.isfile(self.folder / word) else word for word in self.words]

    def runner(self, options: StartOptions) -> Runner:
        return ProgramRunner(self, options) if self.stays_up else CommandRunner(self, options)


class ProgramRunner(ServerRunner):
    def __init__(self, engine: CommandLine, options: StartOptions) -> None:
        super().__init__(options)
        self._engine, self._calls = engine, 0

    def call(self, *arguments: Any) -> Floats:
        """Send numbers and arrays as one line, and return the numbers of the answer."""
        server, serial = self._started(), _SERIALS[self._calls % len(_SERIALS)]
        self._calls += 1
        words = [str(serial), *(word for argument in arguments for word in _number_words(argument))]
        server.send(f"{' '.join(words)}\n".encode(), self.deadline)
        line = server.receive_line(self.deadline)
        repeated, _, answer = line.replace("\t", " ").partition(" ")
        if not _spells(repeated, serial):
            problem = f'answered "{line:.80}", which does not start with the serial number of the request'
            raise EngineError(f"{server.name} {problem}", server.kill())
        return _numbers(answer, server.name, server.log_tail())

    def _launch(self) -> Server:
        engine = self._engine
        return Server(engine.name, engine.words, self._options.priority, own_pipes=False, cwd=engine.folder)

    def _greet(self, server: Server, deadline: float) -> None:
        while server.receive_line(deadline).lower() != "ready":
            pass


class CommandRunner(Runner):
    def __init__(self, engine: CommandLine, options: StartOptions) -> None:
        self._engine, self._options = engine, options

    @property
    def running(self) -> bool:
        return True

    def start(self) -> None:
        """Each call starts a process of its own."""

    def close(self) -> None:
        """No process outlives its call."""

    def call(self, *arguments: Any, stdin: str = "") -> Floats:
        """Run it with further arguments, and return the numbers that it prints."""
        return _numbers(self.run(*arguments, stdin=stdin), self._engine.name)

    def run(self, *arguments: Any, stdin: str = "") -> str:
        """The same, but return what it prints as text."""
        engine, words = self._engine, [word for argument in arguments for word in _words(argument)]
        # Files, not pipes: a process that it leaves behind cannot then hold the call up.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            os.pwrite(given.fileno(), stdin.encode(), 0)
            streams = {"stdin": given, "stdout": printed, "cwd": engine.folder}
            child = Child(engine.name, [*engine.words, *words], self._options.priority, **streams)
            try:
                code = child.wait(self.deadline)
            finally:
                log = child.kill()
            printed.seek(0)
            text = printed.read().decode(errors="replace")
        if code in _CANNOT_RUN:
            raise Outage(f"{engine.name} cannot start: it {ending(code)}. {log}".strip())
        if code:
            raise EngineError(f"{engine.name} {ending(code)}", log or text[-2000:].strip())
        return text


def _checked(words: Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    if not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise Refused('give a command a word at a time, as in command("./solver", "--fast").')
    return tuple(os.fspath(word) for word in words)


def _words(argument: Any) -> list[str]:
    if isinstance(argument, str | os.PathLike):
        return [os.fspath(argument)]
    return _number_words(argument)


def _number_words(argument: Any) -> list[str]:
    """Each with all its digits. A whole number has no ".0", so that a program may read it as an integer."""
    values = matrix_of(list(argument.values()) if isinstance(argument, Mapping) else argument)
    return [repr(value).removesuffix(".0") for value in values.ravel().tolist()]


def _spells(word: str, number: int) -> bool:
    try:
        return float(word) == number
    except ValueError:
        return False


def _numbers(text: str, name: str, log: str = "") -> Floats:
    """Commas are not taken as separators, since 1,5 may be one number."""
    try:
        return np.array([float(word) for word in text.split()])
    except ValueError:
        raise EngineError(f'{name} printed "{text.strip():.200}", not only numbers', log) from None
