"""HTCondor, with a central manager and access point (node1) and one execution point. It forbids `getenv = True`."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import needs
from commands import wait_until

NODES = 2
_USER = "daemon"  # HTCondor runs no job as root.
_CONF = """
RELEASE_DIR = {prefix}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {folder}/$(HOSTNAME)
LOCAL_CONFIG_FILE =
LOCK = $(LOCAL_DIR)/log
RUN = $(LOCAL_DIR)/log
CONDOR_IDS = 2.2
CONDOR_HOST = node1
NETWORK_INTERFACE = 10.77.0.*
ENABLE_IPV6 = False
UID_DOMAIN = test
TRUST_UID_DOMAIN = True
FILESYSTEM_DOMAIN = test
SEC_DEFAULT_AUTHENTICATION_METHODS = FS, CLAIMTOBE
SEC_CLIENT_AUTHENTICATION_METHODS = FS, CLAIMTOBE
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
SUBMIT_ALLOW_GETENV = False
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
ENABLE_KERNEL_TUNING = False
RUNBENCHMARKS = False
MAIL = /bin/true
NUM_CPUS = 8
MEMORY = 16000
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
"""


class Site:
    scheduler, job_variable = "htcondor", "_CONDOR_JOB_AD"

    def __init__(self, network):
        prefix, folder = Path(needs.program("condor_master")).resolve().parents[1], network.folder
        self.network = network
        (folder / "condor_config").write_text(_CONF.format(prefix=prefix, folder=folder))
        network.variables["CONDOR_CONFIG"] = folder / "condor_config"
        for node, daemons in {1: "MASTER COLLECTOR NEGOTIATOR SCHEDD", 2: "MASTER STARTD"}.items():
            for name in ("log", "spool", "execute"):
                (folder / f"node{node}" / name).mkdir(parents=True)
                os.chown(folder / f"node{node}" / name, 2, 2)
            _show_python(network, node)
            network.daemon(node, "condor_master", "-f", _CONDOR_DAEMON_LIST=daemons)
        wait_until(lambda: "node2" in network.run(1, "condor_status", "-af", "Machine", check=False))
        wait_until(lambda: "node1" in network.run(1, "condor_status", "-schedd", "-af", "Machine", check=False))

    def as_user(self, folder):
        """Give a test's folder to an ordinary user, and return the command that runs another as that user."""
        user = pwd.getpwnam(_USER)
        subprocess.run(["chown", "-R", _USER, folder], check=True)
        for parent in folder.parents[:2]:  # pytest's own folders
            parent.chmod(parent.stat().st_mode & 0o7777 | 0o011)
        names = [f"{name}={_USER}" for name in ("USER", "LOGNAME")]
        ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        return ["setpriv", *ids, "env", f"HOME={folder}", *names]

    def jobs(self):
        return self.network.run(1, "condor_q", "-allusers", "-af", "ClusterId").split()

    def cancel(self, job):
        self.network.run(1, "condor_rm", job)


def _show_python(network, node):
    """If Python is installed in a private home, give this node a home with nothing but that installation in it."""
    python = Path(sys.base_prefix)
    if closed := [parent for parent in python.parents if not parent.stat().st_mode & 0o001]:
        steps = 'mkdir "$2"; mount --bind "$0" "$2"; mount -t tmpfs none "$1"; mkdir -p "$0"; mount --bind "$2" "$0"'
        network.run(node, "sh", "-ec", steps, python, closed[-1], network.folder / f"python{node}")
