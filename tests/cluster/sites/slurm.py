"""Slurm with a login node (node1) and three compute nodes. The clock of node4 is two minutes behind."""

import os
from pathlib import Path

import needs
from commands import wait_until

NODES = 4
_CONF = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket=/run/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/prolog
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
SlurmdTimeout=15
MessageTimeout=5
TCPTimeout=1
ReturnToService=2
KillWait=2
NodeName=node[2-4] CPUs=2 RealMemory=8000
PartitionName=test Nodes=node[2-4] Default=YES LLN=YES DefMemPerCPU=500 MaxTime=INFINITE
PartitionName=short Nodes=node[2-4] MaxTime=5
"""


class Site:
    scheduler, job_variable = "slurm", "SLURM_JOB_ID"

    def __init__(self, network):
        needs.program("slurmctld")
        self.network, folder = network, network.folder
        behind = {"LD_PRELOAD": folder / "late_clock.so"}
        source = Path(__file__).with_name("late_clock.c")
        network.run(1, needs.program("cc"), "-shared", "-fPIC", "-o", behind["LD_PRELOAD"], source)
        exports = "; ".join(f"echo export {name}={value}" for name, value in behind.items())
        (folder / "prolog").write_text(f'#!/bin/sh\nif [ "$SLURMD_NODENAME" = node4 ]; then {exports}; fi\n')
        (folder / "prolog").chmod(0o755)
        (folder / "slurm.conf").write_text(_CONF.format(folder=folder))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(1024))
        network.variables["SLURM_CONF"] = folder / "slurm.conf"
        files = [f"--{kind}-file=/run/munged.{kind}" for kind in ("pid", "log", "seed")]
        for node in network.nodes:
            clock = behind if node == 4 else {}
            network.run(node, "mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run")
            munged = ["munged", "--force", f"--key-file={folder}/munge.key", "--socket=/run/munge.sock", *files]
            assert network.daemon(node, *munged, **clock).wait() == 0
            network.daemon(node, *(["slurmd", "-D"] if node > 1 else ["slurmctld", "-D", "-c"]), **clock)
            if node == 1:
                wait_until(lambda: "UP" in network.run(1, "scontrol", "ping", check=False))
        wait_until(lambda: self.network.run(1, "sinfo", "-h", "-p", "test", "-o", "%t %D", check=False) == "idle 3\n")

    def jobs(self):
        return self.network.run(1, "squeue", "--noheader", "--format=%i").split()

    def cancel(self, job):
        self.network.run(1, "scancel", job)
