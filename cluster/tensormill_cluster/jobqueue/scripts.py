"""Turn a profile into a job script for its scheduler, through dask-jobqueue."""

import math
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from dask.utils import parse_bytes

from tensormill_cluster import dask_compat
from tensormill_cluster.jobqueue.commands import SETUP_FILE, JobScript
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.site import lsf_unit, sge_counts_by_slot
from tensormill_cluster.worker.cores import thread_variables
from tensormill_cluster.worker.job_main import STARTED

dask_compat.import_jobqueue()  # Import it now, since the first job is made in the monitor's thread.

_JOB_NAME = "tensormill"
_IDLE_ADDRESS_SPACE = 2 << 30  # What a worker and its nanny map without using it: libraries, stacks and arenas.


def make_job(profile: Profile, address: str, name: str, workers: int, arguments: Sequence[str]) -> JobScript:
    """Write the script of a job that runs `workers` one-thread workers with these further `arguments`.

    Submit it from a folder of its own. Its logs go to the current folder, which avoids quoting a path in the syntax
    of five schedulers.
    """
    counts = ("--nworkers", str(workers), "--nthreads", "1")  # dask-jobqueue would give a worker a thread a core.
    job = {
        "scheduler": address,
        "name": name,
        "job_name": _JOB_NAME,
        "cores": workers * profile.cores_per_worker,
        "processes": workers,
        "memory": workers * parse_bytes(profile.memory),
        "python": f"{_python(profile)} -P",  # With -P, no file in the current folder stands in for a library.
        "worker_command": "tensormill_cluster.worker.job_main",
        "worker_extra_args": [shlex.quote(argument) for argument in (*counts, *arguments)],
        "interface": profile.interface,
        "job_script_prologue": _prologue(profile),
        "log_directory": ".",
    }
    if profile.scheduler != "htcondor":
        job |= {"queue": profile.queue or None, "walltime": _clock(profile.walltime_s)}
    options = job | _OPTIONS_BY_SCHEDULER[profile.scheduler](profile, workers)
    text, submit, cancel = dask_compat.job_script(profile.scheduler, **options)
    if profile.scheduler != "htcondor":
        return JobScript(text, submit, cancel)
    # The command is a value in HTCondor's submit file, where $(...) would be a macro.
    text = re.sub(r"(?m)^Arguments = .*", lambda line: line[0].replace("$(", "$(DOLLAR)("), text)
    return JobScript(text, submit, cancel, "".join(f"{line}\n" for line in _prologue(profile)))


def _python(profile: Profile) -> str:
    """Quote the profile's `python` if it is a path. Anything else is shell text, such as a container's command."""
    python = profile.python or sys.executable
    return shlex.quote(python) if Path(python).is_file() else python


def _prologue(profile: Profile) -> list[str]:
    lines = [f"export {STARTED}=$(date +%s)", f"cd {shlex.quote(str(Path.cwd()))}"]
    threads = " ".join(f"{name}={count}" for name, count in thread_variables(profile.cores_per_worker).items())
    lines += [f"export {threads}", *profile.setup]
    if profile.scratch:
        expanded_on_the_node = re.sub(r'(["`\\])', r"\\\1", re.sub(r"^~(?=/|$)", "$HOME", profile.scratch))
        lines += [f'export TMPDIR="{expanded_on_the_node}"', 'mkdir -p "$TMPDIR"']
    return lines


def _directs(profile: Profile, pattern: str) -> re.Match[str] | None:
    """Search the profile's own directives, which take the place of ours."""
    return re.search(pattern, "\n".join(profile.directives))


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _slurm(profile: Profile, workers: int) -> dict[str, object]:
    gpus = [f"--gres=gpu:{profile.gpus}"] if profile.gpus else []
    return {
        "account": profile.account or None,
        "job_mem": f"{math.ceil(workers * parse_bytes(profile.memory) / 2**20)}M",
        "job_directives_skip": ["--mem="] if _directs(profile, r"--mem\b") else [],  # Slurm takes only one of them.
        "job_extra_directives": ["--no-requeue", *gpus, *profile.directives],
    }


def _pbs(profile: Profile, workers: int) -> dict[str, object]:
    memory = dask_compat.pbs_memory(workers * parse_bytes(profile.memory))
    chunk = f"select=1:ncpus={workers * profile.cores_per_worker}:mem={memory}" + (
        f":ngpus={profile.gpus}" if profile.gpus else ""
    )
    return {"account": profile.account or None, "resource_spec": chunk, "job_extra_directives": [*profile.directives]}


def _lsf(profile: Profile, workers: int) -> dict[str, object]:
    walltime = _clock(math.ceil(profile.walltime_s / 60) * 60).removesuffix(":00")  # LSF takes no seconds.
    unit = lsf_unit()
    memory = math.ceil(workers * parse_bytes(profile.memory) / parse_bytes(f"1{unit}B"))
    reserved = [] if _directs(profile, r"rusage\[.*mem") else [f'-R "rusage[mem={memory}]"']  # -M only limits.
    gpus = [f'-gpu "num={profile.gpus}"'] if profile.gpus else []
    return {
        "project": profile.account or None,
        "walltime": walltime,
        "lsf_units": unit,
        "job_extra_directives": [*reserved, *gpus, *profile.directives],
    }


def _sge(profile: Profile, workers: int) -> dict[str, object]:
    """Grid Engine multiplies most requests by the slots, and each site names its own parallel environments."""
    own_slots = _directs(profile, r"-pe\s+\S+\s+(\d*)")
    slots = int(own_slots[1] or 1) if own_slots else workers * profile.cores_per_worker
    # h_vmem limits address space, so it needs room beyond `memory`, which the nanny enforces.
    address_space = workers * (parse_bytes(profile.memory) + profile.cores_per_worker * _IDLE_ADDRESS_SPACE)
    resources = {"h_vmem": f"{math.ceil(address_space / slots / 2**20)}M"}
    if profile.gpus:
        share = profile.gpus / slots if sge_counts_by_slot("gpu") else profile.gpus
        resources["gpu"] = f"{math.floor(share * 1e6) / 1e6:g}"  # Rounded down, so that the sum is not too large.
    ours = [f"{name}={amount}" for name, amount in resources.items() if not _directs(profile, rf"\b{name}=")]
    environment = [f"-pe smp {slots}"] if slots > 1 and not own_slots else []
    return {
        "project": profile.account or None,
        "resource_spec": ",".join(ours) or None,
        # With -w e, qsub refuses a job that no queue could ever run.
        "job_extra_directives": ["-S /bin/bash", "-w e", *environment, *profile.directives],
    }


def _htcondor(profile: Profile, workers: int) -> dict[str, object]:
    commands = {
        "should_transfer_files": "NO",
        "transfer_executable": "False",
        "allowed_execute_duration": profile.walltime_s,
        "accounting_group": profile.account,
        "request_gpus": profile.gpus,
    }
    pairs = (directive.partition("=") for directive in profile.directives)
    commands = {key: value for key, value in commands.items() if value} | {k.strip(): v.strip() for k, _, v in pairs}
    return {
        "disk": "1GB",
        "job_extra_directives": commands,
        "job_directives_skip": ["Stream_Output", "Stream_Error"],
        "job_script_prologue": [f". ./{SETUP_FILE}"],
    }


_OPTIONS_BY_SCHEDULER = {"slurm": _slurm, "pbs": _pbs, "lsf": _lsf, "sge": _sge, "htcondor": _htcondor}
