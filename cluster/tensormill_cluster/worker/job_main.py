"""The program that a job runs. It checks its node, and then either starts `dask worker` or says what is wrong."""

import argparse
import atexit
import base64
import json
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from tensormill_cluster.worker.preflight import Requirements, unmet_requirements

STARTED = "TENSORMILL_JOB_STARTED"
"""Holds the time at which the job's script began, since its set-up lines count towards the walltime."""

FILES = "TENSORMILL_JOB_FILES"
"""Holds the files that arguments would name, for a job that shares no folder with the driver."""

RETIRE_AT = "TENSORMILL_RETIRE_AT"
WALLTIME = "TENSORMILL_WALLTIME_S"
UNFIT_NODE_PREFIX = "tensormill: the node "
_CONNECT_S = 20
_SHORTEST_LIFE_S = 5


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--needs", type=Path)
    parser.add_argument("--lifetime", type=float, required=True)
    parser.add_argument("--walltime", type=float, required=True)
    parser.add_argument("--modules", required=True, help="the folder from which the driver imports its own")
    parser.add_argument("--profiled", action="store_true")
    own, for_dask = parser.parse_known_args([*arguments, *_files_from_variable()])
    retire_at = float(os.environ[STARTED]) + own.lifetime
    if problems := _problems(own.needs, for_dask[0], retire_at):
        sys.exit("\n".join(f"{UNFIT_NODE_PREFIX}{socket.gethostname()} {problem}" for problem in problems))
    os.environ[RETIRE_AT], os.environ[WALLTIME] = str(retire_at), str(own.walltime)
    sys.path.append(own.modules)
    _run_workers(for_dask, own.profiled)


def _files_from_variable() -> list[str]:
    """Write those files to this node, and return the arguments that name them."""
    if not (text := os.environ.pop(FILES, None)):
        return []
    folder, arguments = tempfile.mkdtemp(prefix="tensormill-job-"), []
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for flag, content in json.loads(base64.b64decode(text)).items():
        Path(folder, flag).write_text(content)
        arguments += [f"--{flag}", f"{folder}/{flag}"]
    return arguments


def _problems(needs: Path | None, address: str, retire_at: float) -> list[str]:
    if needs is None:
        return ["did not get the driver's variables. Take --export or -env out of the profile's `directives`."]
    try:
        problems = unmet_requirements(Requirements(**json.loads(needs.read_text())))
    except OSError as error:
        problems = [f"cannot read {needs}: {error.strerror}. Give an --out-dir that every node has, at the same path."]
    scheduler = urlsplit(address)
    try:
        socket.create_connection((scheduler.hostname, scheduler.port or 0), _CONNECT_S).close()
    except OSError as error:
        problems.append(
            f"cannot reach the driver at {address}: {error}. Set `interface` or `driver_host` in the profile to a "
            "network that the nodes share, or run the driver as a job."
        )
    if retire_at - time.time() < _SHORTEST_LIFE_S:
        problems.append("took so long to start that no time is left for work. Raise `walltime` in the profile.")
    return problems


def _run_workers(arguments: Sequence[str], profiled: bool) -> None:
    import dask

    from tensormill_cluster import dask_compat
    from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT
    from tensormill_cluster.backends.local import WORKER_CONFIG

    environment = dask.config.get("distributed.nanny.pre-spawn-environ") | WORKER_ENVIRONMENT
    config = {"distributed.nanny.pre-spawn-environ": environment, "distributed.worker.profile.enabled": profiled}
    dask.config.set(WORKER_CONFIG | config)
    preloads = [f"--preload=tensormill_cluster.worker.{name}" for name in ("exit_with_parent", "retirement")]
    dask_compat.run_worker_command([*arguments, *preloads, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"])


if __name__ == "__main__":
    main(sys.argv[1:])
