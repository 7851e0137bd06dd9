"""The flags of `tensormill build simulate`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tensormill import setting
from tensormill.toolkit import TableSettings


@dataclass(frozen=True)
class SimulateSettings(TableSettings):
    parameters: Path = setting(help="a table with a line for each column: name, min, max, domain and roles")
    generators: tuple[str | Callable[..., Any], ...] = setting(
        (), kind="code", metavar="eye|FILE.py", help="what computes the datasets that are not sampled"
    )
    num_samples: int | None = setting(
        None, kind="selection", minimum=1, help="rows in all (default: those of --inputs, or one pass over a pure grid)"
    )
    seed: int = setting(0, minimum=0, help="of the design and of each sample's random generator")
    design: Literal["uniform", "sobol", "lhs"] = setting("uniform", help="how the random inputs fill their bounds")
    inputs: Path | None = setting(None, kind="selection", help="a table of inputs, one row a sample, columns by name")
    max_engines: int | None = setting(None, kind="run", minimum=1, help="run engines on at most this many workers")
    engine_priority: int = setting(0, kind="run", minimum=0, help="the engines' nice value, from 0 (normal) to 19")
    engine_start_timeout: float = setting(
        300.0, kind="run", minimum=0.1, metavar="SECONDS", help="an engine that takes longer to start is an outage"
    )
    matlab_options: str = setting("-nosplash -singleCompThread", kind="run", help="MATLAB's start-up options")
