"""Read and check the settings that say where work runs, before any of it does."""

import datetime
import re
from dataclasses import MISSING
from pathlib import Path
from typing import Any

from tensormill.core.contract.options import RunOptions
from tensormill.core.contract.settings import Setting, convert, describe
from tensormill.errors import Refused, nearest
from tensormill.store.urls import is_url
from tensormill_cluster.dashboard.performance import TITLE
from tensormill_cluster.jobqueue.profile import Profile, examples, seconds_in

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})")
_WORD = re.compile(r"[\w.,@:/+-]*")
_OTHER_NAMES = {  # what schedulers and dask-jobqueue call our keys
    "partition": "queue",
    "project": "account",
    "time": "walltime",
    "cores": "cores_per_worker",
    "processes": "workers_per_job",
    "job_script_prologue": "setup",
    "job_extra_directives": "directives",
    "local_directory": "scratch",
    "log_directory": "logs",
}


def check_run_options(options: RunOptions) -> None:
    read_target(options.cluster)
    if options.memory_limit is not None and not _is_enough_memory(options.memory_limit):
        raise Refused(f'--memory-limit "{options.memory_limit}": give a size of 100MB or more, such as 4GB.')
    if options.dashboard_address is not None:
        _, colon, port = options.dashboard_address.rpartition(":")
        if not colon or not port.isdecimal() or int(port) > 65535:
            raise Refused(f'--dashboard-address "{options.dashboard_address}": give HOST:PORT, as in 127.0.0.1:8787.')
    if options.performance_report is not None:
        if is_url(options.performance_report):
            raise Refused(f"--performance-report {options.performance_report}: give a local path.")
        _check_report(options.performance_report)


def read_target(cluster: str) -> Profile | str | None:
    """What --cluster names: a job queue, a scheduler's address, or None for this machine."""
    if cluster == "local":
        return None
    path = Path(cluster).expanduser()
    if not path.exists():
        if ":" in cluster:
            return _address(cluster, "--cluster")
        cure = f"`tensormill cluster init {path.stem if path.stem in examples() else 'slurm'}` writes a profile"
        raise Refused(
            f'--cluster "{cluster}": no such file. Give local, a profile, tcp://HOST:PORT or a scheduler file; {cure}.'
        )
    from tensormill.tables.documents import read_document

    document = read_document(path)
    if "address" in document and "scheduler" not in document:
        return _address(str(document["address"]), f"{path}: the address")
    try:
        return _profile(document)
    except Refused as error:
        raise Refused(f"{path}: {error}") from None


def _address(text: str, place: str) -> str:
    found = _ADDRESS.fullmatch(text.rstrip("/"))
    if not found or not 0 < int(found[1]) <= 65535:
        raise Refused(f'{place} "{text}": give the scheduler as tcp://HOST:PORT or tls://HOST:PORT.')
    return found[0]


def _profile(document: dict[str, Any]) -> Profile:
    described, values = describe(Profile), {}
    for key, value in document.items():
        name = str(key).replace("-", "_")
        if name not in described:
            raise Refused(f'"{key}" is not a setting; {nearest(_OTHER_NAMES.get(name, name), described, most=20)}')
        if name in values:
            raise Refused(f'"{name}" is given twice. Keep one.')
        values[name] = _value(described[name], value)
    for name in (name for name, expected in described.items() if expected.default is MISSING and name not in values):
        raise Refused(f'{name} is required, as in {name} = "slurm".')
    profile = Profile(**values)
    _check_times(profile)
    _check_job(profile)
    return profile


def _value(expected: Setting, value: Any) -> Any:
    if isinstance(value, datetime.time):  # walltime = 01:00:00, without quotes
        value = value.isoformat()
    elif expected.type is str and type(value) is int:  # account = 1234
        value = str(value)
    elif expected.name == "scheduler" and isinstance(value, str):
        value = value.strip().lower()
    elif expected.many and isinstance(value, str):
        value = [line.strip() for line in value.splitlines() if line.strip()]
    try:
        return convert(expected, value)
    except Refused as error:
        raise Refused(str(error).replace(expected.flag, expected.name, 1)) from None


def _check_times(profile: Profile) -> None:
    for name, text in {"walltime": profile.walltime, "retire_before": profile.retire_before or "0s"}.items():
        try:
            seconds_in(text)
        except ValueError:
            raise Refused(f'{name} "{text}": give HH:MM:SS, or a number with its unit, such as "90m".') from None
    if profile.walltime_s < 60:
        raise Refused(f'walltime "{profile.walltime}": give a minute or more.')
    if profile.lifetime_s < 10:
        raise Refused(f'retire_before "{profile.retire_before}" leaves no time for work. Lower it, or raise walltime.')


def _check_job(profile: Profile) -> None:
    if not _is_enough_memory(profile.memory):
        raise Refused(f'memory "{profile.memory}": give a size of 100MB or more for each worker, such as "4GB".')
    for name in ("queue", "account", "interface", "driver_host"):
        if not _WORD.fullmatch(text := getattr(profile, name)):
            raise Refused(f"{name} {text!r}: give one name, with no spaces or quotes.")
    for directive in profile.directives:
        if "\n" in directive or not ("=" in directive if profile.scheduler == "htcondor" else directive[:1] == "-"):
            form = "name = value" if profile.scheduler == "htcondor" else "an option alone, starting with -"
            raise Refused(f"directives: {directive!r} must be one line of {form}.")
    if profile.scheduler == "htcondor" and profile.queue:
        raise Refused("queue: HTCondor has no queues. Choose machines with a requirements line in directives.")


def _is_enough_memory(size: str) -> bool:
    from dask.utils import parse_bytes

    try:
        return bool(re.match(r"\s*\d", size) and parse_bytes(size) >= 100e6)
    except (ValueError, OverflowError):
        return False


def _check_report(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise Refused(f"--performance-report {path}: give a file in a folder that exists.")
    if path.is_file() and path.stat().st_size:
        with open(path, "rb") as file:
            if TITLE not in file.read(4096):
                raise Refused(f"--performance-report {path}: this file is not an earlier report. Give another name.")
