"""How a browser reaches the dashboard."""

import getpass
import os
import shlex
import socket
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tensormill_cluster import dask_compat

if TYPE_CHECKING:
    from distributed import Scheduler

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SUBMIT_HOSTS = ("SLURM_SUBMIT_HOST", "PBS_O_HOST", "LSB_SUB_HOST", "SGE_O_HOST")


def dashboard_link(scheduler: "Scheduler") -> str:
    """Return the address of the dashboard of a scheduler that runs in this process."""
    address, port = dask_compat.http_address(scheduler)
    host = socket.gethostname() if address in ("0.0.0.0", "::") else address
    try:
        return dask_compat.format_link(host, port)
    except (KeyError, IndexError, ValueError):  # The template is meant for another host, such as JupyterHub.
        return f"http://{host}:{port}/status"


def page_link(dashboard: str) -> str:
    """Return the address of the /build page, given that of the status page. Both are behind the same proxy."""
    base, mark, query = dashboard.partition("?")
    return f"{base.rstrip('/').removesuffix('/status')}/build{mark}{query}"


def tunnel(dashboard: str) -> str | None:
    """Return the ssh command that forwards a loopback dashboard to a remote user, or None if none is needed."""
    link, node = urlsplit(dashboard), socket.gethostname()
    login = next((os.environ[name] for name in _SUBMIT_HOSTS if name in os.environ), None)
    if link.hostname not in _LOOPBACK or not link.port or not (login or "SSH_CONNECTION" in os.environ):
        return None
    try:
        user = f"{getpass.getuser()}@"
    except (KeyError, OSError):  # A container may run under a uid that has no name.
        user = ""
    jump = ["-J", user + login] if login and login != node else []
    return shlex.join(["ssh", "-L", f"{link.port}:127.0.0.1:{link.port}", "-N", *jump, user + node])
