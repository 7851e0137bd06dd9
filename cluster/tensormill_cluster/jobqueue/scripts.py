"""Turn a profile into a job script for its scheduler, through dask-jobqueue."""

import math
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from dask.utils import parse_bytes

from tensormill_cluster import dask_compat
from tensormill_cluster.jobqueue.commands import JobScript
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.worker.cores import thread_variables
from tensormill_cluster.worker.job_main import STARTED

dask_compat.import_jobqueue()  # Import it now, since the first job is made in the monitor's thread.

_JOB_NAME = "tensormill"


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
    return JobScript(*dask_compat.job_script(profile.scheduler, **options))


def _python(profile: Profile) -> str:
    """Quote the profile's `python` if it is a path. Anything else is shell text, such as a container's command."""
    python = profile.python or sys.executable
    return shlex.quote(python) if Path(python).is_file() else python


def _prologue(profile: Profile) -> list[str]:
    # Backticks, since $(...) is a macro to HTCondor.
    lines = [f"export {STARTED}=`date +%s`", f"cd {shlex.quote(str(Path.cwd()))}"]
    threads = " ".join(f"{name}={count}" for name, count in thread_variables(profile.cores_per_worker).items())
    lines += [f"export {threads}", *profile.setup]
    if profile.scratch:
        expanded_on_the_node = re.sub(r'(["`\\])', r"\\\1", re.sub(r"^~(?=/|$)", "$HOME", profile.scratch))
        lines += [f'export TMPDIR="{expanded_on_the_node}"', 'mkdir -p "$TMPDIR"']
    return lines


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _slurm(profile: Profile, workers: int) -> dict[str, object]:
    gpus = [f"--gres=gpu:{profile.gpus}"] if profile.gpus else []
    return {
        "account": profile.account or None,
        "job_mem": f"{math.ceil(workers * parse_bytes(profile.memory) / 2**20)}M",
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
    directives = [*([f'-gpu "num={profile.gpus}"'] if profile.gpus else []), *profile.directives]
    return {"project": profile.account or None, "walltime": walltime, "job_extra_directives": directives}


def _sge(profile: Profile, workers: int) -> dict[str, object]:
    """SGE counts memory by the slot, and each site names its own parallel environments."""
    resources = f"h_vmem={math.ceil(parse_bytes(profile.memory) / profile.cores_per_worker / 2**20)}M"
    cores = workers * profile.cores_per_worker
    has_environment = any(directive.startswith("-pe ") for directive in profile.directives)
    slots = [f"-pe smp {cores}"] if cores > 1 and not has_environment else []
    return {
        "project": profile.account or None,
        "resource_spec": resources + (f",gpu={profile.gpus}" if profile.gpus else ""),
        "job_extra_directives": ["-S /bin/bash", *slots, *profile.directives],
    }


def _htcondor(profile: Profile, workers: int) -> dict[str, object]:
    commands = {
        "should_transfer_files": "NO",
        "getenv": "True",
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
        "job_script_prologue": [line.replace("$(", "$(DOLLAR)(") for line in _prologue(profile)],
    }


_OPTIONS_BY_SCHEDULER = {"slurm": _slurm, "pbs": _pbs, "lsf": _lsf, "sge": _sge, "htcondor": _htcondor}
