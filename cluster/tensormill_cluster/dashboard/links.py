"""How a browser reaches the dashboard."""

import getpass
import os
import shlex
import socket
from typing import Any
from urllib.parse import urlsplit

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SUBMIT_HOSTS = ("SLURM_SUBMIT_HOST", "PBS_O_HOST", "LSB_SUB_HOST", "SGE_O_HOST")


def dashboard_link(scheduler: Any) -> str:
    """Of a scheduler in this process. Dask's own link names the workers' network, where the dashboard is not."""
    from distributed.utils import format_dashboard_link

    server = scheduler.http_server
    host = socket.gethostname() if server.address in ("0.0.0.0", "::") else server.address
    try:
        return str(format_dashboard_link(host, server.port))
    except (KeyError, IndexError, ValueError):  # the template is for another place, such as JupyterHub
        return f"http://{host}:{server.port}/status"


def page_link(dashboard: str) -> str:
    """The build page beside a dashboard's status page, behind the same proxy."""
    base, mark, query = dashboard.partition("?")
    return f"{base.rstrip('/').removesuffix('/status')}/build{mark}{query}"


def tunnel(dashboard: str) -> str | None:
    """The ssh command that brings a dashboard on loopback to the machine of a user who is logged in from afar."""
    link, node = urlsplit(dashboard), socket.gethostname()
    login = next((os.environ[name] for name in _SUBMIT_HOSTS if name in os.environ), None)
    if link.hostname not in _LOOPBACK or not link.port or not (login or "SSH_CONNECTION" in os.environ):
        return None
    try:
        user = f"{getpass.getuser()}@"
    except (KeyError, OSError):  # as in a container that runs under a bare uid
        user = ""
    jump = ["-J", user + login] if login and login != node else []
    return shlex.join(["ssh", "-L", f"{link.port}:127.0.0.1:{link.port}", "-N", *jump, user + node])
