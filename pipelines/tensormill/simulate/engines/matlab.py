"""MATLAB, through its Engine API for Python."""

import contextlib
import functools
import importlib
import io
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensormill import Outage
from tensormill.simulate.engines.contract import (
    Engine,
    EngineDied,
    EngineError,
    EngineTimeout,
    Runner,
    StartOptions,
    seconds_until,
)
from tensormill.simulate.engines.m_files import MEngine, matrix_of, result_of, results_of
from tensormill.simulate.engines.processes import Watchdog, lower_priority

_LICENCE_ERROR = re.compile(
    r"^(License checkout failed|License Manager Error|Licensing error|Unable to check ?out a license|"
    r"Cannot find a license for|Maximum number of users for)",
    re.IGNORECASE | re.MULTILINE,
)
_LONGEST_NAME = 63


def matlab(*paths: str | os.PathLike[str]) -> Engine:
    """Functions in MATLAB, from these folders or files."""
    return Matlab(tuple(map(Path, paths or ["."])))


class Matlab(MEngine):
    def runner(self, options: StartOptions) -> "MatlabRunner":
        return MatlabRunner(self, options)


class MatlabRunner(Runner):
    def __init__(self, engine: Matlab, options: StartOptions) -> None:
        self._engine, self._options = engine, options
        self._api: Any = None
        self._session: Any = None
        self._watchdog: Watchdog | None = None

    @property
    def running(self) -> bool:
        return self._session is not None

    def start(self) -> None:
        self._api = api = _engine_api()
        starting = None
        try:
            starting = api.start_matlab(self._options.matlab_options, background=True)
            session = starting.result(self._options.timeout_s)
            pid = int(session.feature("getpid"))
            self._watchdog = Watchdog(pid)
            lower_priority(pid, self._options.priority)
            session.addpath(*map(str, self._engine.folders), nargout=0)
            session.cd(str(self._engine.folders[0]), nargout=0)
        except Exception as error:
            with contextlib.suppress(Exception):
                if starting is not None:
                    starting.cancel()
            self._kill()
            raise Outage(f"MATLAB cannot start: {error}. Check its licence and --matlab-options.") from error
        self._session = session

    def call(self, function: str, *arguments: Any, nargout: int = 1) -> Any:
        """Call a function by name. Arguments are numbers, arrays, text, or dicts of numbers, which become structs."""
        if not self.running:
            self.start()
        if (seed := self.seed) is not None:
            self.seed = None
            self._evaluate("rng", [float(seed)], 0)
        found = self._evaluate(function, [_converted(argument) for argument in arguments], nargout)
        return results_of([_result(function, one) for one in (found if nargout > 1 else [found] * nargout)])

    def close(self) -> None:
        """Quit in good order, which hands the licence seat back."""
        if self._session is not None and self._watchdog is not None:
            with contextlib.suppress(Exception):
                self._session.quit()
                self._watchdog.dismiss()
        self._kill()

    def _evaluate(self, function: str, arguments: list[Any], nargout: int) -> Any:
        api, printed = self._api, io.StringIO()
        try:
            streams = {"stdout": printed, "stderr": printed}
            future = self._session.feval(function, *arguments, nargout=nargout, background=True, **streams)
            return future.result(seconds_until(self.deadline))
        except api.MatlabExecutionError as error:
            report = str(error).strip()  # the stack, and then the message
            if found := _LICENCE_ERROR.search(report):  # A toolbox asks for its licence when it is first called.
                cause = " ".join(report[found.start() :].split())[:300]
                raise Outage(f"MATLAB was refused a licence in {function}: {cause}") from None
            raise EngineError(report.rpartition("\n")[2], f"MATLAB's stack:\n{report}") from None
        except (api.TimeoutError, TimeoutError):
            self._kill()
            raise EngineTimeout("MATLAB timed out (--item-timeout) and was killed", printed.getvalue()) from None
        except (api.RejectedExecutionError, api.EngineError) as error:
            self._kill()
            raise EngineDied(f"MATLAB has ended: {error}", printed.getvalue()) from None

    def _kill(self) -> None:
        if self._watchdog is not None:
            self._watchdog.fire()
        self._session = self._watchdog = None


def _engine_api() -> Any:
    try:
        return importlib.import_module("matlab.engine")
    except (ImportError, OSError) as error:
        cure = "Install the Engine API that fits your MATLAB on each worker's machine: pip install matlabengine"
        raise Outage(f"MATLAB cannot start: {error}. {cure}", lasting=True) from None


def _converted(argument: Any) -> Any:
    if isinstance(argument, str):
        return argument
    if isinstance(argument, Mapping):
        return dict(zip(_field_names(tuple(argument)), map(_converted, argument.values()), strict=True))
    matrix = matrix_of(argument)
    return matrix.item() if matrix.size == 1 else importlib.import_module("matlab").double(matrix.tolist())


@functools.lru_cache(maxsize=64)
def _field_names(names: tuple[str, ...]) -> list[str]:
    """Return a struct's field for each name. MATLAB refuses a struct that has even one name that it could not parse."""
    owners: dict[str, str] = {}
    for name in names:
        field = re.sub(r"\W", "_", name, flags=re.ASCII)
        field = (field if field[:1].isalpha() else f"x{field}")[:_LONGEST_NAME]
        if owners.setdefault(field, name) != name:
            clash = f'"{owners[field]}" and "{name}" would both be the field {field} of a MATLAB struct. Rename one.'
            raise Outage(clash, lasting=True)
        if field != name:
            logging.getLogger("tensormill").warning('MATLAB gets "%s" as the field %s.', name, field)
    return list(owners)


def _result(function: str, value: Any) -> Any:
    values = np.asarray(value)
    if values.dtype.kind not in "fiub":
        raise EngineError(f"{function} returned {value!r:.60}, not real numbers")
    return result_of(values.astype(np.float64))
