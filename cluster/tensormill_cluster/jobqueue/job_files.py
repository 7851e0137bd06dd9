"""Get a build's requirements, TLS keys and credentials to its jobs, without putting them in a job script."""

import base64
import contextlib
import json
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from distributed import Security

from tensormill_cluster.backends.fork_server import environment
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.site import environment_script
from tensormill_cluster.request import Request
from tensormill_cluster.worker.job_main import FILES
from tensormill_cluster.worker.preflight import Requirements

_PASS_VARIABLES_ON = ("slurm", "lsf")  # The others do so only on request, and then show them to anyone who asks.
_OF_BUCKETS = ("AWS_", "GOOGLE_", "AZURE_", "TENSORMILL_BUCKET_")


@contextlib.contextmanager
def job_files(
    profile: Profile, request: Request, security: Security, logs: Path
) -> Iterator[tuple[Profile, list[str]]]:
    """Yield the profile and the arguments with which a job finds them.

    They lie in a folder that only its owner can read: below the output if that is shared, and else beside the logs.
    Where the queue passes variables on to a job, and nothing is known to be shared, they travel in one of those.
    """
    files = {"needs": json.dumps(asdict(Requirements.of_driver(request.inputs, request.folder_of_workers)))}
    if profile.tls:
        files |= {"tls-ca-file": security.tls_ca_file, "tls-cert": security.tls_worker_cert}
        files["tls-key"] = security.tls_worker_key
    passes_on = profile.scheduler in _PASS_VARIABLES_ON
    if passes_on and not request.folder_of_workers:
        with environment({FILES: base64.b64encode(json.dumps(files).encode()).decode()}):
            yield profile, []
        return
    parent = request.folder_of_workers or logs
    with tempfile.TemporaryDirectory(prefix="jobs-", dir=parent, ignore_cleanup_errors=True) as private:

        def saved(name: str, text: str) -> str:
            Path(private, name).touch(0o600)
            Path(private, name).write_text(text, errors="surrogateescape")
            return str(Path(private, name))

        script = "" if passes_on else environment_script(None if profile.scheduler == "htcondor" else _OF_BUCKETS)
        if script:
            profile = replace(profile, setup=(f". {shlex.quote(saved('environment.sh', script))}", *profile.setup))
        yield profile, [word for flag, text in files.items() for word in (f"--{flag}", saved(flag, text))]
