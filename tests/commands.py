"""Run the command line as a user does, in a process of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@contextlib.contextmanager
def started(*arguments, **popen):
    """The running command, leading a process group that is ended with the block."""
    command = [sys.executable, "-m", "tensormill", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes | popen) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finished(process, timeout=500):
    stdout, stderr = process.communicate(timeout=timeout)
    return Ran(process.returncode, stdout, stderr)


def cli(*arguments, expect=0, **popen):
    """Run to the end. `expect` is the exit code, or None for any."""
    with started(*arguments, **popen) as process:
        ran = finished(process)
    assert expect in (None, ran.code), f"exit {ran.code}\n{ran.stderr}"
    return ran


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found
