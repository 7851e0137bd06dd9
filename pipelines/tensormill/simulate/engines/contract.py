"""An `Engine` is what a generator asks for. A `Runner` is one worker's running copy of it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


class EngineError(RuntimeError):
    """A call that failed. `stack` is the engine's own, or its last output, and ends the traceback."""

    def __init__(self, message: str, stack: str = "") -> None:
        super().__init__(message)
        self.stack = stack
        if stack:
            self.add_note(stack)


class EngineDied(EngineError):
    pass


class EngineTimeout(EngineError):
    pass


@dataclass(frozen=True)
class StartOptions:
    """`priority` is a nice value."""

    timeout_s: float
    priority: int
    matlab_options: str


class Runner(ABC):
    """`deadline` is a `time.monotonic()`. `seed` is for the engine's random numbers, until a call has passed it on."""

    deadline: float | None = None
    seed: int | None = None

    def begin(self, deadline: float | None, seed: int) -> None:
        """Start a sample."""
        self.deadline, self.seed = deadline, seed

    @property
    @abstractmethod
    def running(self) -> bool: ...

    @abstractmethod
    def start(self) -> None:
        """Or raise `Outage`."""

    @abstractmethod
    def close(self) -> None: ...


class Engine(ABC):
    @property
    def process_key(self) -> Hashable:
        """Engines with equal keys share a runner."""
        return self

    @abstractmethod
    def located(self, folder: Path) -> Self:
        """The same, with its paths taken from a folder."""

    @abstractmethod
    def sources(self) -> Sequence[Path]:
        """The files whose content its results depend on."""

    @abstractmethod
    def made_with(self) -> Any:
        """What else they depend on."""

    @abstractmethod
    def runner(self, options: StartOptions) -> Runner:
        """One that has not started yet."""


def seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())
