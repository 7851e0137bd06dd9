"""A site's job queue, and the jobs to ask it for."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

_UNITS_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_CLOCK = re.compile(r"(?:(\d{1,4})-)?(\d{1,5}):([0-5]\d):([0-5]\d)")
_AMOUNT = re.compile(r"(\d{1,7}(?:\.\d+)?) *(d|days?|h|hours?|m|min|minutes?|s|seconds?)", re.IGNORECASE)
_SHORTEST_NOTICE_S, _LONGEST_NOTICE_S = 30, 300  # A task of quick items takes up to half a minute.


@dataclass(frozen=True)
class Profile:
    """The keys of a profile. The examples in profiles/ explain each."""

    scheduler: Literal["slurm", "pbs", "lsf", "sge", "htcondor"]
    queue: str = ""
    account: str = ""
    walltime: str = "01:00:00"
    retire_before: str = ""
    workers: int = field(default=4, metadata={"minimum": 1})
    workers_per_job: int = field(default=1, metadata={"minimum": 1})
    cores_per_worker: int = field(default=1, metadata={"minimum": 1})
    memory: str = "2GB"
    gpus: int = field(default=0, metadata={"minimum": 0})
    directives: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    python: str = ""
    scratch: str = ""
    logs: str = ""
    interface: str = ""
    driver_host: str = ""
    tls: bool = True

    @property
    def walltime_s(self) -> int:
        return seconds_in(self.walltime)

    @property
    def lifetime_s(self) -> int:
        """How long after its start a job stops taking tasks."""
        usual_s = min(_LONGEST_NOTICE_S, max(_SHORTEST_NOTICE_S, self.walltime_s // 4))
        return self.walltime_s - (seconds_in(self.retire_before) if self.retire_before else usual_s)


def seconds_in(duration: str) -> int:
    """Convert a duration to seconds. Raise ValueError for "30:00" and "30", which schedulers read differently."""
    if clock := _CLOCK.fullmatch(duration.strip()):
        return sum(int(count or 0) * unit_s for count, unit_s in zip(clock.groups(), _UNITS_S.values(), strict=True))
    if amount := _AMOUNT.fullmatch(duration.strip()):
        return round(float(amount[1]) * _UNITS_S[amount[2][0].casefold()])
    raise ValueError(duration)


def examples() -> dict[str, Path]:
    """Return the example profiles and the driver's batch script by name. A wheel has them inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "profiles" if (package / "profiles").is_dir() else package.parent / "profiles"
    return {path.stem: path for path in sorted(folder.iterdir())}
